package postgres_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// inGroup returns messages of the group g.
func inGroup(bodies ...string) (msgs []driver.Outgoing) {
	for _, body := range bodies {
		msgs = append(msgs, driver.Outgoing{Body: []byte(body), Group: "g"})
	}
	return msgs
}

var keyed = driver.Outgoing{Key: &driver.Key{Name: "k"}}

// store sends to the queue jobs through the driver. tx may be nil.
func (f *fixture) store(tx driver.Tx, msgs ...driver.Outgoing) driver.SendResult {
	f.Helper()
	res, err := f.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: msgs, Tx: tx})
	f.check(err)
	return res
}

// wantClaim reads every visible message of the queue jobs through the driver, and checks the bodies.
func (f *fixture) wantClaim(want ...string) (leases []driver.Lease) {
	f.Helper()
	res, err := f.driver.Read(f.ctx, driver.ReadRequest{Queue: "jobs", Max: 100, Visibility: time.Hour})
	f.check(err)
	var got []string
	for _, m := range res.Messages {
		got, leases = append(got, string(m.Body)), append(leases, m.Lease)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("read %q, want %q", got, want)
	}
	return leases
}

func (f *fixture) delete(tx driver.Tx, leases []driver.Lease) {
	f.Helper()
	res, err := f.driver.Delete(f.ctx, driver.SettleRequest{Queue: "jobs", Leases: leases, Tx: tx})
	if f.check(err); slices.Contains(res.Held, false) {
		f.Fatalf("the leases held: %v", res.Held)
	}
}

func (f *fixture) upkeep() {
	f.Helper()
	res, err := f.driver.Peek(f.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListRecords})
	f.check(err)
	_, err = res.Upkeep(f.ctx)
	f.check(err)
}

func TestUpkeepAdvancesAGroupWhoseHeadAnotherProgramDeleted(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.store(nil, inGroup("a", "b", "c", "d")...)
	f.want("what pgmq's clients may read", "1", "SELECT count(*) FROM pgmq.q_jobs WHERE vt <= now()")
	if found := fmt.Sprint(f.problems(f.url)); strings.Contains(found, "blocked") {
		t.Errorf("a sound group has the findings %s", found)
	}
	f.exec("DELETE FROM pgmq.q_jobs WHERE msg_id <= 2")
	f.upkeep()
	f.wantClaim("c")
}

func TestAClientThatHasSeenNoGroupAdvancesOne(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.create("dead")
	f.store(nil, inGroup("0", "1", "2", "3")...)
	for i, remove := range []func(driver.Driver, driver.SettleRequest) (driver.SettleResult, error){
		func(d driver.Driver, req driver.SettleRequest) (driver.SettleResult, error) {
			return d.Delete(f.ctx, req)
		},
		func(d driver.Driver, req driver.SettleRequest) (driver.SettleResult, error) {
			return d.Archive(f.ctx, req)
		},
		func(d driver.Driver, req driver.SettleRequest) (driver.SettleResult, error) {
			return d.Move(f.ctx, driver.MoveRequest{Queue: "jobs", Leases: req.Leases, To: "dead", Messages: make([]driver.Outgoing, 2)})
		},
	} {
		f.store(nil, driver.Outgoing{Body: []byte("plain")})
		res, err := remove(newFixture(t, f.url).driver, driver.SettleRequest{Queue: "jobs", Leases: f.wantClaim(fmt.Sprint(i), "plain")})
		if f.check(err); !slices.Equal(res.Held, []bool{true, true}) {
			t.Fatalf("call %d: the leases held: %v", i, res.Held)
		}
	}
	f.wantClaim("3")
}

func TestARowHiddenByAnotherProgramIsNoFollower(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.exec("INSERT INTO pgmq.q_jobs (vt) VALUES (now() + interval '200 years')")
	m, err := f.driver.Metrics(f.ctx, driver.MetricsRequest{Queue: "jobs"})
	if f.check(err); m.Blocked != 0 || f.get(1).Blocked {
		t.Errorf("the row is taken for blocked: %+v", m)
	}
}

func TestAQueueMadeAgainByAnotherClientStartsWithNoKeysOrGroups(t *testing.T) {
	f := setUp(t)
	other := newFixture(t, f.url)
	f.create("jobs")
	msgs := append(inGroup("a", "b"), keyed)
	f.store(nil, msgs...)
	for _, inTx := range []bool{false, true} {
		f.exec("DROP TABLE pgmq.q_jobs, pgmq.a_jobs; DELETE FROM pgmq.meta")
		other.create("jobs")
		if inTx {
			f.check(pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error {
				f.store(postgres.Tx(tx), msgs...)
				return nil
			}))
			f.upkeep()
		} else {
			f.store(nil, msgs...)
		}
		f.want("messages", "3", "SELECT count(*) FROM pgmq.q_jobs")
		res, err := other.driver.Peek(f.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListGroups, Max: 10})
		if f.check(err); !slices.Equal(res.Groups, []driver.Group{{Name: "g", Length: 2, HeadID: 1}}) {
			t.Errorf("in a transaction %t: the groups are %+v", inTx, res.Groups)
		}
		f.want("members", "2", "SELECT count(*) FROM oneq.group_members")
	}
}

