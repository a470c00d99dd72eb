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
)

type receiveResult struct {
	Messages []message `json:",omitempty"`
}

// message lists its fields for XML in [receiveResult.encodeXML].
type message struct {
	MessageID              string `json:"MessageId"`
	ReceiptHandle          string
	MD5OfBody              string
	Body                   string
	Attributes             attributeMap      `json:",omitempty"`
	MD5OfMessageAttributes string            `json:",omitempty"`
	MessageAttributes      messageAttributes `json:",omitempty"`
}

func (h *Handler) receiveMessage(ctx context.Context, req *request) (result, error) {
	q, err := h.recentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	most, mostErr := req.MaxNumberOfMessages.within("MaxNumberOfMessages", 1, maxBatch, 1)
	visibility, visibilityErr := req.VisibilityTimeout.within("VisibilityTimeout", 0, maxVisibility, q.visibility)
	wait, waitErr := req.WaitTimeSeconds.within("WaitTimeSeconds", 0, maxWait, q.wait)
	if err := cmp.Or(mostErr, visibilityErr, waitErr, checkToken("ReceiveRequestAttemptId", req.ReceiveRequestAttemptID)); err != nil {
		return nil, err
	}
	// A Read cannot leave its messages visible, so for a timeout of zero they are released afterwards.
	opts := queue.ReadOptions{Max: most, Visibility: seconds(max(1, visibility)), Wait: seconds(wait)}
	msgs, err := h.read(ctx, q, opts)
	if err == nil && visibility == 0 {
		err = release(ctx, q, msgs)
	}
	if err != nil {
		return nil, err
	}
	res := &receiveResult{make([]message, len(msgs))}
	asked := slices.Concat(req.AttributeNames, req.MessageSystemAttributeNames)
	for i := range msgs {
		res.Messages[i] = received(q, &msgs[i], req.MessageAttributeNames)
		if len(asked) > 0 {
			res.Messages[i].Attributes = h.systemAttributes(q, &msgs[i], opts.Visibility, asked)
		}
	}
	return res, nil
}

// read returns messages to deliver, under the queue's redrive policy.
func (h *Handler) read(ctx context.Context, q *sqsQueue, opts queue.ReadOptions) ([]queue.Message, error) {
	// Behind a long run of dead letters, give up before the client's own timeout would.
	const patience = 2 * time.Second
	for waitUntil := time.Now().Add(opts.Wait); ; opts.Wait = max(0, time.Until(waitUntil)) {
		msgs, err := h.readUntilClosed(ctx, q, opts)
		if len(msgs) == 0 || q.redrive == nil {
			return msgs, err
		}
		if msgs, err = h.withoutExhausted(ctx, q, msgs); len(msgs) > 0 || err != nil || time.Since(waitUntil) > patience {
			return msgs, err
		}
	}
}

// readUntilClosed is a Read whose wait ends, with no error, when the handler is closed.
func (h *Handler) readUntilClosed(ctx context.Context, q *sqsQueue, opts queue.ReadOptions) ([]queue.Message, error) {
	if opts.Wait == 0 {
		return q.Read(ctx, opts)
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.open, cancel)()
	msgs, err := q.Read(waiting, opts)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return nil, nil
	}
	return msgs, err
}

func release(ctx context.Context, q *sqsQueue, msgs []queue.Message) error {
	receipts := make([]queue.Receipt, len(msgs))
	for i := range msgs {
		receipts[i] = msgs[i].Receipt
	}
	_, err := staleIn(q.SetVisibility(ctx, 0, receipts...))
	return err
}

func received(q *sqsQueue, m *queue.Message, attributePatterns []string) message {
	out := message{
		MessageID: messageID(q, m), ReceiptHandle: receiptHandle{m.Receipt, m.ID}.String(),
		Body: string(m.Body), MessageAttributes: attributesIn(m.Headers, attributePatterns),
	}
	body := m.Body
	if m.Headers[base64Header] != "" || !isText(out.Body) {
		body = base64.StdEncoding.AppendEncode(nil, body)
		out.Body = string(body)
		// The marker is sent unasked, since the body cannot be understood without it.
		marked := messageAttributes{encodingAttribute: base64Marker}
		maps.Copy(marked, out.MessageAttributes)
		out.MessageAttributes = marked
	}
	out.MD5OfBody, out.MD5OfMessageAttributes = md5Hex(body), out.MessageAttributes.digest()
	return out
}

// systemAttributes returns those that are asked for, of a message that was just read with this visibility.
func (h *Handler) systemAttributes(q *sqsQueue, m *queue.Message, visibility time.Duration, asked []string) attributeMap {
	attributes := attributeMap{
		"SenderId":                cmp.Or(m.Headers[senderHeader], h.opts.Account),
		"SentTimestamp":           sentTimestamp(m),
		"ApproximateReceiveCount": strconv.Itoa(receiveCount(m)),
		// No store keeps the time of the first read, so this is that of the present one.
		"ApproximateFirstReceiveTimestamp": strconv.FormatInt(m.VisibleAt.Add(-visibility).UnixMilli(), 10),
		"MessageGroupId":                   cmp.Or(m.Group, m.Headers[groupHeader]),
		traceAttribute:                     m.Headers[traceHeader],
	}
	if q.fifo {
		attributes["SequenceNumber"] = sequenceNumber(m.ID)
		attributes["MessageDeduplicationId"] = cmp.Or(strings.TrimPrefix(m.Key, groupKeyPrefix(m.Group)), messageID(q, m))
	}
	if m.Failure != nil {
		attributes["DeadLetterQueueSourceArn"] = h.arnOf(cmp.Or(m.Headers[sourceHeader], m.Failure.Queue))
	}
	all := slices.Contains(asked, "All")
	maps.DeleteFunc(attributes, func(name, value string) bool { return value == "" || !all && !slices.Contains(asked, name) })
	return attributes
}
