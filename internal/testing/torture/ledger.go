package main

import (
	"cmp"
	"slices"
	"sync"
)

// A ledger records the result of every call that the workers made. It lives in the
// supervisor, so it survives crashes of the store and the workers. It is safe for
// concurrent use.
type ledger struct {
	workload workload
	// firstTicks has the time at which each schedule is first due.
	firstTicks []int64

	mu      sync.Mutex
	batches []sendResult
	copies  map[messageCopy]*history
	// undone has the times at which the core called Unread on each lease.
	undone map[leaseID][]int64
	// holds has the times during which a transaction had a message locked.
	holds map[messageCopy][]interval
	// awaited has the acknowledged copies that are sure to be delivered, until they are.
	awaited map[messageCopy]bool
	counts  tally
}

type interval struct{ start, end int64 }

type leaseID struct {
	queueID
	count int
}

// A sendResult is the result of sending one batch. Its outcome stays empty if the worker died.
type sendResult struct {
	outcome    outcome
	ids        []int64
	duplicates []bool
	// start is when the batch was ordered, until the worker reports when its call began.
	start, end int64
}

// A messageCopy identifies a message in one queue. A published message has a copy in
// each subscribed queue.
type messageCopy struct {
	queue string
	key   key
}

type history struct {
	deliveries []delivery
	// queued and archived are what the final audit found in the queue and in its archive.
	queued, archived []observation
	// canceledFrom is when the first Cancel began, and canceledBy when the first that
	// succeeded ended. Each is zero if there was none.
	canceledFrom, canceledBy int64
}

// last returns the last delivery, which is zero if there was none.
func (h *history) last() delivery {
	if n := len(h.deliveries); n > 0 {
		return h.deliveries[n-1]
	}
	return delivery{}
}

func (h *history) observations() []observation {
	all := slices.Concat(h.queued, h.archived)
	for _, d := range h.deliveries {
		all = append(all, d.observation)
	}
	return all
}

// expiredAt returns when expiry archived the message, and zero if it did not.
func (h *history) expiredAt() int64 {
	if len(h.archived) == 0 {
		return 0
	}
	return h.archived[0].ExpiredAt
}

// A delivery is a message as one Read returned it, and what was done with it.
type delivery struct {
	observation
	readStart, readEnd int64
	// claimedAt is the start of the lease, by the store's clock.
	claimedAt int64
	// settleCall is the call that settled the message. It is empty if the worker made none.
	settleCall             call
	outcome                outcome // refused stands for a stale receipt
	settleStart, settledAt int64
	// settledTwice says that the receipt still worked after it had removed the message.
	settledTwice bool
}

// removed reports whether the store said that it took the message off the queue.
func (d delivery) removed() bool { return d.mayBeRemoved() && d.outcome == succeeded }

func (d delivery) mayBeRemoved() bool {
	return (d.settleCall == callDelete || d.settleCall == callArchive) && d.outcome != refused
}

// A tally counts what a run did.
type tally struct {
	acknowledged, deliveries, redeliveries, settled               int
	keyed, duplicates, grouped, ticks, canceled, snoozed, expired int
	// backlog is roughly how many messages await their first delivery.
	backlog   int
	failed    int
	lastError string
}

func newLedger(w workload) *ledger {
	return &ledger{workload: w, copies: map[messageCopy]*history{}, undone: map[leaseID][]int64{}, holds: map[messageCopy][]interval{}, awaited: map[messageCopy]bool{}}
}

// nextBatch records a batch that is about to be sent, and returns its number.
func (l *ledger) nextBatch() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches = append(l.batches, sendResult{start: now()})
	return len(l.batches) - 1
}

func (l *ledger) answered(batch int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return batch < len(l.batches) && l.batches[batch].outcome != ""
}

func (l *ledger) tally() tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.backlog = len(l.awaited)
	return l.counts
}

