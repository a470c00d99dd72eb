package boltdriver

import (
	bolt "go.etcd.io/bbolt"
)

// upgrade brings a file from version 1 to version 2. It adds empty buckets to each queue,
// and rewrites no message.
func upgrade(tx *bolt.Tx) error {
	queues := tx.Bucket(queuesBucket)
	var roots []*bolt.Bucket
	err := queues.ForEachBucket(func(name []byte) error {
		roots = append(roots, queues.Bucket(name))
		return nil
	})
	if err != nil {
		return err
	}
	for _, root := range roots {
		if err := createBuckets(root, version2Buckets); err != nil {
			return err
		}
	}
	return tx.Bucket(formatBucket).Put(versionKey, []byte(version))
}
