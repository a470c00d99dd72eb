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

// targets are the queues that an insert goes to. It locks their rows against Drop.
type targets struct {
	queues []string
	// createdSum, unless nil, says that a queue which was dropped and made again will
	// not do, since it has lost its subscription. It is the sum of the queues'
	// creation times in microseconds. Those rise, so no two changes cancel.
	createdSum *big.Int
}

func singleTarget(queue string) targets { return targets{queues: []string{queue}} }

// query selects whether a queue is gone or the condition bad, which may be empty,
// is true. Selecting a column outside the key keeps the server from scanning all of it.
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

// lock locks the queues with the given clause.
func (t targets) lock(ctx context.Context, q sqldb.Querier, clause string) error {
	var gone bool
	err := q.QueryRowContext(ctx, t.query("")+clause).Scan(&gone)
	if err == nil && gone {
		err = noQueue(strings.Join(t.queues, " or "))
	}
	return err
}

// guard returns an expression for zero that locks the queues. It fails its
// statement if one is gone, or if the condition bad is true.
func (t targets) guard(bad string) string {
	return mysqlcheck.Guard(t.query(bad) + statement.ForShare)
}
