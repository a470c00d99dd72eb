package contender

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/drivers/datastore/badger"
)

// Ceiling returns a contender that writes the same bytes to the bare store, with the
// same durability and no queue logic. Its rate is the most that a queue could reach.
// On Postgres it writes to the queue's own table, whose columns and indexes pgmq dictates.
func (s Store) Ceiling() Contender {
	switch {
	case s.server == postgresServer:
		return Contender{Name: "COPY", Open: openCopy}
	case s.server == mysqlServer:
		return insertCeiling("MySQL INSERT", scratchMySQL, "id BIGINT AUTO_INCREMENT PRIMARY KEY, body LONGBLOB")
	case s.server == mongoServer:
		return mongoCeiling
	case s.Name == SQLite.Name:
		return insertCeiling("SQLite INSERT", scratchSQLite, "body BLOB")
	case s.Name == Badger.Name:
		return Contender{Name: "synced Put", Open: openBareBadger}
	}
	return Contender{Name: "append", Open: func(context.Context, *workload.Cleanup) (workload.Queue, error) { return &bareMemory{}, nil }}
}

// copiedQueue is a queue of the postgres driver, which COPY fills and oneq lists.
type copiedQueue struct {
	workload.Lister
	pool *pgxpool.Pool
}

func openCopy(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	q, err := Oneq{Store: Postgres}.open(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	pool, err := postgresDB{url: q.place}.pool(ctx, cleanup)
	return copiedQueue{q, pool}, err
}

func (q copiedQueue) Send(ctx context.Context, bodies [][]byte) error {
	now := time.Now()
	rows := pgx.CopyFromSlice(len(bodies), func(i int) ([]any, error) { return []any{now, bodies[i]}, nil })
	_, err := q.pool.CopyFrom(ctx, pgx.Identifier{"pgmq", "q_" + queueName}, []string{"vt", "message"}, rows)
	return err
}

type bareSQL struct{ table }

func insertCeiling(name string, scratch func(context.Context, *workload.Cleanup) (*sql.DB, error), columns string) Contender {
	return Contender{Name: name, Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		db, err := scratch(ctx, cleanup)
		if err != nil {
			return nil, err
		}
		_, err = db.ExecContext(ctx, "CREATE TABLE bare ("+columns+")")
		return bareSQL{table{db, "SELECT body FROM bare"}}, err
	}}
}

func (b bareSQL) Send(ctx context.Context, bodies [][]byte) error {
	return b.insert(ctx, "INSERT INTO bare (body) VALUES ", "(?)", bodies)
}

// bareBadger writes each call's bodies under one key, which is Badger at its fastest.
type bareBadger struct {
	store      datastore.Batching
	keys, size atomic.Int64
}

func openBareBadger(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	dir, err := Badger.scratch(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	store, err := badger.NewStore(dir)
	if err != nil {
		return nil, err
	}
	cleanup.Add(store.Close)
	return &bareBadger{store: store}, nil
}

func (b *bareBadger) Send(ctx context.Context, bodies [][]byte) error {
	b.size.Store(int64(len(bodies[0])))
	key := datastore.RawKey(fmt.Sprintf("/%016x", b.keys.Add(1)))
	return b.store.Put(ctx, key, slices.Concat(bodies...)) // the adapter syncs each write
}

func (b *bareBadger) List(ctx context.Context, got func([]byte)) error {
	for entry, err := range datastore.QueryIter(ctx, b.store, query.Query{}) {
		if err != nil {
			return err
		}
		for body := range slices.Chunk(entry.Value, int(b.size.Load())) {
			got(body)
		}
	}
	return nil
}

type bareMemory struct {
	mu     sync.Mutex
	bodies [][]byte
}

func (m *bareMemory) Send(_ context.Context, bodies [][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, body := range bodies {
		m.bodies = append(m.bodies, slices.Clone(body))
	}
	return nil
}

func (m *bareMemory) List(_ context.Context, got func([]byte)) error {
	for _, body := range m.bodies {
		got(body)
	}
	return nil
}
