package conformance

import "github.com/oneq-go/queue"

// sender stores messages in one queue, and returns once they are committed.
type sender func(...queue.Outgoing)

// withEachSender runs fn on a new queue for each call that the driver has for storing new messages:
// Send and Publish, outside a transaction and inside one. A driver may have separate code for each.
// A transaction that replaces a message may conflict with the driver's own advance of its group.
func (t *ruleRun) withEachSender(fn func(q *fixture, call string, send sender)) {
	features := t.d.Features()
	q := t.queue()
	fn(q, "Send", func(out ...queue.Outgoing) { q.put(out...) })
	if features.Topics {
		topic, subs := t.topic("")
		fn(subs[0], "Publish", func(out ...queue.Outgoing) { t.publish(topic, out...) })
	}
	if features.Tx {
		q := t.queue()
		fn(q, "Send in a transaction", func(out ...queue.Outgoing) { t.begin().sendOrRetry(q, out...) })
	}
	if features.Tx && features.Topics {
		topic, subs := t.topic("")
		fn(subs[0], "Publish in a transaction", func(out ...queue.Outgoing) {
			t.begin().commitOrRetry("Publish in a transaction", func(tx *txn) error { return t.c.With(tx.Tx.Tx).Publish(t.ctx, topic, out...) })
		})
	}
}
