package sqsapi

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

const (
	keptTasks   = 10
	maxMoveRate = 500
)

type taskStatus string

const (
	running    taskStatus = "RUNNING"
	cancelling taskStatus = "CANCELLING"
	cancelled  taskStatus = "CANCELLED"
	completed  taskStatus = "COMPLETED"
	failed     taskStatus = "FAILED"
)

// moveTask drains a dead-letter queue. The queue's metadata has its last tasks, the newest
// first, and only that one can be active.
type moveTask struct {
	ID      string     `json:"id"`
	Status  taskStatus `json:"status"`
	Reason  string     `json:"reason,omitempty"`
	Started time.Time  `json:"started"`
	// Destination is an SQS name. If it is empty, each message goes back to its source.
	Destination string `json:"destination,omitempty"`
	// Rate is in messages a second, and zero if there is no limit.
	Rate int `json:"rate,omitempty"`
	// FIFO says that the source is a FIFO queue, whose keys are deduplication IDs.
	FIFO bool `json:"fifo,omitempty"`

	// ToMove is the queue's length at the start. The task looks at no more messages than that,
	// or it would go on for ever with those that fail again. After is the last ID that it has seen.
	ToMove int64 `json:"to_move"`
	Seen   int64 `json:"seen"`
	Moved  int64 `json:"moved"`
	After  int64 `json:"after"`
	// HeldGroups has a hash of each group of which the task has left a message. It ends with the task.
	HeldGroups []string `json:"held_groups,omitempty"`

	// Runner names the goroutine that has the task, until LeaseEnd. A move is atomic, so if clocks
	// differ and two take a step at once, only the rate and the count are off.
	Runner   string    `json:"runner,omitempty"`
	LeaseEnd time.Time `json:"lease_end,omitzero"`
}

func (t *moveTask) active() bool { return t.Status == running || t.Status == cancelling }

func tasksIn(metadata map[string]string) (tasks []moveTask, _ error) {
	if text := metadata[moveTasksKey]; text != "" {
		if err := json.Unmarshal([]byte(text), &tasks); err != nil {
			return nil, fmt.Errorf("the metadata %s cannot be read: %w", moveTasksKey, err)
		}
	}
	return tasks, nil
}

func editTasks(ctx context.Context, q *queue.Queue, change func([]moveTask) ([]moveTask, error)) error {
	return q.EditMetadata(ctx, func(metadata map[string]string) error {
		tasks, err := tasksIn(metadata)
		if err != nil {
			return err
		}
		if tasks, err = change(tasks); err != nil {
			return err
		}
		text, err := json.Marshal(tasks)
		metadata[moveTasksKey] = string(text)
		return err
	})
}

func taskHandle(source, id string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(source + " " + id))
}

// loadResource is load for a queue that a parameter names, with the errors of the task actions.
func (h *Handler) loadResource(ctx context.Context, parameter, name string) (*sqsQueue, error) {
	q, err := h.load(ctx, name)
	if errors.Is(err, queue.ErrNoQueue) {
		return nil, resourceMissing.with("The resource that you specified for the %s parameter doesn't exist.", parameter)
	}
	return q, err
}

func (h *Handler) loadARN(ctx context.Context, parameter, arn string) (*sqsQueue, error) {
	if arn == "" {
		return nil, missing(parameter)
	}
	name, ok := sqsname.InARN(arn)
	if !ok {
		return nil, invalid(parameter, arn, "It is not the ARN of a queue")
	}
	return h.loadResource(ctx, parameter, name)
}

// checkIsDeadLetterQueue accepts the target of a redrive policy, and the queue that Consume uses by default.
func (h *Handler) checkIsDeadLetterQueue(ctx context.Context, q *sqsQueue) error {
	infos, err := h.client.List(ctx)
	if err != nil || slices.ContainsFunc(infos, func(info queue.Info) bool { return queue.DeadLetterName(info.Name) == q.Name() }) {
		return err
	}
	sources, err := h.sourcesOf(ctx, q.name)
	if err == nil && len(sources) == 0 {
		return invalidValue.with("Source queue must be configured as a Dead Letter Queue.")
	}
	return err
}

