package sqsapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

const (
	// maxMessageBytes limits a message, and a batch.
	maxMessageBytes = 1 << 20
	// maxRequestBytes allows for JSON's escapes, which can make a message six times as long.
	maxRequestBytes = 6*maxMessageBytes + 256<<10
	// maxValues bounds what parsing allocates. A full batch has about 400 values.
	maxValues = 2000

	targetHeader = "X-Amz-Target"
)

// request is one call, in either protocol.
type request struct {
	http   *http.Request
	isJSON bool
	id     string
	action string
	// sender is the access key ID, if the signature was checked.
	sender string

	parameters
}

// parameters are those of all actions. JSON's names match the fields' but for case.
type parameters struct {
	// entry has the parameters that the actions on one message share with a batch's entries.
	entry
	Entries []entry

	QueueURL, QueueName, QueueNamePrefix string
	Attributes, Tags                     map[string]string
	AttributeNames, TagKeys              []string
	NextToken                            string
	MaxResults                           integer

	MessageAttributeNames, MessageSystemAttributeNames []string
	MaxNumberOfMessages, WaitTimeSeconds               integer
	ReceiveRequestAttemptID                            *string

	Label                  string
	AWSAccountIDs, Actions []string

	SourceARN, DestinationARN, TaskHandle string
	MaxNumberOfMessagesPerSecond          integer
}

type entry struct {
	ID string

	MessageBody                                string
	DelaySeconds                               integer
	MessageAttributes, MessageSystemAttributes messageAttributes
	MessageDeduplicationID, MessageGroupID     *string

	ReceiptHandle     string
	VisibilityTimeout integer
}

// integer is a number as it was sent, and is empty if it was not. It is checked where it is used,
// so that an error can name the parameter.
type integer string

// UnmarshalJSON also takes a number in quotes, which some clients send.
func (n *integer) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*n = integer(bytes.Trim(text, `"`))
	}
	return nil
}

// within returns the number, or fallback if there is none.
func (n integer) within(parameter string, least, most, fallback int) (int, error) {
	if n == "" {
		return fallback, nil
	}
	value, err := strconv.Atoi(string(n))
	if err != nil || value < least || value > most {
		return 0, invalid(parameter, string(n), fmt.Sprintf("Must be between %d and %d, if provided", least, most))
	}
	return value, nil
}

func usesJSON(r *http.Request) bool { return r.Header.Get(targetHeader) != "" }

func readBody(w http.ResponseWriter, r *http.Request, body *buffer) error {
	tooLarge := func() error {
		return requestTooLarge.with("The request is too long. A message, or a batch, must be shorter than %d bytes.", maxMessageBytes)
	}
	if r.ContentLength > maxRequestBytes {
		return tooLarge()
	}
	// Content-Length is only a claim, so it reserves little memory.
	body.Grow(int(min(max(0, r.ContentLength), maxReusedBytes)) + bytes.MinRead)
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge()
	} else if err != nil {
		return malformedJSON.with("The request's body is incomplete.")
	}
	return nil
}

// parse keeps no reference to body.
func (req *request) parse(body []byte) error {
	if req.isJSON {
		req.action = strings.TrimPrefix(req.http.Header.Get(targetHeader), "AmazonSQS.")
		return req.parseJSON(body)
	}
	text := string(body)
	if query := req.http.URL.RawQuery; query != "" {
		text = query + "&" + text
	}
	f, err := parseForm(text)
	if err != nil {
		return err
	}
	req.action = f.text("Action")
	return req.parseQuery(f)
}

// queueName returns the last part of QueueUrl, or else of the request's path. The host and the
// account are ignored, because clients behind proxies, and frameworks, build their own URLs.
func (req *request) queueName() (string, error) {
	path := strings.TrimRight(cmp.Or(req.QueueURL, req.http.URL.Path), "/")
	if path == "" {
		return "", missing("QueueUrl")
	}
	return path[strings.LastIndexByte(path, '/')+1:], nil
}
