package sqsapi

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// form is the parameters of a Query request. A key is a path with dots, in which a number
// counts the members of a list or map, as in MessageAttribute.1.Value.DataType.
type form []param

type param struct{ key, value string }

func parseForm(text string) (form, error) {
	n := strings.Count(text, "&") + 1
	if n > maxValues {
		return nil, tooManyValues()
	}
	f := make(form, 0, n)
	for pair := range strings.SplitSeq(text, "&") {
		if pair == "" {
			continue
		}
		key, value, _ := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(key)
		value, valueErr := url.QueryUnescape(value)
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return nil, malformedQuery.with("The request is not a form: %v.", err)
		}
		f = append(f, param{key, value})
	}
	return f, nil
}

func (f form) optional(key string) *string {
	for i := range f {
		if f[i].key == key {
			return &f[i].value
		}
	}
	return nil
}

func (f form) text(key string) string {
	if value := f.optional(key); value != nil {
		return *value
	}
	return ""
}

// members returns those of a list or map, in the order of their numbers, with their keys' prefixes
// removed. A lone member may have no number.
func (f form) members(name string) []form {
	var byNumber map[int]form
	for _, p := range f {
		rest, ok := strings.CutPrefix(p.key, name)
		// The bare name with no value stands for an empty list.
		if !ok || rest == "" && p.value == "" || rest != "" && rest[0] != '.' {
			continue
		}
		rest = strings.TrimPrefix(rest, ".")
		first, key, _ := strings.Cut(rest, ".")
		number, err := strconv.Atoi(first)
		if err != nil {
			number, key = 0, rest
		}
		if byNumber == nil {
			byNumber = map[int]form{}
		}
		byNumber[number] = append(byNumber[number], param{key, p.value})
	}
	if byNumber == nil {
		return nil
	}
	var members []form
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		members = append(members, byNumber[number])
	}
	return members
}

func (f form) list(name string) (values []string) {
	for _, m := range f.members(name) {
		values = append(values, m.text(""))
	}
	return values
}

func (f form) pairs(name, keyName string) map[string]string {
	members := f.members(name)
	if members == nil {
		return nil
	}
	pairs := map[string]string{}
	for _, m := range members {
		pairs[m.text(keyName)] = m.text("Value")
	}
	return pairs
}

func (f form) messageAttributes(name string) (messageAttributes, error) {
	members := f.members(name)
	if members == nil {
		return nil, nil
	}
	attributes := messageAttributes{}
	for _, m := range members {
		key := m.text("Name")
		binary, err := base64.StdEncoding.DecodeString(m.text("Value.BinaryValue"))
		if err != nil {
			return nil, invalidValue.with("The binary value of the message attribute '%.256s' is not base64.", key)
		}
		if _, repeated := attributes[key]; repeated {
			return nil, invalidValue.with("Message attribute name '%.256s' already exists.", key)
		}
		attributes[key] = messageAttribute{
			DataType: m.text("Value.DataType"), StringValue: m.text("Value.StringValue"), BinaryValue: binary,
			StringListValues: m.list("Value.StringListValue"), BinaryListValues: m.list("Value.BinaryListValue"),
		}
	}
	return attributes, nil
}

func (f form) entry() (entry, error) {
	user, userErr := f.messageAttributes("MessageAttribute")
	system, systemErr := f.messageAttributes("MessageSystemAttribute")
	return entry{
		ID:                      f.text("Id"),
		MessageBody:             f.text("MessageBody"),
		DelaySeconds:            integer(f.text("DelaySeconds")),
		MessageAttributes:       user,
		MessageSystemAttributes: system,
		MessageDeduplicationID:  f.optional("MessageDeduplicationId"),
		MessageGroupID:          f.optional("MessageGroupId"),
		ReceiptHandle:           f.text("ReceiptHandle"),
		VisibilityTimeout:       integer(f.text("VisibilityTimeout")),
	}, cmp.Or(userErr, systemErr)
}

func (p *parameters) parseQuery(f form) (err error) {
	*p = parameters{
		QueueURL:                     f.text("QueueUrl"),
		QueueName:                    f.text("QueueName"),
		QueueNamePrefix:              f.text("QueueNamePrefix"),
		Attributes:                   f.pairs("Attribute", "Name"),
		Tags:                         f.pairs("Tag", "Key"),
		AttributeNames:               f.list("AttributeName"),
		TagKeys:                      f.list("TagKey"),
		NextToken:                    f.text("NextToken"),
		MaxResults:                   integer(f.text("MaxResults")),
		MessageAttributeNames:        f.list("MessageAttributeName"),
		MessageSystemAttributeNames:  f.list("MessageSystemAttributeName"),
		MaxNumberOfMessages:          integer(f.text("MaxNumberOfMessages")),
		WaitTimeSeconds:              integer(f.text("WaitTimeSeconds")),
		ReceiveRequestAttemptID:      f.optional("ReceiveRequestAttemptId"),
		Label:                        f.text("Label"),
		AWSAccountIDs:                f.list("AWSAccountId"),
		Actions:                      f.list("ActionName"),
		SourceARN:                    f.text("SourceArn"),
		DestinationARN:               f.text("DestinationArn"),
		TaskHandle:                   f.text("TaskHandle"),
		MaxNumberOfMessagesPerSecond: integer(f.text("MaxNumberOfMessagesPerSecond")),
	}
	if p.entry, err = f.entry(); err != nil {
		return err
	}
	if action := f.text("Action"); strings.HasSuffix(action, "Batch") {
		for _, m := range f.members(action + "RequestEntry") {
			e, err := m.entry()
			if err != nil {
				return err
			}
			p.Entries = append(p.Entries, e)
		}
	}
	return nil
}
