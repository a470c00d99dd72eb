package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

const updateOwn = `UPDATE oneq_workerqueue w FORCE INDEX (PRIMARY) SET `

func (*ownTable) Finish(ids []int64) []string {
	return statement.ByIDs(updateOwn+`done = 1 WHERE done = 0 AND id IN`, ids)
}

func (*ownTable) Hide(leases []driver.Lease, _, until time.Time) []string {
	return statement.ByIDs(updateOwn+setVisibility(leases, mysqltext.Time(until))+` WHERE id IN`, sqldb.LeaseIDs(leases))
}

func (*ownTable) Unread(leases []driver.Lease, at time.Time, delay time.Duration) []string {
	visible := "created"
	if delay > 0 {
		visible = mysqltext.Time(at.Add(delay))
	}
	// Assignments run from left to right, so retrial must be last for the others to see its
	// old value, which is the message's new read count.
	return statement.ByIDs(updateOwn+`
		pid = IF(retrial = 0, 0, IF(`+statement.HasNoteAt("headers", "retrial")+`, pid | `+notedBit+`, pid & ~`+notedBit+`)),
		next_try = `+visible+`, executed = IF(retrial = 0, `+statement.EmptyDate+`, executed),
		retrial = GREATEST(retrial - 1, 0)
		WHERE id IN`, sqldb.LeaseIDs(leases))
}

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	defer s.scheduleSweep()
	grouped := slices.ContainsFunc(req.Leases, inGroup)
	if s.canUseFastPath(req) && !grouped {
		if err := s.fastDelete(ctx, req); isFinal(req, err) {
			return allHeld(req, err)
		}
	}
	return s.settle(ctx, req, func(q sqldb.Querier, t table, h heldLeases) error {
		ids := h.HeldIDs()
		if grouped && t == s.own && len(ids) > 1 && !isCallerTx(q) {
			// As in fastDelete, removing several rows now costs less than sweeping them.
			return s.leaveQueue(ctx, q, req, h, t.Purge(req.Queue, ids))
		}
		return s.leaveQueue(ctx, q, req, h, t.Finish(ids))
	})
}

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	ctx = connwatch.Urgent(ctx)
	settle := driver.SettleRequest{Queue: req.Queue, Leases: req.Leases, Tx: req.Tx, NoWait: req.NoWait}
	if s.canUseFastPath(settle) {
		set := setVisibility(req.Leases, mysqltext.FromNow(req.Visibility))
		if req.Note != nil {
			set += ", " + setNote(req.Note.Text)
		}
		if err := s.fastUpdate(ctx, settle, set); isFinal(settle, err) {
			return allHeld(settle, err)
		}
	}
	return s.settle(ctx, settle, func(q sqldb.Querier, t table, h heldLeases) error {
		hide := t.Hide(sqldb.Kept(req.Leases, h.Held), h.now, h.now.Add(req.Visibility))
		return execFinalAtomically(ctx, q, withNote(hide, t, h.HeldIDs(), req.Note))
	})
}

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	defer s.cursors.rewind(req.Queue)
	return s.settle(ctx, req, func(q sqldb.Querier, t table, h heldLeases) error {
		undo := t.Unread(sqldb.Kept(req.Leases, h.Held), h.now, req.Delay)
		return execFinalAtomically(ctx, q, withNote(undo, t, h.HeldIDs(), req.Note))
	})
}

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	defer s.scheduleSweep()
	return s.settle(ctx, req, func(q sqldb.Querier, t table, h heldLeases) error {
		v, ids := t.View(req.Queue), h.HeldIDs()
		if t == s.own && slices.ContainsFunc(req.Leases, inGroup) {
			v.visible = `IF(` + isParked + `, ` + unparked + `, w.next_try)`
		}
		copies := statement.ByIDs(fmt.Sprintf(`
			INSERT INTO oneq_archive (command, id, parameter, headers, priority, created, next_try, read_count, archived)
			SELECT %s, w.id, %s, %s, w.priority, %s, %s, %s, %s
			FROM %s WHERE w.id IN`,
			mysqltext.Bytes(req.Queue), v.body, v.headers, v.created, v.visible, v.readCount, mysqltext.Now, v.byID), ids)
		return s.leaveQueue(ctx, q, req, h, append(copies, t.Finish(ids)...))
	})
}

