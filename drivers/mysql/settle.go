package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

const updateOwn = `UPDATE oneq_workerqueue w FORCE INDEX (PRIMARY) SET `

func (*ownTable) finish(ids []int64) []string {
	return byIDs(updateOwn+`done = 1 WHERE done = 0 AND id IN`, ids)
}

func (*ownTable) hide(leases []driver.Lease, _, until time.Time) []string {
	return byIDs(updateOwn+`next_try = `+datetime(until)+` WHERE id IN`, sqldb.LeaseIDs(leases))
}

func (*ownTable) unread(leases []driver.Lease) []string {
	// retrial comes last, so that the others see its former value.
	return byIDs(updateOwn+`
		next_try = created, pid = IF(retrial = 0, 0, pid), executed = IF(retrial = 0, `+never+`, executed),
		retrial = GREATEST(retrial - 1, 0)
		WHERE id IN`, sqldb.LeaseIDs(leases))
}

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	defer s.finished()
	if result, err := s.settleAll(ctx, req, `done = 1`); !errors.Is(err, errNotAll) {
		return result, err
	}
	return s.settle(ctx, req, func(q sqldb.Querier, t table, h held) error {
		return sqldb.Last(ctx, q, t.finish(h.HeldIDs())...)
	})
}

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	settle := driver.SettleRequest{Queue: req.Queue, Leases: req.Leases, Tx: req.Tx}
	if result, err := s.settleAll(ctx, settle, `next_try = `+fromNow(req.Visibility)); !errors.Is(err, errNotAll) {
		return result, err
	}
	return s.settle(ctx, settle, func(q sqldb.Querier, t table, h held) error {
		return sqldb.Last(ctx, q, t.hide(sqldb.Kept(req.Leases, h.Held), h.now, h.now.Add(req.Visibility))...)
	})
}

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, func(q sqldb.Querier, t table, h held) error {
		return sqldb.Last(ctx, q, t.unread(sqldb.Kept(req.Leases, h.Held))...)
	})
}

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	defer s.finished()
	return s.settle(ctx, req, func(q sqldb.Querier, t table, h held) error {
		v, ids := t.view(req.Queue), h.HeldIDs()
		copies := byIDs(fmt.Sprintf(`
			INSERT INTO oneq_archive (command, id, parameter, headers, priority, created, next_try, read_count, archived)
			SELECT %s, w.id, %s, %s, w.priority, %s, %s, %s, %s
			FROM %s WHERE w.id IN`,
			binary(req.Queue), v.body, v.headers, v.created, v.visible, v.readCount, now, v.byID), ids)
		return whole(ctx, q, func() error { return sqldb.Last(ctx, q, append(copies, t.finish(ids)...)...) })
	})
}

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	to, err := s.table(req.To)
	if err != nil {
		return driver.SettleResult{}, err
	}
	entries, err := s.entries(to, req.To, req.Messages)
	if err != nil {
		return driver.SettleResult{}, err
	}
	defer s.finished()
	return s.settle(ctx, driver.SettleRequest{Queue: req.Queue, Leases: req.Leases}, func(q sqldb.Querier, from table, h held) error {
		// With no entries too, this finds a missing queue.
		if _, err := s.insert(ctx, q, to, []string{req.To}, sqldb.Kept(entries, h.Held)); err != nil {
			return err
		}
		return sqldb.Last(ctx, q, from.finish(h.HeldIDs())...)
	})
}

// errNotAll says that settleAll changed nothing, and settle must do the work.
var errNotAll = errors.New("not every lease holds")

