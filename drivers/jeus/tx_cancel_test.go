package jeus_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"testing"

	"modernc.org/sqlite"

	"github.com/oneq-go/queue/driver"
)

// cancelFuncs holds the function that the SQL function leave() calls next.
var cancelFuncs = make(chan context.CancelFunc, 1)

func init() {
	sqlite.MustRegisterScalarFunction("leave", 0, func(*sqlite.FunctionContext, []sqldriver.Value) (sqldriver.Value, error) {
		(<-cancelFuncs)()
		return true, nil
	})
}

func TestASendInASQLiteTransactionReportsItsRealOutcomeIfItsContextEndsLate(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		d.exec(t, `CREATE TRIGGER late AFTER INSERT ON oneq_dmsg BEGIN SELECT leave(); END`)
		ctx, leave := context.WithCancel(c.ctx)
		cancelFuncs <- leave
		tx := d.begin(t, sql.LevelDefault)
		result, err := c.Send(ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1), Tx: tx})
		check(t, tx.Tx.Commit())
		if stored := d.count(t, "oneq_dmsg"); ctx.Err() == nil || stored != len(result.IDs) {
			t.Errorf("Send = %v, %v with the context at %v, and %d rows were committed", result.IDs, err, ctx.Err(), stored)
		}
	})
}
