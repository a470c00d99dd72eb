package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/schedule"
)

const tickFailed = "oneq: cannot send a schedule's message"

// Schedule stores a schedule. If the stored one has the same cron line and zone, its next tick stays.
func (q *Queue) Schedule(ctx context.Context, s schedule.Schedule) error {
	_, err := CallOutsideTx(ctx, q, "schedule", func() (none struct{}, _ error) {
		name, badName := schedule.RecordName(s.Name)
		times, badTimes := schedule.Parse(s.Cron, s.Zone)
		_, badMessage := prepareAll(q.Engine, []Outgoing{Outgoing(s.Message)})
		if err := cmp.Or(badName, badTimes, badMessage); err != nil {
			return none, err
		}
		if err := s.CheckSize(); err != nil {
			return none, err
		}
		return none, q.updateRecord(ctx, name, func(old driver.Record, now time.Time) ([]byte, error) {
			s.Last, s.Next = time.Time{}, times.Next(now, now)
			if old.Version == 0 {
				if err := q.checkRoomForSchedule(ctx); err != nil {
					return nil, err
				}
			} else if stored, err := schedule.Decode(old); err == nil {
				if s.Last = stored.Last; stored.Cron == s.Cron && cmp.Or(stored.Zone, "UTC") == cmp.Or(s.Zone, "UTC") {
					s.Next = stored.Next
				}
			}
			return s.Encode()
		})
	})
	return err
}

func (q *Queue) checkRoomForSchedule(ctx context.Context) error {
	res, err := q.fetchRecords(ctx, "")
	others := slices.DeleteFunc(slices.Clone(res.Records), func(r driver.Record) bool { return !schedule.IsRecord(r) })
	if len(others) >= schedule.MaxPerQueue {
		return fmt.Errorf("%w: the queue has %d schedules, which is the limit", driver.ErrTooLarge, schedule.MaxPerQueue)
	}
	return err
}

// Unschedule removes a schedule, if there is one.
func (q *Queue) Unschedule(ctx context.Context, name string) error {
	_, err := CallOutsideTx(ctx, q, "unschedule", func() (none struct{}, _ error) {
		record, err := schedule.RecordName(name)
		if err != nil {
			return none, err
		}
		return none, q.updateRecord(ctx, record, func(driver.Record, time.Time) ([]byte, error) { return nil, nil })
	})
	return err
}

// Schedules returns the queue's schedules, by name.
func (q *Queue) Schedules(ctx context.Context) ([]schedule.Schedule, error) {
	return CallOutsideTx(ctx, q, "schedules", func() (all []schedule.Schedule, _ error) {
		res, err := q.fetchRecords(ctx, "")
		if err != nil {
			return nil, err
		}
		for _, r := range res.Records {
			if schedule.IsRecord(r) {
				s, err := schedule.Decode(r)
				if err != nil {
					return nil, err
				}
				all = append(all, s)
			}
		}
		slices.SortFunc(all, func(a, b schedule.Schedule) int { return cmp.Compare(a.Name, b.Name) })
		return all, nil
	})
}

// tickAll sends the message of each schedule that is due, and returns the pause until another may be.
// u.ticked has what this client has learned since the view was looked up: when each is next due.
func (q *Queue) tickAll(ctx context.Context, u *upkeepState, v *view) (pause time.Duration, err error) {
	pause = refreshViewAfter
	ticked := map[string]time.Time{}
	for name, t := range v.ticks {
		if t.next.IsZero() {
			continue
		}
		due := t.due
		if known := u.ticked[name]; known.After(due) {
			due, ticked[name] = known, known
		}
		if !time.Now().Before(due) {
			after, failed := q.tick(ctx, name)
			if failed != nil {
				// One schedule that fails must not hold up the others.
				if after = pauseAfterFailure; errors.Is(ctx.Err(), context.Canceled) {
					return 0, failed
				}
				if !IsLocked(failed) && !errors.Is(failed, driver.ErrNoQueue) {
					q.warnSometimes(ctx, q.Name, tickFailed, fmt.Errorf("%s: %w", name, failed))
				}
			}
			// The record may be replaced meanwhile, so what was learned holds only until the view has caught up.
			due = time.Now().Add(min(after, pauseAfterFailure))
			ticked[name] = due
		}
		pause = min(pause, time.Until(due))
	}
	u.ticked = ticked
	return pause, nil
}

// tick sends a schedule's message if it is due by the store's clock, and returns the pause until
// its next tick. The record advances in the commit that stores the message, so of all the clients
// that try, exactly one sends it.
func (q *Queue) tick(ctx context.Context, name string) (time.Duration, error) {
	old, now, err := q.fetchRecord(ctx, name)
	if err != nil || old.Version == 0 {
		return pauseAfterFailure, err
	}
	s, err := schedule.Decode(old)
	if err != nil || s.Moving {
		return pauseAfterFailure, err
	}
	if now.Before(s.Next) {
		return s.Next.Sub(now), nil
	}
	times, err := schedule.Parse(s.Cron, s.Zone)
	if err != nil {
		return 0, err
	}
	msgs, err := prepareAll(q.Engine, []Outgoing{Outgoing(s.Message)})
	if err != nil {
		return 0, err
	}
	fetched := time.Now()
	if !q.swapsWork.Load() {
		// Behind a wrapper that drops the swap, every try would store the message again.
		var rewritten bool
		if old, rewritten, err = q.rewrite(ctx, old); err != nil || !rewritten {
			return leastUpkeepPause, err
		}
		q.swapsWork.Store(true)
	}
	// Missed ticks collapse into this one.
	s.Last, s.Next = now.UTC(), times.Next(s.Next, now)
	value, err := s.Encode()
	if err != nil {
		return 0, err
	}
	_, swapped, err := q.swap(ctx, old, value, msgs...)
	if err != nil || !swapped {
		return leastUpkeepPause, err
	}
	q.Logger().DebugContext(ctx, "oneq: sent a schedule's message", "queue", q.Name, "schedule", s.Name, "next", s.Next)
	q.waiting.Wake(q.Name, 1)
	return s.Next.Sub(now) - time.Since(fetched), nil
}
