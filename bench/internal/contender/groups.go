package contender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// blockedGroup is the group of a [workload.Blocker]. No name from names equals it.
const blockedGroup = "blocked"

var errNoHead = errors.New("the head of the blocked group could not be read")

// Grouped is oneq with its messages spread over that many groups in turn.
func Grouped(store Store, groups uint64) Contender {
	return extend(Oneq{Store: store}.As("oneq, groups"), func(q *OneqQueue) workload.Queue { return &groupedQueue{q, names{count: groups}} })
}

// SendToGroup implements [workload.Grouper].
func (q *OneqQueue) SendToGroup(ctx context.Context, group uint64, body []byte) error {
	_, err := q.Queue.Send(ctx, queue.Outgoing{Body: body, Group: scatteredName(group)})
	return err
}

type groupedQueue struct {
	*OneqQueue
	groups names
}

func (q *groupedQueue) Send(ctx context.Context, bodies [][]byte) error {
	batch := Outgoing(queue.Outgoing{}, bodies)
	for i := range batch {
		batch[i].Group = q.groups.next()
	}
	_, err := q.Queue.SendBatch(ctx, batch)
	return err
}

func (q *groupedQueue) SendToBlock(ctx context.Context, bodies [][]byte) error {
	_, err := q.Queue.SendBatch(ctx, Outgoing(queue.Outgoing{Group: blockedGroup}, bodies))
	return err
}

func (q *groupedQueue) Block(ctx context.Context) error {
	head, err := q.Queue.Read(ctx, queue.ReadOptions{Max: 1, Visibility: Forever})
	if len(head) == 0 {
		return cmp.Or(err, errNoHead)
	}
	return err
}

// GroupedPGMQ is like [Grouped], with pgmq's group header and read_grouped_head.
func GroupedPGMQ(groups uint64) Contender {
	c := extend(PGMQ, func(q *pgmqQueue) workload.Queue { return &groupedPGMQ{q, names{count: groups}} })
	c.Needs = func(ctx context.Context) error {
		if err := findPGMQ(ctx); err != nil {
			return err
		}
		found, err := queryOne[bool](ctx, os.Getenv(pgmqVariable), "SELECT to_regproc('pgmq.read_grouped_head') IS NOT NULL")
		if err == nil && !found {
			return errors.New("pgmq is older than 1.11.1, which added read_grouped_head")
		}
		return err
	}
	return c
}

type groupedPGMQ struct {
	*pgmqQueue
	groups names
}

func (q *groupedPGMQ) Send(ctx context.Context, bodies [][]byte) error {
	return q.sendGrouped(ctx, bodies, q.groups.next)
}

func (q *groupedPGMQ) SendToBlock(ctx context.Context, bodies [][]byte) error {
	return q.sendGrouped(ctx, bodies, func() string { return blockedGroup })
}

func (q *groupedPGMQ) sendGrouped(ctx context.Context, bodies [][]byte, group func() string) error {
	headers := make([][]byte, len(bodies))
	for i := range headers {
		headers[i] = fmt.Appendf(nil, `{"x-pgmq-group":%q}`, group())
	}
	_, err := q.pool.Exec(ctx, "SELECT * FROM pgmq.send_batch($1, $2::jsonb[], $3::jsonb[])", q.name, bodies, headers)
	return err
}

func (q *groupedPGMQ) Block(ctx context.Context) error {
	head, err := q.pool.Exec(ctx, "SELECT * FROM pgmq.read_grouped_head($1, $2, 1)", q.name, int(Forever.Seconds()))
	if head.RowsAffected() == 0 {
		return cmp.Or(err, errNoHead)
	}
	return err
}

// Analyze also makes the index that pgmq advises for groups, unless it exists. Making it
// after the backlog is quicker than keeping it up to date meanwhile.
func (q *groupedPGMQ) Analyze(ctx context.Context) error {
	if _, err := q.pool.Exec(ctx, "SELECT pgmq.create_fifo_index($1)", q.name); err != nil {
		return err
	}
	return q.pgmqQueue.Analyze(ctx)
}

// scanTimeout limits one read_grouped_head, which scans the whole backlog.
const scanTimeout = 15 * time.Second

func (q *groupedPGMQ) Take(ctx context.Context, limit int, got func([]byte)) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	n, err := q.takeWith(ctx, "pgmq.read_grouped_head", limit, got)
	if errors.Is(err, context.DeadlineExceeded) {
		return n, fmt.Errorf("one read took over %v, so lower -size or unset %s: %w", scanTimeout, pgmqVariable, err)
	}
	return n, err
}
