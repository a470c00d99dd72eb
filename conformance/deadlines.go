package conformance

import (
	"time"

	"github.com/oneq-go/queue"
)

// deadlineRules find a timer or an expiry index that outlives what it was made for.
var deadlineRules = []rule{{
	name:      "deadlines/end_nothing_newer",
	statement: "The end of an old delay, lease, key window or hold does not affect a newer one with the same ID or name, also after Purge or Drop.",
	run: func(t *ruleRun) {
		features, short := t.d.Features(), t.stretch(2*shortWait)
		outlived, purged, dropped := t.queue(), t.queue(), t.queue()
		// Each old key has a short window, and each kind of key takes one over.
		oldKeys := []queue.Outgoing{windowed("window", "", short), windowed("queued", "", short), windowed("replace", "", short), windowed("bare", "", short)}
		newKeys := []queue.Outgoing{windowed("window", "", forever), keyed("queued", ""), replacing("replace", ""), windowed("was bare", "", forever)}
		outlived.startDeadlines(short, oldKeys, "was bare")
		outlivedEnd := outlived.now().Add(short)

		purged.startDeadlines(short, oldKeys, "was bare")
		purged.purge()
		purged.startDeadlines(forever, newKeys, "bare")

		dropped.startDeadlines(short, oldKeys, "was bare")
		end := dropped.now().Add(short)
		dropped.drop()
		t.create(dropped.Name()).startDeadlines(forever, newKeys, "bare")

		// The keys of this queue are taken again before any upkeep has removed their old entries.
		purged.waitUntil(outlivedEnd)
		t.settleAll(outlived.deleter(), outlived.driverPeek()...)
		outlived.startDeadlines(forever, newKeys, "bare")

		purged.waitUntil(end)
		for _, q := range []*fixture{outlived, purged, dropped} {
			if features.Keys {
				q.runDriverUpkeep()
				// A driver without upkeep may remove old entries when it takes other keys.
				others := numbered("other", 2*len(newKeys))
				q.put(each(keyedByBody(others...), dueLater)...)
				q.expectKeys(maxBatchLen, append(others, "window", "queued", "replace", "bare", "was bare")...)
			}
			if features.Groups {
				q.join("g2")
				q.runDriverUpkeep()
			}
			q.expectNoneVisible()
		}
	},
}}

// startDeadlines gives an empty queue a lease, a delay, a hold on the group g and a key with no
// holder, which all last for d, and sends the keyed messages with a long delay. It leaves out what the driver lacks.
func (q *fixture) startDeadlines(d time.Duration, withKeys []queue.Outgoing, bareKey string) {
	features, out := q.t.d.Features(), plain("leased")
	if features.Groups {
		out = append(out, grouped("g1")...)
	}
	sent := q.put(append(out, delayed("delayed", d))...)
	q.lease(len(out), d)
	if features.Groups {
		q.cancel(sent[1])
	}
	if features.Keys {
		q.put(each(withKeys, dueLater)...)
		q.holdKeys(d, bareKey)
	}
}
