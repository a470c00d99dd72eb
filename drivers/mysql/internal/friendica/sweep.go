package friendica

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Sweep deletes up to limit finished jobs that were executed over an hour ago, as Friendica's
// own cleanup does, in case no Friendica is running. It deletes only jobs that have a row in
// the side table, which shows that this driver handled them.
func Sweep(ctx context.Context, q sqldb.Querier, limit int) (more bool, err error) {
	ids, err := statement.SelectIDs(ctx, q, fmt.Sprintf(`
		SELECT w.id FROM workerqueue w FORCE INDEX (done_executed) STRAIGHT_JOIN oneq_friendica s ON s.id = w.id
		WHERE w.done = 1 AND w.executed < UTC_TIMESTAMP() - INTERVAL 1 HOUR
		LIMIT %d`, limit))
	if err != nil {
		return false, err
	}
	return len(ids) == limit, sqldb.ExecFinal(ctx, q, statement.ByIDs(statement.NoSafeUpdates+`DELETE w FROM workerqueue w FORCE INDEX (PRIMARY) WHERE done = 1 AND id IN`, ids)...)
}