func TestRepeatableReadWithASnapshotOlderThanTheSideTables(t *testing.T) {
	f := setUp(t)
	snapshot := func() pgx.Tx {
		tx := f.begin(pgx.RepeatableRead)
		_, err := tx.Exec(f.ctx, "SELECT 1")
		f.check(err)
		return tx
	}
	tx := snapshot()
	f.create("jobs")
	f.store(postgres.Tx(tx), append(inGroup("a", "b"), keyed)...)
	f.check(tx.Commit(f.ctx))
	leases := f.wantClaim("", "a")

	// The holder leaves after the snapshot, which still shows it: no send may be its duplicate.
	tx = snapshot()
	f.delete(nil, leases[:1])
	res, err := f.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{keyed}, Tx: postgres.Tx(tx)})
	if err == nil && res.Duplicate[0] || err != nil && pgcheck.Code(err) != pgcheck.SerializationFailure {
		t.Errorf("got %+v and %v, want a new message or a serialization failure", res, err)
	}
	f.check(tx.Rollback(f.ctx))

	// A follower joins after the snapshot.
	tx = snapshot()
	f.store(nil, inGroup("c")...)
	f.delete(postgres.Tx(tx), leases[1:])
	f.wantClaim()
	f.check(tx.Commit(f.ctx))
	f.delete(nil, f.wantClaim("b"))
	f.wantClaim("c")
}

// impatientTx is a transaction whose caller's context ends just before a statement on the members.
type impatientTx struct{ pgx.Tx }

func (tx impatientTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if strings.Contains(sql, "group_members") {
		return nil, context.Canceled
	}
	return tx.Tx.Query(ctx, sql, args...)
}

func TestHalfOfAGroupedSendCannotBeCommitted(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	tx := f.begin(pgx.ReadCommitted)
	_, err := f.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: inGroup("a"), Tx: postgres.Tx(impatientTx{tx})})
	if wantCause(t, err, "the transaction is aborted"); tx.Commit(f.ctx) == nil {
		t.Error("the transaction committed")
	}
	f.want("messages", "0", "SELECT count(*) FROM pgmq.q_jobs")
}

// The driver's connection makes its plans while the tables are nearly empty, and keeps them.
func TestKeysAndGroupsScanNoBacklogUnderStaleStatistics(t *testing.T) {
	const backlog = 5000
	for _, analyzed := range []bool{false, true} {
		t.Run(fmt.Sprint("analyzed=", analyzed), func(t *testing.T) {
			f := setUp(t)
			f.create("jobs")
			_, err := f.driver.Migrate(f.ctx, driver.MigrateRequest{})
			f.check(err)
			const tables = "oneq.message_keys, oneq.message_groups, oneq.group_members, oneq.group_pending, pgmq.q_jobs"
			f.exec(`DO $$ DECLARE t text; BEGIN FOREACH t IN ARRAY string_to_array('` + tables + `', ', ') LOOP
				EXECUTE 'ALTER TABLE ' || t || ' SET (autovacuum_enabled = off)'; END LOOP; END $$`)
			pool := newPool(t, withOption(f.url, "pool_max_conns=1"))
			d, err := postgres.New(f.ctx, pool, postgres.Options{})
			f.check(err)
			defer d.Close()
			app := &fixture{TB: t, ctx: f.ctx, driver: d}
			round := func() {
				app.store(nil, append(inGroup("a", "b", "c"), keyed, keyed)...)
				app.delete(nil, app.wantClaim("a", ""))
				leases := app.wantClaim("b")
				f.check(pgx.BeginFunc(f.ctx, pool, func(tx pgx.Tx) error {
					app.delete(postgres.Tx(tx), leases)
					return nil
				}))
				app.delete(nil, app.wantClaim("c"))
			}
			round()
			if analyzed {
				app.store(nil, driver.Outgoing{Delay: time.Hour, Group: "x", Key: &driver.Key{Name: "x"}})
				f.exec("ANALYZE " + tables)
			}
			round()
			msgs := make([]driver.Outgoing, backlog)
			for i := range msgs {
				msgs[i] = driver.Outgoing{Delay: time.Hour, Group: fmt.Sprint(i * (i % 2)), Key: &driver.Key{Name: fmt.Sprint(i)}}
			}
			f.store(nil, msgs...)
			f.check(f.client.Close())
			f.eventually("the other client has reported its statistics", func() bool {
				return f.value("SELECT n_tup_ins >= $1 FROM pg_stat_user_tables WHERE relname = 'q_jobs'", backlog) == "true"
			})
			// blocks returns how many pages of each table and index were read.
			blocks := func() (counts map[string]int) {
				_, err := pool.Exec(f.ctx, "SELECT pg_stat_force_next_flush()")
				f.check(err)
				f.check(pool.QueryRow(f.ctx, `SELECT jsonb_object_agg(relname, pg_stat_get_tuples_returned(oid) + pg_stat_get_blocks_fetched(oid))
					FROM pg_class WHERE relnamespace IN ('oneq'::regnamespace, 'pgmq'::regnamespace)`).Scan(&counts))
				return counts
			}
			before := blocks()
			round()
			for name, n := range blocks() {
				if n -= before[name]; n > 200 {
					t.Errorf("five messages cost %d rows and pages of %s", n, name)
				}
			}
		})
	}
}
