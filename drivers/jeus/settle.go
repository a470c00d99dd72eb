package jeus

import (
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, func(s *session, q destination, rows []delivery) error {
		if err := s.leaveGroups(ctx, q, rows, req.HoldGroup); err != nil {
			return err
		}
		return s.delete(ctx, q, rows)
	})
}

// delete removes locked deliveries. A caller's transaction only marks them for the sweep.
func (s *session) delete(ctx context.Context, q destination, rows []delivery) error {
	if !s.inCallerTx {
		return s.remove(ctx, q, rows)
	}
	s.sweepAfterTx()
	return s.execAll(ctx, s.forIDs(idsOf(rows), `UPDATE {dmsg} {primary index} SET dm_status = {deleted in tx} WHERE dm_id IN ?`)...)
}

// Archive moves the deliveries to the queue's archive version. The body rows do not
// change.
func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, func(s *session, q destination, rows []delivery) error {
		if err := s.leaveGroups(ctx, q, rows, false); err != nil {
			return err
		}
		status, count := archived, addToDepartedCount(q, int64(len(rows)))
		if s.inCallerTx {
			s.sweepAfterTx()
			status, count = archivedInTx, nil
		}
		return s.execAll(ctx, append(s.forIDs(idsOf(rows),
			`UPDATE {dmsg} {primary index} SET dm_status = ?, dt_lvid = ?, dm_archived_at = ? WHERE dm_id IN ?`,
			status, q.archiveVersion(), q.now), count...)...)
	})
}

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	leases := driver.SettleRequest{Queue: req.Queue, Leases: req.Leases, Tx: req.Tx, NoWait: req.NoWait}
	ctx = connwatch.Urgent(ctx)
	return s.settle(ctx, leases, func(s *session, q destination, rows []delivery) error {
		// A follower stays parked, and gets the new time as the end of its own delay.
		byDelay := map[time.Duration][]delivery{}
		for _, d := range rows {
			delay := req.Visibility
			if _, blocked := d.ownVisibleAt(q); blocked {
				delay += sidetable.ParkedFor
			}
			byDelay[delay] = append(byDelay[delay], d)
		}
		for delay, rows := range byDelay {
			if err := s.updateLeases(ctx, q, rows, req.Note, `dm_lvid`, stmt(`dm_visible_at = ?`, s.after(q.now, delay))); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	if req.Delay == 0 {
		defer s.cursors.rewind(req.Queue)
	}
	return s.settle(ctx, req, func(s *session, q destination, rows []delivery) error {
		set := stmt(`dm_lvid = dm_lvid - 1, dm_visible_at = dm_enqueued_at`)
		if req.Delay > 0 {
			set = stmt(`dm_lvid = dm_lvid - 1, dm_visible_at = ?`, s.after(q.now, req.Delay))
		}
		read := filter(rows, func(d delivery) bool { return d.readCount > 0 })
		return s.updateLeases(ctx, q, read, req.Note, `(dm_lvid - 1)`, set)
	})
}

// updateLeases makes the assignments in set on locked rows, and replaces their notes unless
// note is nil. readCount is an expression for a row's read count after the change.
func (s *session) updateLeases(ctx context.Context, q destination, rows []delivery, note *driver.Note, readCount string, set statement) (err error) {
	var texts []statement
	ids := idsOf(rows)
	if note != nil {
		if texts, err = s.storeNoteText(ctx, q, ids, note.Text); err != nil {
			return err
		}
		// This assignment comes first, because on MySQL a later one sees the new dm_lvid.
		set.text = `ds_id = -1 - ` + readCount + `, ` + set.text
	}
	return s.execAll(ctx, append(texts, s.forIDs(ids, `UPDATE {dmsg} {primary index} SET `+set.text+` WHERE dm_id IN ?`, set.args...)...)...)
}

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	if err := s.side.Prepare(ctx, nil, sidetable.FeaturesOf(req.Messages)); err != nil {
		return driver.SettleResult{}, err
	}
	var (
		held []bool
		sent driver.SendResult
	)
	err := s.writeOrReportLock(ctx, writeOptions{queues: []string{req.Queue, req.To}, noWait: req.NoWait}, func(s *session, queues destinations) error {
		from, err := queues.get(req.Queue)
		if err != nil {
			return err
		}
		to, err := queues.get(req.To)
		if err != nil {
			return err
		}
		var rows []delivery
		if rows, held, err = s.lockLeases(ctx, from, req.Leases); err != nil {
			return err
		}
		if sent, err = s.sideTx(to).Send(ctx, sqldb.Kept(req.Messages, held)); err != nil {
			return err
		}
		if err := s.leaveGroups(ctx, from, rows, false); err != nil {
			return err
		}
		return s.remove(ctx, from, rows)
	})
	if err != nil {
		return driver.SettleResult{}, err
	}
	ids := make([]int64, len(held))
	for i := range held {
		if held[i] {
			ids[i], sent.IDs = sent.IDs[0], sent.IDs[1:]
		}
	}
	return driver.SettleResult{Held: held, IDs: ids}, nil
}

// settle locks the rows whose leases are still valid, and calls change on them.
func (s *store) settle(ctx context.Context, req driver.SettleRequest, change func(*session, destination, []delivery) error) (driver.SettleResult, error) {
	var held []bool
	err := s.writeOrReportLock(ctx, writeOptions{tx: req.Tx, queues: []string{req.Queue}, noWait: req.NoWait}, func(s *session, queues destinations) error {
		q, err := queues.get(req.Queue)
		if err != nil {
			return err
		}
		var rows []delivery
		if rows, held, err = s.lockLeases(ctx, q, req.Leases); err != nil || len(rows) == 0 {
			return err
		}
		return s.withSavepoint(ctx, func() error { return change(s, q, rows) })
	})
	if err != nil {
		return driver.SettleResult{}, err
	}
	return driver.SettleResult{Held: held}, nil
}

// lockLeases locks and returns the rows whose leases are still valid. It also reports,
// for each lease, whether it is valid.
func (s *session) lockLeases(ctx context.Context, q destination, leases []driver.Lease) ([]delivery, []bool, error) {
	// A lease with another token belongs to another queue, whose rows must not be
	// locked.
	ids := sqldb.LeaseIDs(slices.DeleteFunc(slices.Clone(leases), func(l driver.Lease) bool { return l.Token != uint64(q.id) }))
	if s.inCallerTx && s.QueueLock != dialect.WriteLock {
		var err error
		if ids, err = s.skipStaleLeases(ctx, q, leases, ids); err != nil {
			return nil, nil, err
		}
	}
	outcomes := sqldb.NewOutcomes(leases)
	lock := "{for update}"
	if s.noWait {
		lock = "{skip locked}"
	}
	rows, err := s.deliveriesByID(ctx, ids, lock)
	if err == nil && s.noWait && s.QueueLock != dialect.WriteLock && len(rows) < len(ids) {
		err = s.reportSkipped(ctx, q, leases, rows)
	}
	return matchLeases(q, outcomes, rows), outcomes.Held, err
}

// matchLeases returns the rows whose leases are still valid, and marks those leases as
// held in outcomes.
func matchLeases(q destination, outcomes *sqldb.Outcomes, rows []delivery) []delivery {
	return filter(rows, func(d delivery) bool { return d.queuedIn(q) && outcomes.Match(d.lease(q)) })
}

// skipStaleLeases returns ids without the leases that are certainly stale, and takes no
// locks. Locking a stale lease's row, or the gap where the row was, would block other
// calls until the caller's transaction ends.
func (s *session) skipStaleLeases(ctx context.Context, q destination, leases []driver.Lease, ids []int64) ([]int64, error) {
	outcomes := sqldb.NewOutcomes(leases)
	rows, err := s.deliveriesByID(ctx, ids, "")
	if rows = matchLeases(q, outcomes, rows); err != nil || len(rows) == len(ids) || !s.GapLocks {
		return idsOf(rows), err
	}
	// The Read that issued a lease may be newer than the transaction's snapshot, so
	// check on another connection too.
	ran, err := s.onSpareConn(ctx, func(s *session) error {
		newer, err := s.deliveriesByID(ctx, ids, "")
		matchLeases(q, outcomes, newer)
		return err
	})
	if !ran {
		return ids, err
	}
	return outcomes.HeldIDs(), err
}

// remove deletes locked deliveries, their notes, and each body that no other delivery refers to.
func (s *session) remove(ctx context.Context, q destination, rows []delivery) error {
	var (
		own, shared []int64
		uncounted   int64
	)
	for _, d := range rows {
		if d.subscriber == q.directSubscriberID() {
			own = append(own, d.body)
		} else {
			shared = append(shared, d.body)
		}
		if d.version == q.version || d.status == archivedInTx {
			uncounted++
		}
	}
	// mg_status is a shared body's reference count. Its row lock serializes concurrent
	// decrements, so exactly one transaction sees the count reach zero.
	slices.Sort(shared)
	for _, release := range s.forIDs(shared, `UPDATE {mesge} {primary index} SET mg_status = mg_status - 1 WHERE mg_id IN ?`) {
		if _, err := s.exec(ctx, release); err != nil {
			return err
		}
	}
	return s.execAll(ctx, slices.Concat(
		s.forIDs(idsOf(rows), `DELETE FROM {dmsg} {primary index} WHERE dm_id IN ?`),
		s.forIDs(append(own, noteIDs(rows)...), `DELETE FROM {mesge} {primary index} WHERE mg_id IN ?`),
		s.forIDs(shared, `DELETE FROM {mesge} {primary index} WHERE mg_status = 0 AND mg_id IN ?`),
		addToDepartedCount(q, uncounted))...)
}

// addToDepartedCount returns the statement that adds n to the count of messages that
// have left the queue. Run it last, because other calls then wait for the counter's row
// until the commit.
func addToDepartedCount(q destination, n int64) []statement {
	if n == 0 {
		return nil
	}
	return []statement{stmt(`UPDATE {dsub} SET ds_total = ds_total + ? WHERE ds_id = ?`, n, q.directSubscriberID())}
}