// settleAll is the short way for the usual case, in which every lease holds:
// an UPDATE whose count of rows proves it.
func (s *store) settleAll(ctx context.Context, req driver.SettleRequest, set string) (driver.SettleResult, error) {
	if t, _ := s.table(req.Queue); t != s.own || req.Tx != nil {
		return driver.SettleResult{}, errNotAll
	}
	leases := slices.SortedFunc(slices.Values(req.Leases), func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
	var updates []string
	for run := range slices.Chunk(leases, maxIDs) {
		updates = append(updates, updateOwn+set+` WHERE w.done = 0 AND w.command = `+binary(req.Queue)+` AND (`+holding(run)+`)`)
	}
	run := s.byKey.Tx
	if len(leases) == 1 {
		run = s.byKey.Auto
	}
	err := run(ctx, nil, func(q sqldb.Querier) error {
		n, err := execute(ctx, q, updates...)
		if err == nil && n != int64(len(leases)) {
			return errNotAll
		}
		return err
	})
	if err != nil {
		return driver.SettleResult{}, err
	}
	return driver.SettleResult{Held: slices.Repeat([]bool{true}, len(leases))}, nil
}

// holding returns a condition for the rows that have these leases. Most
// leases of a batch differ in their IDs alone, and share a term.
func holding(leases []driver.Lease) string {
	groups := map[driver.Lease][]int64{}
	for _, lease := range leases {
		id := lease.ID
		lease.ID = 0
		groups[lease] = append(groups[lease], id)
	}
	terms := make([]string, 0, len(groups))
	for lease, ids := range groups {
		terms = append(terms, fmt.Sprintf("w.id IN (%s) AND w.token = %d AND %s = %d", sqldb.IDList(ids), lease.Token, ownReadCount, lease.ReadCount))
	}
	return strings.Join(terms, " OR ")
}

// held says which of a request's leases hold, and when by the server's clock.
type held struct {
	*sqldb.Outcomes
	now time.Time
}

// settle locks the rows of the leases, finds those that hold, and has change act on them.
func (s *store) settle(ctx context.Context, req driver.SettleRequest, change func(sqldb.Querier, table, held) error) (driver.SettleResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.SettleResult{}, err
	}
	var h held
	err = s.run.Tx(ctx, req.Tx, func(q sqldb.Querier) (err error) {
		ids := sqldb.LeaseIDs(req.Leases)
		if isCallers(q) {
			if ids, err = s.worthLocking(ctx, q, t, req); err != nil {
				return err
			}
		}
		if h, err = match(ctx, q, t.view(req.Queue), req.Leases, ids, forUpdate); err != nil {
			return err
		}
		if !slices.Contains(h.Held, true) {
			if err := s.existsFor(ctx, q, t, req.Queue); err != nil {
				return err
			}
		}
		return change(q, t, h)
	})
	if err != nil {
		return driver.SettleResult{}, err
	}
	return driver.SettleResult{Held: h.Held}, nil
}

// worthLocking leaves out the leases that are plainly stale. The caller's
// transaction would keep their rows locked, and hold up their new owners.
func (s *store) worthLocking(ctx context.Context, tx sqldb.Querier, t table, req driver.SettleRequest) ([]int64, error) {
	ids := sqldb.LeaseIDs(req.Leases)
	if conn := s.spare(ctx); conn != nil {
		defer conn.Close()
		err := uncommitted(ctx, conn, func() error {
			h, err := match(ctx, conn, t.view(req.Queue), req.Leases, ids, "")
			ids = h.HeldIDs()
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return t.lockable(ctx, tx, ids, "")
}

// match compares leases with the current ones of the rows with the given IDs.
func match(ctx context.Context, q sqldb.Querier, v view, leases []driver.Lease, ids []int64, lock string) (held, error) {
	h := held{Outcomes: sqldb.NewOutcomes(leases)}
	for _, query := range byIDs(fmt.Sprintf(`
		SELECT w.id, %s, %s, %s
		FROM %s WHERE %s AND %s AND w.id IN`, v.readCount, v.token, micros(now), v.byID, v.where, v.settleable), ids) {
		err := sqldb.Each(ctx, q, query+lock, nil, func(rows *sql.Rows) error {
			var lease driver.Lease
			err := rows.Scan(&lease.ID, &lease.ReadCount, &lease.Token, instant{&h.now})
			h.Match(lease)
			return err
		})
		if err != nil {
			return h, err
		}
	}
	return h, nil
}
