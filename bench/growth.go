package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// backlog is a kind of stored message that might slow a reader down.
type backlog struct {
	name, title string
	// others is the fewest other queues that it needs.
	others int
	add    func(ctx context.Context, g growing, n int) error
}

// growing is a queue under test and the other queues of its store.
type growing struct {
	*workload.Session
	queue  *queue.Queue
	others []*queue.Queue
}

var backlogs = []backlog{
	{"backlog", "visible", 0, func(ctx context.Context, g growing, n int) error { return g.Load(ctx, n) }},
	{"delayed", "delayed", 0, func(ctx context.Context, g growing, n int) error { return addDelayed(ctx, g.Session, n) }},
	{"in-flight", "in-flight", 0, addInFlight},
	{"low-priority", "lower-priority", 0, func(ctx context.Context, g growing, n int) error {
		return g.AddFiller(ctx, n, func(ctx context.Context, bodies [][]byte) error {
			return sendAll(ctx, g.queue, queue.Lowest, bodies)
		})
	}},
	{"other-queues", "other queues'", 1, addToOthers},
}

func growthRows(size int) (rows []row) {
	for _, store := range append(slices.Clone(durableStores), contender.Memory) {
		for _, queues := range []int{1, 1000} {
			for _, body := range []int{bodySize, 16 << 10, 1 << 20} {
				for _, kind := range backlogs {
					rows = append(rows, growthRow(store, kind, queues, body, max(10, size*bodySize/body)))
				}
			}
		}
		rows = append(rows, groupGrowthRows(store, size)...)
		rows = append(rows, footprintRows(store, size)...)
		rows = append(rows, dashboardRow(store, size))
	}
	return rows
}

// growthRow compares reading behind n messages of a kind with reading from a
// backlog of a tenth as many.
func growthRow(store contender.Store, kind backlog, queues, body, n int) row {
	large, small := oneqOn(store).Named(count(n)+" "+kind.title), oneqOn(store).Named(count(n/10)+" visible")
	c := taking(tens, versus(large, small, 0.7))
	// A run adds its own messages to the queue, so limit them to the size of the smaller backlog.
	c.body.Size, c.most, c.noCeiling = body, n/10, true
	c.prepare = func(ctx context.Context, name string, s *workload.Session) error {
		oneq, err := workload.As[*contender.OneqQueue](s.Queue)
		if err != nil {
			return err
		}
		g := growing{Session: s, queue: oneq.Queue}
		if g.others, err = createOthers(ctx, oneq.Client, max(queues-1, kind.others)); err != nil {
			return err
		}
		if name == small.Name {
			return s.Load(ctx, n/10)
		}
		return kind.add(ctx, g, n)
	}
	// The size is in the name, so that the results of several sizes can be merged.
	bytes := strings.ReplaceAll(humanize.IBytes(uint64(body)), " ", "")
	name := fmt.Sprintf("growth/%s/%s/%dq/%s/%d", store.Name, kind.name, queues, strings.Replace(bytes, ".0", "", 1), n)
	return c.row(store, name, "read 10 and delete them")
}

// createOthers creates n queues and sends a message to each, so that the driver has
// really used them all.
func createOthers(ctx context.Context, client *queue.Client, n int) ([]*queue.Queue, error) {
	others := make([]*queue.Queue, n)
	for i := range others {
		var err error
		if others[i], err = client.Create(ctx, fmt.Sprint("other_", i)); err != nil {
			return nil, err
		}
		if _, err := others[i].Send(ctx, queue.Outgoing{}); err != nil {
			return nil, err
		}
	}
	return others, nil
}

func sendAll(ctx context.Context, q *queue.Queue, priority queue.Priority, bodies [][]byte) error {
	_, err := q.SendBatch(ctx, contender.Outgoing(queue.Outgoing{Priority: priority}, bodies))
	return err
}

func addInFlight(ctx context.Context, g growing, n int) error {
	if err := g.AddFiller(ctx, n, g.Queue.Send); err != nil {
		return err
	}
	for n > 0 {
		messages, err := g.queue.Read(ctx, queue.ReadOptions{Max: g.Bulk().Batch, Visibility: contender.Forever})
		if err != nil || len(messages) == 0 {
			return errors.Join(fmt.Errorf("%d messages could not be read", n), err)
		}
		n -= len(messages)
	}
	return nil
}

func addToOthers(ctx context.Context, g growing, n int) error {
	var turn atomic.Int64
	share := max(1, n/len(g.others))
	return g.AddFiller(ctx, n, func(ctx context.Context, bodies [][]byte) error {
		for part := range slices.Chunk(bodies, share) {
			if err := sendAll(ctx, g.others[int(turn.Add(1))%len(g.others)], queue.Normal, part); err != nil {
				return err
			}
		}
		return nil
	})
}
