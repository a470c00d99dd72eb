package sqsapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

const defaultRetention = 4 * 24 * time.Hour

type queueURLResult struct {
	QueueURL string `json:"QueueUrl" xml:"QueueUrl"`
}

func (h *Handler) createQueue(ctx context.Context, req *request) (result, error) {
	name := req.QueueName
	switch {
	case name == "":
		return nil, missing("QueueName")
	case !sqsname.Valid(name):
		return nil, invalidValue.with("A queue's name can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length.")
	case sqsname.FIFO(name) != strings.EqualFold(req.Attributes["FifoQueue"], "true"):
		return nil, invalidValue.with("The name of a queue must end with .fifo if, and only if, its attribute FifoQueue is true.")
	}
	if strings.EqualFold(req.Attributes["FifoQueue"], "false") {
		delete(req.Attributes, "FifoQueue")
	}
	attributes, err := h.checkAttributes(ctx, name, req.Attributes)
	if err := cmp.Or(err, checkTags(req.Tags)); err != nil {
		return nil, err
	}
	q, err := h.load(ctx, name)
	if isNew := errors.Is(err, queue.ErrNoQueue); isNew || err == nil && q.metadata[sqsname.MetadataKey] == "" {
		if err := h.initialize(ctx, name, isNew, attributes, req.Tags); err != nil {
			return nil, err
		}
		q, err = h.load(ctx, name)
	}
	if errors.Is(err, queue.ErrNoQueue) {
		return nil, queueExists.with("The name is in use for another queue in the store, or the queue was just deleted.")
	} else if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(attributes))
	stored, err := h.attributesOf(ctx, q, names)
	if err != nil {
		return nil, err
	}
	for _, attribute := range names {
		if cmp.Or(attributes[attribute], attributeRules[attribute].fallback) != stored[attribute] {
			return nil, queueExists.with("A queue already exists with the same name and a different value for attribute %s", attribute)
		}
	}
	return queueURLResult{h.urlOf(req, name)}, nil
}

// initialize creates a queue, or gives its first attributes to one that was made in Go. Each step
// leaves alone what is there, so it can be repeated after a crash, and one of two racing callers wins.
func (h *Handler) initialize(ctx context.Context, name string, isNew bool, attributes, tags map[string]string) error {
	defer h.queues.clear()
	first := map[string]string{sqsname.MetadataKey: name}
	if err := cmp.Or(applyAttributes(first, attributes), addTags(first, tags)); err != nil {
		return err
	}
	retention := retentionIn(attributes)
	if isNew {
		first[createdKey] = first[modifiedKey]
		retention = cmp.Or(retention, defaultRetention)
	}
	q, err := h.client.Create(ctx, sqsname.Stored(name))
	if err != nil {
		return err
	}
	if err := q.Configure(ctx, func(s *queue.Settings) { s.TTL = cmp.Or(s.TTL, retention) }); err != nil {
		return err
	}
	return q.EditMetadata(ctx, func(metadata map[string]string) error {
		if metadata[sqsname.MetadataKey] == "" {
			maps.Copy(metadata, first)
		}
		return nil
	})
}

func (h *Handler) getQueueURL(ctx context.Context, req *request) (result, error) {
	if req.QueueName == "" {
		return nil, missing("QueueName")
	}
	if _, err := h.load(ctx, req.QueueName); err != nil {
		return nil, err
	}
	return queueURLResult{h.urlOf(req, req.QueueName)}, nil
}

func (h *Handler) deleteQueue(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	defer h.queues.clear()
	defer h.counts.clear()
	return nil, h.client.Drop(ctx, q.Name())
}

func (h *Handler) purgeQueue(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	defer h.counts.clear()
	_, err = q.Purge(ctx)
	return nil, err
}

func (h *Handler) listQueues(ctx context.Context, req *request) (result, error) {
	names, err := h.allNames(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, req.QueueNamePrefix) })
	urls, next, err := h.pageOfURLs(req, names)
	return struct {
		URLs      []string `json:"QueueUrls,omitempty" xml:"QueueUrl"`
		NextToken string   `json:",omitempty" xml:",omitempty"`
	}{urls, next}, err
}

// allNames returns the SQS names of all queues, sorted.
func (h *Handler) allNames(ctx context.Context) ([]string, error) {
	infos, err := h.client.List(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, info := range infos {
		name, err := h.nameOf(ctx, info.Name)
		if err != nil {
			return nil, err
		}
		if name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// pageOfURLs returns the page of the sorted names that the request asks for. Its token is the
// last name, and is given only to a request that sets MaxResults.
func (h *Handler) pageOfURLs(req *request, names []string) (urls []string, next string, _ error) {
	const longestPage = 1000
	most, err := req.MaxResults.within("MaxResults", 1, longestPage, longestPage)
	if err != nil {
		return nil, "", err
	}
	after, err := base64.RawURLEncoding.DecodeString(req.NextToken)
	if err != nil || len(after) > 0 && !sqsname.Valid(string(after)) {
		return nil, "", invalid("NextToken", req.NextToken, "It is not from an earlier reply")
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name <= string(after) })
	if len(names) > most && req.MaxResults != "" {
		next = base64.RawURLEncoding.EncodeToString([]byte(names[most-1]))
	}
	urls = []string{}
	for _, name := range names[:min(most, len(names))] {
		urls = append(urls, h.urlOf(req, name))
	}
	return urls, next, nil
}

func unixSeconds(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }
