package sqsname

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyAValidRedrivePolicyHasATarget(t *testing.T) {
	const arn = `"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:Jobs-dlq"`
	for text, flaw := range map[string]string{
		`{` + arn + `,"maxReceiveCount":3}`:                 "",
		`{` + arn + `,"maxReceiveCount":"1000"}`:            "",
		`{` + arn + `,"maxReceiveCount":1001}`:              "maxReceiveCount",
		`{` + arn + `,"maxReceiveCount":0}`:                 "maxReceiveCount",
		`{` + arn + `}`:                                     "maxReceiveCount",
		`{"deadLetterTargetArn":"dlq","maxReceiveCount":3}`: "ARN",
		``: "JSON",
	} {
		want := ""
		if flaw == "" {
			want = Stored("Jobs-dlq")
		}
		if policy, reason := ParseRedrivePolicy(text); (policy == nil) != (flaw != "") || !strings.Contains(reason, flaw) {
			t.Errorf("%s gave %+v and the reason %q", text, policy, reason)
		}
		if got := RedriveTarget(map[string]string{"sqs.attribute.RedrivePolicy": text}); got != want {
			t.Errorf("%s has the target %q, want %q", text, got, want)
		}
	}
}

func TestThePolicysQueueIsChosenOnlyIfItAloneExists(t *testing.T) {
	for existing, want := range map[string]string{"": "q_dead", "q_dead": "q_dead", "q_dead dlq": "q_dead", "dlq": "dlq"} {
		exists := func(name string) bool { return slices.Contains(strings.Fields(existing), name) }
		if got := DeadLetterQueue("q", "dlq", exists); got != want {
			t.Errorf("with the queues %q the choice is %s, want %s", existing, got, want)
		}
	}
}
