package mongodb

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/keyplan"
)

// keySet holds some of a queue's keys. Whether a key is held is judged by looking its holder
// up, so removing a message costs nothing for its key.
type keySet struct {
	// keys is by name, and includes keys that are no longer held.
	keys map[string]*keyDoc
	// holders has the holders that are still in the queue.
	holders map[docID]*message
	now     bson.DateTime
}

func (ks keySet) holder(name string) (keyplan.Holder, bool) {
	k := ks.keys[name]
	if k == nil {
		return keyplan.Holder{}, false
	}
	h := keyplan.Holder{ID: k.Holder.id(), Replace: k.Replace}
	if k.Until != 0 {
		return h, ks.now < k.Until
	}
	m := ks.holders[k.Holder]
	return h, m != nil && (!k.Replace || m.ReadCount == 0)
}

// isDead reports whether a key can never be held again. A key with Replace is held again if the
// Read of its holder is undone.
func (ks keySet) isDead(k *keyDoc) bool {
	if k.Until != 0 {
		return ks.now >= k.Until
	}
	return ks.holders[k.Holder] == nil
}

func (ks keySet) holdersAmong(ids map[int64]bool) (found []*message) {
	for _, m := range ks.holders {
		if ids[m.ID.id()] {
			found = append(found, m)
		}
	}
	return found
}

// loadKeys reads up to limit keys that filter matches, in the order of their _id, and their holders.
func loadKeys(ctx context.Context, messages *mongo.Collection, q *queueDoc, filter bson.M, limit int) (keySet, error) {
	ks := keySet{keys: map[string]*keyDoc{}, now: q.Now}
	keys, err := find[keyDoc](ctx, messages, filter, using(byID).SetSort(ascending("_id")).SetLimit(int64(limit)))
	if err != nil {
		return ks, err
	}
	for _, k := range keys {
		ks.keys[k.name()] = k
	}
	ks.holders, err = loadHolders(ctx, messages, slices.DeleteFunc(keys, func(k *keyDoc) bool { return k.Until != 0 }))
	return ks, err
}

// loadHolders reads those of the keys' holders that are still in the queue.
func loadHolders(ctx context.Context, messages *mongo.Collection, keys []*keyDoc) (map[docID]*message, error) {
	holders := map[docID]*message{}
	if len(keys) == 0 {
		return holders, nil
	}
	ids, parts := make([]docID, len(keys)), map[int64]bool{}
	for i, k := range keys {
		ids[i], parts[k.Holder.part()] = k.Holder, true
	}
	found, err := find[message](ctx, messages, bson.M{"q": oneOf(slices.Collect(maps.Keys(parts))), "_id": oneOf(ids)}, using(byID).SetProjection(stateFields))
	for _, m := range found {
		holders[m.ID] = m
	}
	return holders, err
}

// prepareForKeys is called before a transaction that reads keys. A message with a key and a
// group is in its group's part, which may be on another shard than its key, so the transaction
// must read both shards at one instant.
func (s *store) prepareForKeys(ctx context.Context, q *queueDoc, how *tactics) error {
	if !s.sharded || len(q.Parts) == 1 {
		return nil
	}
	how.oneSnapshot = true
	return s.catchUp(ctx, q)
}

func (t *txn) lookUpKeys(q *queueDoc, names []string) (keySet, error) {
	if len(names) == 0 {
		return keySet{}, nil
	}
	ids, parts := make([]string, len(names)), map[int64]bool{}
	for i, name := range names {
		part := q.partFor(name)
		ids[i], parts[part] = keyID(part, name), true
	}
	ks, err := loadKeys(t.ctx, t.messages, q, bson.M{"q": oneOf(slices.Collect(maps.Keys(parts))), "_id": oneOf(ids)}, len(ids))
	if err == nil && t.callerID != 0 {
		err = t.failIfOutdated(slices.Collect(maps.Values(ks.holders)))
	}
	if err != nil || !t.probeHolders {
		return ks, err
	}
	var replaceable []*message
	for _, k := range ks.keys {
		if m := ks.holders[k.Holder]; m != nil && k.Replace && !m.Follower {
			replaceable = append(replaceable, m)
		}
	}
	suspects, err := t.s.lockedAmong(t.outside, replaceable)
	if err != nil {
		return ks, err
	}
	// Try each alone. A free holder that was taken for locked would be delivered beside its replacement.
	for _, m := range suspects {
		if locked, err := t.s.anyLocked(t.outside, []*message{m}); err != nil {
			return ks, err
		} else if locked {
			delete(ks.holders, m.ID)
		}
	}
	return ks, nil
}

func newKey(q *queueDoc, name string, asked *driver.Key, holder docID) *keyDoc {
	part := q.partFor(name)
	k := &keyDoc{ID: keyID(part, name), Part: part, Holder: holder, Replace: asked.Replace}
	if asked.Window > 0 {
		k.Until = deadline(q.Now, asked.Window)
	}
	return k
}

