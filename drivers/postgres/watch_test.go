package postgres_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

const listenersSQL = ` FROM pg_stat_activity WHERE datname = current_database() AND query LIKE ';%'`

// watch returns a function that waits for the next wake-up. The first comes as
// soon as the driver is listening.
func (f *fixture) watch(name string) (woken func()) {
	wakes := make(chan struct{}, 100)
	// With no Read waiting there is no poll, so each wake-up is the listener's.
	w, err := f.driver.Watch(f.ctx, driver.WatchRequest{Queue: name, Wake: func() { wakes <- struct{}{} }, Waiting: func() bool { return false }})
	f.check(err)
	f.Cleanup(w.Stop)
	return func() {
		f.Helper()
		select {
		case <-wakes:
		case <-time.After(waitLimit):
			f.Fatal("no wake-up came")
		}
	}
}

func TestASenderThatExitsAtOnceWakesAnotherClient(t *testing.T) {
	f := setUpPgmq(t, pgmq112)
	f.exec("SELECT pgmq.create('Jobs')")
	woken := f.watch("Jobs")
	woken()
	sender := newFixture(t, f.url)
	sender.send(sender.client.Queue("Jobs"), "x")
	f.check(sender.client.Close())
	woken()
}

func TestPgmqsNotificationsWakeInEitherSpelling(t *testing.T) {
	for _, channel := range []string{"pgmq.q_jobs.INSERT", "pgmq.q_Jobs.INSERT"} {
		t.Run(channel, func(t *testing.T) {
			f := setUp(t)
			woken := f.watch("Jobs")
			woken()
			woken()
			f.exec("SELECT pg_notify($1, '')", channel)
			woken()
		})
	}
}

func TestTheListenerReconnects(t *testing.T) {
	f := setUp(t)
	woken := f.watch("jobs")
	woken()
	f.want("listeners ended", "1", "SELECT count(pg_terminate_backend(pid))"+listenersSQL)
	woken()
	f.exec(`NOTIFY "pgmq.q_jobs.INSERT"`)
	woken()
}

func TestAWaitingReadNeedsNoWakeUpAndHoldsNoTransaction(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	read := make(chan int, 1)
	go func() {
		msgs, _ := q.Read(f.ctx, queue.ReadOptions{Wait: 2 * waitLimit})
		read <- len(msgs)
	}()
	f.eventually("the reader listens", func() bool { return f.value("SELECT count(*)"+listenersSQL) == "1" })
	f.eventually("the reader holds no transaction", func() bool {
		return f.value(`SELECT count(xact_start) FROM pg_stat_activity
			WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'`) == "0"
	})
	f.exec("SELECT pg_terminate_backend(pid)" + listenersSQL)
	f.backlog("jobs", 1)
	f.eventually("the reader has the message", func() bool { return len(read) == 1 })
	if n := <-read; n != 1 {
		t.Errorf("read %d messages", n)
	}
}

func TestABurstIsAnnouncedSparinglyAndToItsEnd(t *testing.T) {
	for _, option := range []string{"poll_only=false", "poll_only=true"} {
		t.Run(option, func(t *testing.T) {
			f := setUp(t)
			f.create("jobs")
			conn, err := pgx.Connect(f.ctx, f.url)
			f.check(err)
			defer conn.Close(f.ctx)
			_, err = conn.Exec(f.ctx, `LISTEN "pgmq.q_jobs.INSERT"`)
			f.check(err)
			client, err := queue.Open(f.ctx, withOption(f.url, option))
			f.check(err)
			defer client.Close()
			q := client.Queue("jobs")

			began := time.Now()
			var wg sync.WaitGroup
			for range 32 {
				wg.Go(func() {
					for range 50 {
						if _, err := q.Send(f.ctx, queue.Outgoing{}); err != nil {
							t.Error(err)
						}
					}
				})
			}
			wg.Wait()
			f.exec(`NOTIFY "pgmq.q_jobs.INSERT", 'burst'`)
			f.send(q, "last")
			f.check(client.Close())
			f.exec(`NOTIFY "pgmq.q_jobs.INSERT", 'end'`)
			// The gaps are 2 ms at the least, and Close cuts the last ones short.
			most := int(time.Since(began)/(2*time.Millisecond)) + 3

			var heard string
			for !strings.HasSuffix(heard, "end.") {
				n, err := conn.WaitForNotification(f.ctx)
				f.check(err)
				heard += n.Payload + "."
			}
			count := strings.Count(heard, ".") - 2
			if option == "poll_only=true" && count != 0 {
				t.Errorf("%d notifications, want none", count)
			}
			if option == "poll_only=false" && (count > most || strings.HasSuffix(heard, "burst.end.")) {
				t.Errorf("heard %q, want at most %d notifications and one after the last send", heard, most)
			}
		})
	}
}

func TestNothingListensThroughAPooler(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testserver.PgBouncerURL(t))
	_, err := f.create("jobs").Read(f.ctx, queue.ReadOptions{Wait: time.Second})
	f.check(err)
	// The pooler hands its connections out in turn.
	for range 10 {
		f.want("channels", "0", "SELECT count(*) FROM pg_listening_channels()", pgx.QueryExecModeExec)
	}
}
