package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// The token of a message in a group ends in the bits of groupMark. A lease holds only if it has
// its row's token, so a settling call knows from the leases alone whether it may touch a group,
// and plain messages pay nothing. An earlier release's token may have the mark by chance, which
// only costs a lookup.
const (
	groupMarkBits = 1<<24 - 1
	groupMark     = groupMarkBits - 1
)

func inGroup(lease driver.Lease) bool { return lease.Token&groupMarkBits == groupMark }

// plainToken changes a random number so that it cannot have the mark.
func plainToken(random uint64) uint64 { return random | 1 }

func (t *ownTable) tokenFor(m *driver.Outgoing) uint64 {
	if m.Group == "" {
		return t.token
	}
	return t.token&^groupMarkBits | groupMark
}

var (
	// isParked is true of a follower. It compares dates, which costs Metrics less for each row than
	// sidetable.ParkedSQL would.
	isParked  = `w.next_try BETWEEN ` + mysqltext.FromNow(sidetable.ParkedMin) + ` AND ` + mysqltext.FromNow(sidetable.ParkedMax)
	parkedFor = fmt.Sprintf(`INTERVAL %d MICROSECOND`, sidetable.ParkedFor.Microseconds())
	// unparked is a follower's own visibility time.
	unparked = `w.next_try - ` + parkedFor
)

// setVisibility returns the assignment that hides the messages until a time. A follower stays parked.
func setVisibility(leases []driver.Lease, until string) string {
	if !slices.ContainsFunc(leases, inGroup) {
		return `w.next_try = ` + until
	}
	return `w.next_try = IF(` + isParked + `, ` + until + ` + ` + parkedFor + `, ` + until + `)`
}

// leaveQueue ends the work of a call that removes messages. It takes the held messages out of
// their groups, and then runs the statements that remove them. Those go last because they may
// lock a row of oneq_removed, which no transaction may hold while it waits for a group.
func (s *store) leaveQueue(ctx context.Context, q sqldb.Querier, req driver.SettleRequest, h heldLeases, statements []string) error {
	ids := sqldb.LeaseIDs(slices.DeleteFunc(sqldb.Kept(req.Leases, h.Held), func(l driver.Lease) bool { return !inGroup(l) }))
	if t, _ := s.table(req.Queue); t != s.own || len(ids) == 0 {
		return execFinalAtomically(ctx, q, statements)
	}
	left, err := departures(ctx, q, ids, req.HoldGroup)
	if err != nil {
		return err
	}
	tx := s.sideTx(q, s.own, req.Queue, h.queueID)
	if isCallerTx(q) {
		// The transaction's snapshot may be older than the queue.
		if tx, err = s.lockForSideTables(ctx, q, s.own, req.Queue, statement.ForShare); err != nil {
			return err
		}
	}
	return withSavepoint(ctx, q, func() error {
		if err := tx.Leave(ctx, left); err != nil {
			return err
		}
		last := len(statements) - 1
		if err := sqldb.ExecLater(ctx, q, statements[:last]...); err != nil {
			return err
		}
		return sqldb.ExecFinal(ctx, q, statements[last])
	})
}

// departures describes locked messages that leave their groups. With hold, a hidden head keeps
// its place until its visibility time.
func departures(ctx context.Context, q sqldb.Querier, ids []int64, hold bool) ([]sidetable.Departure, error) {
	until := map[int64]time.Time{}
	if hold {
		for _, query := range statement.ByIDs(`
			SELECT w.id, `+mysqltext.Micros("w.next_try")+` FROM oneq_workerqueue w FORCE INDEX (PRIMARY)
			WHERE w.retrial >= 0 AND w.next_try > `+mysqltext.Now+` AND NOT (`+isParked+`) AND w.id IN`, ids) {
			err := sqldb.Each(ctx, q, query+statement.ForUpdate, nil, func(rows *sql.Rows) error {
				var (
					id int64
					at time.Time
				)
				err := rows.Scan(&id, mysqltext.ScanMicros(&at))
				until[id] = at
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	left := make([]sidetable.Departure, len(ids))
	for i, id := range ids {
		left[i] = sidetable.Departure{ID: id, HoldUntil: until[id]}
	}
	return left, nil
}