// takeKeys writes keys, given those that were stored before. It conflicts with any other
// transaction that takes one of them.
func (t *txn) takeKeys(before keySet, taken []*keyDoc) error {
	if len(taken) == 0 {
		return nil
	}
	var inserts, replacements []mongo.WriteModel
	for _, k := range taken {
		if before.keys[k.name()] == nil {
			inserts = append(inserts, mongo.NewInsertOneModel().SetDocument(k))
		} else {
			replacements = append(replacements, mongo.NewReplaceOneModel().SetFilter(bson.M{"_id": k.ID, "q": k.Part}).SetReplacement(k).SetHint(byID))
		}
	}
	_, err := t.messages.BulkWrite(t.ctx, append(inserts, replacements...))
	return writing(keyDocument, err)
}

func (s *store) holdKeys(ctx context.Context, req driver.SendRequest) error {
	raw, err := s.queues.FindOneAndUpdate(ctx, bson.M{"_id": req.Queue}, bson.M{"$set": bson.M{"keyed": true}},
		options.FindOneAndUpdate().SetProjection(queueFields)).Raw()
	q, err := s.decodeQueue(req.Queue, raw, err)
	if err != nil {
		return err
	}
	names := make([]string, len(req.HoldKeys))
	for i, k := range req.HoldKeys {
		names[i] = k.Name
	}
	w := write{noWait: req.NoWait}
	if err := s.prepareForKeys(ctx, q, &w.tactics); err != nil {
		return err
	}
	return s.transact(ctx, w, func(t *txn) error {
		before, err := t.lookUpKeys(q, names)
		if err != nil {
			return err
		}
		var taken []*keyDoc
		for _, k := range req.HoldKeys {
			if _, held := before.holder(k.Name); !held && k.Remaining > 0 {
				taken = append(taken, newKey(q, k.Name, &driver.Key{Window: k.Remaining}, docID{}))
			}
		}
		return t.takeKeys(before, taken)
	})
}

// keyPage reads the next keys of a part. next is empty if there are no more.
func keyPage(ctx context.Context, messages *mongo.Collection, q *queueDoc, part int64, after string, limit int) (_ keySet, next string, _ error) {
	ks, err := loadKeys(ctx, messages, q, bson.M{"q": part, "_id": keysAfter(part, after)}, limit)
	if len(ks.keys) == limit {
		next = slices.Max(slices.Collect(maps.Keys(ks.keys)))
	}
	return ks, next, err
}

func (s *store) listKeys(ctx context.Context, q *queueDoc, req driver.PeekRequest) ([]driver.HeldKey, string, error) {
	return listParts(q, req.Max, func(k driver.HeldKey) string { return k.Name }, func(part int64) (held []driver.HeldKey, next string, err error) {
		ks, next, err := keyPage(ctx, s.messages, q, part, req.AfterName, req.Max)
		for name, k := range ks.keys {
			if h, isHeld := ks.holder(name); isHeld && k.Until == 0 {
				held = append(held, driver.HeldKey{Name: name, ID: h.ID})
			} else if isHeld {
				// Take off the millisecond that deadline added. Zero would mean no window.
				held = append(held, driver.HeldKey{Name: name, ID: h.ID, Remaining: time.Duration(max(1, k.Until-ks.now-1)) * time.Millisecond})
			}
		}
		return held, next, err
	})
}

// pruneKeys removes the dead keys among the next of a part. busy says that many were dead.
func (s *store) pruneKeys(ctx context.Context, q *queueDoc, part int64, after string) (next string, busy bool, err error) {
	const pageLen = 1000
	deadKeys := func(ks keySet) (names []string) {
		for name, k := range ks.keys {
			if ks.isDead(k) {
				names = append(names, name)
			}
		}
		return names
	}
	// Look outside a transaction first, so that a page of live keys commits nothing.
	ks, next, err := keyPage(ctx, s.messages, q, part, after, pageLen)
	dead := deadKeys(ks)
	if err != nil || len(dead) == 0 {
		return next, false, err
	}
	var how tactics
	if err := s.prepareForKeys(ctx, q, &how); err != nil {
		return after, false, err
	}
	// Keys that a sender is taking again are left for the next pass.
	_, err = bisect(dead, func(names []string) (bool, error) {
		err := s.attempt(ctx, how, func(t *txn) error {
			ks, err := t.lookUpKeys(q, names)
			ids := []string{}
			for _, name := range deadKeys(ks) {
				ids = append(ids, ks.keys[name].ID)
			}
			if err == nil {
				_, err = t.messages.DeleteMany(t.ctx, bson.M{"q": part, "_id": oneOf(ids)}, options.DeleteMany().SetHint(byID))
			}
			return err
		})
		if hasCode(err, codeWriteConflict) {
			return true, nil
		}
		return false, err
	})
	return next, len(dead) >= pageLen/10, err
}
