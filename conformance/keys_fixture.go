package conformance

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

func keyed(key, body string) queue.Outgoing { return queue.Outgoing{Body: []byte(body), Key: key} }

func windowed(key, body string, window time.Duration) queue.Outgoing {
	return queue.Outgoing{Body: []byte(body), Key: key, KeyWindow: window}
}

func replacing(key, body string) queue.Outgoing {
	return queue.Outgoing{Body: []byte(body), Key: key, Replace: true}
}

// keyedByBody returns messages whose keys are their bodies.
func keyedByBody(bodies ...string) []queue.Outgoing {
	return each(bodies, func(b string) queue.Outgoing { return keyed(b, b) })
}

// dueLater returns m with a delay that outlasts the run.
func dueLater(m queue.Outgoing) queue.Outgoing {
	m.Delay = forever
	return m
}

// similarNames returns names of keys or groups that a collation, a pattern, a cut or careless
// quoting would confuse.
func similarNames() []string {
	long := strings.Repeat("\U0001F600", 63)
	return []string{
		"a", "A", "a ", " a", " ", "a%", "a_", "ab", "%", "_", "a/", "a/b", "a/../b", "b", ".", "\u00e1", "a\u0301", "ss", "\u00df",
		"1", "01", "1.0", "null", "NULL", `'`, `"`, `\`, `\\`, `{a,b}`, "$1", "?", "a\n", "\x01", "\uffff", "\U0010ffff",
		long + "\U0001F600", long + "\U0001F601", strings.Repeat("k", 255), strings.Repeat("k", 256),
	}
}

func (q *fixture) sendKeyed(out ...queue.Outgoing) []queue.Sent {
	sent, err := q.SendKeyed(q.t.ctx, out...)
	q.t.ok(err, "SendKeyed")
	return sent
}

// expectStored sends a message whose key must be free, and returns its ID.
func (q *fixture) expectStored(when string, m queue.Outgoing) int64 {
	sent := q.sendKeyed(m)[0]
	q.t.check(!sent.Duplicate, "%s, a send with the key %.40q was called a duplicate of message %d", when, m.Key, sent.ID)
	return sent.ID
}

// expectDuplicate sends a message whose key must be held.
func (q *fixture) expectDuplicate(when string, m queue.Outgoing, holder int64) {
	sent := q.sendKeyed(m)[0]
	q.t.check(sent == queue.Sent{ID: holder, Duplicate: true}, "%s, a send with the key %.40q gave %+v, want a duplicate of message %d", when, m.Key, sent, holder)
}

// listAll follows the pages of Keys or Groups to their end.
func listAll[Item any](t *ruleRun, what string, limit int, page func(context.Context, string, int) ([]Item, string, error)) (all []Item) {
	for after := ""; ; {
		items, next, err := page(t.ctx, after, limit)
		t.ok(err, what)
		t.check(len(items) <= limit, "%s gave %d items when the limit was %d", what, len(items), limit)
		if all = append(all, items...); next == "" {
			return all
		}
		t.check(next > after, "%s after %.40q says to go on after %.40q", what, after, next)
		after = next
	}
}

func (t *ruleRun) sameNames(what string, got, want []string) {
	want = slices.Sorted(slices.Values(want))
	from := 0
	for from < min(len(got), len(want)) && got[from] == want[from] {
		from++
	}
	t.check(slices.Equal(got, want), "%s gave %d names, want %d; from position %d, got %.30q, want %.30q",
		what, len(got), len(want), from, got[from:min(from+5, len(got))], want[from:min(from+5, len(want))])
}

// expectKeys checks the names of the held keys, which it lists in pages of the given length.
func (q *fixture) expectKeys(pageLen int, want ...string) []queue.KeyInfo {
	keys := listAll(q.t, "Keys", pageLen, q.Keys)
	q.t.sameNames("Keys", each(keys, func(k queue.KeyInfo) string { return k.Name }), want)
	return keys
}

// runDriverUpkeep runs a few steps of the driver's upkeep, if it has any for the queue.
func (q *fixture) runDriverUpkeep() {
	res, err := q.t.d.Peek(q.t.ctx, driver.PeekRequest{Queue: q.Name(), List: driver.ListRecords, Max: 1})
	q.t.ok(err, "the driver's Peek of records")
	for i := 0; i < 3 && res.Upkeep != nil; i++ {
		_, err := callChecked(q.t, "Upkeep", func() (time.Duration, error) { return res.Upkeep(q.t.ctx) })
		q.t.ok(err, "the driver's Upkeep")
	}
}

// handleOne has a consumer give this result for the queue's only visible message. The result
// must keep the message hidden.
func (q *fixture) handleOne(result error) {
	handled := make(chan struct{}, 1)
	stop := q.consume(queue.ConsumeOptions{Concurrency: 1}, func(context.Context, queue.Message) error {
		select {
		case handled <- struct{}{}:
		default:
			q.t.errorf("the consumer got a second message, though only one could be delivered")
		}
		return result
	})
	q.t.eventually("the handler to run", func() bool { return len(handled) > 0 })
	stop()
}

func (q *fixture) redriveAll(want int64) {
	n, err := q.Redrive(q.t.ctx, queue.RedriveOptions{})
	q.t.ok(err, "Redrive")
	q.t.check(n == want, "Redrive moved %d messages, want %d", n, want)
}
