package production

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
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
