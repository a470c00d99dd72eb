package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/oneq-go/queue"
)

const (
	directQueue = "direct"
	topic       = "events"
	// marker is in every message's headers, so that the proxy can recognize a send.
	marker = "torture"
	// bulk is added to the size of some sends and reads, to test both of the core's
	// paths: it runs large calls in parallel, and small calls one batch at a time.
	bulk = 100
)

// Each selector is also written as a Go function, so that the expected routing does
// not depend on the code under test.
var subscriptions = []struct {
	queue, selector string
	selects         func(color string, n int) bool
}{
	{"red", "color = 'red'", func(color string, _ int) bool { return color == "red" }},
	{"high", "n >= 50 AND color <> 'blue'", func(color string, n int) bool { return n >= 50 && color != "blue" }},
	{"blue_or_low", "color IN ('blue') OR n < 10", func(color string, n int) bool { return color == "blue" || n < 10 }},
}

// A key identifies a message by its batch number and its index in the batch. It is the
// first 8 bytes of the body.
type key uint64

const batchBits = 8

func keyOf(batch, index int) key { return key(batch<<batchBits | index) }

func (k key) batch() int { return int(k >> batchBits) }

func (k key) index() int { return int(k & (1<<batchBits - 1)) }

func (k key) String() string {
	if k.isTick() {
		return fmt.Sprintf("%d of %s", (k &^ tickFlag).batch(), scheduleName(k.index()))
	}
	return fmt.Sprintf("%d.%d", k.batch(), k.index())
}

// A workload derives every message from the seed, so any process can recompute a batch's contents.
type workload struct {
	Seed uint64
	// PublishPercent of the batches go to the topic, and the rest to directQueue.
	PublishPercent int
	// Delay is given to one message in twenty.
	Delay time.Duration
	// Features adds keys, groups, TTLs and schedules, in groupedQueue and keyedQueue.
	Features bool
}

type batch struct {
	// queue is empty if the batch is published.
	queue    string
	messages []queue.Outgoing
	// queues lists, for each message, the queues that it must reach.
	queues [][]string
}

func (w workload) batch(number int) batch {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], w.Seed)
	binary.BigEndian.PutUint64(seed[8:], uint64(number))
	source := rand.NewChaCha8(seed)
	rng := rand.New(source)

	// Avoid publishing the first batch, which holds the message that -plant loses.
	b := batch{queue: directQueue}
	if rng.IntN(100) < w.PublishPercent && (number > 0 || w.PublishPercent == 100) {
		b.queue = ""
	}
	length := max(1, rng.IntN(60)-15)
	if rng.IntN(10) == 0 {
		length += bulk
	}
	for i := range length {
		size := rng.IntN(200)
		if rng.IntN(500) == 0 {
			size = rng.IntN(40_000)
		}
		body := binary.BigEndian.AppendUint64(make([]byte, 0, 8+size), uint64(keyOf(number, i)))[:8+size]
		_, _ = source.Read(body[8:]) // never fails
		color, n := []string{"red", "green", "blue"}[rng.IntN(3)], rng.IntN(100)
		out := queue.Outgoing{
			Body:     body,
			Headers:  map[string]string{"color": color, "n": strconv.Itoa(n), "from": marker + ` "é\`},
			Priority: []queue.Priority{queue.Critical, queue.High, queue.Normal, queue.Normal, queue.Low, queue.Lowest}[rng.IntN(6)],
		}
		if rng.IntN(20) == 0 {
			out.Delay = w.Delay
		}
		b.messages = append(b.messages, out)
	}
	if w.Features && number > 0 {
		w.addFeatures(&b, number, rng)
	}
	for _, out := range b.messages {
		b.queues = append(b.queues, b.route(out))
	}
	return b
}

func (b batch) route(out queue.Outgoing) []string {
	if b.queue != "" {
		return []string{b.queue}
	}
	color := out.Headers["color"]
	n, _ := strconv.Atoi(out.Headers["n"]) // the workload wrote it
	var queues []string
	for _, s := range subscriptions {
		if s.selects(color, n) {
			queues = append(queues, s.queue)
		}
	}
	return queues
}

func (w workload) queues() []string {
	var names []string
	if w.PublishPercent < 100 {
		names = append(names, directQueue)
	}
	if w.PublishPercent > 0 {
		for _, s := range subscriptions {
			names = append(names, s.queue)
		}
	}
	if w.Features {
		names = append(names, groupedQueue, keyedQueue)
	}
	return names
}

func (w workload) createQueues(ctx context.Context, c *queue.Client, options ...queue.CreateOption) error {
	names := []string{directQueue}
	if w.Features {
		names = append(names, groupedQueue, keyedQueue)
	}
	for _, name := range names {
		if _, err := c.Create(ctx, name, options...); err != nil {
			return err
		}
	}
	if w.PublishPercent == 0 {
		return nil
	}
	for _, s := range subscriptions {
		if _, err := c.Subscribe(ctx, queue.Subscription{Topic: topic, Queue: s.queue, Selector: s.selector}); err != nil {
			return err
		}
	}
	return nil
}

// digest hashes the parts of a message that must come back unchanged.
func digest(body []byte, headers map[string]string, priority queue.Priority) uint64 {
	h := fnv.New64a()
	fmt.Fprintf(h, "%q %d %s", headers, priority, body) // fmt sorts a map's keys
	return h.Sum64()
}

// keyOfMessage is keyIn for a message that may be a schedule's.
func keyOfMessage(m queue.Message) key {
	k := keyIn(m.Body)
	if k.isTick() {
		return tickKey(k.index(), m.ID)
	}
	return k
}

func keyIn(body []byte) key {
	if len(body) < 8 {
		return ^key(0)
	}
	return key(binary.BigEndian.Uint64(body))
}
