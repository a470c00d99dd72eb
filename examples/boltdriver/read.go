package boltdriver

import (
	"bytes"
	"context"
	"math"
	"time"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (res driver.ReadResult, err error) {
	err = s.update(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		ended, err := q.endHolds(now)
		if err != nil {
			return err
		}
		visible, err := q.visible(now, req.Max)
		if err != nil {
			return err
		}
		// An ended hold must be committed, even if the new head is not visible yet.
		if len(visible) == 0 && !ended {
			return errUnchanged
		}
		size := 0
		for _, m := range visible {
			if size >= driver.ResultBytes {
				res.More = true
				break
			}
			readyAt := toTime(m.VisibleAt)
			if err := q.reschedule(&m, now.Add(req.Visibility).UnixNano(), m.ReadCount+1); err != nil {
				return err
			}
			msg, err := q.message(m)
			if err != nil {
				return err
			}
			msg.ReadyAt = readyAt
			res.Messages = append(res.Messages, msg)
			size += len(msg.Body)
		}
		return nil
	}))
	return res, err
}

// visible returns up to limit visible messages in reading order. It seeks to the start
// of each priority and stops at the current time, so it never scans hidden messages.
func (q *queue) visible(now time.Time, limit int) ([]state, error) {
	var found []state
	c := q.index.Cursor()
	for p := driver.Critical; p >= driver.Lowest; p-- {
		first := state{Priority: p}.indexKey()
		last := state{Priority: p, VisibleAt: now.UnixNano(), ID: math.MaxInt64}.indexKey()
		for key, _ := c.Seek(first); key != nil && bytes.Compare(key, last) <= 0 && len(found) < limit; key, _ = c.Next() {
			id := key[max(0, len(key)-8):]
			m, err := decode[state](q.queued.Get(id))
			if err != nil {
				return nil, err
			}
			found = append(found, m)
		}
	}
	return found, nil
}
