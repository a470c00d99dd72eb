package queue_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
)

func sendToGroup(t *testing.T, q *queue.Queue, group string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		_, err := q.Send(t.Context(), queue.Outgoing{Body: []byte(body), Group: group})
		ok(t, err)
	}
}

func moveAll(t *testing.T, from, to *queue.Client) queue.MoveResult {
	t.Helper()
	results, err := from.Move(t.Context(), to, queue.MoveOptions{})
	ok(t, err)
	return results[0]
}

func TestMoveLeavesAGroupWhoseCancelledHeadMayStillRun(t *testing.T) {
	for _, group := range []string{"g", "\x01", "customer-\ue000", string(slices.Repeat([]byte("z"), 256))} {
		synctest.Test(t, func(t *testing.T) {
			from, q := open(t, memory.New())
			to, moved := open(t, memory.New())
			sendToGroup(t, q, group, "head", "second", "third")
			_, err := q.Cancel(t.Context(), read(t, q, 1)[0].ID)
			ok(t, err)
			sendToGroup(t, q, "other", "a", "b")
			equal(t, "during the head's lease", moveAll(t, from, to), queue.MoveResult{Queue: "jobs", Moved: 2, InFlight: 2})
			time.Sleep(time.Minute)
			equal(t, "after it", moveAll(t, from, to), queue.MoveResult{Queue: "jobs", Moved: 2})
			same(t, "moved", bodies(peek(t, moved)), "a", "b", "second", "third")
		})
	}
}

// lateFirst is a store in which message 1 was committed after message 2, and is behind it in group g.
type lateFirst struct{ driver.Driver }

func (s lateFirst) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	res, err := s.Driver.Peek(ctx, req)
	for i, m := range res.Messages {
		if m.ID == 1 {
			res.Messages[i].Blocked, res.Messages[i].Headers = true, map[string]string{driver.GroupHeader: "g"}
		}
	}
	return res, err
}

func TestMoveLeavesAFollowerThatIsOlderThanItsRunningHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, q := open(t, lateFirst{memory.New()})
		to, _ := open(t, memory.New())
		_, err := q.Send(t.Context(), queue.Outgoing{Delay: time.Hour})
		ok(t, err)
		sendToGroup(t, q, "g", "head")
		same(t, "read", bodies(read(t, q, 1)), "head")
		equal(t, "while the head runs", moveAll(t, from, to), queue.MoveResult{Queue: "jobs", InFlight: 2})
		time.Sleep(time.Minute)
		equal(t, "after its lease", moveAll(t, from, to), queue.MoveResult{Queue: "jobs", Moved: 2})
	})
}

func TestASecondMoveDoesNotLengthenAKeysWindow(t *testing.T) {
	for _, beforeFirst := range []time.Duration{50 * time.Minute, 2 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			first, q := open(t, memory.New())
			second, _ := open(t, memory.New())
			third, moved := open(t, memory.New())
			msg := queue.Outgoing{Key: "k", KeyWindow: time.Hour}
			_, err := q.Send(t.Context(), msg)
			ok(t, err)
			time.Sleep(beforeFirst)
			moveAll(t, first, second)
			time.Sleep(time.Minute)
			moveAll(t, second, third)
			time.Sleep(10 * time.Minute)
			sent, err := moved.SendKeyed(t.Context(), msg)
			ok(t, err)
			same(t, "sent after the window", sent, queue.Sent{ID: 2})
		})
	}
}
