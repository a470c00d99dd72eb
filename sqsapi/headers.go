package sqsapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

// A message attribute is stored as the header of the same name. These headers hold the rest of
// what SQS knows of a message. An attribute's name cannot have a colon, so none clashes with them.
const (
	idHeader     = "sqs:id"
	senderHeader = "sqs:sender"
	traceHeader  = "sqs:trace"
	// groupHeader has the MessageGroupId on a standard queue, where it must not order messages.
	groupHeader = "sqs:group"
	// base64Header says that the sender gave the body in base64.
	base64Header = "sqs:base64"
	// typePrefix and an attribute's name have its data type, unless that is String.
	typePrefix = "sqs:type:"
	// escapePrefix comes before the name of an attribute that would be a reserved header.
	escapePrefix = "sqs:name:"

	// A dead letter has the time that it was first sent, and the SQS name of its source.
	sentHeader   = "sqs:sent"
	sourceHeader = "sqs:source"
	// deadLetterRoom is kept free for those two.
	deadLetterRoom = 256
)

// encodingAttribute, with the value base64, marks a body that is binary on the Go side.
const encodingAttribute = "oneq.encoding"

var base64Marker = messageAttribute{DataType: "String", StringValue: "base64"}

func addAttributeHeaders(headers map[string]string, attributes messageAttributes) {
	for name, a := range attributes {
		key, value := name, a.StringValue
		if strings.HasPrefix(name, limits.ReservedPrefix) {
			key = escapePrefix + name
		}
		if a.isBinary() {
			value = base64.StdEncoding.EncodeToString(a.BinaryValue)
		}
		if headers[key] = value; a.DataType != "String" {
			headers[typePrefix+name] = a.DataType
		}
	}
}

// attributesIn returns the headers that the patterns select and that SQS can express.
func attributesIn(headers map[string]string, patterns []string) messageAttributes {
	if len(patterns) == 0 {
		return nil
	}
	attributes := messageAttributes{}
	for key, value := range headers {
		name := strings.TrimPrefix(key, escapePrefix)
		if name == encodingAttribute || !isAttributeName(name) || !isAskedFor(name, patterns) {
			continue
		}
		a := messageAttribute{DataType: cmp.Or(headers[typePrefix+name], "String"), StringValue: value}
		if a.isBinary() {
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
				a.StringValue, a.BinaryValue = "", decoded
			}
		}
		if a.check(name) == nil {
			attributes[name] = a
		}
	}
	return attributes
}

func headerBytes(headers map[string]string) (n int) {
	for key, value := range headers {
		n += len(key) + len(value)
	}
	return n
}

// messageID returns the ID that a message was given when it was sent. For one from Go it
// derives an ID that is the same on every server.
func messageID(q *sqsQueue, m *queue.Message) string {
	if id := m.Headers[idHeader]; isShortID(id) {
		return id
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", q.Name(), m.ID, m.EnqueuedAt.UnixMilli()))
	return uuidOf([16]byte(sum[:]))
}

func sentTimestamp(m *queue.Message) string {
	if sent := m.Headers[sentHeader]; sent != "" && m.Failure != nil {
		return sent
	}
	return strconv.FormatInt(m.EnqueuedAt.UnixMilli(), 10)
}

// receiveCount includes a dead letter's receives in its source.
func receiveCount(m *queue.Message) int {
	if m.Failure != nil {
		return m.Failure.Attempts + m.ReadCount
	}
	return m.ReadCount
}

func sequenceNumber(id int64) string { return fmt.Sprintf("%020d", id) }

// groupKeyPrefix starts the keys of a queue that deduplicates within each group. It is a hash,
// since a group and a deduplication ID together may be too long for a key.
func groupKeyPrefix(group string) string {
	sum := sha256.Sum256([]byte(group))
	return fmt.Sprintf("%x ", sum[:16])
}