func (h *Handler) startMessageMoveTask(ctx context.Context, req *request) (result, error) {
	source, err := h.loadARN(ctx, "SourceArn", req.SourceARN)
	if err != nil {
		return nil, err
	}
	task := moveTask{ID: randomUUID(), Status: running, Started: time.Now(), FIFO: source.fifo}
	if task.Rate, err = req.MaxNumberOfMessagesPerSecond.within("MaxNumberOfMessagesPerSecond", 1, maxMoveRate, 0); err != nil {
		return nil, err
	}
	if err := h.checkIsDeadLetterQueue(ctx, source); err != nil {
		return nil, err
	}
	if req.DestinationARN != "" {
		to, err := h.loadARN(ctx, "DestinationArn", req.DestinationARN)
		if err != nil {
			return nil, err
		}
		if to.name == source.name || to.fifo != source.fifo {
			return nil, invalid("DestinationArn", req.DestinationARN, "The destination must be another queue of the same type as the source")
		}
		task.Destination = to.name
	}
	counts, err := source.Metrics(ctx)
	if err != nil {
		return nil, err
	}
	task.ToMove = counts.Length
	err = editTasks(ctx, source.Queue, func(tasks []moveTask) ([]moveTask, error) {
		if len(tasks) > 0 && tasks[0].active() {
			return nil, invalidValue.with("There is already a task running. Only one active task is allowed for a source queue arn at a given time.")
		}
		return append([]moveTask{task}, tasks[:min(len(tasks), keptTasks-1)]...), nil
	})
	// After a refusal too, since the task that is in the way may have lost its server.
	h.runTask(source.Queue)
	return struct{ TaskHandle string }{taskHandle(source.name, task.ID)}, err
}

func (h *Handler) cancelMessageMoveTask(ctx context.Context, req *request) (result, error) {
	if req.TaskHandle == "" {
		return nil, missing("TaskHandle")
	}
	decoded, err := base64.RawURLEncoding.DecodeString(req.TaskHandle)
	name, id, ok := strings.Cut(string(decoded), " ")
	if err != nil || !ok {
		return nil, invalidValue.with("Value for parameter TaskHandle is invalid.")
	}
	source, err := h.loadResource(ctx, "SourceArn", name)
	if err != nil {
		return nil, err
	}
	var moved int64
	err = editTasks(ctx, source.Queue, func(tasks []moveTask) ([]moveTask, error) {
		i := slices.IndexFunc(tasks, func(t moveTask) bool { return t.ID == id })
		if i < 0 {
			return nil, resourceMissing.with("Task does not exist.")
		}
		if !tasks[i].active() {
			return nil, invalidValue.with("Only active tasks can be cancelled.")
		}
		tasks[i].Status, moved = cancelling, tasks[i].Moved
		return tasks, nil
	})
	h.runTask(source.Queue)
	return struct{ ApproximateNumberOfMessagesMoved int64 }{moved}, err
}

type taskEntry struct {
	TaskHandle                        string `json:",omitempty" xml:",omitempty"`
	Status                            taskStatus
	SourceARN                         string `json:"SourceArn" xml:"SourceArn"`
	DestinationARN                    string `json:"DestinationArn,omitempty" xml:"DestinationArn,omitempty"`
	MaxNumberOfMessagesPerSecond      int    `json:",omitempty" xml:",omitempty"`
	ApproximateNumberOfMessagesMoved  int64
	ApproximateNumberOfMessagesToMove int64
	FailureReason                     string `json:",omitempty" xml:",omitempty"`
	StartedTimestamp                  int64
}

func (h *Handler) listMessageMoveTasks(ctx context.Context, req *request) (result, error) {
	source, err := h.loadARN(ctx, "SourceArn", req.SourceARN)
	if err != nil {
		return nil, err
	}
	most, err := req.MaxResults.within("MaxResults", 1, keptTasks, 1)
	if err != nil {
		return nil, err
	}
	tasks, err := tasksIn(source.metadata)
	if isAbandoned(tasks) {
		h.runTask(source.Queue)
	}
	entries := []taskEntry{}
	for _, t := range tasks[:min(most, len(tasks))] {
		e := taskEntry{
			Status: t.Status, SourceARN: h.arnOf(source.name), MaxNumberOfMessagesPerSecond: t.Rate, FailureReason: t.Reason,
			ApproximateNumberOfMessagesMoved: t.Moved, ApproximateNumberOfMessagesToMove: t.ToMove, StartedTimestamp: t.Started.UnixMilli(),
		}
		if t.Status == running {
			e.TaskHandle = taskHandle(source.name, t.ID)
		}
		if t.Destination != "" {
			e.DestinationARN = h.arnOf(t.Destination)
		}
		entries = append(entries, e)
	}
	return struct {
		Results []taskEntry `xml:"ListMessageMoveTasksResultEntry"`
	}{entries}, err
}
