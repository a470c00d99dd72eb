package mysql_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// The pool has one connection, whose session counts its statements and the rows that they visit.
func TestIdleReadersShareOneCheapPoll(t *testing.T) {
	t.Parallel()
	const readers = 200
	e := newEnv(t, "friendica=true")
	name := func(i int) string { return fmt.Sprint([]string{"jobs", "Jobs"}[i%2], i) }
	const delayed = `(command, parameter, priority, created, next_try) SELECT '%s', '[]', 30, UTC_TIMESTAMP(), UTC_TIMESTAMP() + INTERVAL 1 DAY FROM %s`
	exec(t, e.db, `INSERT INTO oneq_queues SELECT CONCAT('jobs', i), UTC_TIMESTAMP() FROM `+series(3),
		fmt.Sprintf(`INSERT INTO oneq_workerqueue `+delayed, name(0), series(4)), fmt.Sprintf(`INSERT INTO workerqueue `+delayed, name(1), series(4)))
	db := testserver.DB(t, e.url)
	db.SetMaxOpenConns(1)
	c := e.onPool(db)

	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	outcomes := make([]chan error, readers)
	for i := range outcomes {
		outcomes[i] = make(chan error, 1)
		wg.Go(func() {
			_, err := c.Queue(name(i)).Read(ctx, queue.ReadOptions{Wait: time.Hour})
			outcomes[i] <- err
		})
	}
	statements := func() (n int) {
		e.ok(db.QueryRow(`SHOW SESSION STATUS LIKE 'Questions'`).Scan(new(string), &n))
		return n
	}
	// A slow machine makes fewer polls, never more.
	e.eventually("the polls of a second are few, and pass over the delayed messages", func() bool {
		entries, before := visited(db), statements()
		time.Sleep(time.Second)
		n := statements() - before - 1
		return n > 0 && n <= 20 && visited(db)-entries < n*5000
	})

	for i := range 4 {
		e.send(e.c.Queue(name(i)), queue.Outgoing{Body: []byte("[]"), Priority: []queue.Priority{queue.Lowest, queue.Critical}[i/2]})
	}
	e.ok(e.c.Drop(e.ctx(), name(4)))
	e.eventually("the readers have returned", func() bool {
		return !slices.ContainsFunc(outcomes[:5], func(outcome chan error) bool { return len(outcome) == 0 })
	})
	for i := range 4 {
		e.ok(<-outcomes[i])
	}
	e.refused(<-outcomes[4], queue.ErrNoQueue, name(4))
}

func TestPollFindsAJobBehindABacklogOfOtherCommands(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	exec(t, e.db, `
		INSERT INTO workerqueue (command, parameter, priority, next_try)
		SELECT IF(i < 500, 'Other', 'Notifier'), '[]', 10, IF(i < 500, `+nullDate+`, UTC_TIMESTAMP() + INTERVAL 1 DAY) FROM `+series(3))
	read := e.inBackground(func(ctx context.Context) error {
		_, err := e.c.Queue("Notifier").Read(ctx, queue.ReadOptions{Wait: time.Hour})
		return err
	})
	e.stillWaiting(read)
	e.send(e.open("friendica=true").Queue("Notifier"), body("[]"))
	e.ok(<-read)
}
