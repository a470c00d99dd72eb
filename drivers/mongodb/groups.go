package mongodb

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
)

// A group has no document of its own: its heads and followers are found through an index.
//
// Snapshot isolation would let a send and the removal of its group's head miss each other. So
// every transaction that advances groups first writes the group lock of their part. One lock
// for the part costs one write however many groups a batch has, and large batches would conflict
// on locks for single groups too.
//
// A transaction that cannot take the lock, such as the caller's, leaves a placeholder for each
// group. The next Read, listing of groups or upkeep finds it, and advances the group.

// groupChanges holds, for each part and group, how many messages have joined or left. That is
// the most followers that can be promoted as a result.
type groupChanges map[int64]map[string]int

// unknownChanges stands for any number of changes.
const unknownChanges = 1 << 30

func (c groupChanges) add(m *message) {
	if m.Group == "" {
		return
	}
	part := m.ID.part()
	if c[part] == nil {
		c[part] = map[string]int{}
	}
	if m.isPlaceholder() {
		c[part][m.Group] = unknownChanges
	} else {
		c[part][m.Group]++
	}
}

// lockGroups takes a part's group lock, unless the transaction leaves placeholders.
func (t *txn) lockGroups(part int64) error {
	if t.deferGroups || t.lockedParts[part] {
		return nil
	}
	t.awaitTurn(part)
	_, err := t.messages.UpdateOne(t.ctx, bson.M{"_id": newDocID(part, 0), "q": part}, bson.M{"$inc": bson.M{"locks": int64(1)}},
		options.UpdateOne().SetUpsert(true).SetHint(byID))
	if err != nil {
		return writing(groupLock, err)
	}
	if t.lockedParts == nil {
		t.lockedParts = map[int64]bool{}
	}
	t.lockedParts[part] = true
	return nil
}

// awaitTurn lines this client's transactions up for a part's group lock, which costs less than
// their conflicts would. It only saves work, so it gives up in time to end a deadlock.
func (t *txn) awaitTurn(part int64) {
	turn, patience := t.s.partState(part).groupTurn, groupLockPatience
	if len(t.turns) > 0 {
		patience = time.Millisecond
	}
	select {
	case turn <- struct{}{}:
		t.turns = append(t.turns, turn)
	case <-time.After(patience):
	case <-t.ctx.Done():
	}
}

// advance promotes followers in the groups that have changed, or leaves placeholders for them.
func (t *txn) advance(q *queueDoc, changes groupChanges, now bson.DateTime) error {
	for part, groups := range changes {
		if !t.deferGroups {
			if err := t.promote(q, part, groups, now); err != nil {
				return err
			}
			continue
		}
		var placeholders []*message
		for group := range groups {
			placeholders = append(placeholders, newPlaceholder(part, group, now))
		}
		if _, err := t.messages.InsertMany(t.ctx, placeholders); err != nil {
			return err
		}
		t.promoted = append(t.promoted, q.Name)
	}
	return nil
}

// promote gives groups of one part as many heads as they may have.
func (t *txn) promote(q *queueDoc, part int64, changes map[string]int, now bson.DateTime) error {
	concurrency, err := t.s.groupConcurrency(t.outside, q.Name)
	if err != nil {
		return err
	}
	if err := t.lockGroups(part); err != nil {
		return err
	}
	heads, err := t.countHeads(part, changes, now)
	if err != nil {
		return err
	}
	room := map[string]int{}
	for group, changed := range changes {
		if n := min(changed, concurrency-heads[group]); n > 0 {
			room[group] = n
		}
	}
	for len(room) > 0 {
		next, err := t.nextFollowers(part, room)
		if err != nil || len(next) == 0 {
			return err
		}
		promotion := bson.M{"$set": bson.M{"f": false}, "$max": bson.M{"v": now}}
		if _, err := t.messages.UpdateMany(t.ctx, bson.M{"q": part, "_id": oneOf(next)}, promotion, options.UpdateMany().SetHint(byID)); err != nil {
			return writing(groupFollower, err)
		}
		t.promoted = append(t.promoted, q.Name)
	}
	return nil
}

