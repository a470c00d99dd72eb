package mongodb

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue/internal/store/cursor"
)

// partState is what this client remembers of one part. It only affects speed.
type partState struct {
	// searching lets one of this client's Reads search at a time. Each passes over the messages
	// that the others are claiming, so they never conflict.
	searching chan struct{}
	mu        sync.Mutex
	claiming  map[*candidates]struct{}

	// A claimed message leaves a dead entry at the head of the index, which the server keeps for
	// minutes. cursor skips those entries once claims says that there are many.
	cursor cursor.Cursor[position]
	claims atomic.Int64
	// hasSentinels says that this client has added the part's sentinels. searching guards it.
	hasSentinels bool

	// grouped says that the messages last read or removed had groups.
	grouped atomic.Bool
	// groupTurn is full while one of this client's transactions has or is taking the group lock.
	groupTurn chan struct{}
	upkeep    atomic.Pointer[upkeepState]
}

// position is a place in the reading index. A search from it finds the messages that are at
// least as urgent, and became visible no earlier.
type position struct {
	rank      int32
	visibleAt bson.DateTime
}

const cursorPaysOffAfter = 1000

var cursorExpiry = cursor.Expiry{MaxAge: 900 * time.Millisecond}

func (s *store) partState(part int64) *partState {
	state, known := s.partStates.Get(part)
	if !known {
		state = &partState{searching: make(chan struct{}, 1), groupTurn: make(chan struct{}, 1), claiming: map[*candidates]struct{}{}}
		s.partStates.Put(part, state)
	}
	return state
}

// candidates are the result of a search, in reading order.
type candidates struct {
	messages []*message
	damaged  []damagedMessage
	// state is nil in the caller's transaction.
	state *partState
	scan  cursor.Scan[position]
	// complete says that the search found as many as it was asked for.
	complete bool
}

// release lets this client's other Reads find the messages again. claimed says that they were
// claimed, and that none before them was passed over.
func (c *candidates) release(claimed bool) {
	if c.state == nil {
		return
	}
	c.state.mu.Lock()
	delete(c.state.claiming, c)
	c.state.mu.Unlock()
	if claimed && c.state.claims.Add(int64(len(c.messages))) > cursorPaysOffAfter && c.complete {
		last := c.messages[len(c.messages)-1]
		c.state.cursor.Advance(c.scan, position{last.Rank, last.VisibleAt})
	} else {
		c.state.cursor.Rewind()
	}
}

// search finds the first visible messages, or the placeholders before them. If it finds any,
// the caller must release them.
func (p *partReader) search(ctx context.Context) (c *candidates, err error) {
	ranks := allRanks
	if p.sawPlaceholders {
		ranks = messageRanks
	}
	c = &candidates{}
	if p.caller != nil {
		c.messages, c.damaged, err = p.load(p.caller.ctx, p.caller.messages, dueFilter(p.part, ranks, p.skipped))
		return c, err
	}
	select {
	case p.state.searching <- struct{}{}:
		defer func() { <-p.state.searching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	passOver := p.state.beingClaimed(p.skipped)
	c.state, c.scan = p.state, p.state.cursor.Begin(time.Now(), cursorExpiry)
	if c.scan.Resumed && !p.state.hasSentinels {
		if err := p.s.addSentinels(ctx, p.part); err != nil {
			return nil, err
		}
		p.state.hasSentinels = true
	}
	if c.scan.Resumed {
		filter := dueFilter(p.part, ranks[:slices.Index(ranks, c.scan.From.rank)+1], passOver)
		filter["v"] = bson.M{"$gte": c.scan.From.visibleAt}
		c.messages, c.damaged, err = p.load(ctx, p.s.latest, filter)
	}
	if err == nil && len(c.messages) < p.wanted() {
		c.scan = c.scan.FromHead()
		c.messages, c.damaged, err = p.load(ctx, p.s.latest, dueFilter(p.part, ranks, passOver))
	}
	if c.complete = len(c.messages) == p.wanted(); err == nil && len(c.messages) > 0 {
		p.state.mu.Lock()
		p.state.claiming[c] = struct{}{}
		p.state.mu.Unlock()
	}
	return c, err
}

// beingClaimed returns ids, and the messages that this client's other Reads are claiming.
func (s *partState) beingClaimed(ids []docID) []docID {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids = slices.Clip(ids)
	for c := range s.claiming {
		ids = append(ids, idsOf(c.messages)...)
	}
	return ids
}

func dueFilter(part int64, ranks []int32, passOver []docID) bson.M {
	filter := bson.M{"q": part, "f": false, "p": oneOf(ranks), "$expr": isDue}
	if len(passOver) > 0 {
		filter["_id"] = bson.M{"$nin": passOver}
	}
	return filter
}

var readingOrder = ascending("p", "v", "_id")

func (p *partReader) load(ctx context.Context, messages *mongo.Collection, filter bson.M) (found []*message, leftOut []damagedMessage, _ error) {
	size := p.size
	cursor, err := messages.Find(ctx, filter, using(byDueTime).SetSort(readingOrder).SetProjection(messageFields).SetLimit(int64(p.wanted())))
	leftOut, err = eachSound(ctx, cursor, err, func(m *message) bool {
		found = append(found, m)
		size.Add(len(m.Body))
		return !size.Full()
	})
	return found, leftOut, err
}
