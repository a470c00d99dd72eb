package sqsapi

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/internal/sqsname"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

const deadARN = "arn:aws:sqs:r:1:dead.fifo"

// withDeadLetters returns a handler whose queue dead.fifo has these letters from work.fifo.
func withDeadLetters(t *testing.T, d driver.Driver, bodies ...string) *Handler {
	h := newHandler(t, d, Options{})
	answers(t, h, post("/", "CreateQueue", `{"QueueName":"dead.fifo","Attributes":{"FifoQueue":"true"}}`), 200, "")
	policy := fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":1}`, deadARN)
	answers(t, h, post("/", "CreateQueue", fmt.Sprintf(`{"QueueName":"work.fifo","Attributes":{"FifoQueue":"true","RedrivePolicy":%q}}`, policy)), 200, "")
	for _, body := range bodies {
		sendToWork(t, h, body)
		answers(t, h, post("/work.fifo", "ReceiveMessage", `{"VisibilityTimeout":0}`), 200, body)
		answers(t, h, post("/work.fifo", "ReceiveMessage", `{}`), 200, "{}")
	}
	return h
}

// sendToWork uses the body as the deduplication ID, and all of it but the last byte as the group.
func sendToWork(t *testing.T, h *Handler, body string) {
	request := fmt.Sprintf(`{"MessageBody":%q,"MessageDeduplicationId":%[1]q,"MessageGroupId":%q}`, body, body[:len(body)-1])
	answers(t, h, post("/work.fifo", "SendMessage", request), 200, "MessageId")
}

// moveBack runs a task on dead.fifo to its end, in steps of this many messages.
func moveBack(t *testing.T, h *Handler, rate int) {
	answers(t, h, post("/", "StartMessageMoveTask", fmt.Sprintf(`{"SourceArn":%q,"MaxNumberOfMessagesPerSecond":%d}`, deadARN, rate)), 200, "")
	time.Sleep(10 * time.Second)
	answers(t, h, post("/", "ListMessageMoveTasks", fmt.Sprintf(`{"SourceArn":%q}`, deadARN)), 200, `"COMPLETED"`)
}

func workHas(t *testing.T, h *Handler, want ...string) {
	t.Helper()
	var got []string
	for _, m := range storetest.Must(h.client.Queue(sqsname.Stored("work.fifo")).Peek(t.Context(), queue.PeekOptions{Max: 10}))(t) {
		got = append(got, string(m.Body))
	}
	if !slices.Equal(got, want) {
		t.Errorf("work.fifo has %q, want %q", got, want)
	}
}

func TestAMovedMessageMakesNoLaterSendADuplicate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := withDeadLetters(t, memory.New(), "a1")
		time.Sleep(time.Hour)
		moveBack(t, h, 1)
		sendToWork(t, h, "a1")
		workHas(t, h, "a1", "a1")
	})
}

func TestATaskLetsNoMessageOvertakeAHeldOneOfItsGroup(t *testing.T) {
	for _, rate := range []int{1, stepLen} {
		synctest.Test(t, func(t *testing.T) {
			h := withDeadLetters(t, memory.New(), "a1", "b1", "a2", "b2")
			answers(t, h, post("/dead.fifo", "ReceiveMessage", `{"VisibilityTimeout":60}`), 200, "a1")
			moveBack(t, h, rate)
			workHas(t, h, "b1", "b2")
			time.Sleep(time.Minute)
			moveBack(t, h, rate)
			workHas(t, h, "b1", "b2", "a1", "a2")
		})
	}
}

// beforeMove calls a function before the next Move.
type beforeMove struct {
	driver.Driver
	next func()
}

func (d *beforeMove) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	if f := d.next; f != nil {
		d.next = nil
		f()
	}
	return d.Driver.Move(ctx, req)
}

func TestATaskLetsNoMessageOvertakeOneThatIsReceivedDuringAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &beforeMove{Driver: memory.New()}
		h := withDeadLetters(t, d, "a1", "b1", "a2", "b2", "b3", "c1")
		d.next = func() { answers(t, h, post("/dead.fifo", "ReceiveMessage", `{"VisibilityTimeout":60}`), 200, "a1") }
		moveBack(t, h, stepLen)
		workHas(t, h, "b1", "b2", "b3", "c1")
		time.Sleep(time.Minute)
		moveBack(t, h, stepLen)
		workHas(t, h, "b1", "b2", "b3", "c1", "a1", "a2")
	})
}

func TestATaskThatHasLeftTooManyGroupsLeavesThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, h := t.Context(), withDeadLetters(t, memory.New())
		dead := h.client.Queue(sqsname.Stored("dead.fifo"))
		heads := make([]queue.Outgoing, maxHeldGroups+1)
		for i := range heads {
			heads[i].Group = fmt.Sprint(i)
		}
		storetest.Must(dead.SendBatch(ctx, heads))(t)
		storetest.Must(dead.Read(ctx, queue.ReadOptions{Max: len(heads), Visibility: time.Hour}))(t)
		// This one has no known source, so the task would fail if it tried to move it.
		storetest.Must(dead.Send(ctx, heads[maxHeldGroups]))(t)
		moveBack(t, h, maxMoveRate)
		if stored := storetest.Must(dead.Metadata(ctx))(t)[moveTasksKey]; len(stored) > 1000 {
			t.Errorf("the ended task takes %d bytes", len(stored))
		}
	})
}