func (l *ledger) record(e event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.Error != "" {
		l.counts.failed++
		l.counts.lastError = string(e.Call) + ": " + e.Error
	}
	switch e.Call {
	case callSend:
		l.recordSend(e)
	case callRead:
		l.recordRead(e)
	case callDelete, callArchive, callRelease, callSnooze:
		l.recordSettle(e)
	case callCancel:
		l.recordCancel(e)
	case callHold:
		l.recordHold(e)
	case callUndo:
		for _, m := range e.Messages {
			id := leaseID{queueID{e.Queue, m.ID}, m.Count}
			l.undone[id] = append(l.undone[id], e.Start)
		}
	}
}

func (l *ledger) recordSend(e event) {
	sent := &l.batches[e.Batch]
	if sent.outcome, sent.start, sent.end = e.Outcome, e.Start, e.End; e.Outcome != succeeded {
		return
	}
	sent.ids, sent.duplicates = e.IDs, e.Duplicates
	b := l.workload.batch(e.Batch)
	for i, out := range b.messages {
		if e.Duplicates != nil && e.Duplicates[i] {
			l.counts.duplicates++
			continue
		}
		l.counts.acknowledged++
		if out.Key != "" {
			l.counts.keyed++
		}
		if out.Group != "" {
			l.counts.grouped++
		}
		mayVanish := out.TTL > 0 || out.Replace || out.Key != "" && e.Duplicates == nil
		for _, queue := range b.queues[i] {
			if at := (messageCopy{queue, keyOf(e.Batch, i)}); !mayVanish && l.copies[at] == nil {
				l.awaited[at] = true
			}
		}
	}
}

func (l *ledger) recordCancel(e event) {
	for _, m := range e.Messages {
		delete(l.awaited, messageCopy{e.Queue, m.Key})
		h := l.history(e.Queue, m.Key)
		h.canceledFrom = min(cmp.Or(h.canceledFrom, e.Start), e.Start)
		if e.Outcome == succeeded {
			h.canceledBy = min(cmp.Or(h.canceledBy, e.End), e.End)
			l.counts.canceled++
		}
	}
}

func (l *ledger) recordRead(e event) {
	for _, m := range e.Messages {
		h := l.history(e.Queue, m.Key)
		l.counts.deliveries++
		if len(h.deliveries) > 0 {
			l.counts.redeliveries++
		} else if m.Key.isTick() {
			l.counts.ticks++
		}
		delete(l.awaited, messageCopy{e.Queue, m.Key})
		h.deliveries = append(h.deliveries, delivery{observation: m, readStart: e.Start, readEnd: e.End, claimedAt: m.VisibleAt - e.Lease})
	}
}

func (l *ledger) recordSettle(e event) {
	for _, m := range e.Messages {
		h := l.history(e.Queue, m.Key)
		for i := range h.deliveries {
			d := &h.deliveries[i]
			if d.ID != m.ID || d.Count != m.Count || d.VisibleAt != m.VisibleAt {
				continue
			}
			if d.removed() {
				d.settledTwice = d.settledTwice || e.Outcome == succeeded && !m.Stale
				continue
			}
			d.settleCall, d.outcome, d.settleStart, d.settledAt = e.Call, e.Outcome, e.Start, e.End
			if m.Stale {
				d.outcome = refused
			} else if e.Outcome == refused {
				d.outcome = unknown // ErrNotStored promises nothing about these calls
			}
			if d.removed() {
				l.counts.settled++
			} else if e.Call == callSnooze && d.outcome == succeeded {
				l.counts.snoozed++
			}
		}
	}
}

func (l *ledger) recordHold(e event) {
	for _, m := range e.Messages {
		if at := (messageCopy{e.Queue, m.Key}); e.Outcome != begun && !m.Stale {
			l.holds[at] = append(l.holds[at], interval{e.Start, e.End})
		}
	}
}

// found records a message that the final audit found in the store.
func (l *ledger) found(queue string, m observation, archived bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.ExpiredAt > 0 {
		l.counts.expired++
	}
	if h := l.history(queue, m.Key); archived {
		h.archived = append(h.archived, m)
	} else {
		h.queued = append(h.queued, m)
	}
}

func (l *ledger) history(queue string, k key) *history {
	h := l.copies[messageCopy{queue, k}]
	if h == nil {
		h = &history{}
		l.copies[messageCopy{queue, k}] = h
	}
	return h
}
