package sqsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

// Limits, in seconds.
const (
	maxVisibility = 12 * 60 * 60
	maxDelay      = 15 * 60
	maxWait       = 20
	maxRetention  = 14 * 24 * 60 * 60
)

// retentionAttribute is stored as the queue's [queue.Settings.TTL], and all others in its metadata.
const retentionAttribute = "MessageRetentionPeriod"

// attributeRule describes a queue attribute that clients may set.
type attributeRule struct {
	// fallback is the default. If it is empty, an empty value removes the attribute.
	fallback string
	// normalize returns the value to store, and whether the given one is valid.
	normalize func(string) (string, bool)
	fifoOnly  bool
}

var attributeRules = map[string]attributeRule{
	"VisibilityTimeout":             {"30", numberFrom(0, maxVisibility), false},
	"DelaySeconds":                  {"0", numberFrom(0, maxDelay), false},
	"ReceiveMessageWaitTimeSeconds": {"0", numberFrom(0, maxWait), false},
	"MaximumMessageSize":            {strconv.Itoa(maxMessageBytes), numberFrom(1024, maxMessageBytes), false},
	retentionAttribute:              {strconv.Itoa(maxRetention), numberFrom(60, maxRetention), false},

	"FifoQueue":                 {"true", oneOf("true"), true},
	"ContentBasedDeduplication": {"false", oneOf("true", "false"), true},
	"DeduplicationScope":        {"queue", oneOf("queue", "messageGroup"), true},
	"FifoThroughputLimit":       {"perQueue", oneOf("perQueue", "perMessageGroupId"), true},

	"RedrivePolicy":      {"", normalizeRedrivePolicy, false},
	"RedriveAllowPolicy": {"", func(text string) (string, bool) { return text, isText(text) && parseAllowPolicy(text) != nil }, false},

	"Policy":                       {"", isPolicy, false},
	"KmsMasterKeyId":               {"", func(id string) (string, bool) { return id, len(id) <= 2048 && isText(id) }, false},
	"KmsDataKeyReusePeriodSeconds": {"300", numberFrom(60, 24*60*60), false},
	"SqsManagedSseEnabled":         {"false", oneOf("true", "false"), false},
}

// readOnlyAttributes are those that GetQueueAttributes computes.
var readOnlyAttributes = []string{
	"QueueArn", "CreatedTimestamp", "LastModifiedTimestamp",
	"ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible", "ApproximateNumberOfMessagesDelayed",
}

func numberFrom(least, most int) func(string) (string, bool) {
	return func(text string) (string, bool) {
		n, err := strconv.Atoi(text)
		return strconv.Itoa(n), err == nil && least <= n && n <= most
	}
}

func oneOf(values ...string) func(string) (string, bool) {
	return func(text string) (string, bool) {
		for _, value := range values {
			if strings.EqualFold(text, value) {
				return value, true
			}
		}
		return "", false
	}
}

func isPolicy(text string) (string, bool) {
	const longest = 64 << 10
	var object map[string]json.RawMessage
	return text, len(text) <= longest && isText(text) && json.Unmarshal([]byte(text), &object) == nil && object != nil
}

// attribute returns a stored attribute, or its default. Any program can edit metadata, so it checks the value again.
func (q *sqsQueue) attribute(name string) string {
	rule := attributeRules[name]
	if stored := q.metadata[attributePrefix+name]; stored != "" {
		if value, ok := rule.normalize(stored); ok {
			return value
		}
	}
	return rule.fallback
}

func unknownAttribute(name string) error {
	return invalidAttributeName.with("Unknown Attribute %.80s.", name)
}

// checkAttributes validates the attributes to give a queue, and returns them as they are to be stored.
func (h *Handler) checkAttributes(ctx context.Context, queueName string, given map[string]string) (map[string]string, error) {
	checked := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		rule, known := attributeRules[name]
		if !known || rule.fifoOnly && !sqsname.FIFO(queueName) {
			return nil, unknownAttribute(name)
		}
		value, valid := rule.normalize(given[name])
		switch {
		case given[name] == "" && rule.fallback == "":
			value = ""
		case name == "RedrivePolicy":
			if err := h.checkRedrivePolicy(ctx, queueName, given[name]); err != nil {
				return nil, err
			}
		case name == "FifoQueue" && !valid:
			return nil, invalidAttributeValue.with("Invalid value for the parameter FifoQueue. Reason: Modifying queue type is not supported.")
		case !valid:
			return nil, invalidAttributeValue.with("Invalid value for the parameter %s.", name)
		}
		checked[name] = value
	}
	if checked["KmsMasterKeyId"] != "" && checked["SqsManagedSseEnabled"] == "true" {
		return nil, invalidAttributeName.with("You can use one type of server-side encryption (SSE) at one time. You can either enable KMS SSE or SQS SSE.")
	}
	return checked, nil
}

