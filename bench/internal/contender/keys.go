package contender

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/riverqueue/river"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// Distinct is a number of keys or groups that gives each message its own.
const Distinct = 1<<64 - 1

// names hands out count names of keys or groups in turn.
type names struct {
	count uint64
	used  atomic.Uint64
}

func (n *names) next() string { return scatteredName(n.used.Add(1) % n.count) }

func scatteredName(number uint64) string {
	// Names that rose in order would always land on the last page of an index, which real
	// ones do not. Multiplying by an odd number scatters them and keeps them distinct.
	return strconv.FormatUint(number*0x9e3779b97f4a7c15, 16)
}

// Keyed is oneq with a different key on each message.
func Keyed(store Store) Contender {
	return extend(Oneq{Store: store}.As("oneq, keys"), func(q *OneqQueue) workload.Queue { return &keyedQueue{q, names{count: Distinct}} })
}

type keyedQueue struct {
	*OneqQueue
	keys names
}

func (q *keyedQueue) Send(ctx context.Context, bodies [][]byte) error {
	return oneByOne(bodies, func(body []byte) error {
		_, err := q.Queue.Send(ctx, queue.Outgoing{Body: body, Key: q.keys.next()})
		return err
	})
}

// RiverUnique is River with unique inserts.
var RiverUnique = extend(River(river.FetchCooldownDefault).Named("River, unique"),
	func(q *riverQueue) workload.Queue { return riverUniqueQueue{q} })

type riverUniqueQueue struct{ *riverQueue }

// riverUniqueArgs is like riverArgs. Its tag makes River hash only the body's serial
// number, which River takes from the JSON, so Order needs no value.
type riverUniqueArgs struct {
	Order string `json:"order" river:"unique"`
	body  []byte
}

func (riverUniqueArgs) Kind() string { return queueName }

func (a riverUniqueArgs) MarshalJSON() ([]byte, error) { return a.body, nil }

func (q riverUniqueQueue) Send(ctx context.Context, bodies [][]byte) error {
	return oneByOne(bodies, func(body []byte) error {
		_, err := q.inserter.Insert(ctx, riverUniqueArgs{body: body}, &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}})
		return err
	})
}
