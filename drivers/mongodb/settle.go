package mongodb

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

// settlement is one way to settle leased messages.
type settlement struct {
	// blind, unless it is nil, changes the messages of one part that a filter matches, and counts
	// them. If every lease holds, as it nearly always does, that is the whole call.
	blind func(t *txn, filter bson.M) (int64, error)
	// checked changes those of one part's messages whose leases hold, and returns them.
	checked func(t *txn, q *queueDoc, leased []*message) ([]*message, error)
	// removes says that the messages leave the queue, which may advance their groups.
	removes bool
}

// leasedMessages returns the IDs and read counts of the leases that are of this queue.
func leasedMessages(q *queueDoc, leases []driver.Lease) (msgs []*message) {
	for _, l := range leases {
		if part := int64(l.Token); l.ID > 0 && slices.Contains(q.Parts, part) {
			msgs = append(msgs, &message{ID: newDocID(part, l.ID), ReadCount: int64(l.ReadCount)})
		}
	}
	return msgs
}

func heldLeases(leases []driver.Lease, settled []*message) []bool {
	ids := make(map[int64]bool, len(settled))
	for _, m := range settled {
		ids[m.ID.id()] = true
	}
	held := make([]bool, len(leases))
	for i, l := range leases {
		held[i] = ids[l.ID]
	}
	return held
}

func (s *store) settle(ctx context.Context, req driver.SettleRequest, how settlement) (res driver.SettleResult, err error) {
	ctx = withoutSession(ctx)
	caller, err := s.join(ctx, req.Tx)
	if err != nil {
		return res, err
	}
	var settled []*message
	_, err = s.withQueue(ctx, req.Queue, func(q *queueDoc) (_ bool, err error) {
		w := write{caller: caller, noWait: req.NoWait, leased: leasedMessages(q, req.Leases)}
		if len(w.leased) == 0 {
			return false, ctx.Err()
		}
		// The caller's transaction cannot be rolled back if a lease turns out to be stale.
		if how.blind != nil && caller == nil && (!how.removes || !s.partState(w.leased[0].ID.part()).grouped.Load()) {
			settled = w.leased
			if err := s.transact(ctx, w, func(t *txn) error { return t.settleBlind(w.leased, how) }); !errors.Is(err, errRollBack) {
				return true, err
			}
		}
		err = s.transact(ctx, w, func(t *txn) (err error) {
			settled, err = t.settleChecked(q, w.leased, how)
			return err
		})
		return len(settled) > 0, err
	})
	return driver.SettleResult{Held: heldLeases(req.Leases, settled)}, err
}

func (t *txn) settleBlind(leased []*message, how settlement) error {
	for _, msgs := range byPart(leased) {
		if n, err := how.blind(t, atReadCounts(msgs)); err != nil {
			return writing(leasedMessage, err)
		} else if n != int64(len(msgs)) {
			return errRollBack
		}
	}
	return nil
}

func (t *txn) settleChecked(q *queueDoc, leased []*message, how settlement) (settled []*message, _ error) {
	for part, msgs := range byPart(leased) {
		grouped := &t.s.partState(part).grouped
		if how.removes && grouped.Load() {
			// A conflict is most likely on the group lock, so take that before doing any work.
			if err := t.lockGroups(part); err != nil {
				return nil, err
			}
		}
		held, err := how.checked(t, q, msgs)
		if err != nil {
			return nil, err
		}
		if len(held) > 0 {
			grouped.Store(slices.ContainsFunc(held, func(m *message) bool { return m.Group != "" }))
		}
		settled = append(settled, held...)
	}
	return settled, nil
}

// findHeld returns the state of those of one part's messages whose leases hold.
func (t *txn) findHeld(leased []*message) ([]*message, error) {
	return find[message](t.ctx, t.messages, atReadCounts(leased), using(byID).SetProjection(stateFields))
}

// remove deletes messages that the transaction has read, and advances their groups. With hold,
// a head leaves a placeholder until its visibility time.
func (t *txn) remove(q *queueDoc, msgs []*message, on target, hold bool) error {
	if len(msgs) == 0 {
		return nil
	}
	for part, own := range byPart(msgs) {
		if _, err := t.messages.DeleteMany(t.ctx, bson.M{"q": part, "_id": oneOf(idsOf(own))}, options.DeleteMany().SetHint(byID)); err != nil {
			return writing(on, err)
		}
	}
	now, changes := msgs[0].Now, groupChanges{}
	var holds []*message
	for _, m := range msgs {
		switch {
		case m.Group == "" || m.Follower:
		case hold && m.VisibleAt > now:
			holds = append(holds, newPlaceholder(m.ID.part(), m.Group, m.VisibleAt))
		default:
			changes.add(m)
		}
	}
	if len(holds) > 0 {
		if _, err := t.messages.InsertMany(t.ctx, holds); err != nil {
			return err
		}
	}
	return t.advance(q, changes, now)
}

