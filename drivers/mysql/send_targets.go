package mysql

import (
	"context"
	"fmt"
	"math/big"
	"strings"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// targets are the queues that an insert writes to. The insert takes a shared lock on their
// rows in oneq_queues, which blocks Drop.
type targets struct {
	queues []string
	// createdSum is nil, or the sum of the queues' creation times in microseconds. Publish
	// sets it to detect a queue that was dropped and created again, and so has lost its
	// subscription. Creation times only increase, so two changes cannot cancel out.
	createdSum *big.Int
}

func singleTarget(queue string) targets { return targets{queues: []string{queue}} }

// query returns a SELECT whose result is true if a queue is missing or if the condition bad,
// which may be empty, is true. It names a column outside the primary key, which stops the
// server from scanning the whole key.
func (t targets) query(bad string) string {
	gone := fmt.Sprintf(`COUNT(created) <> %d`, len(t.queues))
	if t.createdSum != nil {
		gone += fmt.Sprintf(` OR SUM(%s) <> %d`, mysqltext.Micros("created"), t.createdSum)
	}
	if bad != "" {
		gone += ` OR ` + bad
	}
	return `SELECT ` + gone + ` FROM oneq_queues FORCE INDEX (PRIMARY) WHERE name IN (` + mysqltext.BytesList("", t.queues) + `)`
}

// lock locks the queues' rows with the given clause. It returns an ErrNoQueue if a queue is
// missing.
func (t targets) lock(ctx context.Context, q sqldb.Querier, clause string) error {
	var gone bool
	err := q.QueryRowContext(ctx, t.query("")+clause).Scan(&gone)
	if err == nil && gone {
		err = noQueue(strings.Join(t.queues, " or "))
	}
	return err
}

// guard returns an expression that locks the queues' rows and evaluates to zero. The
// expression fails its statement if a queue is missing or the condition bad is true.
func (t targets) guard(bad string) string {
	return mysqlcheck.Guard(t.query(bad) + statement.ForShare)
}
