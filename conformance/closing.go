package conformance

import (
	"context"
	"errors"
	"reflect"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var closeRules = []rule{{
	name:      "closing/ends_waiting_reads",
	statement: "Close ends waiting Reads, and they and every later call give ErrClosed.",
	run: func(t *ruleRun) {
		q := t.queue()
		m := q.sendAndRead("m")
		waiting := t.spawn(func() {
			_, err := q.Read(t.ctx, queue.ReadOptions{Wait: forever})
			t.is(err, queue.ErrClosed, "a Read that was waiting at Close")
		})
		t.sleep(pollInterval)
		t.ok(t.c.Close(), "Close")
		t.await("a waiting Read to end after Close", waiting)
		for _, c := range []call{
			called("Send")(q.Send(t.ctx, queue.Outgoing{})),
			called("Read")(q.Read(t.ctx, queue.ReadOptions{})),
			called("Metrics")(q.Metrics(t.ctx)),
			called("List")(t.c.List(t.ctx)),
			{"Delete", q.Delete(t.ctx, m.Receipt)},
		} {
			t.is(c.err, queue.ErrClosed, c.method+" after Close")
		}
	},
}, {
	name:      "closing/finishes_accepted_work",
	statement: "A Send that races Close either succeeds and is stored, or gives ErrClosed and is not.",
	needs:     canReopen,
	run: func(t *ruleRun) {
		const senders = 8
		q := t.queue()
		var mu sync.Mutex
		var accepted []string
		var underWay sync.WaitGroup
		underWay.Add(senders)
		t.concurrently(senders+1, func(i int) {
			if i == senders {
				underWay.Wait()
				t.ok(t.c.Close(), "Close")
				return
			}
			begun := sync.OnceFunc(underWay.Done)
			defer begun()
			for range 50 {
				body := uniqueName()
				_, err := q.SendBatch(t.ctx, plain(body))
				if errors.Is(err, queue.ErrClosed) {
					return
				}
				t.ok(err, "a Send that raced Close")
				mu.Lock()
				accepted = append(accepted, body)
				mu.Unlock()
				begun()
			}
		})
		t.restart(q)
		q.expectQueuedInAnyOrder(accepted...)
	},
}, {
	name:      "closing/spares_other_clients",
	statement: "Close closes only what its driver opened: the store's other clients go on working.",
	needs:     canShare,
	run: func(t *ruleRun) {
		q := t.queue()
		other, _ := t.connect(t.store)
		m := q.via(other).sendAndRead("m")
		t.ok(other.Close(), "Close")
		q.remove(m)
		q.sendAndRead("after")
	},
}, {
	name:      "closing/leaves_no_goroutine",
	statement: "Close leaves no goroutine of the driver's or the core's behind.",
	setup:     unopenedStore,
	run: func(t *ruleRun) {
		// A goroutine inherits the profiler labels of the goroutine that started it. The
		// label separates this rule's goroutines from those of rules running in parallel.
		label := uniqueName()
		<-t.spawn(func() {
			pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("conformance", label)))
			t.c, t.d = t.connect(t.store)
			q := t.queue()
			q.remove(q.expectWakeUp("m", func() { q.send("m") }))
			t.closeClients()
		})
		t.stopIfFailed()
		// Check only the driver's and the core's packages. Other goroutines, such as those
		// of the harness's connection pool, may keep running.
		own := []string{packageOf(reflect.TypeOf(t.d.Driver)), packageOf(reflect.TypeFor[queue.Client]())}
		var left string
		t.eventuallyOr(func() bool {
			left = t.goroutineIn(own, label)
			return left == ""
		}, func() string { return "this goroutine to end after Close:\n" + left })
	},
}, {
	name:      "closing/shutdown_has_a_limit",
	statement: "Shutdown returns when its context ends, and cancels the calls that are still under way.",
	run: func(t *ruleRun) {
		q, stalled := t.queue(), make(chan struct{})
		c := t.interceptedClient(interceptor{send: func(ctx context.Context, _ driver.SendRequest) (driver.SendResult, error) {
			close(stalled)
			select {
			case <-ctx.Done():
			case <-t.ctx.Done():
			}
			return driver.SendResult{}, ctx.Err()
		}})
		sending := t.spawn(func() {
			_, err := q.via(c).Send(context.Background(), queue.Outgoing{})
			t.is(err, context.Canceled, "a Send that Shutdown cut short")
			t.check(!errors.Is(err, queue.ErrClosed), "a Send that may have been stored gave ErrClosed")
		})
		t.await("a Send to reach the driver", stalled)
		ctx, cancel := context.WithTimeout(t.ctx, pollInterval)
		defer cancel()
		t.is(c.Shutdown(ctx), context.DeadlineExceeded, "Shutdown with a call under way")
		t.await("a Send to end after Shutdown", sending)
		t.ok(t.peer().Shutdown(t.ctx), "Shutdown of an idle client")
	},
}}

func packageOf(typ reflect.Type) string {
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	return typ.PkgPath()
}

// goroutineIn returns the stack of a goroutine that has the label and runs code of one
// of the packages. It returns "" if there is no such goroutine.
func (t *ruleRun) goroutineIn(packages []string, label string) string {
	var profile strings.Builder
	t.ok(pprof.Lookup("goroutine").WriteTo(&profile, 1), "listing goroutines")
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, label) && slices.ContainsFunc(packages, func(p string) bool { return strings.Contains(stack, "\t"+p+".") }) {
			return stack
		}
	}
	return ""
}