func deletion(hold bool) settlement {
	return settlement{
		removes: true,
		blind: func(t *txn, filter bson.M) (int64, error) {
			filter["g"] = bson.M{"$exists": false}
			res, err := t.messages.DeleteMany(t.ctx, filter, options.DeleteMany().SetHint(byID))
			if err != nil {
				return 0, err
			}
			return res.DeletedCount, nil
		},
		checked: func(t *txn, q *queueDoc, leased []*message) ([]*message, error) {
			held, err := t.findHeld(leased)
			if err != nil {
				return nil, err
			}
			return held, t.remove(q, held, leasedMessage, hold)
		},
	}
}

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, deletion(req.HoldGroup))
}

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, settlement{removes: true, checked: (*txn).moveToArchive})
}

// moveToArchive copies messages in batches, so that their bodies are never all in memory.
func (t *txn) moveToArchive(q *queueDoc, leased []*message) (held []*message, _ error) {
	var (
		batch    []message
		size     sizecut.Total
		writeErr error
	)
	flush := func() bool {
		if len(batch) > 0 {
			_, writeErr = t.archive.InsertMany(t.ctx, batch)
		}
		batch, size = nil, 0
		return writeErr == nil
	}
	cursor, err := t.messages.Find(t.ctx, atReadCounts(leased), using(byID).SetProjection(messageFields))
	err = each(t.ctx, cursor, err, func(m *message) bool {
		archived := *m
		archived.Part, archived.ArchivedAt, archived.Follower, archived.ChangedBy, archived.Now = m.ID.part(), m.Now, false, 0, 0
		batch = append(batch, archived)
		size.Add(len(m.Body))
		m.Body, m.Headers = nil, nil
		held = append(held, m)
		return !size.Full() || flush()
	})
	if err != nil {
		return nil, err
	}
	if writeErr != nil || !flush() {
		return nil, writing(leasedMessage, writeErr)
	}
	return held, t.remove(q, held, leasedMessage, false)
}

// update returns the settlement that sets fields to the values of expressions, and writes a note.
func update(set bson.M, note *driver.Note) settlement {
	blind := func(t *txn, filter bson.M) (int64, error) {
		t.stamp(set)
		pipeline := []bson.M{{"$set": set}}
		if note != nil {
			pipeline = append(pipeline, bson.M{"$set": bson.M{"n": bson.M{"$literal": note.Text}, "c": "$r"}})
		}
		res, err := t.messages.UpdateMany(t.ctx, filter, pipeline, options.UpdateMany().SetHint(byID))
		if err != nil {
			return 0, err
		}
		return res.MatchedCount, nil
	}
	return settlement{blind: blind, checked: func(t *txn, _ *queueDoc, leased []*message) ([]*message, error) {
		held, err := t.findHeld(leased)
		if err == nil && len(held) > 0 {
			_, err = blind(t, atReadCounts(held))
		}
		return held, writing(leasedMessage, err)
	}}
}

func fromNow(d time.Duration) bson.M { return bson.M{"$add": bson.A{"$$NOW", roundUp(d)}} }

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	leases := driver.SettleRequest{Queue: req.Queue, Leases: req.Leases, Tx: req.Tx, NoWait: req.NoWait}
	res, err := s.settle(ctx, leases, update(bson.M{"v": fromNow(req.Visibility)}, req.Note))
	if err == nil && req.Visibility == 0 && req.Tx == nil {
		s.wakeUps.announce(req.Queue)
	}
	return res, err
}

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	visibleAt := bson.M{"$min": bson.A{"$e", "$v"}}
	if req.Delay > 0 {
		visibleAt = fromNow(req.Delay)
	}
	// A follower has had no Read to undo.
	res, err := s.settle(ctx, req, update(bson.M{
		"v": bson.M{"$cond": bson.A{"$f", "$v", visibleAt}},
		"r": bson.M{"$max": bson.A{int64(0), bson.M{"$subtract": bson.A{"$r", 1}}}},
	}, req.Note))
	for _, l := range req.Leases {
		if state, known := s.partStates.Get(int64(l.Token)); known {
			state.cursor.Rewind()
		}
	}
	if err == nil && req.Delay == 0 && req.Tx == nil {
		s.wakeUps.announce(req.Queue)
	}
	return res, err
}

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (res driver.SettleResult, err error) {
	ctx = withoutSession(ctx)
	from, err := s.lookUp(ctx, req.Queue)
	if err != nil {
		return res, err
	}
	r, err := s.reserve(ctx, bson.M{"_id": req.To}, req.To, req.Messages)
	if err != nil {
		return res, err
	}
	w := write{noWait: req.NoWait, leased: leasedMessages(from, req.Leases)}
	err = s.deliver(ctx, w, []*reservation{r}, func(t *txn) error {
		settled, err := t.settleChecked(from, w.leased, deletion(false))
		if err != nil {
			return err
		}
		res = driver.SettleResult{Held: heldLeases(req.Leases, settled), IDs: make([]int64, len(req.Leases))}
		var moved []driver.Outgoing
		for i, held := range res.Held {
			if held {
				// A moved message is never a duplicate, so each takes the next ID.
				res.IDs[i] = r.firstID + int64(len(moved))
				moved = append(moved, req.Messages[i])
			}
		}
		_, err = t.store(r, moved)
		return err
	})
	return res, err
}
