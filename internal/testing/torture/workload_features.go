package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue"
)

const (
	// groupedQueue gets groups and TTLs, and its messages are cancelled and snoozed.
	groupedQueue = "grouped"
	// keyedQueue gets keys and the schedules' ticks. No transaction holds its rows, since
	// a sender of the same key would have to wait.
	keyedQueue = "keyed"

	// keyWindow outlasts any run, so a key with a window is stored once in all.
	keyWindow = 30 * 24 * time.Hour

	schedules = 3
	tickEvery = time.Second
)

// addFeatures turns about half of the plain batches into grouped or keyed ones.
//
// The names of keys and groups come from a range that moves with the batch number. So
// concurrent senders clash, and no later send can hide that a group was stranded.
func (w workload) addFeatures(b *batch, number int, rng *rand.Rand) {
	group := func(out *queue.Outgoing) { out.Group = fmt.Sprint("group-", number/2+rng.IntN(20)) }
	name := func(kind string) string { return fmt.Sprint(kind, "-", number*4+rng.IntN(200)) }
	window := func(out *queue.Outgoing) { out.Key, out.KeyWindow = name("window"), keyWindow }

	var add func(*queue.Outgoing)
	switch n := rng.IntN(100); {
	case b.queue == "" && n < 15:
		add = group
	case b.queue == "" && n < 30:
		add = window
	case b.queue == "" || n < 40:
		return
	case n < 70:
		b.queue, add = groupedQueue, func(out *queue.Outgoing) {
			if rng.IntN(4) > 0 {
				group(out)
			}
			if rng.IntN(20) == 0 {
				out.TTL = time.Duration(1+rng.IntN(500)) * time.Millisecond
			}
		}
	case n < 80:
		b.queue, add = keyedQueue, window
	case n < 90:
		b.queue, add = keyedQueue, func(out *queue.Outgoing) { out.Key = name("queued") }
	default:
		b.queue, add = keyedQueue, func(out *queue.Outgoing) { out.Key, out.Replace, out.Delay = name("replace"), true, w.Delay }
	}
	for i := range b.messages {
		if add(&b.messages[i]); b.queue == keyedQueue && rng.IntN(5) == 0 {
			group(&b.messages[i])
		}
	}
}

// tickFlag marks the key of a schedule's message. The rest of that key is the message's
// ID and the schedule's number, since every tick of a schedule has the same body.
const tickFlag key = 1 << 62

func tickKey(schedule int, id int64) key { return tickFlag | keyOf(int(id), schedule) }

func (k key) isTick() bool { return k>>62 == 1 }

func scheduleName(number int) string { return fmt.Sprint("schedule-", number) }

func tickBody(schedule int) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(tickKey(schedule, 0)))
}

// startSchedules declares the schedules, and returns when each is first due.
func (w workload) startSchedules(ctx context.Context, c *queue.Client) (first []int64, _ error) {
	if !w.Features {
		return nil, nil
	}
	q := c.Queue(keyedQueue)
	for i := range schedules {
		s := queue.Schedule{Name: scheduleName(i), Cron: fmt.Sprint("@every ", tickEvery), Message: queue.Outgoing{Body: tickBody(i)}}
		if err := q.Schedule(ctx, s); err != nil {
			return nil, err
		}
	}
	stored, err := q.Schedules(ctx)
	for _, s := range stored {
		first = append(first, s.Next.UnixMicro())
	}
	return first, err
}
