package postgres_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// documentedGrants returns the manual's grants, for the role that the fixture has as the owner.
func (f *fixture) documentedGrants() string {
	page, err := os.ReadFile("../../docs/drivers/postgres.md")
	f.check(err)
	grants := regexp.MustCompile("(?s)```sql\n(GRANT .*?)```").FindSubmatch(page)[1]
	return strings.NewReplacer(" TO app", " TO {role}", "FOR ROLE admin", "FOR ROLE CURRENT_USER").Replace(string(grants))
}

// logged returns another client, and its log.
func (f *fixture) logged() (*queue.Client, *storetest.Log) {
	log := new(storetest.Log)
	d, err := postgres.New(f.ctx, f.pool, postgres.Options{Logger: log.Logger()})
	f.check(err)
	c := queue.New(d)
	f.Cleanup(func() { f.check(c.Close()) })
	return c, log
}

func TestTheDocumentedGrantsCoverDeadLettersAndLaterQueues(t *testing.T) {
	f := setUp(t)
	f.create("first")
	app := f.as(f.documentedGrants())
	f.send(f.create("later"), "bad", "bad", "bad", "bad", "good")
	ctx, cancel := context.WithTimeout(f.ctx, waitLimit)
	defer cancel()
	var handled atomic.Int32
	f.check(app.client.Queue("later").Consume(ctx, func(_ context.Context, m queue.Message) error {
		if handled.Add(1); string(m.Body) == "bad" {
			return queue.Permanent(errors.New("bad"))
		}
		return nil
	}, queue.ConsumeOptions{Concurrency: 2, UntilEmpty: true, Logger: new(storetest.Log).Logger()}))
	if handled.Load() != 5 {
		t.Errorf("handled %d messages, want 5", handled.Load())
	}
	f.want("dead letters", "4", "SELECT count(*) FROM pgmq.q_later_dead")
}

func TestAMissingGrantIsNamed(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	app := f.as("GRANT USAGE ON SCHEMA pgmq TO {role}; GRANT SELECT ON pgmq.meta TO {role}")
	_, err := app.client.Queue("jobs").Send(f.ctx, queue.Outgoing{})
	f.follow(err)
	app.keepsWorking(app.client.Queue("jobs"))
	_, err = app.client.Create(f.ctx, "other")
	f.follow(err)
	app.keepsWorking(app.create("other"))
}

func TestRowSecurityThatHidesMessagesIsRefused(t *testing.T) {
	f := setUp(t)
	q, err := f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.check(err)
	f.send(q, "a", "b", "c")
	url := f.as("GRANT pg_read_all_data, pg_write_all_data TO {role}").url
	metrics := func(c *queue.Client) error { _, err := c.Queue("jobs").Metrics(f.ctx); return err }
	for _, c := range []struct {
		table string
		// running says that a client notices at once, and not only when it next looks the queue up.
		running bool
		call    func(*queue.Client) error
	}{
		{"pgmq.q_jobs", true, metrics},
		{"pgmq.q_jobs", false, func(c *queue.Client) error { _, err := c.Queue("jobs").Read(f.ctx, queue.ReadOptions{}); return err }},
		{"pgmq.a_jobs", false, func(c *queue.Client) error { _, err := c.Queue("jobs").PruneArchive(f.ctx, 0); return err }},
		{"pgmq.meta", false, metrics},
		{"pgmq.meta", true, func(c *queue.Client) error { _, err := c.List(f.ctx); return err }},
		{"oneq.subscriptions", true, func(c *queue.Client) error { return c.Publish(f.ctx, "news", queue.Outgoing{}) }},
		{"oneq.subscriptions", true, func(c *queue.Client) error { _, err := c.Subscriptions(f.ctx, ""); return err }},
	} {
		app := newFixture(t, url).client
		if c.running {
			f.check(c.call(app))
		}
		f.exec("ALTER TABLE " + c.table + " ENABLE ROW LEVEL SECURITY")
		err := c.call(app)
		wantCause(t, err, "row-level security on "+c.table)
		f.follow(err)
		f.check(c.call(app))
	}
}

func TestAPolicyForTenantsGivesEachItsOwnQueue(t *testing.T) {
	f := setUp(t)
	f.send(f.create("jobs"), "the owner's")
	f.exec(`ALTER TABLE pgmq.q_jobs ENABLE ROW LEVEL SECURITY, ADD tenant name DEFAULT current_user;
		CREATE POLICY tenants ON pgmq.q_jobs USING (tenant = current_user)`)
	app := f.as("GRANT pg_read_all_data, pg_write_all_data TO {role}")
	q := app.client.Queue("jobs")
	app.send(q, "the tenant's")
	f.check(q.Delete(f.ctx, receipts(app.wantRead(q, 2, "the tenant's"))...))
}

func TestPartitionsBelongToTheQueuesOwnerWhoeverMakesThem(t *testing.T) {
	f := setUp(t)
	f.create("first")
	app := f.as("GRANT USAGE, CREATE ON SCHEMA pgmq TO {role}; GRANT ALL ON pgmq.meta TO {role}")
	app.create("jobs", queue.Partitioned())
	maintainPartitions := func(c *queue.Client, done func() bool) {
		t.Helper()
		f.eventually("the partitions are looked after", func() bool {
			_, err := c.Queue("jobs").Metrics(f.ctx)
			f.check(err)
			return done()
		})
	}
	partitionsAre := func(want string) func() bool { return func() bool { return f.value(partitionsSQL) == want } }
	f.exec("SELECT setval('pgmq.q_jobs_msg_id_seq', 1500000)")
	superuser := newFixture(t, f.url).client
	maintainPartitions(superuser, partitionsAre("1 2 default"))
	f.check(superuser.Close())
	f.want("owners", "1", `SELECT count(DISTINCT relowner) FROM pg_class WHERE relname LIKE 'q\_jobs%'`)

	// An earlier release may have left a partition to another role.
	f.exec(`ALTER TABLE pgmq."q_jobs$1" OWNER TO CURRENT_USER; SELECT setval('pgmq.q_jobs_msg_id_seq', 3500000)`)
	owner, log := app.logged()
	maintainPartitions(owner, partitionsAre("1 4 default"))
	maintainPartitions(owner, func() bool { return log.Has(`q_jobs$1\" OWNER TO oneq_`) })
}

func TestFailuresOfWakeUpsAreLogged(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.exec("REVOKE EXECUTE ON FUNCTION pg_notify FROM PUBLIC")
	c, log := f.as("GRANT pg_read_all_data, pg_write_all_data TO {role}").logged()
	q := c.Queue("jobs")
	f.background().start(func(ctx context.Context) error {
		_, err := q.Read(ctx, queue.ReadOptions{Wait: 2 * waitLimit})
		return err
	})
	f.eventually("the listener is ended", func() bool { return f.value("SELECT count(pg_terminate_backend(pid))"+listenersSQL) == "1" })
	f.eventually("that is logged", func() bool { return log.Has("oneq: cannot listen for wake-ups") })
	f.send(q, "x")
	f.eventually("the failed notification is logged", func() bool { return log.Has("oneq: cannot send wake-ups") })
}
