package transactions

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m).Run() }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnOrderAndItsMessageCommitTogether(t *testing.T) {
	url := testserver.PostgresURL(t)
	db := testserver.DB(t, url)
	c, err := queue.Open(t.Context(), url)
	ok(t, err)
	defer c.Close()

	type placeOrder func(context.Context, *queue.Queue, Order) error
	onGORM := func(prepare bool) placeOrder {
		orm, err := gorm.Open(gormpostgres.New(gormpostgres.Config{Conn: db}), &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard})
		ok(t, err)
		return func(ctx context.Context, q *queue.Queue, o Order) error { return withGORM(ctx, orm, q, o) }
	}
	// The constraint is checked at the commit, so a second order fails after its Send has succeeded.
	ok(t, testserver.Exec(t.Context(), url, "CREATE TABLE orders (item text UNIQUE DEFERRABLE INITIALLY DEFERRED)"))
	for name, place := range map[string]placeOrder{
		"sqlx": func(ctx context.Context, q *queue.Queue, o Order) error {
			return withSQLX(ctx, sqlx.NewDb(db, "pgx"), q, o)
		},
		"gorm":          onGORM(false),
		"gorm_prepared": onGORM(true),
	} {
		t.Run(name, func(t *testing.T) {
			ctx, order := t.Context(), Order{Item: name}
			if err := place(ctx, c.Queue("missing"), order); !errors.Is(err, queue.ErrNoQueue) {
				t.Fatalf("an order for a missing queue gave %v", err)
			}
			q, err := c.Create(ctx, name)
			ok(t, err)
			ok(t, place(ctx, q, order))
			if err := place(ctx, q, order); err == nil || !strings.Contains(err.Error(), "orders_item_key") {
				t.Fatalf("a second order gave %v", err)
			}

			var orders int
			ok(t, db.QueryRowContext(ctx, "SELECT count(*) FROM orders WHERE item = $1", name).Scan(&orders))
			msgs, err := q.Peek(ctx, queue.PeekOptions{})
			ok(t, err)
			if orders != 1 || len(msgs) != 1 || string(msgs[0].Body) != name {
				t.Errorf("%d orders, and the messages %+v", orders, msgs)
			}
		})
	}
}
