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

func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (res driver.PurgeResult, err error) {
	err = s.update(ctx, inQueue(req.Queue, func(q *queue, _ time.Time) (err error) {
		res.Removed, err = sweep(q.queued, func(state) bool { return true }, q.remove)
		return err
	}))
	return res, err
}

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (res driver.PruneArchiveResult, err error) {
	err = s.update(ctx, inQueue(req.Queue, func(q *queue, now time.Time) (err error) {
		cutoff := now.Add(-req.OlderThan).UnixNano()
		// Zero means everything, even if the clock has been set back.
		old := func(m state) bool { return req.OlderThan == 0 || m.ArchivedAt <= cutoff }
		res.Removed, err = sweep(q.archive, old, func(m state) error {
			return errors.Join(q.archive.Delete(idKey(m.ID)), q.contents.Delete(idKey(m.ID)))
		})
		return err
	}))
	return res, err
}

// sweep removes the messages of b that match, and counts them. It finds them
// all first, because a change to a bucket invalidates its cursors.
func sweep(b *bolt.Bucket, match func(state) bool, remove func(state) error) (int64, error) {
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
