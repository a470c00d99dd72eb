package mongodb

import (
	"cmp"
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue/driver"
)

// groupCount is what a scan found of one group.
type groupCount struct {
	driver.Group
	heads, placeholders, followers int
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
		switch {
		case m.Follower:
			g.followers++
		case m.isPlaceholder():
			g.placeholders++
		default:
			g.heads++
			g.HeadID = cmp.Or(g.HeadID, m.ID.id())
		}
		if g.Length = int64(g.heads + g.followers); g.Length == maxLength {
			next = g.Name
		}
		return next == ""
	})
	return groups, next, err
}

func (s *store) listGroups(ctx context.Context, q *queueDoc, req driver.PeekRequest) ([]driver.Group, string, error) {
	return listParts(q, req.Max, func(g driver.Group) string { return g.Name }, func(part int64) (groups []driver.Group, next string, err error) {
		if err := s.resolveAllPlaceholders(ctx, q, part); err != nil {
			return nil, "", err
		}
		counts, next, err := s.groupPage(ctx, part, req.AfterName, req.Max, driver.MaxGroupLength)
		// Another program may have deleted a head, which leaves no placeholder. There may be no
		// reader to run the upkeep, and Move takes a group with no head for one that is held.
		var headless []string
		for _, g := range counts {
			if g.HeadID == 0 && g.followers > 0 {
				headless = append(headless, g.Name)
			}
		}
		if err == nil && len(headless) > 0 {
			if _, err = s.advanceGroups(ctx, q, part, headless, q.Now); err == nil {
				counts, next, err = s.groupPage(ctx, part, req.AfterName, req.Max, driver.MaxGroupLength)
			}
		}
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
	mayBeDue := false
	for _, g := range counts {
		switch {
		case g.followers == 0 || g.heads >= concurrency:
		case g.heads+g.placeholders < concurrency:
			short = append(short, g.Name)
		default:
			// The index does not tell a hold from a placeholder that is due.
			mayBeDue = true
		}
	}
	if err == nil && mayBeDue {
		_, _, err = s.resolvePlaceholders(ctx, q, part, nil)
	}
	if err != nil || len(short) == 0 {
		return next, false, err
	}
	stuck, err := s.advanceGroups(ctx, q, part, short, q.Now)
	return next, len(stuck) < len(short), err
}
