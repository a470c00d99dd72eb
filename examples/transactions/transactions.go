// Package transactions sends a message in the transaction that stores an order, with sqlx
// and with GORM. It is a module of its own, so that oneq's users depend on neither.
//
//	cd examples/transactions && go test .
package transactions

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/oneq-go/queue"
)

// Order is a row of the table orders.
type Order struct {
	Item string `db:"item"`
}

func withSQLX(ctx context.Context, db *sqlx.DB, q *queue.Queue, order Order) error {
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.NamedExecContext(ctx, "INSERT INTO orders (item) VALUES (:item)", order); err != nil {
		return err
	}
	if _, err := q.With(queue.SQLTx(tx.Tx)).Send(ctx, queue.Outgoing{Body: []byte(order.Item)}); err != nil {
		return err
	}
	return tx.Commit()
}

func withGORM(ctx context.Context, db *gorm.DB, q *queue.Queue, order Order) error {
	return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&order).Error; err != nil {
			return err
		}
		conn := tx.Statement.ConnPool
		if prepared, ok := conn.(*gorm.PreparedStmtTX); ok {
			conn = prepared.Tx
		}
		sqlTx, ok := conn.(*sql.Tx)
		if !ok {
			return fmt.Errorf("GORM's transaction is a %T", conn)
		}
		_, err := q.With(queue.SQLTx(sqlTx)).Send(ctx, queue.Outgoing{Body: []byte(order.Item)})
		return err
	})
}
