package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

var _ sidetable.NewKeySender = sideHost{}

// SendWithNewKeys makes one attempt. If the server refuses it, the transaction that follows
// retries what can be retried, and explains the rest.
func (h sideHost) SendWithNewKeys(ctx context.Context, req driver.SendRequest, keys *sidetable.NewKeys) ([]int64, error) {
	t, err := h.table(ctx, nil, req.Queue)
	if err != nil || t.sendErr != nil {
		return nil, storeError(err)
	}
	c, err := jsonb.Encode(req.Messages, h.options.NormalizeJSON)
	if err != nil {
		return nil, err
	}
	var ids []int64
	st := statement{planner: byIndexSQL, lockWait: shortLockWait, scan: into(&ids)}
	st.sql, st.args = keys.Statement(t.conditional(sendSQL), []any{c.Messages, c.Headers, c.Delays})
	err = h.run(ctx, nil, st)
	if _, answered := errors.AsType[*pgconn.PgError](err); answered && pgdb.NothingStored(err) {
		if req.NoWait && lockTimedOut(err) {
			return nil, &driver.LockedError{}
		}
		return nil, nil
	} else if err != nil {
		return nil, storeError(err)
	}
	if len(ids) > 0 && c.AnyVisible() {
		h.notify(len(ids), req.Queue)
	}
	return ids, nil
}
