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
)

// A group has no document of its own: its heads and followers are found through an index.
//
// Snapshot isolation would let a send and the removal of its group's head miss each other. So
// every transaction that advances groups first writes the group lock of their part. One lock
// for the part costs one write however many groups a batch has, and large batches would conflict
// on locks for single groups too.
//
// A transaction that cannot take the lock, such as the caller's, leaves a placeholder for each
// group. The next Read finds it, and advances the group.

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
	promotion := bson.M{"$set": bson.M{"f": false}, "$max": bson.M{"v": now}}
	var updates []mongo.WriteModel
	for group, changed := range changes {
		followers, room := bson.M{"q": part, "g": group, "f": true}, concurrency-heads[group]
		if room <= 1 || changed < unknownChanges {
			for range min(room, changed) {
				updates = append(updates, mongo.NewUpdateOneModel().SetFilter(followers).SetSort(ascending("_id")).SetHint(byGroup).SetUpdate(promotion))
			}
			continue
		}
		// There may be room for thousands, and few followers.
		first, err := find[message](t.ctx, t.messages, followers, using(byGroup).SetSort(ascending("_id")).SetProjection(ascending("_id")).SetLimit(int64(room)))
		if err != nil {
			return err
		}
		if len(first) > 0 {
			updates = append(updates, mongo.NewUpdateManyModel().SetFilter(bson.M{"q": part, "_id": oneOf(idsOf(first))}).SetHint(byID).SetUpdate(promotion))
		}
	}
	if len(updates) == 0 {
		return nil
	}
	res, err := t.messages.BulkWrite(t.ctx, updates)
	if err == nil && res.MatchedCount > 0 {
		t.promoted = append(t.promoted, q.Name)
	}
	return writing(groupFollower, err)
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

// advanceGroups advances groups in transactions of its own, and waits for no caller's
// transaction. It returns the groups that it could not advance.
func (s *store) advanceGroups(ctx context.Context, q *queueDoc, part int64, groups []string, now bson.DateTime) (stuck []string, _ error) {
	began := time.Now()
	return bisect(groups, func(groups []string) (bool, error) {
		for retry := s.newRetrier(); ; {
			changes := map[string]int{}
			for _, group := range groups {
				changes[group] = unknownChanges
			}
			err := s.attempt(ctx, tactics{}, func(t *txn) error { return t.promote(q, part, changes, now) })
			if on := targetOf(err); on == groupFollower || on == groupLock && time.Since(began) > groupLockPatience {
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

// groupCount is what a scan found of one group.
type groupCount struct {
	driver.Group
	// heads includes placeholders.
	heads, followers int
}

// groupPage counts the next groups of a part, each up to a number of messages. It ends the page
// at a group that has more, so that the next one starts past it. next is empty after the last page.
func (s *store) groupPage(ctx context.Context, part int64, after string, maxGroups int, maxLength int64) (groups []*groupCount, next string, _ error) {
	const scanLimit = 2 * driver.MaxGroupLength
	opts := using(byGroup).SetSort(ascending("g", "f", "_id")).SetProjection(ascending("g", "f")).SetBatchSize(1000)
	cursor, err := s.messages.Find(ctx, bson.M{"q": part, "g": bson.M{"$gt": after}}, opts)
	var g *groupCount
	scanned := 0
	err = each(ctx, cursor, err, func(m *message) bool {
		if g == nil || g.Name != m.Group {
			if len(groups) == maxGroups || scanned >= scanLimit {
				next = g.Name
				return false
			}
			g = &groupCount{Group: driver.Group{Name: m.Group}}
			groups = append(groups, g)
		}
		scanned++
		if m.Follower {
			g.followers++
		} else if g.heads++; g.HeadID == 0 && !m.isPlaceholder() {
			g.HeadID = m.ID.id()
		}
		if !m.isPlaceholder() {
			g.Length++
		}
		if g.Length == maxLength {
			next = g.Name
		}
		return next == ""
	})
	return groups, next, err
}

func (s *store) listGroups(ctx context.Context, q *queueDoc, req driver.PeekRequest) ([]driver.Group, string, error) {
	return listParts(q, req.Max, func(g driver.Group) string { return g.Name }, func(part int64) (groups []driver.Group, next string, err error) {
		counts, next, err := s.groupPage(ctx, part, req.AfterName, req.Max, driver.MaxGroupLength)
		for _, g := range counts {
			if g.Length > 0 {
				groups = append(groups, g.Group)
			}
		}
		return groups, next, err
	})
}

// repairGroups advances those of the next groups of a part that have too few heads. busy says
// that there were any.
func (s *store) repairGroups(ctx context.Context, q *queueDoc, part int64, after string, concurrency int) (next string, busy bool, err error) {
	const pageLen = 500
	counts, next, err := s.groupPage(ctx, part, after, pageLen, int64(concurrency+pageLen))
	var short []string
	for _, g := range counts {
		if g.followers > 0 && g.heads < concurrency {
			short = append(short, g.Name)
		}
	}
	if err != nil || len(short) == 0 {
		return next, false, err
	}
	stuck, err := s.advanceGroups(ctx, q, part, short, q.Now)
	return next, len(stuck) < len(short), err
}
