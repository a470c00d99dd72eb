package postgres_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// leases sends and reads n messages through the driver.
func (f *fixture) leases(name string, n int) (leases []driver.Lease) {
	f.create(name)
	f.backlog(name, n)
	result, err := f.driver.Read(f.ctx, driver.ReadRequest{Queue: name, Max: n, Visibility: time.Hour})
	f.check(err)
	for _, m := range result.Messages {
		leases = append(leases, m.Lease)
	}
	return leases
}

func TestNoWaitNamesTheLockedMessagesAndChangesNothing(t *testing.T) {
	f := setUp(t)
	f.create("dead")
	req := driver.SettleRequest{Queue: "jobs", Leases: f.leases("jobs", 4), NoWait: true}
	const state = "SELECT string_agg(q::text, ' ' ORDER BY msg_id) FROM pgmq.q_jobs q"
	before := f.value(state)
	for lock, want := range map[string][]int64{
		"DELETE FROM pgmq.q_jobs WHERE msg_id IN (2, 4)": {2, 4},
		"LOCK TABLE pgmq.q_jobs":                         nil,
		"LOCK TABLE pgmq.q_jobs IN SHARE MODE":           nil,
	} {
		// A new client has met no lock yet, so its first call differs from the others.
		tx, d := f.hold(lock), newFixture(t, f.url).driver
		errs := make([]error, 5)
		_, errs[0] = d.Delete(f.ctx, req)
		_, errs[1] = d.Archive(f.ctx, req)
		_, errs[2] = d.Unread(f.ctx, req)
		_, errs[3] = d.SetVisibility(f.ctx, driver.SetVisibilityRequest{Queue: "jobs", Leases: req.Leases, NoWait: true})
		_, errs[4] = d.Move(f.ctx, driver.MoveRequest{Queue: "jobs", To: "dead", Leases: req.Leases, Messages: make([]driver.Outgoing, 4), NoWait: true})
		for i, err := range errs {
			if locked, ok := errors.AsType[*driver.LockedError](err); !ok || !slices.Equal(slices.Sorted(slices.Values(locked.IDs)), want) {
				t.Errorf("call %d after %s: got %#v, want messages %v locked", i, lock, err, want)
			}
		}
		f.check(tx.Rollback(f.ctx))
		f.want("the messages", before, state)
	}
}

func TestARefusedDeleteIsInvalid(t *testing.T) {
	f := setUp(t)
	leases := f.leases("jobs", 1)
	f.exec("CREATE TABLE results (id bigint REFERENCES pgmq.q_jobs); INSERT INTO results VALUES (1)")
	if _, err := f.driver.Delete(f.ctx, driver.SettleRequest{Queue: "jobs", Leases: leases}); !errors.Is(err, driver.ErrInvalid) {
		t.Errorf("got %v, want ErrInvalid", err)
	}
}

func TestMoveReturnsEachMessagesNewID(t *testing.T) {
	f := setUp(t)
	f.send(f.create("dead"), "older")
	req := driver.MoveRequest{Queue: "jobs", To: "dead", Leases: f.leases("jobs", 4)}
	slices.Reverse(req.Leases)
	req.Leases[1].ReadCount++
	for _, lease := range req.Leases {
		req.Messages = append(req.Messages, driver.Outgoing{Body: strconv.AppendInt(nil, lease.ID, 10)})
	}
	result, err := f.driver.Move(f.ctx, req)
	if err != nil || !slices.Equal(result.IDs, []int64{2, 0, 3, 4}) {
		t.Errorf("got IDs %v, %v", result.IDs, err)
	}
	f.want("the bodies", "[4 2 1]", "SELECT array_agg(message::int ORDER BY msg_id) FROM pgmq.q_dead WHERE msg_id > 1")
}

func TestDryRunNamesTheGrantsAndChangesNothing(t *testing.T) {
	f := setUp(t)
	app := f.as("")
	check := func(name string) error {
		_, err := app.driver.Create(f.ctx, driver.CreateRequest{Queue: name, DryRun: true})
		return err
	}
	f.follow(check("dead"))
	f.check(check("dead"))
	f.want("schemas", "0", "SELECT count(*) FROM pg_namespace WHERE nspname = 'pgmq'")

	f.create("jobs")
	f.follow(check("dead"))
	for _, name := range []string{"dead", "jobs"} {
		f.follow(check(name))
		f.check(check(name))
	}
	f.want("queues", "1", "SELECT count(*) FROM pgmq.meta")
	app.send(app.create("dead"), "x")
	app.send(app.client.Queue("jobs"), "x")
}

func TestAReadOnlyServerIsNotHealthy(t *testing.T) {
	f := setUp(t)
	f.check(f.client.Ping(f.ctx))
	err := newFixture(t, withOption(f.url, "default_transaction_read_only=on")).client.Ping(f.ctx)
	if wantCause(t, err, "default_transaction_read_only is on"); strings.Contains(err.Error(), "standby") {
		t.Errorf("the error guesses: %v", err)
	}
}

func TestAPollIsCheapBehindHiddenMessages(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.exec("INSERT INTO pgmq.q_jobs (vt) SELECT now() + interval '1 hour' FROM generate_series(1, 20000); ANALYZE pgmq.q_jobs")
	const used = `FROM pg_stat_user_tables t, LATERAL (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = t.relid) i (idx_tup_read)
		WHERE relname = 'q_jobs'`
	_, err := f.client.Queue("jobs").Read(f.ctx, queue.ReadOptions{Wait: 2 * time.Second})
	f.check(err)
	// A backend reports its counts when it ends.
	f.check(f.client.Close())
	f.eventually("the polls are counted", func() bool { return f.value("SELECT idx_scan + seq_scan > 10 "+used) == "true" })
	f.want("few rows visited", "true", "SELECT seq_tup_read + idx_tup_read < 1000 "+used)
}
