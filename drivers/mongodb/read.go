package mongodb

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (res driver.ReadResult, err error) {
	ctx = withoutSession(ctx)
	r := &reader{s: s, req: req}
	if r.caller, err = s.join(ctx, req.Tx); err != nil {
		return res, err
	}
	_, err = s.withQueue(ctx, req.Queue, func(q *queueDoc) (bool, error) {
		r.queue = q
		err := r.readParts(ctx)
		return len(r.claimed) > 0, err
	})
	// A queue's parts are claimed from in separate commits. Hand over what was claimed before a
	// failure, which the next Read meets again if it lasts.
	if err != nil && (len(r.claimed) == 0 || r.caller != nil) {
		return res, err
	}
	if len(r.claimed) == 0 {
		return driver.ReadResult{PollID: s.poller.ID(req.Queue)}, r.damage
	}
	slices.SortFunc(r.claimed, func(a, b driver.Message) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.ReadyAt.Compare(b.ReadyAt), cmp.Compare(a.ID, b.ID))
	})
	return driver.ReadResult{Messages: r.claimed, More: r.wanted() > 0 && (err != nil || r.size.Full())}, nil
}

// reader is one Read. It finds candidates with a query that locks nothing, so a Read of an
// empty queue commits nothing, and then claims them in a transaction.
type reader struct {
	s      *store
	req    driver.ReadRequest
	caller *txn
	queue  *queueDoc

	claimed []driver.Message
	size    sizecut.Total
	// damage names the first of the damaged messages that the Read has left out.
	damage       error
	damagedCount int
}

func (r *reader) wanted() int { return r.req.Max - len(r.claimed) }
func (r *reader) full() bool  { return r.wanted() == 0 || r.size.Full() }

// errContended says that another Read won the candidates.
var errContended = errors.New("another Read claimed the messages")

// readParts starts at a random part, so that readers spread out and no part is starved. It
// leaves a part where it meets another reader until it has tried the rest.
func (r *reader) readParts(ctx context.Context) error {
	parts := r.queue.Parts
	if len(parts) == 1 {
		return r.readPart(ctx, parts[0], true)
	}
	start := rand.IntN(len(parts))
	parts = slices.Concat(parts[start:], parts[:start])
	var contended []int64
	for asked := false; len(parts) > 0 && !r.full(); {
		part, before := parts[0], len(r.claimed)
		parts = parts[1:]
		err := r.readPart(ctx, part, false)
		switch {
		case errors.Is(err, errContended):
			contended = append(contended, part)
		case err != nil:
			return err
		case len(r.claimed) == before && !asked && r.caller == nil:
			// One part is empty, so others may be. Ask about them all at once.
			due, _, err := r.s.findDue(ctx, parts, nil)
			if err != nil {
				return err
			}
			parts, asked = slices.DeleteFunc(parts, func(p int64) bool { return !due[p] }), true
		}
	}
	for _, part := range contended {
		if err := r.readPart(ctx, part, true); err != nil {
			return err
		}
	}
	return nil
}

// readPart claims what it can from one part. Unless it is patient, it fails with errContended
// at the first conflict.
func (r *reader) readPart(ctx context.Context, part int64, patient bool) error {
	p := &partReader{reader: r, part: part, state: r.s.partState(part), retry: r.s.newRetrier()}
	// Another transaction's placeholders may be newer than the snapshot of the caller's.
	p.morePlaceholders = r.caller != nil
	for !r.full() {
		if p.morePlaceholders {
			stuck, more, err := r.s.resolvePlaceholders(ctx, r.queue, part, p.skipped)
			if err != nil {
				return err
			}
			p.skipped, p.sawPlaceholders, p.morePlaceholders = append(p.skipped, stuck...), true, more
		}
		done, err := p.step(ctx, patient)
		if err != nil || done && !p.morePlaceholders {
			return err
		}
	}
	return nil
}

