package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/wait"
)

// errSwapIgnored is for a wrapper that declares its driver's features, and builds requests
// of its own that lack the new fields.
var errSwapIgnored = fmt.Errorf("%w: the driver declares records and does not store them: a wrapper must pass on every field of a request", errors.ErrUnsupported)

// fetchRecords returns the queue's records as they are now: all of them, or the one named.
func (q *Queue) fetchRecords(ctx context.Context, name string) (driver.PeekResult, error) {
	if !q.HasRecords() {
		return driver.PeekResult{}, q.checkExists(ctx)
	}
	return q.driver.Peek(ctx, driver.PeekRequest{Queue: q.Name, List: driver.ListRecords, Name: name, Max: 1, Tx: q.tx})
}

// fetchRecord returns one record, which has only its name if there is none, and the store's clock.
func (q *Queue) fetchRecord(ctx context.Context, name string) (driver.Record, time.Time, error) {
	res, err := q.fetchRecords(ctx, name)
	for _, r := range res.Records {
		if r.Name == name {
			return r, res.Now, err
		}
	}
	return driver.Record{Name: name}, res.Now, err
}

func (q *Queue) checkExists(ctx context.Context) error {
	_, err := q.peekOne(ctx, math.MaxInt64, false)
	return err
}

// swap replaces a record unless it has changed, and stores the messages in the same commit. An
// empty value removes the record. It returns the new record.
func (q *Queue) swap(ctx context.Context, old driver.Record, value []byte, msgs ...driver.Outgoing) (_ driver.Record, swapped bool, _ error) {
	record := driver.Record{Name: old.Name, Value: value, Version: 1 + rand.Int64N(math.MaxInt64)}
	req := driver.SendRequest{Queue: q.Name, Swap: &driver.Swap{Record: record, Old: old.Version}, Messages: msgs, Tx: q.tx}
	req.NoWait = len(msgs) > 0 && msgs[0].Key != nil && q.noWait()
	send := func() (driver.SendResult, error) { return q.driver.Send(ctx, req) }
	if q.inTx {
		res, err := send()
		return record, res.Swapped, err
	}
	res, err := retryNotStored(ctx, send)
	return record, res.Swapped, err
}

// rewrite swaps a record for the same value. It fails if the driver ignores the swap.
func (q *Queue) rewrite(ctx context.Context, old driver.Record) (_ driver.Record, swapped bool, _ error) {
	record, swapped, err := q.swap(ctx, old, old.Value)
	if swapped || err != nil {
		return record, swapped, err
	}
	// A wrapper may have made the swap, and dropped only the answer.
	stored, _, err := q.fetchRecord(ctx, old.Name)
	if err == nil && stored.Version == old.Version {
		err = errSwapIgnored
	}
	return record, stored.Version == record.Version, err
}

// Change returns a record's new value, given the stored record and the store's clock. It may
// be called more than once.
type Change func(old driver.Record, now time.Time) ([]byte, error)

// updateRecord changes a record by compare-and-swap, until no other writer comes between. If
// the value stays the same, it writes nothing.
func (q *Queue) updateRecord(ctx context.Context, name string, change Change) error {
	if err := Require(q.HasRecords(), "records, which settings and schedules need"); err != nil {
		return err
	}
	// A record that others create and remove may be missing twice, but not so many times running.
	const mostUnchanged = 8
	var tried driver.Record
	for conflicts, unchanged := 0, 0; ; conflicts++ {
		old, now, err := q.fetchRecord(ctx, name)
		if err != nil {
			return err
		}
		if unchanged++; old.Version != tried.Version {
			unchanged = 0
		}
		if tried = old; unchanged > mostUnchanged {
			return errSwapIgnored
		}
		value, err := change(old, now)
		if err != nil {
			return err
		}
		swapped := bytes.Equal(value, old.Value)
		if !swapped {
			_, swapped, err = q.swap(ctx, old, value)
		}
		if swapped || err != nil {
			// This client's next Read sees the record, also if another client had just written the same.
			q.states.outdate(q.Name)
			q.waiting.Wake(q.Name, 1)
			return err
		}
		if err := wait.For(ctx, rand.N(backoff.After(conflicts+1, time.Millisecond, 50*time.Millisecond))); err != nil {
			return err
		}
	}
}

// Records returns all the queue's records.
func (q *Queue) Records(ctx context.Context) ([]driver.Record, error) {
	res, err := CallOutsideTx(ctx, q, "records", func() (driver.PeekResult, error) { return q.fetchRecords(ctx, "") })
	return res.Records, err
}

// UpdateRecord changes a record, as the operation op.
func (q *Queue) UpdateRecord(ctx context.Context, op, name string, change Change) error {
	_, err := CallOutsideTx(ctx, q, op, func() (struct{}, error) { return struct{}{}, q.updateRecord(ctx, name, change) })
	return err
}
