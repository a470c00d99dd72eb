package sqsapi

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

// The keys of a queue's metadata, besides [sqsname.MetadataKey]. Times are in Unix seconds.
const (
	attributePrefix = sqsname.AttributePrefix
	tagPrefix       = "sqs.tag."
	createdKey      = "sqs.created"
	modifiedKey     = "sqs.modified"
	moveTasksKey    = "sqs.move_tasks"
)

// attributesLast is how long another server's change of a queue's attributes may go unnoticed.
const attributesLast = time.Second

// sqsQueue is a queue with its metadata at one time, and the attributes that messages need, parsed.
type sqsQueue struct {
	*queue.Queue
	// name is the one that SQS clients use.
	name     string
	metadata map[string]string

	fifo, contentDeduplication, deduplicatesByGroup bool
	visibility, delay, wait, maxSize                int
	// redrive is nil if the queue has no redrive policy.
	redrive *sqsname.RedrivePolicy
}

// load reads a queue from the store.
func (h *Handler) load(ctx context.Context, name string) (*sqsQueue, error) {
	if !sqsname.Valid(name) {
		return nil, queue.ErrNoQueue
	}
	stored := h.client.Queue(sqsname.Stored(name))
	metadata, err := stored.Metadata(ctx)
	if err != nil {
		return nil, err
	}
	// A queue is not known by its stored name if it has another, nor by a mapped name until it is fully created.
	if own := metadata[sqsname.MetadataKey]; own != name && (own != "" || stored.Name() != name) {
		return nil, queue.ErrNoQueue
	}
	q := &sqsQueue{Queue: stored, name: name, metadata: metadata, fifo: sqsname.FIFO(name)}
	number := func(attribute string) int {
		n, _ := strconv.Atoi(q.attribute(attribute))
		return n
	}
	q.visibility, q.delay = number("VisibilityTimeout"), number("DelaySeconds")
	q.wait, q.maxSize = number("ReceiveMessageWaitTimeSeconds"), number("MaximumMessageSize")
	q.contentDeduplication = q.attribute("ContentBasedDeduplication") == "true"
	q.deduplicatesByGroup = q.attribute("DeduplicationScope") == "messageGroup"
	if text := q.attribute("RedrivePolicy"); text != "" {
		q.redrive, err = parseRedrivePolicy(text)
	}
	return q, err
}

// currentQueue returns the request's queue as it is now.
func (h *Handler) currentQueue(ctx context.Context, req *request) (*sqsQueue, error) {
	name, err := req.queueName()
	if err != nil {
		return nil, err
	}
	return h.load(ctx, name)
}

// recentQueue returns the request's queue as it was a moment ago, for the actions on messages.
func (h *Handler) recentQueue(ctx context.Context, req *request) (*sqsQueue, error) {
	name, err := req.queueName()
	if err != nil {
		return nil, err
	}
	if q, ok := h.queues.cached(name); ok {
		return q, nil
	}
	// The name is a part of the request's body, which the cache must not keep alive.
	own := strings.Clone(name)
	return h.queues.get(ctx, own, func(ctx context.Context) (*sqsQueue, time.Duration, error) {
		q, err := h.load(ctx, own)
		return q, attributesLast, err
	})
}

// nameOf returns the SQS name of a stored queue. It is empty for a queue that is gone, or that
// another program made under a name that oneq could not.
func (h *Handler) nameOf(ctx context.Context, stored string) (string, error) {
	if name, ok := h.names.Get(stored); ok {
		return name, nil
	}
	name, err := sqsname.Of(ctx, h.client.Queue(stored))
	switch {
	case errors.Is(err, queue.ErrNoQueue):
		return "", nil
	case name != "":
		h.names.Put(stored, name)
	case sqsname.Stored(stored) == stored:
		name = stored
	}
	return name, err
}

func (h *Handler) urlOf(req *request, name string) string {
	u := url.URL{Scheme: "http", Host: req.http.Host, Path: "/" + h.opts.Account + "/" + name}
	if req.http.TLS != nil || req.http.Header.Get("X-Forwarded-Proto") == "https" {
		u.Scheme = "https"
	}
	return u.String()
}

func (h *Handler) arnOf(name string) string {
	return "arn:aws:sqs:" + h.opts.Region + ":" + h.opts.Account + ":" + name
}
