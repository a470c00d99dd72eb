package sdktest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

const (
	senders, perSender = 8, 25
	crashVisibility    = 3 * time.Second
)

// balancer gives each call to either of two servers, and repeats it until one answers.
type balancer struct {
	t        *testing.T
	servers  [2]sdk
	failures atomic.Int64
}

func (b *balancer) call(ctx context.Context, action string, in args) reply {
	for ctx.Err() == nil {
		server := rand.N(2)
		out, err := b.servers[server].call(ctx, action, in)
		switch {
		case err == nil:
			return out
		case ctx.Err() != nil:
		case action == "DeleteMessage" && codeOf(err) == invalidValue:
			return out // The lease ran out, and another receiver has the message.
		case server == 0:
			b.failures.Add(1)
		default:
			b.t.Errorf("%s on the server that was not killed: %v", action, err)
			return out
		}
	}
	return reply{}
}

// deliveries records what came out of one queue.
type deliveries struct {
	url  string
	fifo bool

	mu   sync.Mutex
	seen map[string]bool
	last [senders]int
}

// add records a message unless its lease may have run out, since it could then be recorded out of turn.
func (d *deliveries) add(t *testing.T, m message, askedAt time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(askedAt) >= crashVisibility {
		return false
	}
	var sender, n int
	if _, err := fmt.Sscan(m.Body, &sender, &n); err != nil {
		t.Errorf("received %q: %v", m.Body, err)
	} else if last := d.last[sender]; d.fifo && n != last+1 && (n != last || m.Attributes["ApproximateReceiveCount"] == "1") {
		t.Errorf("group %d gave message %d after %d, with %v", sender, n, last, m.Attributes)
	}
	d.last[sender], d.seen[m.Body] = n, true
	return true
}

func (d *deliveries) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.seen)
}

func (b *balancer) sendAll(ctx context.Context, d *deliveries, sender int) {
	for n := 1; n <= perSender; n++ {
		in := args{"QueueUrl": d.url, "MessageBody": fmt.Sprint(sender, n)}
		if d.fifo {
			in["MessageGroupId"], in["MessageDeduplicationId"] = fmt.Sprint(sender), fmt.Sprint(sender, "-", n)
		}
		b.call(ctx, "SendMessage", in)
	}
}

func (b *balancer) receiveAll(ctx context.Context, d *deliveries) {
	in := args{"QueueUrl": d.url, "MaxNumberOfMessages": 2, "WaitTimeSeconds": 1, "AttributeNames": []string{"All"}}
	for ctx.Err() == nil {
		askedAt := time.Now()
		for _, m := range b.call(ctx, "ReceiveMessage", in).Messages {
			if d.add(b.t, m, askedAt) {
				b.call(ctx, "DeleteMessage", args{"QueueUrl": d.url, "ReceiptHandle": m.ReceiptHandle})
			}
		}
	}
}

func TestKillingOneOfTwoServersLosesNothingAndKeepsOrder(t *testing.T) {
	t.Parallel()
	store := testserver.PostgresURL(t)
	doomedURL, doomed := serveInProcess(t, store)
	survivorURL, _ := serveInProcess(t, store)
	b := &balancer{t: t, servers: [2]sdk{jsonSDK(t, doomedURL, keyID, secret), jsonSDK(t, survivorURL, keyID, secret)}}

	attributes := texts{"VisibilityTimeout": fmt.Sprint(crashVisibility.Seconds())}
	c := caller{sdk: b.servers[1], t: t}
	fifo := &deliveries{url: c.create("Orders.fifo", attributes).url, fifo: true, seen: map[string]bool{}}
	standard := &deliveries{url: c.create("events", attributes).url, seen: map[string]bool{}}

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for _, d := range []*deliveries{fifo, standard} {
		for sender := range senders {
			load.Go(func() { b.sendAll(ctx, d, sender) })
			load.Go(func() { b.receiveAll(ctx, d) })
		}
	}
	const total = senders * perSender
	storetest.Eventually(t, "the load is under way", func() bool { return fifo.count()+standard.count() > total/4 })
	equal(t, "failures before the kill", b.failures.Load(), 0)
	storetest.OK(t, doomed.Kill())
	storetest.Eventually(t, "every message arrives", func() bool { return fifo.count() == total && standard.count() == total })
	for _, c.url = range []string{fifo.url, standard.url} {
		storetest.Eventually(t, "the queue is empty", func() bool {
			counts := c.attributes()
			return counts["ApproximateNumberOfMessages"] == "0" && counts["ApproximateNumberOfMessagesNotVisible"] == "0"
		})
	}
	if b.failures.Load() == 0 {
		t.Error("the kill came after the load")
	}
}
