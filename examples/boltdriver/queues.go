package boltdriver

import (
	"context"
	"errors"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return driver.CreateResult{}, s.update(ctx, func(tx *bolt.Tx, now time.Time) error {
		err := createQueue(tx, req.Queue, now)
		if errors.Is(err, bolterrors.ErrBucketExists) {
			return errUnchanged
		}
		return err
	})
}

func (s *store) List(ctx context.Context, _ driver.ListRequest) (res driver.ListResult, err error) {
	err = s.view(ctx, func(tx *bolt.Tx, _ time.Time) error {
		return tx.Bucket(queuesBucket).ForEachBucket(func(name []byte) error {
			q, err := openQueue(tx, string(name))
			if err != nil {
				return err
			}
			res.Queues = append(res.Queues, driver.QueueInfo{Name: string(name), CreatedAt: toTime(q.CreatedAt)})
			return nil
		})
	})
	return res, err
}

func (s *store) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return driver.DropResult{}, s.update(ctx, func(tx *bolt.Tx, _ time.Time) error {
		err := tx.Bucket(queuesBucket).DeleteBucket([]byte(req.Queue))
		if errors.Is(err, bolterrors.ErrBucketNotFound) {
			return fmt.Errorf("%w: %s", driver.ErrNoQueue, req.Queue)
		}
		return err
	})
}