// partReader is one Read's work on one part.
type partReader struct {
	*reader
	part  int64
	state *partState
	retry *retrier
	// skipped holds the messages and placeholders that are damaged, or that other transactions keep locked.
	skipped []docID
	// sawPlaceholders keeps them out of later searches, which would find the same ones again.
	sawPlaceholders, morePlaceholders bool
	// conflicts counts the claims in a row that failed and had contested as their first message.
	contested docID
	conflicts int
}

// step searches and claims once. done says that the part has nothing more for this Read.
func (p *partReader) step(ctx context.Context, patient bool) (done bool, err error) {
	found, err := p.search(ctx)
	if err == nil && len(found.damaged) > 0 {
		found.release(false)
		return false, p.hideDamaged(ctx, found.damaged)
	}
	if err != nil || len(found.messages) == 0 {
		return true, err
	}
	if found.messages[0].isPlaceholder() {
		found.release(false)
		p.morePlaceholders = true
		return false, nil
	}
	if p.caller != nil {
		return p.claimForCaller(ctx, found.messages)
	}
	err = p.s.attempt(ctx, tactics{}, func(t *txn) error { return p.claim(t, found.messages) })
	found.release(err == nil && len(p.skipped) == 0)
	if err == nil {
		p.keep(found.messages)
		return true, nil
	}
	if lost := errors.Is(err, errRollBack); lost || targetOf(err) == leasedMessage {
		if !patient {
			return true, errContended
		}
		if lost {
			return false, nil
		}
		if first := found.messages[0].ID; first != p.contested {
			p.contested, p.conflicts = first, 0
			p.retry.failures = 0
		}
		// Another Read commits within moments. An open transaction's lock outlasts several tries.
		if p.conflicts++; p.conflicts > persistent {
			p.conflicts = 0
			_, err := p.skipLocked(ctx, found.messages)
			return false, err
		}
	}
	return false, p.retry.pause(ctx, err)
}

// claimForCaller claims in the caller's transaction, which a conflict would abort. So it first
// looks for messages that other transactions have locked, or have changed since its snapshot.
func (p *partReader) claimForCaller(ctx context.Context, msgs []*message) (done bool, err error) {
	view, err := p.caller.compareWithPresent(msgs)
	if p.skipped = append(p.skipped, idsOf(view.outdated)...); err != nil || len(view.outdated) > 0 {
		return false, err
	}
	if skipped, err := p.skipLocked(ctx, view.current); skipped || err != nil {
		return false, err
	}
	if err = p.claim(p.caller, msgs); err == nil {
		p.keep(msgs)
	}
	return true, err
}

func (p *partReader) skipLocked(ctx context.Context, msgs []*message) (skipped bool, _ error) {
	locked, err := p.s.lockedAmong(ctx, msgs)
	if len(locked) > 0 {
		p.skipped = append(p.skipped, idsOf(locked)...)
		p.s.sessions.endAbandoned(ctx)
	}
	return len(locked) > 0, err
}

// claim leases the messages, and fails with errRollBack unless all are as the search found them.
func (p *partReader) claim(t *txn, msgs []*message) error {
	now := msgs[0].Now
	filter, set := atReadCounts(msgs), bson.M{"v": deadline(now, p.req.Visibility)}
	filter["v"] = bson.M{"$lte": now}
	t.stamp(set)
	res, err := t.messages.UpdateMany(t.ctx, filter, bson.M{"$set": set, "$inc": bson.M{"r": int64(1)}}, options.UpdateMany().SetHint(byID))
	if err == nil && res.MatchedCount != int64(len(msgs)) {
		return errRollBack
	}
	return writing(leasedMessage, err)
}

func (p *partReader) keep(msgs []*message) {
	grouped := false
	for _, m := range msgs {
		out := m.toDriver()
		out.ReadCount++
		out.ReadyAt, out.VisibleAt = out.VisibleAt, deadline(msgs[0].Now, p.req.Visibility).Time()
		p.claimed = append(p.claimed, out)
		p.size.Add(len(m.Body))
		grouped = grouped || m.Group != ""
	}
	p.state.grouped.Store(grouped)
}
