package main

import (
	"context"
	"database/sql"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// A poolSpec names the database under a store that has transactions. One field is set.
type poolSpec struct {
	ServerURL, SQLiteFile, MongoURL string
}

// A pool is a worker's own connections, apart from its client's.
type pool struct {
	begin func(context.Context) (storeTx, error)
	close func() error
}

// A storeTx is an open transaction of a pool.
type storeTx struct {
	queue.Tx
	commit, rollBack func() error
}

// open returns a pool whose transactions have the options that the docs advise.
func (p poolSpec) open() (pool, error) {
	switch {
	case p.MongoURL != "":
		client, err := mongo.Connect(options.Client().ApplyURI(p.MongoURL))
		return mongoPool(client), err
	case p.SQLiteFile != "":
		db, err := sql.Open("sqlite", p.SQLiteFile+"?_pragma=busy_timeout(60000)&_txlock=immediate")
		return sqlPool(db, nil), err
	}
	db, err := testserver.OpenDB(p.ServerURL)
	return sqlPool(db, &sql.TxOptions{Isolation: sql.LevelReadCommitted}), err
}

func sqlPool(db *sql.DB, options *sql.TxOptions) pool {
	return pool{close: db.Close, begin: func(ctx context.Context) (storeTx, error) {
		tx, err := db.BeginTx(ctx, options)
		return storeTx{queue.SQLTx(tx), tx.Commit, tx.Rollback}, err
	}}
}

func mongoPool(client *mongo.Client) pool {
	return pool{close: func() error { return client.Disconnect(context.Background()) }, begin: func(ctx context.Context) (storeTx, error) {
		session, err := client.StartSession()
		if err != nil {
			return storeTx{}, err
		}
		return storeTx{
			mongodb.Tx(session),
			func() error { defer session.EndSession(ctx); return session.CommitTransaction(ctx) },
			func() error { defer session.EndSession(ctx); return session.AbortTransaction(ctx) },
		}, session.StartTransaction()
	}}
}
