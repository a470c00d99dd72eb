package conformance

import "github.com/oneq-go/queue"

// sender stores messages in one queue, and returns once they are committed.
type sender func(...queue.Outgoing)

// withEachSender runs fn on a new queue for each call that the driver has for storing new messages:
// Send and Publish, outside a transaction and inside one. A driver may have separate code for each.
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
		fn(q, "Send in a transaction", func(out ...queue.Outgoing) {
			tx := t.begin()
			tx.on(q).put(out...)
			tx.commit()
		})
	}
	if features.Tx && features.Topics {
		topic, subs := t.topic("")
		fn(subs[0], "Publish in a transaction", func(out ...queue.Outgoing) {
			tx := t.begin()
			t.ok(t.c.With(tx.Tx.Tx).Publish(t.ctx, topic, out...), "Publish in a transaction")
			tx.commit()
		})
	}
}