// nextFollowers returns followers to promote, and takes them off room, which says how many more
// heads each group may have. It takes all of one group's, or the first of every group,
// whichever leads to fewer queries.
func (t *txn) nextFollowers(part int64, room map[string]int) ([]docID, error) {
	for group, n := range room {
		if n < len(room) {
			continue
		}
		delete(room, group)
		opts := using(byGroup).SetSort(ascending("_id")).SetProjection(ascending("_id")).SetLimit(int64(n))
		if first, err := find[message](t.ctx, t.messages, bson.M{"q": part, "g": group, "f": true}, opts); err != nil || len(first) > 0 {
			return idsOf(first), err
		}
	}
	if len(room) == 0 {
		return nil, nil
	}
	type firstFollower struct {
		Group string `bson:"_id"`
		ID    docID  `bson:"first"`
	}
	// The server answers a pipeline of this shape with one seek for each group.
	firsts, err := aggregate[firstFollower](t.ctx, t.messages, []bson.M{
		{"$match": bson.M{"q": part, "g": oneOf(slices.Collect(maps.Keys(room))), "f": true}},
		{"$sort": ascending("q", "g", "f", "_id")},
		{"$group": bson.M{"_id": "$g", "first": bson.M{"$first": "$_id"}}},
	}, options.Aggregate().SetHint(byGroup))
	ids, left := make([]docID, len(firsts)), map[string]int{}
	for i, f := range firsts {
		if ids[i] = f.ID; room[f.Group] > 1 {
			left[f.Group] = room[f.Group] - 1
		}
	}
	clear(room)
	maps.Copy(room, left)
	return ids, err
}

// countHeads counts the heads and holds of groups. It removes their placeholders that are due,
// and notes in changes that those groups may need any number of promotions.
func (t *txn) countHeads(part int64, changes map[string]int, now bson.DateTime) (map[string]int, error) {
	filter := bson.M{"q": part, "g": oneOf(slices.Collect(maps.Keys(changes))), "f": false}
	found, err := find[message](t.ctx, t.messages, filter, using(byGroup).SetProjection(ascending("g", "v")))
	if err != nil {
		return nil, err
	}
	heads := map[string]int{}
	var due []docID
	for _, m := range found {
		if m.isPlaceholder() && m.VisibleAt <= now {
			due, changes[m.Group] = append(due, m.ID), unknownChanges
		} else {
			heads[m.Group]++
		}
	}
	if len(due) > 0 {
		_, err = t.messages.DeleteMany(t.ctx, bson.M{"q": part, "_id": oneOf(due)}, options.DeleteMany().SetHint(byID))
	}
	return heads, writing(groupLock, err)
}

func (s *store) groupConcurrency(ctx context.Context, queue string) (int, error) {
	cached, err := s.cachedRecords(ctx, queue, 750*time.Millisecond)
	return driver.GroupConcurrency(cached.records[driver.SettingsRecord].Value), err
}

// resolvePlaceholders advances the groups of some of a part's placeholders that are due, other
// than passOver. It returns those whose groups it could not advance, and whether more may be due.
func (s *store) resolvePlaceholders(ctx context.Context, q *queueDoc, part int64, passOver []docID) (stuck []docID, more bool, _ error) {
	const limit = 500
	filter := dueFilter(part, allRanks[:1], passOver)
	due, err := find[message](ctx, s.latest, filter, using(byDueTime).SetProjection(stateFields).SetLimit(limit))
	if err != nil || len(due) == 0 {
		return nil, false, err
	}
	byName := map[string][]docID{}
	for _, m := range due {
		byName[m.Group] = append(byName[m.Group], m.ID)
	}
	groups, err := s.advanceGroups(ctx, q, part, slices.Sorted(maps.Keys(byName)), due[0].Now)
	for _, group := range groups {
		stuck = append(stuck, byName[group]...)
	}
	return stuck, len(due) == limit, err
}

// resolveAllPlaceholders makes the promotions that a Read of the part would make.
func (s *store) resolveAllPlaceholders(ctx context.Context, q *queueDoc, part int64) error {
	var passOver []docID
	for {
		stuck, more, err := s.resolvePlaceholders(ctx, q, part, passOver)
		if err != nil || !more {
			return err
		}
		passOver = append(passOver, stuck...)
	}
}

// advanceGroups advances groups in transactions of its own, and waits for no caller's
// transaction. It returns the groups that it could not advance.
func (s *store) advanceGroups(ctx context.Context, q *queueDoc, part int64, groups []string, now bson.DateTime) (stuck []string, _ error) {
	began, partLocked := time.Now(), false
	return bisect(groups, func(groups []string) (bool, error) {
		for retry := s.newRetrier(); ; {
			// The group lock is the part's, so fewer groups would fail on it too.
			if partLocked {
				return true, nil
			}
			changes := map[string]int{}
			for _, group := range groups {
				changes[group] = unknownChanges
			}
			err := s.attempt(ctx, tactics{}, func(t *txn) error { return t.promote(q, part, changes, now) })
			on := targetOf(err)
			if partLocked = on == groupLock && time.Since(began) > groupLockPatience; partLocked || on == groupFollower {
				s.sessions.endAbandoned(ctx)
				return true, nil
			}
			if err == nil {
				return false, nil
			}
			if err := retry.pause(ctx, err); err != nil {
				return false, err
			}
		}
	})
}
