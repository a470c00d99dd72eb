package sqsname

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/oneq-go/queue"
)

// AttributePrefix starts the keys of a queue's metadata that hold its SQS attributes.
const AttributePrefix = "sqs.attribute."

const longestARN = 256

// RedrivePolicy is the SQS attribute that gives a queue a dead-letter queue. Its JSON is the attribute's normal form.
type RedrivePolicy struct {
	TargetARN   string `json:"deadLetterTargetArn"`
	MaxReceives int    `json:"maxReceiveCount"`
	// Target is the SQS name in TargetARN.
	Target string `json:"-"`
}

// ParseRedrivePolicy returns the policy in a text, or else nil and the reason to give an SQS client.
func ParseRedrivePolicy(text string) (_ *RedrivePolicy, reason string) {
	var given struct {
		DeadLetterTargetARN string
		MaxReceiveCount     json.RawMessage
	}
	if json.Unmarshal([]byte(text), &given) != nil {
		return nil, "Redrive policy is not a valid JSON map"
	}
	target, ok := InARN(given.DeadLetterTargetARN)
	if !ok || len(given.DeadLetterTargetARN) > longestARN {
		return nil, "deadLetterTargetArn must be the ARN of a queue"
	}
	// Some clients send the number in quotes.
	most, err := strconv.Atoi(string(bytes.Trim(given.MaxReceiveCount, `"`)))
	if err != nil || most < 1 || most > 1000 {
		return nil, "maxReceiveCount must be from 1 to 1000"
	}
	return &RedrivePolicy{TargetARN: given.DeadLetterTargetARN, MaxReceives: most, Target: target}, ""
}

// RedriveTarget returns the stored name of the dead-letter queue in a queue's redrive policy, or an
// empty string if its metadata has no valid policy.
func RedriveTarget(metadata map[string]string) string {
	if policy, _ := ParseRedrivePolicy(metadata[AttributePrefix+"RedrivePolicy"]); policy != nil {
		return Stored(policy.Target)
	}
	return ""
}

// DeadLetterQueue returns the queue in which to look for a queue's dead letters, given its
// [RedriveTarget]. That is the default dead-letter queue, unless only the target exists.
func DeadLetterQueue(name, target string, exists func(name string) bool) string {
	byDefault := queue.DeadLetterName(name)
	if target != "" && !exists(byDefault) && exists(target) {
		return target
	}
	return byDefault
}
