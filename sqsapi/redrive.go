package sqsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/sqsname"
)

func parseRedrivePolicy(text string) (*sqsname.RedrivePolicy, error) {
	policy, reason := sqsname.ParseRedrivePolicy(text)
	switch {
	case policy == nil:
		return nil, invalid("RedrivePolicy", text, reason)
	case !isText(policy.TargetARN):
		return nil, invalid("RedrivePolicy", text, "deadLetterTargetArn has a character that SQS does not allow")
	}
	return policy, nil
}

func normalizeRedrivePolicy(text string) (string, bool) {
	policy, err := parseRedrivePolicy(text)
	if err != nil {
		return "", false
	}
	normal, err := json.Marshal(policy)
	return string(normal), err == nil
}

// allowPolicy says which queues may name a queue as their dead-letter queue.
type allowPolicy struct {
	RedrivePermission string
	SourceQueueARNs   []string
}

// parseAllowPolicy returns nil for a text that is not a valid one.
func parseAllowPolicy(text string) *allowPolicy {
	var p allowPolicy
	if len(text) > 4096 || json.Unmarshal([]byte(text), &p) != nil {
		return nil
	}
	switch sources := len(p.SourceQueueARNs); {
	case p.RedrivePermission == "byQueue" && sources >= 1 && sources <= 10:
	case (p.RedrivePermission == "allowAll" || p.RedrivePermission == "denyAll") && sources == 0:
	default:
		return nil
	}
	return &p
}

func (p *allowPolicy) allows(source string) bool {
	return p == nil || p.RedrivePermission == "allowAll" || slices.ContainsFunc(p.SourceQueueARNs, func(arn string) bool {
		name, _ := sqsname.InARN(arn)
		return name == source
	})
}

func (h *Handler) checkRedrivePolicy(ctx context.Context, source, text string) error {
	policy, err := parseRedrivePolicy(text)
	if err != nil {
		return err
	}
	switch target, err := h.load(ctx, policy.Target); {
	case policy.Target == source:
		return invalid("RedrivePolicy", text, "A queue cannot be its own dead-letter queue")
	case errors.Is(err, queue.ErrNoQueue):
		return invalid("RedrivePolicy", text, "Dead letter target does not exist")
	case err != nil:
		return err
	case target.fifo != sqsname.FIFO(source):
		return invalid("RedrivePolicy", text, "Dead-letter queue must be same type of queue as the source")
	case !parseAllowPolicy(target.attribute("RedriveAllowPolicy")).allows(source):
		return invalid("RedrivePolicy", text, "The dead-letter queue's RedriveAllowPolicy does not allow this queue")
	}
	return nil
}

// withoutExhausted moves the messages that were received too often to the dead-letter queue, and returns the others.
func (h *Handler) withoutExhausted(ctx context.Context, q *sqsQueue, msgs []queue.Message) ([]queue.Message, error) {
	var live, dead []queue.Message
	for _, m := range msgs {
		if m.ReadCount > q.redrive.MaxReceives {
			dead = append(dead, deadLetterOf(q, m))
		} else {
			live = append(live, m)
		}
	}
	if len(dead) == 0 {
		return msgs, nil
	}
	_, err := q.Forward(ctx, sqsname.Stored(q.redrive.Target), dead...)
	switch {
	case errors.Is(err, queue.ErrNoQueue):
		h.opts.Logger.WarnContext(ctx, "oneq: a dead-letter queue is gone, so its source delivers messages past maxReceiveCount", "queue", q.name, "target", q.redrive.Target)
		return msgs, nil
	case errors.Is(err, queue.ErrInvalid), errors.Is(err, queue.ErrTooLarge):
		// Another program may have stored headers that oneq refuses. No later try would succeed.
		h.opts.Logger.ErrorContext(ctx, "oneq: a dead-letter queue cannot take a message, so its source delivers it past maxReceiveCount", "queue", q.name, "error", err)
		return msgs, nil
	case err != nil && len(live) > 0:
		// The exhausted messages come back after their visibility timeout, and are moved then.
		h.opts.Logger.ErrorContext(ctx, "oneq: cannot move messages to a dead-letter queue", "queue", q.name, "error", err)
		return live, nil
	}
	return live, err
}

// deadLetterOf returns a message that was just read as a dead letter, with headers for what SQS keeps and a move would change.
func deadLetterOf(q *sqsQueue, m queue.Message) queue.Message {
	headers := map[string]string{}
	maps.Copy(headers, m.Headers)
	headers[idHeader], headers[sentHeader], headers[sourceHeader] = messageID(q, &m), sentTimestamp(&m), q.name
	// A message from Go may have no room for them.
	if headerBytes(headers) <= limits.Headers {
		m.Headers = headers
	}
	m.Failure = &queue.Failure{
		Queue: q.Name(), ID: m.ID, Attempts: receiveCount(&m) - 1, FailedAt: time.Now().UTC(),
		Error: cmp.Or(m.LastError, fmt.Sprintf("not deleted after maxReceiveCount, which is %d", q.redrive.MaxReceives)),
	}
	return m
}

// sourcesOf returns the queues whose redrive policies name the target, sorted.
func (h *Handler) sourcesOf(ctx context.Context, target string) (sources []string, _ error) {
	names, err := h.allNames(ctx)
	for _, name := range names {
		q, err := h.load(ctx, name)
		if err != nil && !errors.Is(err, queue.ErrNoQueue) {
			return nil, err
		}
		if err == nil && q.redrive != nil && q.redrive.Target == target {
			sources = append(sources, name)
		}
	}
	return sources, err
}

func (h *Handler) listDeadLetterSourceQueues(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	sources, err := h.sourcesOf(ctx, q.name)
	if err != nil {
		return nil, err
	}
	urls, next, err := h.pageOfURLs(req, sources)
	return struct {
		URLs      []string `json:"queueUrls" xml:"QueueUrl"`
		NextToken string   `json:",omitempty" xml:",omitempty"`
	}{urls, next}, err
}
