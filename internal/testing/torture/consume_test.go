package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

// filled returns the URL of a new store with the workload's first n messages.
func filled(t *testing.T, d driverSpec, w workload, n int) (url string, sent []queue.Outgoing) {
	t.Helper()
	s, err := newStore(t.Context(), d, nil, 0)
	must(t, err)
	t.Cleanup(func() { must(t, s.close()) })
	for number := 0; len(sent) < n; number++ {
		sent = append(sent, w.batch(number).messages...)
	}
	sent = sent[:n]
	must(t, withClient(t.Context(), s.url, func(c *queue.Client) error {
		q, err := c.Create(t.Context(), directQueue)
		for i := 0; i < n && err == nil; i += 1000 {
			_, err = q.SendBatch(t.Context(), sent[i:min(n, i+1000)])
		}
		return err
	}))
	return s.url, sent
}

// killWhen starts a worker, and kills it a while after the first event that
// satisfies ready.
func killWhen(t *testing.T, s spec, after time.Duration, ready func(event) bool) {
	t.Helper()
	ctx, reached := context.WithTimeout(t.Context(), 5*progressTimeout)
	defer reached()
	p, err := startProcess(s, func(e event) {
		if ready(e) {
			reached()
		}
	})
	must(t, err)
	select {
	case <-p.ended:
	case <-ctx.Done():
		time.Sleep(after)
	}
	must(t, p.kill())
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Fatal("the worker never got far enough to be killed")
	}
}

func TestKilledConsumersMessagesReturnWithinTheLease(t *testing.T) {
	onEveryDriver(t, func(t *testing.T, d driverSpec) {
		const lease = time.Second
		ctx := t.Context()
		url, _ := filled(t, d, workload{Seed: *seed}, heldMessages)
		counts := map[key]int{}
		// It lives past its first lease, so that what it leaves is a renewed one.
		killWhen(t, spec{Role: holdsWork, URL: url, Visibility: lease}, lease*5/4, func(e event) bool {
			counts[e.Messages[0].Key] = e.Messages[0].Count
			return len(counts) == heldMessages
		})

		c, err := queue.Open(ctx, url)
		must(t, err)
		defer func() { must(t, c.Close()) }()
		q := c.Queue(directQueue)
		// The stored deadline shows the bound without timing a loaded machine.
		deadlines := map[key]time.Time{}
		must(t, peekAll(ctx, q, false, func(m queue.Message) {
			deadlines[keyIn(m.Body)] = m.VisibleAt
			if left := time.Until(m.VisibleAt); left > lease+time.Millisecond {
				t.Errorf("message %d stays hidden for %v, longer than the lease", m.ID, left)
			}
		}))
		for len(counts) > 0 {
			messages, err := q.Read(ctx, queue.ReadOptions{Max: heldMessages, Visibility: time.Hour, Wait: progressTimeout})
			must(t, err)
			if len(messages) == 0 {
				t.Fatalf("messages %v never returned", counts)
			}
			for _, m := range messages {
				k := keyIn(m.Body)
				if early := time.Until(deadlines[k]); early > time.Millisecond || m.ReadCount <= counts[k] {
					t.Errorf("message %v returned %v early, with read count %d after %d", k, early, m.ReadCount, counts[k])
				}
				delete(counts, k)
			}
		}
	})
}
