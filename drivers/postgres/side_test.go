package postgres_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
)

// A client's first keyed send is a transaction, and those that follow try a single statement. In
// the same way, a Delete takes one round trip if it soon follows a grouped send.

func withKeys(names ...string) (msgs []driver.Outgoing) {
	for _, name := range names {
		msgs = append(msgs, driver.Outgoing{Body: []byte(name), Key: &driver.Key{Name: name}})
	}
	return msgs
}

func TestNewKeysGoToTheirOwnMessages(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.store(nil, keyed)
	msgs := slices.Concat(withKeys("z"), []driver.Outgoing{{}}, withKeys("\x00'\\", "a"))
	msgs[3].Key.Window = time.Hour
	first := f.store(nil, msgs...).IDs
	f.want("the window", "true", `SELECT expires_at = (extract(epoch FROM enqueued_at) + 3600) * 1000000
		FROM oneq.message_keys JOIN pgmq.q_jobs ON msg_id = message_id WHERE name = 'a'`)
	again := f.store(nil, append(msgs, withKeys("new")...)...)
	if want := []int64{first[0], 6, first[2], first[3], 7}; !slices.Equal(again.IDs, want) || !slices.Equal(again.Duplicate, []bool{true, false, true, true, false}) {
		t.Errorf("the second send got %+v, want the IDs %v", again, want)
	}
}

func TestSendersThatRaceForNewKeysStoreEachOnce(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	const rounds = 10
	for round := range rounds {
		var (
			g   errgroup.Group
			got [2][]int64
		)
		senders := []*fixture{newFixture(t, f.url), newFixture(t, f.url)}
		for _, sender := range senders {
			sender.store(nil, withKeys(fmt.Sprintf("%p", sender))...)
		}
		for n, sender := range senders {
			g.Go(func() error {
				res, err := sender.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: withKeys(fmt.Sprint("b", round), fmt.Sprint("a", round))})
				got[n] = res.IDs
				return err
			})
		}
		if f.check(g.Wait()); !slices.Equal(got[0], got[1]) {
			t.Fatalf("the senders got the IDs %v", got)
		}
		for _, sender := range senders {
			f.check(errors.Join(sender.client.Close(), sender.driver.Close()))
			sender.pool.Close()
		}
	}
	f.want("messages", fmt.Sprint(4*rounds), "SELECT count(*) FROM pgmq.q_jobs")
}

func TestANewKeyThatAnOpenTransactionHasTakenIsLocked(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.store(nil, keyed)
	tx := f.begin(pgx.ReadCommitted)
	holder := f.store(postgres.Tx(tx), withKeys("a")...).IDs[0]
	_, err := f.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: withKeys("a", "b"), NoWait: true})
	if _, locked := errors.AsType[*driver.LockedError](err); !locked {
		t.Fatalf("got %v, want a LockedError", err)
	}
	f.check(tx.Commit(f.ctx))
	if res := f.store(nil, withKeys("a", "b")...); res.IDs[0] != holder || !slices.Equal(res.Duplicate, []bool{true, false}) {
		t.Errorf("got %+v, want a duplicate of %d and a new message", res, holder)
	}
	f.want("messages", "3", "SELECT count(*) FROM pgmq.q_jobs")
}

func TestNoKeyIsTakenIfATriggerLeavesAMessageOut(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.store(nil, keyed)
	f.exec(`CREATE FUNCTION drop_it() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER drop_it BEFORE INSERT ON pgmq.q_jobs FOR EACH ROW WHEN (NEW.message = '1') EXECUTE FUNCTION drop_it()`)
	_, err := f.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: append(withKeys("a"), driver.Outgoing{Body: []byte("1")})})
	wantCause(t, err, "let 1 of 2 messages in")
	f.want("messages and keys", "2", "SELECT (SELECT count(*) FROM pgmq.q_jobs) + count(*) FROM oneq.message_keys")
}

func TestAQueueMadeAgainGetsNoKeysOrPromotionsUnderItsFormerID(t *testing.T) {
	f := setUp(t)
	other := newFixture(t, f.url)
	makeAgain := func() {
		f.exec("DROP TABLE pgmq.q_jobs, pgmq.a_jobs; DELETE FROM pgmq.meta")
		other.create("jobs")
	}
	f.create("jobs")
	f.store(nil, keyed)
	makeAgain()
	f.store(nil, withKeys("a")...)
	if !other.store(nil, withKeys("a")...).Duplicate[0] {
		t.Error("the new queue's key is not held")
	}

	f.store(nil, inGroup("old")...)
	makeAgain()
	other.store(nil, inGroup("a", "b")...)
	f.delete(nil, other.wantClaim("a"))
	other.wantClaim("b")
}

func TestADeletePromotesTheNextFollowerThatIsLeft(t *testing.T) {
	f := setUp(t)
	other := newFixture(t, f.url)
	f.create("jobs")
	f.store(nil, inGroup("a", "b", "c", "d")...)
	head := f.wantClaim("a")
	f.exec("DELETE FROM pgmq.q_jobs WHERE msg_id = 2")
	f.delete(nil, head)
	f.want("visible messages", "3", "SELECT sum(msg_id)::int FROM pgmq.q_jobs WHERE vt <= now()")

	// No follower passes one that is locked.
	f.store(nil, inGroup("e")...)
	tx := f.begin(pgx.ReadCommitted)
	_, err := tx.Exec(f.ctx, "SELECT FROM pgmq.q_jobs WHERE msg_id = 4 FOR UPDATE")
	f.check(err)
	f.delete(nil, f.wantClaim("c"))
	other.wantClaim()
	f.check(tx.Rollback(f.ctx))
	f.delete(nil, f.wantClaim("d"))
	f.delete(nil, f.wantClaim("e"))
	f.want("side rows", "0", "SELECT (SELECT count(*) FROM oneq.group_members) + (SELECT count(*) FROM oneq.group_pending) + count(*) FROM oneq.message_groups")
}

// A trigger stops the Delete at its first message, after its statement has taken a snapshot.
func TestAGroupGoesOnAfterAFollowerIsDeletedWhileItIsPromoted(t *testing.T) {
	f := setUp(t)
	other := newFixture(t, f.url)
	f.create("jobs")
	f.exec(`CREATE FUNCTION stop_it() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN OLD; END';
		CREATE TRIGGER stop_it BEFORE DELETE ON pgmq.q_jobs FOR EACH ROW WHEN (OLD.msg_id = 1) EXECUTE FUNCTION stop_it()`)
	stop := f.hold("SELECT pg_advisory_xact_lock(7)")
	other.store(nil, append([]driver.Outgoing{{Body: []byte("plain")}}, inGroup("a", "b")...)...)
	read := other.wantClaim("plain", "a")
	leases := []driver.Lease{read[0], f.get(3).Lease}
	f.store(nil, inGroup("c")...)

	var deleting errgroup.Group
	deleting.Go(func() error {
		_, err := f.driver.Delete(f.ctx, driver.SettleRequest{Queue: "jobs", Leases: leases})
		return err
	})
	f.eventually("the Delete waits", func() bool {
		return f.value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") == "1"
	})
	other.delete(nil, read[1:])
	f.check(stop.Rollback(f.ctx))
	f.check(deleting.Wait())
	other.wantClaim("c")
}
