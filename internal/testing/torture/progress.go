package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// A progress follows each sender and reader of one worker, so that a single call
// that never returns is noticed. It is safe for concurrent use.
type progress struct {
	role role
	// budget is charged for each send, unless it fails.
	budget *budget

	mu sync.Mutex
	// sentAt is when the last successful send began.
	sentAt int64
	// lastSend is the result of the send that ended last.
	lastSend event
	// sending has each batch that has been ordered but not yet reported.
	sending map[int]orderedBatch
	readers []readerProgress
}

type orderedBatch struct {
	at       int64
	messages int
}

type readerProgress struct {
	// read is when its last successful Read ran.
	read interval
	// last is its latest event.
	last event
}

func newProgress(r role, readers int, b *budget) *progress {
	return &progress{role: r, budget: b, sending: map[int]orderedBatch{}, readers: make([]readerProgress, readers)}
}

func (p *progress) beginSend(batch, messages int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sending[batch] = orderedBatch{now(), messages}
	p.budget.spent.Add(int64(messages))
}

// note records an event, and reports whether it is the result of a batch passed to beginSend.
func (p *progress) note(e event) (answered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.Reader > 0 {
		r := &p.readers[e.Reader-1]
		r.last = e
		if e.Call == callRead && e.Outcome == succeeded {
			r.read = interval{e.Start, e.End}
		}
	}
	batch, ordered := p.sending[e.Batch]
	if e.Call != callSend || !ordered {
		return false
	}
	delete(p.sending, e.Batch)
	if p.lastSend = e; e.Outcome == succeeded {
		p.sentAt = max(p.sentAt, e.Start)
	} else {
		p.budget.spent.Add(int64(-batch.messages))
	}
	return true
}

func (p *progress) isSending() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.sending) > 0
}

// lastResult returns the result of the send that ended last, which is zero if none has.
func (p *progress) lastResult() event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastSend
}

func (p *progress) sentSince(t int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sentAt > t
}

// workedSince returns nil if every call that began before t has returned, and a send
// and one Read by each reader have succeeded since t. If hold is not nil, a reader
// that may be waiting for that transaction's rows is exempt.
func (p *progress) workedSince(t int64, hold *event) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for batch, ordered := range p.sending {
		if ordered.at <= t {
			return fmt.Errorf("the send of batch %d has not returned", batch)
		}
	}
	if p.role != reads && p.sentAt <= t {
		return errors.New("no send has succeeded")
	}
	for i, r := range p.readers {
		if p.role != sends && r.read.start <= t && !r.mayWaitFor(hold) {
			return fmt.Errorf("reader %d has not read again; its last report, of %d message(s) in queue %s, was: %s %s",
				i+1, len(r.last.Messages), r.last.Queue, r.last.Call, r.last.Outcome)
		}
	}
	return nil
}

// mayWaitFor reports whether r is settling a row that a transaction may have locked.
func (r readerProgress) mayWaitFor(hold *event) bool {
	if hold == nil || r.last.Outcome != begun || r.last.Queue != hold.Queue {
		return false
	}
	// A Read in a transaction can keep a lock on a row that a concurrent Read claimed first.
	if r.read.start <= hold.ReadEnd && hold.ReadStart <= r.read.end {
		return true
	}
	// The transaction may also have read one of this reader's messages, just after its
	// lease expired.
	return slices.ContainsFunc(r.last.Messages, func(m observation) bool {
		return slices.ContainsFunc(hold.Messages, func(held observation) bool { return held.ID == m.ID })
	})
}