// heldLeases records which of a request's leases are still valid, and the server's time at
// that check.
type heldLeases struct {
	*sqldb.Outcomes
	now time.Time
	// queueID is the queue's ID in the side tables. It is set only if the leases include one with
	// a group, in the driver's own transaction.
	queueID int64
}

// settle locks the rows of a request's leases, finds the leases that are still valid, and
// calls change to update their rows in the same transaction.
func (s *store) settle(ctx context.Context, req driver.SettleRequest, change func(sqldb.Querier, table, heldLeases) error) (driver.SettleResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.SettleResult{}, err
	}
	var h heldLeases
	err = s.withLockedError(ctx, t, req, func() error {
		return s.runner.Tx(ctx, req.Tx, func(q sqldb.Querier) (err error) {
			if h, err = s.lockLeases(ctx, q, t, req); err != nil {
				return err
			}
			if !slices.Contains(h.Held, true) {
				if err := s.checkExists(ctx, q, t, req.Queue); err != nil {
					return err
				}
			}
			return classifyRefusal(change(q, t, h))
		})
	})
	if err != nil {
		return driver.SettleResult{}, err
	}
	return driver.SettleResult{Held: h.Held}, nil
}

// lockLeases locks the rows of a request's leases, and finds the leases that are still valid.
func (s *store) lockLeases(ctx context.Context, q sqldb.Querier, t table, req driver.SettleRequest) (heldLeases, error) {
	v := t.View(req.Queue)
	if !isCallerTx(q) {
		lock := statement.ForUpdate
		if req.NoWait {
			lock += statement.NoWait
		}
		if t == s.own && slices.ContainsFunc(req.Leases, inGroup) {
			// The row of the queue needs no lock, because Drop waits for the locks on its messages.
			v.queueID = `IFNULL((` + queueID(mysqltext.Bytes(req.Queue)) + `), 0)`
		}
		return matchLeases(ctx, q, v, req.Leases, sqldb.LeaseIDs(req.Leases), lock)
	}
	ids, err := s.withoutStale(ctx, t, req)
	if err != nil {
		return heldLeases{}, err
	}
	if t == s.own {
		// This condition matches rows only on the driver's own database. So if any lease
		// matches, the round trip of checkLocation can be skipped.
		here := v
		here.where += " AND NOT (" + s.server.Location.Elsewhere() + ")"
		if h, err := matchLeases(ctx, q, here, req.Leases, ids, statement.ForUpdate); err != nil || slices.Contains(h.Held, true) {
			return h, err
		}
	}
	if err := s.checkLocation(ctx, q); err != nil {
		return heldLeases{}, err
	}
	if ids, err = t.Lockable(ctx, q, ids, ""); err != nil {
		return heldLeases{}, err
	}
	return matchLeases(ctx, q, v, req.Leases, ids, statement.ForUpdate)
}

// withoutStale returns the IDs of a request's leases, without the leases that a second
// connection can see are stale. The caller's transaction would otherwise keep those rows
// locked, and block the readers that now hold the messages.
func (s *store) withoutStale(ctx context.Context, t table, req driver.SettleRequest) ([]int64, error) {
	ids := sqldb.LeaseIDs(req.Leases)
	_, err := s.onSpareConn(ctx, func(conn sqldb.Conn) error {
		return readUncommitted(ctx, conn, func() error {
			h, err := matchLeases(ctx, conn, t.View(req.Queue), req.Leases, ids, "")
			ids = h.HeldIDs()
			return err
		})
	})
	return ids, err
}

// matchLeases selects the rows with the given IDs, and compares their current leases with
// leases.
func matchLeases(ctx context.Context, q sqldb.Querier, v view, leases []driver.Lease, ids []int64, lock string) (heldLeases, error) {
	h := heldLeases{Outcomes: sqldb.NewOutcomes(leases)}
	for _, query := range statement.ByIDs(fmt.Sprintf(`
		SELECT w.id, %s, %s, %s, %s
		FROM %s WHERE %s AND %s AND w.id IN`, v.readCount, v.token, mysqltext.Micros(mysqltext.Now), cmp.Or(v.queueID, "0"), v.byID, v.where, v.settleable), ids) {
		err := sqldb.Each(ctx, q, query+lock, nil, func(rows *sql.Rows) error {
			var lease driver.Lease
			err := rows.Scan(&lease.ID, &lease.ReadCount, &lease.Token, mysqltext.ScanMicros(&h.now), &h.queueID)
			h.Match(lease)
			return err
		})
		if err != nil {
			return h, err
		}
	}
	return h, nil
}
