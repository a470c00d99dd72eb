package mongodb_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestWithTransaction(t *testing.T) {
	t.Parallel()
	o := observe(t, mongocluster.URL(t))
	ctx := t.Context()
	ok(t, o.db.CreateCollection(ctx, "done"))
	transact := func(t *testing.T, work func(context.Context, queue.Tx) error) error {
		session, err := o.db.Client().StartSession()
		if err != nil {
			return err
		}
		defer session.EndSession(ctx)
		_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) { return nil, work(ctx, mongodb.Tx(session)) })
		return err
	}

	t.Run("only calls through With join it, whatever their context", func(t *testing.T) {
		q, failure := create(t, o.Client, "joined"), errors.New("failure")
		err := transact(t, func(ctx context.Context, tx queue.Tx) error {
			storetest.Must(q.With(tx).Send(ctx, queue.Outgoing{Body: []byte("inside")}))(t)
			storetest.Must(q.Send(ctx, queue.Outgoing{Body: []byte("outside")}))(t)
			storetest.Must(q.Metrics(ctx))(t)
			return failure
		})
		if got := read(t, q, 2); !errors.Is(err, failure) || len(got) != 1 || string(got[0].Body) != "outside" {
			t.Errorf("got %v and %v", got, err)
		}
	})

	t.Run("Move takes a group that it sent, and that nobody has read since", func(t *testing.T) {
		q := create(t, o.Client, "grouped")
		ok(t, transact(t, func(ctx context.Context, tx queue.Tx) error {
			_, err := q.With(tx).SendBatch(ctx, []queue.Outgoing{{Group: "g"}, {Group: "g"}})
			return err
		}))
		to := queue.New(memory.New())
		defer to.Close()
		if got := storetest.Must(o.Move(ctx, to, queue.MoveOptions{Queues: []string{"grouped"}}))(t); got[0].Moved != 2 {
			t.Errorf("got %+v, want 2 moved", got)
		}
	})

	t.Run("workers that read, write and delete in it handle each message once", func(t *testing.T) {
		const workers, each = 4, 6
		q := create(t, o.Client, "work")
		sendMany(t, q, workers*each, nil)
		handleOne := func(ctx context.Context, tx queue.Tx) error {
			msgs, err := q.With(tx).Read(ctx, queue.ReadOptions{})
			if err != nil || len(msgs) == 0 {
				return err
			}
			if _, err := o.db.Collection("done").InsertOne(ctx, bson.M{"message": msgs[0].ID}); err != nil {
				return err
			}
			return q.With(tx).Delete(ctx, msgs[0].Receipt)
		}
		storetest.Eventually(t, "the queue is empty", func() bool {
			var running sync.WaitGroup
			for range workers {
				running.Go(func() {
					if err := transact(t, handleOne); err != nil {
						t.Error(err)
					}
				})
			}
			running.Wait()
			return t.Failed() || storetest.Must(q.Metrics(ctx))(t).Length == 0
		})
		if n := count(t, o.db, "done", bson.M{}); n != workers*each {
			t.Errorf("%d messages were handled %d times", workers*each, n)
		}
	})
}
