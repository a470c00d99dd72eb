package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
)

func TestForwardMakesAndRevivesDeadLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		c, q := open(t, memory.New())
		dead := must(c.Create(ctx, "dead"))
		must(q.Send(ctx, queue.Outgoing{Body: []byte("a"), Headers: map[string]string{"old": "x"}, TTL: time.Hour, Key: "k", Group: "g"}))

		m := read(t, q, 1)[0]
		m.Headers, m.Failure = map[string]string{"new": "y"}, &queue.Failure{Queue: q.Name(), Attempts: 1, Error: "no"}
		equal(t, "moved", must(q.Forward(ctx, "dead", m, m)), 1)
		equal(t, "left", len(peek(t, q)), 0)
		letter := peek(t, dead)[0]
		equal(t, "failure", *letter.Failure, *m.Failure)
		equal(t, "headers", letter.Headers["old"]+letter.Headers["new"], "y")

		time.Sleep(2 * time.Hour)
		letter.Failure = nil
		equal(t, "moved back", must(dead.Forward(ctx, q.Name(), letter)), 1)
		equal(t, "duplicate", must(q.SendKeyed(ctx, queue.Outgoing{Key: "k"}))[0].Duplicate, true)
		must(q.Send(ctx, queue.Outgoing{Body: []byte("follower"), Group: "g"}))
		back := read(t, q, 10)
		same(t, "bodies", bodies(back), "a")
		equal(t, "time to live", time.Until(back[0].ExpiresAt), time.Hour)
	})
}

func TestForwardDropsAKeyThatWasCleared(t *testing.T) {
	ctx := t.Context()
	c, q := open(t, memory.New())
	other := must(c.Create(ctx, "other"))
	must(q.Send(ctx, queue.Outgoing{Key: "k", KeyWindow: time.Hour}))
	m := read(t, q, 1)[0]
	m.Key = ""
	equal(t, "moved", must(q.Forward(ctx, "other", m)), 1)
	equal(t, "key", peek(t, other)[0].Key, "")
	equal(t, "duplicate", must(other.SendKeyed(ctx, queue.Outgoing{Key: "k"}))[0].Duplicate, false)
}

func TestForwardLeavesWhatItMayNotMove(t *testing.T) {
	ctx := t.Context()
	c, q := open(t, memory.New())
	other := must(c.Create(ctx, "other"))
	send(t, q, "a")
	send(t, other, "b")
	peeked, first := peek(t, q)[0], read(t, q, 1)[0]
	ok(t, q.SetVisibility(ctx, 0, first.Receipt))
	current := read(t, q, 1)[0]
	foreign := read(t, other, 1)[0]
	foreign.ReadCount = current.ReadCount
	equal(t, "moved", must(q.Forward(ctx, "other", peeked, first, foreign)), 0)

	is(t, errorOf(q.Forward(ctx, "missing", current)), queue.ErrNoQueue)
	is(t, errorOf(q.Forward(ctx, q.Name(), current)), queue.ErrInvalid)
	current.Headers = map[string]string{"oneq-group": "g"}
	is(t, errorOf(q.Forward(ctx, "other", current)), queue.ErrInvalid)
	same(t, "bodies", bodies(peek(t, q)), "a")
}
