package datastore_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
)

func TestLargePurgeLetsOtherQueuesChangeWhileItDeletes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const segments = 600
		s := newStrictStore()
		f := open(t, s, datastore.Options{Buffered: true})
		f.send(make([]string, segments*512)...)
		f.checkpoint()

		var deleted atomic.Int64
		s.setHooks(func(_ context.Context, op, _ string) error {
			if op == "delete" {
				deleted.Add(1)
				time.Sleep(time.Millisecond)
			}
			return nil
		}, nil)
		purged := make(chan error)
		go func() {
			_, err := f.Purge(f.ctx, driver.PurgeRequest{Queue: "q"})
			purged <- err
		}()
		synctest.Wait()
		f.create("other")
		// Create may wait for one step of the deleting, and then take one itself.
		if n := deleted.Load(); n == 0 || n >= 2*segments {
			t.Errorf("Create returned after %d of %d deletions", n, 2*segments)
		}
		ok(t, <-purged)
		left, _ := s.keys("/segment/")
		equal(t, "segments left", len(left), 0)
		ok(t, f.Close())
	})
}

func TestChangeThatFailsAfterCancellationIsLogged(t *testing.T) {
	for name, call := range map[string]func(*fixture) error{
		"Send": func(f *fixture) error { _, err := f.trySend("a"); return err },
		"Purge": func(f *fixture) error {
			_, err := f.Purge(f.ctx, driver.PurgeRequest{Queue: "q"})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStrictStore()
				f := open(t, s, datastore.Options{})
				s.setHooks(func(context.Context, string, string) error {
					time.Sleep(time.Minute)
					return errStore
				}, nil)
				var cancel func()
				f.ctx, cancel = context.WithTimeout(f.ctx, time.Second)
				defer cancel()
				mentions(t, call(f), "deadline")
				time.Sleep(time.Hour)
				mentions(t, f.log, "after its caller had left", errStore.Error())
				ok(t, f.Close())
			})
		})
	}
}

func TestCheckpointThatKeepsFailingDoesNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStrictStore()
		f := open(t, s, datastore.Options{Buffered: true, BufferSize: new(1)})
		failAll(s, "sync")
		f.send("a")
		time.Sleep(90 * time.Second)
		equal(t, "warnings", strings.Count(f.log.String(), "a checkpoint failed"), 2)
		s.setHooks(nil, nil)
		ok(t, f.Close())
	})
}

func TestHealthFollowsTheStore(t *testing.T) {
	s := newStrictStore()
	f := open(t, s, datastore.Options{})
	check := func() error {
		_, err := f.CheckHealth(f.ctx, driver.CheckHealthRequest{})
		return err
	}
	writes := count(s, "put", "delete")
	ok(t, check())
	equal(t, "writes of a healthy check", writes.Load(), 0)
	for _, step := range []string{"get", "put"} {
		failAll(s, step)
		_, _ = f.trySend("a")
		equal(t, "failure of "+step, errors.Is(check(), errStore), true)
		s.setHooks(nil, nil)
		ok(t, check())
	}
}

func TestMoveReturnsTheNewIDs(t *testing.T) {
	f := open(t, newStrictStore(), datastore.Options{})
	f.create("to").send("first")
	f.send("a", "b", "c")
	msgs := f.read(3)
	f.delete(msgs[1:2])
	res, err := f.Move(f.ctx, driver.MoveRequest{Queue: "q", To: "to", Leases: f.leases(msgs).Leases, Messages: outgoing("a", "b", "c")})
	if err != nil || !slices.Equal(res.IDs, []int64{2, 0, 3}) {
		t.Fatalf("Move gives %v and %v", res.IDs, err)
	}
}
