package postgres_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// realPgmq returns the URL of a database in which pgmq itself is installed.
func realPgmq(t *testing.T) string {
	url := os.Getenv("ONEQ_TEST_PGMQ_URL")
	if url == "" {
		t.Skip("ONEQ_TEST_PGMQ_URL names no database that has pgmq")
	}
	return url
}

func TestRealPgmqConformance(t *testing.T) {
	url, shared := realPgmq(t), false
	conformance.Run(t, conformance.Harness{NewerStore: newerStore, NewStore: func(tb testing.TB) conformance.Store {
		// There is one database with pgmq. It is the store that most rules share.
		if tb != t {
			return storeWithTx(tb, testserver.PostgresURL(tb))
		}
		shared = true
		return storeWithTx(tb, url)
	}})
	if !shared {
		t.Error("no rule ran on pgmq")
	}
}

func TestRealPgmqSharesItsQueues(t *testing.T) {
	url := realPgmq(t)
	byPgmq := func(call string) func(*fixture, string) {
		return func(f *fixture, name string) { f.exec("SELECT pgmq."+call, name) }
	}
	for _, c := range []struct {
		name      string
		create    func(f *fixture, name string)
		partman   bool
		pgmqDrops bool
	}{
		{name: "pgmq", create: byPgmq("create($1)")},
		{name: "pgmq_unlogged", create: byPgmq("create_unlogged($1)")},
		{name: "pgmq_by_id", create: byPgmq("create_partitioned($1, '100', '100000')"), partman: true},
		{name: "pgmq_by_time", create: byPgmq("create_partitioned($1, '1 day', '7 days')"), partman: true},
		{name: "pgmq_adopted", partman: true, create: func(f *fixture, name string) {
			byPgmq("create_partitioned($1)")(f, name)
			f.create(name)
		}},
		{name: "oneq", create: func(f *fixture, name string) { f.create(name) }, pgmqDrops: true},
		{name: "oneq_unlogged", create: func(f *fixture, name string) { f.create(name, queue.Unlogged()) }, pgmqDrops: true},
		{name: "oneq_partitioned", create: func(f *fixture, name string) { f.create(name, queue.Partitioned()) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, url)
			if c.partman && f.value("SELECT count(*) FROM pg_extension WHERE extname = 'pg_partman'") == "0" {
				t.Skip("the database has no pg_partman")
			}
			name := "shared_" + strings.ToLower(rand.Text()[:10])
			c.create(f, name)
			q := f.client.Queue(name)
			exchange(f, q)
			agree(f, q)
			compete(f, q)
			if c.pgmqDrops {
				f.want("pgmq's drop", "true", "SELECT pgmq.drop_queue($1)", name)
			} else {
				f.check(f.client.Drop(f.ctx, name))
			}
			if _, err := q.Metrics(f.ctx); !errors.Is(err, queue.ErrNoQueue) {
				t.Errorf("after the drop: got %v, want ErrNoQueue", err)
			}
			f.want("listed after the drop", "0", "SELECT count(*) FROM pgmq.list_queues() WHERE queue_name = $1", name)
		})
	}
}

// exchange has each side read and archive what the other sent.
func exchange(f *fixture, q *queue.Queue) {
	name := q.Name()
	id, err := q.Send(f.ctx, queue.Outgoing{Body: []byte(`{"to":"pgmq","n":1e1}`), Headers: map[string]string{"k": "v"}})
	f.check(err)
	f.want("pgmq's read", `{"n": 10, "to": "pgmq"} v`, "SELECT message::text || ' ' || (headers ->> 'k') FROM pgmq.read($1, 60, 1)", name)
	f.wantRead(q, 1)
	f.want("pgmq's set_vt", "1", "SELECT read_ct FROM pgmq.set_vt($1::text, $2::int8, 60)", name, id)
	f.want("pgmq's archive", "true", "SELECT pgmq.archive($1, $2::int8)", name, id)

	f.exec(`SELECT pgmq.send($1, '{"to": "oneq"}'::jsonb, '{"k": "w"}'::jsonb)`, name)
	m := f.wantRead(q, 2, `{"to": "oneq"}`)[0]
	f.want("pgmq's read of a leased message", "0", "SELECT count(*) FROM pgmq.read($1, 60, 1)", name)
	f.check(q.Archive(f.ctx, m.Receipt))
	page, err := q.Peek(f.ctx, queue.PeekOptions{Archived: true, Max: 10})
	f.check(err)
	if len(page) != 2 || string(page[0].Body) != `{"to":"pgmq","n":1e1}` || page[1].Headers["k"] != "w" {
		f.Errorf("the archive has %+v", page)
	}
	f.send(q, "popped")
	f.want("pgmq's pop", "popped", "SELECT message FROM pgmq.pop($1)", name)
}

// agree compares what the two sides measure and list.
func agree(f *fixture, q *queue.Queue) {
	name := q.Name()
	f.send(q, "1", "2", "3")
	f.wantRead(q, 1, "1")
	f.exec("SELECT pgmq.send($1, '4'::jsonb, 3600)", name)
	m, err := q.Metrics(f.ctx)
	f.check(err)
	f.want("pgmq's metrics", fmt.Sprintf("(%d,%d,%d)", m.Length, m.Visible, m.Total),
		"SELECT (queue_length, queue_visible_length, total_messages)::text FROM pgmq.metrics($1)", name)
	if m.Visible != 2 || m.InFlight != 1 || m.Delayed != 1 || m.Total != 7 {
		f.Errorf("metrics %+v", m)
	}
	infos, err := f.client.List(f.ctx)
	f.check(err)
	f.want("queues listed", fmt.Sprint(len(infos)), "SELECT count(*) FROM pgmq.list_queues()")
	for _, info := range infos {
		f.want("pgmq's entry for "+info.Name, "true",
			"SELECT is_unlogged = $2 AND is_partitioned = $3 AND created_at = $4 FROM pgmq.list_queues() WHERE queue_name = $1",
			info.Name, info.Unlogged, info.Partitioned, info.CreatedAt)
	}
	_, err = q.Purge(f.ctx)
	f.check(err)
}

// compete has both sides drain one backlog at once.
func compete(f *fixture, q *queue.Queue) {
	const total = 3000
	f.backlog(q.Name(), total)
	readers := map[string]func() ([]int64, error){
		"pgmq": func() ([]int64, error) {
			rows, _ := f.pool.Query(f.ctx, "SELECT msg_id FROM pgmq.read($1, 3600, 7)", q.Name())
			return pgx.CollectRows(rows, pgx.RowTo[int64])
		},
		"oneq": func() (ids []int64, err error) {
			msgs, err := q.Read(f.ctx, queue.ReadOptions{Max: 7, Visibility: time.Hour})
			for _, m := range msgs {
				ids = append(ids, m.ID)
			}
			return ids, err
		},
	}
	var (
		wg     sync.WaitGroup
		owners sync.Map
	)
	for _, side := range []string{"pgmq", "oneq", "pgmq", "oneq"} {
		wg.Go(func() {
			ids, err := readers[side]()
			for ; err == nil && len(ids) > 0; ids, err = readers[side]() {
				for _, id := range ids {
					if other, twice := owners.Swap(id, side); twice {
						f.Errorf("message %d went to %s and to %s", id, other, side)
					}
				}
			}
			if err != nil {
				f.Error(err)
			}
		})
	}
	wg.Wait()
	shares := map[any]int{}
	for _, side := range owners.Range {
		shares[side]++
	}
	if f.Log("read by each side:", shares); shares["pgmq"]+shares["oneq"] != total {
		f.Errorf("want %d in all", total)
	}
}
