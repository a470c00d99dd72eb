package sqsapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

const (
	deduplicationWindow = 5 * time.Minute
	traceAttribute      = "AWSTraceHeader"
)

// sendResult has XML tags for its place in a batch. Alone, it is written by [sendResult.encodeXML].
type sendResult struct {
	MessageID                    string `json:"MessageId,omitempty" xml:"MessageId,omitempty"`
	MD5OfMessageBody             string `json:",omitempty" xml:",omitempty"`
	MD5OfMessageAttributes       string `json:",omitempty" xml:",omitempty"`
	MD5OfMessageSystemAttributes string `json:",omitempty" xml:",omitempty"`
	SequenceNumber               string `json:",omitempty" xml:",omitempty"`
}

func (h *Handler) sendMessage(ctx context.Context, req *request) (result, error) {
	q, err := h.recentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	if q.fifo && req.MessageGroupID == nil {
		return nil, missing("MessageGroupId")
	}
	if err := checkFIFOParameters(q, &req.entry); err != nil {
		return nil, err
	}
	outcomes, err := send(ctx, q, req.sender, []entry{req.entry})
	if err != nil {
		return nil, err
	}
	return &outcomes[0].sent, outcomes[0].err
}

func (h *Handler) sendMessageBatch(ctx context.Context, req *request) (result, error) {
	q, err := h.batchQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	total := 0
	for i := range req.Entries {
		// AWS refuses the whole batch for these faults, and single entries for all others.
		if err := checkFIFOParameters(q, &req.Entries[i]); err != nil {
			return nil, err
		}
		total += req.Entries[i].size()
	}
	if total > maxMessageBytes {
		return nil, batchTooLong.with("Batch requests cannot be longer than %d bytes. You have sent %d bytes.", maxMessageBytes, total)
	}
	outcomes, err := send(ctx, q, req.sender, req.Entries)
	return batchResultOf(req, outcomes), err
}

func (e *entry) size() int { return len(e.MessageBody) + e.MessageAttributes.size() }

func checkFIFOParameters(q *sqsQueue, e *entry) error {
	switch {
	case q.fifo && e.MessageGroupID == nil:
		return invalidValue.with("The request must contain the parameter MessageGroupId.")
	case q.fifo && e.MessageDeduplicationID == nil && !q.contentDeduplication:
		return invalidValue.with("The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly")
	}
	return nil
}

// send stores the valid entries, in one commit.
func send(ctx context.Context, q *sqsQueue, sender string, entries []entry) ([]outcome, error) {
	outcomes := make([]outcome, len(entries))
	msgs, results := make([]queue.Outgoing, 0, len(entries)), make([]*sendResult, 0, len(entries))
	for i := range entries {
		e, o := &entries[i], &outcomes[i]
		var msg queue.Outgoing
		if msg, o.err = outgoing(q, sender, e); o.err == nil {
			o.sent = sendResult{
				MessageID:                    msg.Headers[idHeader],
				MD5OfMessageBody:             md5Hex([]byte(e.MessageBody)),
				MD5OfMessageAttributes:       e.MessageAttributes.digest(),
				MD5OfMessageSystemAttributes: e.MessageSystemAttributes.digest(),
			}
			msgs, results = append(msgs, msg), append(results, &o.sent)
		}
	}
	if len(msgs) == 0 {
		return outcomes, nil
	}
	sent, err := q.SendKeyed(ctx, msgs...)
	if err != nil || !q.fifo {
		return outcomes, err
	}
	for i, s := range sent {
		if results[i].SequenceNumber = sequenceNumber(s.ID); !s.Duplicate {
			continue
		}
		// A duplicate gets the first message's ID, for as long as that message is there to tell it.
		if first, err := q.Get(ctx, s.ID); err == nil {
			results[i].MessageID = messageID(q, &first)
		} else if !errors.Is(err, queue.ErrNoMessage) {
			return nil, err
		}
	}
	return outcomes, nil
}

func (e *entry) checkMessage(q *sqsQueue) error {
	const wrongType = "The request include parameter that is not valid for this queue type"
	switch {
	case e.MessageBody == "":
		return missing("MessageBody")
	case e.size() > q.maxSize:
		return invalidValue.with("One or more parameters are invalid. Reason: Message must be shorter than %d bytes.", q.maxSize)
	case !isText(e.MessageBody):
		return invalidContents.with("Invalid characters found. Valid unicode characters are #x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF")
	case q.fifo && e.DelaySeconds != "" && e.DelaySeconds != "0":
		return invalid("DelaySeconds", string(e.DelaySeconds), wrongType)
	case !q.fifo && e.MessageDeduplicationID != nil:
		return invalid("MessageDeduplicationId", *e.MessageDeduplicationID, wrongType)
	}
	for name, a := range e.MessageSystemAttributes {
		if name != traceAttribute || a.DataType != "String" {
			return invalidValue.with("Message system attribute '%.256s' is invalid. The only one is %s, of type String.", name, traceAttribute)
		}
	}
	return cmp.Or(
		checkToken("MessageGroupId", e.MessageGroupID), checkToken("MessageDeduplicationId", e.MessageDeduplicationID),
		e.MessageAttributes.check(), e.MessageSystemAttributes.check(),
	)
}

// outgoing validates an entry, and converts it.
func outgoing(q *sqsQueue, sender string, e *entry) (msg queue.Outgoing, _ error) {
	delay, err := e.DelaySeconds.within("DelaySeconds", 0, maxDelay, q.delay)
	if err := cmp.Or(err, e.checkMessage(q)); err != nil {
		return msg, err
	}
	msg = queue.Outgoing{Body: []byte(e.MessageBody), Delay: seconds(delay), Headers: map[string]string{idHeader: randomUUID()}}
	addAttributeHeaders(msg.Headers, e.MessageAttributes)
	if sender != "" {
		msg.Headers[senderHeader] = sender
	}
	if trace, ok := e.MessageSystemAttributes[traceAttribute]; ok {
		msg.Headers[traceHeader] = trace.StringValue
	}
	if q.fifo {
		msg.Delay, msg.Group, msg.Key, msg.KeyWindow = seconds(q.delay), *e.MessageGroupID, deduplicationKey(q, e), deduplicationWindow
	} else if e.MessageGroupID != nil {
		msg.Headers[groupHeader] = *e.MessageGroupID
	}
	if marker, ok := e.MessageAttributes[encodingAttribute]; ok {
		// Only the one spelling of the bytes is taken, so that an SQS receiver gets the text that was sent.
		msg.Body, err = base64.StdEncoding.DecodeString(e.MessageBody)
		if err != nil || marker.DataType != base64Marker.DataType || marker.StringValue != base64Marker.StringValue || base64.StdEncoding.EncodeToString(msg.Body) != e.MessageBody {
			return msg, invalidValue.with("The message attribute %s must be the String base64, and the body then padded base64 on one line.", encodingAttribute)
		}
		delete(msg.Headers, encodingAttribute)
		msg.Headers[base64Header] = "true"
	}
	if n, most := headerBytes(msg.Headers), limits.Headers-deadLetterRoom; n > most {
		return msg, invalidValue.with("The message attributes take %d bytes in the store, which has room for %d.", n, most)
	}
	return msg, nil
}

func deduplicationKey(q *sqsQueue, e *entry) (key string) {
	if q.deduplicatesByGroup {
		key = groupKeyPrefix(*e.MessageGroupID)
	}
	if e.MessageDeduplicationID != nil {
		return key + *e.MessageDeduplicationID
	}
	return fmt.Sprintf("%s%x", key, sha256.Sum256([]byte(e.MessageBody)))
}
