package production

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestLeasesAreRenewedWhileHandlersHoldTheWholePool(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		const size, lease = 4, 9 * time.Second
		database := b.database(t)
		p := b.program(t, database, size)
		q := storetest.Must(p.Create(t.Context(), "jobs"))(t)
		outside := storetest.Open(t, b.url(database)).Queue("jobs")
		storetest.Must(q.SendBatch(t.Context(), make([]queue.Outgoing, size)))(t)
		var holding, renewed sync.WaitGroup
		holding.Add(size)
		renewed.Add(size)
		var runs atomic.Int32
		ctx, cancel := context.WithTimeout(t.Context(), storetest.Patience)
		defer cancel()
		storetest.OK(t, q.Consume(ctx, func(ctx context.Context, m queue.Message) error {
			if runs.Add(1) > size {
				return queue.Halt(errors.New("a message ran twice"))
			}
			tx, end, err := p.begin(ctx)
			if holding.Done(); err != nil {
				renewed.Done()
				return queue.Halt(err)
			}
			holding.Wait()
			// Every connection stays taken until each lease has been renewed.
			for err == nil {
				var now []queue.Message
				if now, err = outside.Peek(ctx, queue.PeekOptions{After: m.ID - 1, Max: 1}); err == nil && now[0].VisibleAt.After(m.VisibleAt) {
					break
				}
				time.Sleep(100 * time.Millisecond)
			}
			renewed.Done()
			renewed.Wait()
			if err == nil {
				err = q.With(tx).Delete(ctx, m.Receipt)
			}
			if err = errors.Join(err, end(err == nil)); err != nil {
				return queue.Halt(errors.Join(err, context.Cause(ctx)))
			}
			return nil
		}, queue.ConsumeOptions{Concurrency: size, Visibility: lease, UntilEmpty: true}))
		storetest.OK(t, p.Close())
		if runs.Load() != size || p.limit() != size {
			t.Errorf("%d runs, and the pool's limit is now %d; want %d for both", runs.Load(), p.limit(), size)
		}
	})
}

func TestAHandlerThatDeletesInItsTransactionMayCommitAfterItsLease(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		const lease = 3 * time.Second
		p := b.program(t, b.database(t), 4)
		q := storetest.Must(p.Create(t.Context(), "jobs"))(t)
		send(t, q, "a")
		storetest.OK(t, q.Consume(t.Context(), func(ctx context.Context, m queue.Message) error {
			tx, end, err := p.begin(ctx)
			if err != nil {
				return err
			}
			if err := q.With(tx).Delete(ctx, m.Receipt); err != nil {
				return errors.Join(err, end(false))
			}
			time.Sleep(lease + time.Second)
			if err := errors.Join(context.Cause(ctx), end(true)); err != nil {
				return queue.Halt(err)
			}
			return nil
		}, queue.ConsumeOptions{Visibility: lease, UntilEmpty: true}))
	})
}

func TestLeasesAreRenewedWhenTheServerAllowsNoMoreConnectionsThanThePool(t *testing.T) {
	sideBySide(t, backends[:2], func(t *testing.T, b backend) {
		const size = 4
		admin := b.database(t)
		p := b.program(t, asUser(t, admin, "CREATE ROLE {user} LOGIN PASSWORD 'x'", "ALTER DATABASE {user} OWNER TO {user}"), size)
		q := storetest.Must(p.Create(t.Context(), "jobs"))(t)
		send(t, q, "a")
		outside := storetest.Open(t, b.url(admin)).Queue("jobs")

		// The program keeps its pool full with transactions of 200 ms.
		busy, stop := context.WithCancel(t.Context())
		var program sync.WaitGroup
		defer program.Wait()
		defer stop()
		var finished atomic.Int32
		for range 2 * size {
			program.Go(func() {
				for busy.Err() == nil {
					if _, end, err := p.begin(t.Context()); err == nil {
						time.Sleep(200 * time.Millisecond)
						_ = end(false)
						finished.Add(1)
					}
				}
			})
		}
		storetest.Eventually(t, "the pool is full", func() bool { return finished.Load() > 2*size })
		// The limit is no lower than the pool's size, so that a connection which is closed can be opened again.
		asUser(t, admin, "ALTER ROLE {user} CONNECTION LIMIT "+strconv.Itoa(size))
		ctx, cancel := context.WithTimeout(t.Context(), storetest.Patience)
		defer cancel()
		storetest.OK(t, q.Consume(ctx, func(ctx context.Context, m queue.Message) error {
			for {
				now, err := outside.Peek(ctx, queue.PeekOptions{})
				if err != nil {
					return queue.Halt(errors.Join(err, context.Cause(ctx)))
				}
				if now[0].VisibleAt.After(m.VisibleAt) {
					stop()
					return nil
				}
				time.Sleep(100 * time.Millisecond)
			}
		}, queue.ConsumeOptions{Visibility: 12 * time.Second, UntilEmpty: true}))
		storetest.OK(t, ctx.Err())
	})
}

func TestAWaitForALockedMessageEndsAtTheServersOwnLimit(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		database := b.database(t)
		limit := map[testserver.Kind]string{testserver.Postgres: "lock_timeout=1000", testserver.MySQL: "innodb_lock_wait_timeout=1"}[b.kind]
		q := storetest.Must(storetest.Open(t, b.url(database, limit)).Create(t.Context(), "jobs"))(t)
		send(t, q, "a")
		receipt := storetest.Must(q.Read(t.Context(), queue.ReadOptions{}))(t)[0].Receipt
		p := b.program(t, database, 4)
		tx, end, err := p.begin(t.Context())
		storetest.OK(t, err)
		defer func() { storetest.OK(t, end(false)) }()
		storetest.OK(t, p.Queue("jobs").With(tx).Delete(t.Context(), receipt))
		if err := start(t, "Delete", func() error { return q.Delete(t.Context(), receipt) })(); err == nil || !strings.Contains(err.Error(), "locked") {
			t.Errorf("Delete gave %v", err)
		}
	})
}

// Each of the five Sends has to look the queue up, and the last four hold the whole pool meanwhile.
func TestSendsInTransactionsThatFillThePoolOutlastALockOnTheCatalog(t *testing.T) {
	t.Parallel()
	const size = 4
	b := backend{kind: testserver.Postgres}
	database := b.database(t)
	storetest.Must(storetest.Open(t, database).Create(t.Context(), "jobs"))(t)
	p := b.program(t, database, size)
	unlock := lockEverything(t, b, database)
	results := []func() error{start(t, "Send", func() error {
		_, err := p.Queue("jobs").Send(t.Context(), queue.Outgoing{})
		return err
	})}
	time.Sleep(500 * time.Millisecond)
	for range size {
		results = append(results, start(t, "Send in a transaction", func() error {
			tx, end, err := p.begin(t.Context())
			if err != nil {
				return err
			}
			_, err = p.Queue("jobs").With(tx).Send(t.Context(), queue.Outgoing{})
			return errors.Join(err, end(err == nil))
		}))
	}
	time.Sleep(1500 * time.Millisecond)
	unlock()
	for _, result := range results {
		storetest.OK(t, result())
	}
}
