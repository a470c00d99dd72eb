package mongodb

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
)

// Watch listens for other clients' wake-ups, and adds the queue to a poll that all waiting
// queues share. The poll finds what no wake-up announces: delays and leases that end, and
// callers' transactions.
func (s *store) Watch(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	res := s.poller.Watch(req)
	stopPolling, stopListening := res.Stop, s.wakeUps.listen(req.Queue, req.Wake)
	res.Stop = func() {
		stopPolling()
		stopListening()
	}
	return res, nil
}

// dueLimit is the most visible messages that one query for due parts looks at, so that it does
// not walk a backlog.
const dueLimit = 1000

// dueRow is a part that has a visible message, or a queue that exists.
type dueRow struct {
	Part  int64     `bson:"part"`
	Count int       `bson:"count"`
	Queue *queueDoc `bson:"queue"`
}

// findDue returns which of the parts have a visible message or a placeholder that is due, and
// the parts of those of the queues that exist. Unless a backlog is found, it takes one command.
func (s *store) findDue(ctx context.Context, parts []int64, queues []string) (due map[int64]bool, partsOf map[string][]int64, _ error) {
	due, partsOf = map[int64]bool{}, map[string][]int64{}
	for parts = append([]int64{}, parts...); ; queues = nil {
		pipeline := []bson.M{
			{"$match": bson.M{"q": oneOf(parts), "f": false, "p": oneOf(allRanks), "$expr": isDue}},
			{"$limit": dueLimit},
			{"$group": bson.M{"_id": "$q", "part": bson.M{"$first": "$q"}, "count": bson.M{"$sum": 1}}},
		}
		if len(queues) > 0 {
			pipeline = append(pipeline, bson.M{"$unionWith": bson.M{"coll": queuesName, "pipeline": []bson.M{
				{"$match": bson.M{"_id": oneOf(queues)}},
				{"$replaceWith": bson.M{"queue": bson.M{"_id": "$_id", "parts": "$parts"}}},
			}}})
		}
		rows, err := aggregate[dueRow](ctx, s.latest, pipeline, options.Aggregate().SetHint(byDueTime))
		seen := 0
		for _, r := range rows {
			if r.Queue != nil {
				partsOf[r.Queue.Name] = r.Queue.Parts
			} else {
				due[r.Part], seen = true, seen+r.Count
			}
		}
		if parts = slices.DeleteFunc(parts, func(p int64) bool { return due[p] }); err != nil || seen < dueLimit || len(parts) == 0 {
			return due, partsOf, err
		}
	}
}

// poll returns the queues whose waiting Reads should wake up.
func (s *store) poll(ctx context.Context, queues []string) (ready []string, _ error) {
	asked := make(map[string][]int64, len(queues))
	var parts []int64
	for _, name := range queues {
		own, polled := s.polledParts[name]
		if known, ok := s.knownQueues.Get(name); !polled && ok {
			own = known.Parts
		}
		asked[name], parts = own, append(parts, own...)
	}
	due, partsOf, err := s.findDue(ctx, parts, queues)
	if err != nil {
		return nil, err
	}
	s.polledParts = partsOf
	return slices.DeleteFunc(slices.Clone(queues), func(name string) bool {
		// A queue that is missing, or was made anew, is left to its Read.
		own := partsOf[name]
		return own != nil && slices.Equal(own, asked[name]) && !slices.ContainsFunc(own, func(p int64) bool { return due[p] })
	}), nil
}
