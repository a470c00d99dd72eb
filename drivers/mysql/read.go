package mysql

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// fromVisible returns the clauses that select a queue's visible messages in reading order.
// Listing the priorities gives five index ranges, each of which ends where its hidden messages
// begin. The index supplies the order, so the server sorts nothing. position is empty, or a
// condition from a scanCursor.
func fromVisible(queue, position string) string {
	return `
		FROM oneq_workerqueue w FORCE INDEX (due)
		WHERE w.done = 0 AND w.command = ` + mysqltext.Bytes(queue) + `
			AND w.priority IN (10, 20, 30, 40, 50) AND w.next_try <= ` + mysqltext.Now + position + `
		ORDER BY w.priority, w.next_try, w.id`
}

func (t *ownTable) Probe(ctx context.Context, q sqldb.Querier, queue string) (found bool, err error) {
	err = scanQueue(ctx, q, queue, `
		SELECT (SELECT 1 `+fromVisible(queue, "")+` LIMIT 1) IS NOT NULL
		FROM oneq_queues WHERE name = `+mysqltext.Bytes(queue), &found)
	return found, err
}

func (*ownTable) Candidates(ctx context.Context, q sqldb.Querier, queue string, n int) ([]int64, error) {
	return statement.SelectIDs(ctx, q, fmt.Sprintf(`SELECT w.id %s LIMIT %d`, fromVisible(queue, ""), n))
}

func (t *ownTable) Claim(q sqldb.Querier, rows []row, at, until time.Time) []string {
	// A message whose last Read was undone may have a note of the count that it now reaches again.
	var noted []int64
	for i := range rows {
		r := &rows[i]
		if r.ReadCount++; r.Note != nil && r.Note.ReadCount == r.ReadCount {
			noted = append(noted, r.ID)
		}
	}
	conditions := statement.IDRanges(rowIDs(rows))
	if isCallerTx(q) {
		// The caller's transaction may be REPEATABLE READ, where a range would also lock gaps.
		conditions = statement.ByIDs("id IN", rowIDs(rows))
	}
	var statements []string
	for _, locked := range conditions {
		// Assignments run from left to right, so retrial must be first to see the old pid.
		statements = append(statements, fmt.Sprintf(`
			UPDATE oneq_workerqueue FORCE INDEX (PRIMARY)
			SET retrial = retrial + (pid <> 0), pid = %d, executed = %s, next_try = %s
			WHERE %s`, t.pid, mysqltext.Time(at), mysqltext.Time(until), locked))
	}
	return append(statements, statement.ByIDs(updateOwn+`w.pid = w.pid | `+notedBit+` WHERE id IN`, noted)...)
}

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.ReadResult{}, err
	}
	if err := s.side.BeforeRead(ctx, req.Queue, req.Tx); err != nil {
		return driver.ReadResult{}, err
	}
	// If the last Read found nothing, check with one statement before starting a transaction.
	if _, idle := s.idle.Load(req.Queue); idle && req.Tx == nil {
		var found bool
		err := s.runner.Auto(ctx, nil, func(q sqldb.Querier) (err error) {
			found, err = t.Probe(ctx, q, req.Queue)
			return err
		})
		if err != nil || !found {
			return driver.ReadResult{PollID: s.poller.ID(req.Queue)}, err
		}
		s.idle.Delete(req.Queue)
	}
	var (
		rows []row
		more bool
	)
	lock := func(q sqldb.Querier) ([]row, error) { return s.lockVisible(ctx, q, t, req, nil) }
	if t == s.own && req.Tx == nil {
		c, release := s.cursors.acquire(req.Queue)
		defer func() {
			// This Read may have locked rows behind the cursor without claiming them.
			if err != nil || more {
				c.Rewind()
			}
			release()
		}()
		again := false
		lock = func(q sqldb.Querier) ([]row, error) {
			// This is a retry after a conflict. The failed attempt moved the cursor past rows
			// that it did not claim.
			if again {
				c.Rewind()
			}
			again = true
			return c.search(ctx, func(position string) ([]row, error) { return s.lockOwn(ctx, q, req, position) })
		}
	}
	err = s.readRunner.Tx(ctx, req.Tx, func(q sqldb.Querier) (err error) {
		if err := s.checkLocation(ctx, q); err != nil {
			return err
		}
		if rows, err = lock(q); err != nil {
			return err
		}
		if len(rows) == 0 {
			return s.checkExists(ctx, q, t, req.Queue)
		}
		if rows, more, err = t.View(req.Queue).load(ctx, q, rows, statement.ForUpdate); err != nil {
			return err
		}
		at := slices.MaxFunc(rows, func(a, b row) int { return a.now.Compare(b.now) }).now
		for i := range rows {
			rows[i].ReadyAt, rows[i].VisibleAt = rows[i].VisibleAt, at.Add(req.Visibility)
		}
		return execFinalAtomically(ctx, q, t.Claim(q, rows, at, at.Add(req.Visibility)))
	})
	if err != nil {
		return driver.ReadResult{}, err
	}
	if len(rows) == 0 {
		s.idle.Store(req.Queue, true)
		return driver.ReadResult{PollID: s.poller.ID(req.Queue)}, nil
	}
	// A damaged message stays leased, so that the next Read skips it.
	messages, damage := s.messages(ctx, req.Queue, rows)
	if len(messages) == 0 {
		return driver.ReadResult{}, damage
	}
	return driver.ReadResult{Messages: messages, More: more || damage != nil}, nil
}
