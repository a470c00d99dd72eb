package cli

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
	"github.com/oneq-go/queue/sqsapi"
)

// withRedrivePolicy returns a store in which an SQS client has made jobs and its dead-letter queue, jobs-dlq.
func withRedrivePolicy(t *testing.T) *store {
	s := newStore(t)
	c := queue.New(s)
	defer c.Close()
	h := sqsapi.New(c, sqsapi.Options{})
	defer h.Close()
	policy := url.QueryEscape(`{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:jobs-dlq","maxReceiveCount":1}`)
	for _, query := range []string{"jobs-dlq", "jobs&Attribute.1.Name=RedrivePolicy&Attribute.1.Value=" + policy} {
		r, w := httptest.NewRequest(http.MethodGet, "http://localhost/?Action=CreateQueue&QueueName="+query, nil), httptest.NewRecorder()
		r.RemoteAddr = "127.0.0.1:50000"
		if h.ServeHTTP(w, r); w.Code != http.StatusOK {
			t.Fatal(w.Body)
		}
	}
	return s
}

func TestTheErrorForAnSQSNameGivesTheStoredName(t *testing.T) {
	s := withRedrivePolicy(t)
	hint := "jobs-dlq is an SQS name: use the stored name, " + sqsname.Stored("jobs-dlq")
	s.start("peek", "jobs-dlq").exits(exitUsage).notes(hint)
	s.start("send", "jobs-dlq", "a").exits(exitUsage).notes(hint)
	s.start("redrive", "jobs", "--dead-letter=jobs-dlq").exits(exitUsage).notes(hint)
	if c := s.start("peek", "no-such").exits(exitUsage); strings.Contains(c.stderr.String(), "SQS") {
		c.fatalf("want no hint for a queue that does not exist")
	}
}

func TestRedriveFollowsAnSQSRedrivePolicy(t *testing.T) {
	s, dead := withRedrivePolicy(t), sqsname.Stored("jobs-dlq")
	s.fill(dead, "a")
	s.run("redrive", "jobs").prints("redrove 1 message from " + dead + " to jobs")
	s.fill("jobs_dead", "b")
	s.run("redrive", "jobs").prints("redrove 1 message from jobs_dead to jobs").notes("run oneq redrive jobs --dead-letter " + dead)
	s.wantBodies("jobs", "a", "b")
}
