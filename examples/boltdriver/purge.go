package boltdriver

import (
	"context"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (res driver.PurgeResult, err error) {
	err = s.update(ctx, inQueue(req.Queue, func(q *queue, _ time.Time) (err error) {
		res.Removed, err = removeMatching(q.queued, func(state) bool { return true }, q.erase)
		if err != nil {
			return err
		}
		emptied := [][]byte{keysBucket, membersBucket, groupOfBucket, followersBucket, holdsBucket}
		for _, name := range emptied {
			if err := q.root.DeleteBucket(name); err != nil {
				return err
			}
		}
		return createBuckets(q.root, emptied)
	}))
	return res, err
}

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (res driver.PruneArchiveResult, err error) {
	err = s.update(ctx, inQueue(req.Queue, func(q *queue, now time.Time) (err error) {
		cutoff := now.Add(-req.OlderThan).UnixNano()
		// Zero means everything, even if the clock has been set back.
		old := func(m state) bool { return req.OlderThan == 0 || m.ArchivedAt <= cutoff }
		res.Removed, err = removeMatching(q.archive, old, func(m state) error {
			return errors.Join(q.archive.Delete(idKey(m.ID)), q.contents.Delete(idKey(m.ID)), q.notes.Delete(idKey(m.ID)))
		})
		return err
	}))
	return res, err
}

// removeMatching removes the messages of b that match, and counts them. It finds them
// all first, because a change to a bucket invalidates its cursors.
func removeMatching(b *bolt.Bucket, match func(state) bool, remove func(state) error) (int64, error) {
	var found []state
	err := eachState(b, func(m state) {
		if match(m) {
			found = append(found, m)
		}
	})
	if err != nil {
		return 0, err
	}
	for _, m := range found {
		if err := remove(m); err != nil {
			return 0, err
		}
	}
	return int64(len(found)), nil
}