// applyAttributes puts checked attributes into a queue's metadata.
func applyAttributes(metadata, attributes map[string]string) error {
	// Either kind of encryption replaces the other.
	if attributes["KmsMasterKeyId"] != "" {
		delete(metadata, attributePrefix+"SqsManagedSseEnabled")
	} else if attributes["SqsManagedSseEnabled"] == "true" {
		delete(metadata, attributePrefix+"KmsMasterKeyId")
	}
	for name, value := range attributes {
		if name == retentionAttribute || value == attributeRules[name].fallback {
			delete(metadata, attributePrefix+name)
		} else {
			metadata[attributePrefix+name] = value
		}
	}
	if metadata[attributePrefix+"FifoThroughputLimit"] == "perMessageGroupId" && metadata[attributePrefix+"DeduplicationScope"] != "messageGroup" {
		return invalidAttributeValue.with("FifoThroughputLimit can be perMessageGroupId only if DeduplicationScope is messageGroup.")
	}
	metadata[modifiedKey] = unixSeconds(time.Now())
	return nil
}

// retentionIn returns the retention among checked attributes, or zero.
func retentionIn(attributes map[string]string) time.Duration {
	n, _ := strconv.Atoi(attributes[retentionAttribute])
	return seconds(n)
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (h *Handler) setQueueAttributes(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(req.Attributes) == 0 {
		return nil, missing("Attribute.Name")
	}
	attributes, err := h.checkAttributes(ctx, q.name, req.Attributes)
	if err != nil {
		return nil, err
	}
	defer h.queues.clear()
	err = q.EditMetadata(ctx, func(metadata map[string]string) error {
		metadata[sqsname.MetadataKey] = q.name
		return applyAttributes(metadata, attributes)
	})
	if retention := retentionIn(attributes); err == nil && retention > 0 {
		err = q.Configure(ctx, func(s *queue.Settings) { s.TTL = retention })
	}
	return nil, err
}

func (h *Handler) getQueueAttributes(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	for _, name := range req.AttributeNames {
		if _, known := attributeRules[name]; !known && name != "All" && !slices.Contains(readOnlyAttributes, name) {
			return nil, unknownAttribute(name)
		}
	}
	names, all := slices.Compact(slices.Sorted(slices.Values(req.AttributeNames))), slices.Contains(req.AttributeNames, "All")
	if all {
		names = slices.AppendSeq(slices.Clone(readOnlyAttributes), maps.Keys(attributeRules))
	}
	values, err := h.attributesOf(ctx, q, names)
	if all && values["KmsMasterKeyId"] == "" {
		delete(values, "KmsDataKeyReusePeriodSeconds")
	}
	return struct {
		Attributes attributeMap `json:",omitempty" xml:"Attribute,omitempty"`
	}{values}, err
}

// attributesOf returns those of the named attributes that the queue has. It asks the store only for what they need.
func (h *Handler) attributesOf(ctx context.Context, q *sqsQueue, names []string) (attributeMap, error) {
	var counts queue.Metrics
	var created string
	var err error
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "Approximate") }) {
		counts, err = h.countsOf(ctx, q)
	}
	if err == nil && slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "Timestamp") }) {
		created, err = h.createdAt(ctx, q)
	}
	// A message that waits behind the head of its group counts as available in SQS.
	computed := map[string]string{
		"QueueArn":                              h.arnOf(q.name),
		"CreatedTimestamp":                      created,
		"LastModifiedTimestamp":                 cmp.Or(q.metadata[modifiedKey], created),
		"ApproximateNumberOfMessages":           strconv.FormatInt(counts.Visible+counts.Blocked, 10),
		"ApproximateNumberOfMessagesNotVisible": strconv.FormatInt(counts.InFlight, 10),
		"ApproximateNumberOfMessagesDelayed":    strconv.FormatInt(counts.Delayed-counts.Blocked, 10),
	}
	if err == nil && slices.Contains(names, retentionAttribute) {
		var s queue.Settings
		if s, err = q.Settings(ctx); s.TTL > 0 {
			computed[retentionAttribute] = strconv.FormatInt(int64((s.TTL+time.Second-1)/time.Second), 10)
		}
	}
	values := attributeMap{}
	for _, name := range names {
		value := computed[name]
		if rule, settable := attributeRules[name]; value == "" && settable && (q.fifo || !rule.fifoOnly) {
			value = q.attribute(name)
		}
		if value != "" {
			values[name] = value
		}
	}
	return values, err
}

// countsOf measures a queue. A count that was slow is kept for ten times as long as it took, so
// autoscalers that poll a large backlog cost the store little, and a short queue's count is exact.
func (h *Handler) countsOf(ctx context.Context, q *sqsQueue) (queue.Metrics, error) {
	const shortQueue = 10_000
	return h.counts.get(ctx, q.Name(), func(ctx context.Context) (queue.Metrics, time.Duration, error) {
		began := time.Now()
		m, err := q.Metrics(ctx)
		if m.Length < shortQueue {
			return m, 0, err
		}
		return m, min(10*time.Since(began), time.Minute), err
	})
}

func (h *Handler) createdAt(ctx context.Context, q *sqsQueue) (string, error) {
	if created := q.metadata[createdKey]; created != "" {
		return created, nil
	}
	infos, err := h.client.List(ctx)
	for _, info := range infos {
		if info.Name == q.Name() && !info.CreatedAt.IsZero() {
			return unixSeconds(info.CreatedAt), nil
		}
	}
	return "0", err
}
