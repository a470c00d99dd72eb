package cli

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqsname"
)

func TestServeSQSShowsNamesAndEndsLongPolls(t *testing.T) {
	t.Setenv(sqsKeysVariable, "")
	s := newStore(t)
	c := s.start("serve", "--listen", "127.0.0.1:0", "--sqs", "127.0.0.1:0", "--sqs-account", "123456789012", "--sqs-region", "eu-west-1").await("the SQS API at")
	urls := regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindAllString(c.stderr.String(), -1)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	shows := func(address, want string) {
		res, err := client.Get(address)
		if err != nil {
			t.Error(err)
			return
		}
		defer res.Body.Close()
		if body, err := io.ReadAll(res.Body); err != nil || !strings.Contains(string(body), want) {
			t.Errorf("%s gave %.2000s and error %v, want %q", address, body, err, want)
		}
	}
	dashboard, sqs := urls[0], urls[1]
	shows(sqs+"?Action=CreateQueue&QueueName=Mail-Out", sqs+"123456789012/Mail-Out<")
	shows(sqs+"Mail-Out?Action=GetQueueAttributes&AttributeName.1=QueueArn", "arn:aws:sqs:eu-west-1:123456789012:Mail-Out<")
	shows(dashboard+"?name="+url.QueryEscape("Mail-O"), "SQS: Mail-Out")
	for _, command := range []string{"list", "metrics"} {
		s.run(command).await(sqsname.Stored("Mail-Out") + " (SQS: Mail-Out)")
		s.run(command, "--json").await(`"sqs_name":"Mail-Out"`)
	}

	// Send the signal once the poll has reached the store.
	arrived := make(chan struct{})
	announce := sync.OnceFunc(func() { close(arrived) })
	failOn(s, func(driver.ReadRequest) error { announce(); return nil })
	var poll sync.WaitGroup
	poll.Go(func() { shows(sqs+"Mail-Out?Action=ReceiveMessage&WaitTimeSeconds=20", "<ReceiveMessageResult></") })
	<-arrived
	c.interrupt().exits(0)
	poll.Wait()
}

func (s *store) Read(ctx context.Context, r driver.ReadRequest) (driver.ReadResult, error) {
	return guarded(ctx, s, r, s.Driver.Read)
}

func TestServeSQSRefusesBadSettings(t *testing.T) {
	s := newStore(t)
	for _, test := range []struct{ keys, flags, want string }{
		{"", "--sqs :0", "set $ONEQ_SQS_KEYS to ID:SECRET"},
		{"a:b,hunter2", "--sqs 127.0.0.1:0", "key 2 is not"},
		{"a:hunter2,a:c", "--sqs 127.0.0.1:0", "key 2 is not"},
		{"", "--sqs 9324", "--sqs takes HOST:PORT"},
		{"", "--sqs 127.0.0.1:0 --sqs-account 7", "12 digits"},
		{"", "--sqs 127.0.0.1:0 --sqs-region a:b", "--sqs-region takes"},
		{"", "--sqs-region eu-west-1", "needs an address"},
		{"", "--sqs 127.0.0.1:0 --read-only", "read-only"},
	} {
		t.Setenv(sqsKeysVariable, test.keys)
		c := s.start(strings.Fields("serve --listen 127.0.0.1:0 " + test.flags)...).exits(2).notes(test.want)
		if strings.Contains(c.stderr.String(), "hunter2") {
			t.Errorf("%s shows a secret", c.stderr.String())
		}
	}
}
