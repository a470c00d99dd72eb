package jeus_test

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/oneq-go/queue/driver"
)

// Each of these sizes leaves padding in the last statement. Alternating priorities give each
// message a range of its own, so that the list of ranges is padded too.
func TestSQLiteStoresExactlyTheMessagesOfABatchOfAnySize(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		for _, n := range []int{3, 65, 261} {
			for _, plain := range []bool{true, false} {
				messages := make([]driver.Outgoing, n)
				for i := 1; i < n; i++ {
					messages[i].Body = fmt.Append(nil, i-1)
					if !plain && i%2 == 1 {
						messages[i].Headers, messages[i].Priority = map[string]string{"n": fmt.Sprint(i)}, driver.High
					}
				}
				ids := must(c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: messages}))(t).IDs
				d.wantRows(t, "oneq_mesge", n)
				d.wantRows(t, "oneq_dmsg", n)
				for i, m := range must(c.Peek(c.ctx, driver.PeekRequest{Queue: "q", Max: n}))(t).Messages {
					if want := messages[i]; m.ID != ids[i] || string(m.Body) != string(want.Body) || m.Headers["n"] != want.Headers["n"] || m.Priority != want.Priority {
						t.Fatalf("message %d of %d is %+v, want %+v with the ID %d", i, n, m, want, ids[i])
					}
				}
				c.settle(c.Delete, "q", c.read("q", n))
			}
		}
	})
}

// A few gaps are settled as ranges of IDs, and many as one list.
func TestSQLiteSettlesNoMessageInTheGapsOfABatch(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		for _, every := range []int{2, 40} {
			c.send("q", 100)
			var batch, gaps []driver.Lease
			for i, lease := range c.read("q", 100) {
				if i%every == 1 {
					gaps = append(gaps, lease)
				} else {
					batch = append(batch, lease)
				}
			}
			slices.Reverse(batch)
			c.settle(c.Delete, "q", batch)
			d.wantRows(t, "oneq_mesge", len(gaps))
			d.wantRows(t, "oneq_dmsg", len(gaps))
			c.settle(c.Delete, "q", gaps)
		}
	})
}

func TestSQLiteReadAtTheEndOfABacklogWaitsForNoTransaction(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q", "other")
		c.send("q", 1000)
		c.send("q", 1)
		if n := len(c.read("q", 1000)) + len(c.read("q", 1)); n != 1001 {
			t.Fatalf("read %d messages, want 1001", n)
		}
		c.in(d.begin(t, sql.LevelDefault)).send("other", 1)
		if leases := c.read("q", 1); len(leases) != 0 {
			t.Errorf("read %v from an empty queue", leases)
		}
	})
}
