package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// backlog is a kind of stored message that might slow a reader down. It has either add or reuse.
type backlog struct {
	name, title string
	// add stores n messages of the kind in a new store.
	add func(ctx context.Context, g growing, n int) error
	// reuse makes the kind from a store of visible messages that several rows share, which
	// spares a fill. It returns the session to measure.
	reuse func(ctx context.Context, visible *workload.Session) (*workload.Session, error)
}

// growing is a queue under test and the other queues of its store.
type growing struct {
	*workload.Session
	queue  *queue.Queue
	others []*queue.Queue
}

// backlogs returns the kinds for a store with that many queues. Those that reuse the visible
// messages come last, so that their store does not run beside the other large ones.
func backlogs(queues int) []backlog {
	others := backlog{name: "other-queues", title: "other queues'", add: addToOthers}
	if queues == 1 {
		others.add, others.reuse = nil, newQueueBeside
	}
	return []backlog{
		{name: "delayed", title: "delayed", add: func(ctx context.Context, g growing, n int) error { return addDelayed(ctx, g.Session, n) }},
		{name: "low-priority", title: "lower-priority", add: func(ctx context.Context, g growing, n int) error {
			return g.AddFiller(ctx, n, func(ctx context.Context, bodies [][]byte) error {
				return sendAll(ctx, g.queue, queue.Lowest, bodies)
			})
		}},
		{name: "backlog", title: "visible", reuse: func(_ context.Context, s *workload.Session) (*workload.Session, error) { return s, nil }},
		others,
		// This leaves no message visible, so it must be the last.
		{name: "in-flight", title: "in-flight", reuse: func(ctx context.Context, s *workload.Session) (*workload.Session, error) {
			return s, s.LeaseAll(ctx)
		}},
	}
}

func growthRows(size int) (rows []row) {
	for _, store := range append(slices.Clone(durableStores), contender.Memory) {
		for _, queues := range []int{1, 1000} {
			for _, body := range []int{bodySize, 16 << 10, 1 << 20} {
				for _, kind := range backlogs(queues) {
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
	c.prepare = func(ctx context.Context, _ string, s *workload.Session) error {
		g, err := grow(ctx, s, queues)
		if err != nil {
			return err
		}
		return kind.add(ctx, g, n)
	}
	c.borrow = func(ctx context.Context, r *runner, name string) (*workload.Session, error) {
		visible := func(n int) (*workload.Session, error) {
			return r.sharedBacklog(ctx, oneqOn(store).Named(count(n)+" visible"), c.body, func(s *workload.Session) error {
				if _, err := grow(ctx, s, queues); err != nil {
					return err
				}
				return s.Load(ctx, n)
			})
		}
		switch {
		case name == small.Name:
			return visible(n / 10)
		case kind.reuse == nil:
			return nil, nil
		}
		s, err := visible(n)
		if err != nil {
			return nil, err
		}
		return kind.reuse(ctx, s)
	}
	// The size is in the name, so that the results of several sizes can be merged.
	bytes := strings.ReplaceAll(humanize.IBytes(uint64(body)), " ", "")
	name := fmt.Sprintf("growth/%s/%s/%dq/%s/%d", store.Name, kind.name, queues, strings.Replace(bytes, ".0", "", 1), n)
	measured := c.row(store, name, "read 10 and delete them")
	measured.family = fmt.Sprint(store.Name, "/", queues, "/", body)
	return measured
}

// grow gives a session's store that many queues in all.
func grow(ctx context.Context, s *workload.Session, queues int) (growing, error) {
	oneq, err := workload.As[*contender.OneqQueue](s.Queue)
	if err != nil {
		return growing{}, err
	}
	others, err := createOthers(ctx, oneq.Client, queues-1)
	return growing{s, oneq.Queue, others}, err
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

// newQueueBeside returns a session on a new queue in the store of another session.
func newQueueBeside(ctx context.Context, other *workload.Session) (*workload.Session, error) {
	oneq, err := workload.As[*contender.OneqQueue](other.Queue)
	if err != nil {
		return nil, err
	}
	sibling, err := oneq.Sibling(ctx, "beside")
	return &workload.Session{Ledger: workload.Ledger{Body: other.Body}, Queue: sibling, Profile: other.Profile}, err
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
