package sqsapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// The tests that use AWS's clients, and real stores, are in the module in sdktest.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newHandler returns a handler on a store that has the queue q.
func newHandler(tb testing.TB, d driver.Driver, opts Options) *Handler {
	c := queue.New(d)
	storetest.Must(c.Create(tb.Context(), "q"))(tb)
	h := New(c, opts)
	tb.Cleanup(func() {
		h.Close()
		storetest.OK(tb, c.Close())
	})
	return h
}

// post returns a request from this machine. With a target it is in JSON, and otherwise in Query.
func post(path, target, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:9324"+path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:50000"
	if target != "" {
		r.Header.Set(targetHeader, "AmazonSQS."+target)
	}
	return r
}

func changed(r *http.Request, change func(*http.Request)) *http.Request {
	change(r)
	return r
}

func answer(h *Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func answers(t *testing.T, h *Handler, r *http.Request, status int, text string) string {
	t.Helper()
	w := answer(h, r)
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Errorf("got %d %.400s, want %d and %q", w.Code, w.Body, status, text)
	}
	return w.Body.String()
}

func TestWithoutKeysOnlyLocalProgramsAreServed(t *testing.T) {
	h := newHandler(t, memory.New(), Options{Hosts: []string{"queues.test"}})
	list := func(change func(*http.Request)) *http.Request {
		return changed(post("/", "", "Action=ListQueues"), change)
	}
	answers(t, h, list(func(r *http.Request) { r.Host, r.RemoteAddr = "queues.test:80", "[::1]:1" }), 200, "http://queues.test:80/000000000000/q<")
	answers(t, h, list(func(r *http.Request) { r.Header.Set("X-Forwarded-Proto", "https") }), 200, "https://127.0.0.1:9324/")
	for _, change := range []func(*http.Request){
		func(r *http.Request) { r.RemoteAddr = "192.0.2.1:50000" },
		func(r *http.Request) { r.Host = "rebound.test:9324" },
		func(r *http.Request) { r.Header.Set("Origin", "http://page.test") },
		func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") },
	} {
		answers(t, h, list(change), 403, "<Code>AccessDenied</Code>")
	}
}

func TestTheQueueComesFromItsURLOrThePath(t *testing.T) {
	h := newHandler(t, memory.New(), Options{})
	const send = "Action=SendMessage&MessageBody=x"
	for _, r := range []*http.Request{
		post("/000000000000/q", "", send),
		post("/queue/q/", "", send),
		post("/other", "", send+"&QueueUrl=https://elsewhere.test/1/q/"),
		post("/", "", send+"&QueueUrl=q"),
		changed(post("/1/q?"+send, "", ""), func(r *http.Request) { r.Method = http.MethodGet }),
		post("/1/q", "SendMessage", `{"MessageBody":"x","DelaySeconds":"0"}`),
	} {
		answers(t, h, r, 200, "9dd4e461268c8034f5c8564e155c67a6")
	}
	answers(t, h, post("/", "", send), 400, "parameter QueueUrl")
}

func TestRepliesLeaveOutWhatIsEmpty(t *testing.T) {
	h := newHandler(t, memory.New(), Options{})
	for _, r := range []*http.Request{
		post("/q", "", "Action=SendMessage&MessageBody=x"),
		post("/q", "SendMessage", `{"MessageBody":"x","MessageAttributes":{}}`),
		post("/q", "", "Action=ReceiveMessage&MessageAttributeName.1=All&AttributeName=Other"),
		post("/q", "ReceiveMessage", `{"MessageAttributeNames":["All"],"AttributeNames":["Other"]}`),
	} {
		if body := answers(t, h, r, 200, "MessageId"); strings.Contains(body, "Attribute") {
			t.Errorf("%s names attributes", body)
		}
	}
	answers(t, h, post("/q", "ReceiveMessage", ""), 200, "{}")
}

func TestMalformedRequestsGetAWSErrors(t *testing.T) {
	h := newHandler(t, memory.New(), Options{})
	unread := func(r *http.Request) { r.Body = io.NopCloser(iotest.ErrReader(errors.New("broken"))) }
	for _, test := range []struct {
		status int
		text   string
		r      *http.Request
	}{
		{404, "MissingAction", post("/q", "", "")},
		{400, "The action &lt;b&gt; is not valid", post("/q", "", "Action=<b>")},
		{400, "#InvalidAction", post("/q", "Publish", "{}")},
		{405, "InvalidAction", changed(post("/q", "", ""), func(r *http.Request) { r.Method = http.MethodPut })},
		{400, "MalformedQueryString", post("/q", "", "Action=%zz")},
		{400, "#SerializationException", post("/q", "SendMessage", `{"MessageBody":`)},
		{400, "#SerializationException", post("/q", "SendMessage", `{"MessageBody":7}`)},
		{400, "incomplete", changed(post("/q", "SendMessage", "{}"), unread)},
		{400, "#InvalidMessageContents", post("/q", "SendMessage", `{"MessageBody":"\ud83d!"}`)},
		{400, "#InvalidMessageContents", post("/q", "SendMessage", "{\"MessageBody\":\"\xff\"}")},
		{400, "InvalidMessageContents", post("/q", "", "Action=SendMessage&MessageBody=%ff")},
		{400, "parameter DelaySeconds", post("/q", "SendMessage", `{"MessageBody":"x","DelaySeconds":1e99}`)},
		{400, "not base64", post("/q", "", "Action=SendMessage&MessageAttribute.1.Value.BinaryValue=!")},
		{400, "more than 2000", post("/q", "SendMessageBatch", `{"Entries":[`+strings.Repeat("{},", 3000)+"{}]}")},
		{400, "more than 2000", post("/q", "", strings.Repeat("a=b&", 3000))},
		{413, "too long", changed(post("/q", "", ""), func(r *http.Request) { unread(r); r.ContentLength = 1 << 40 })},
		{413, "too long", changed(post("/q", "", strings.Repeat("x", maxRequestBytes+1)), func(r *http.Request) { r.ContentLength = -1 })},
		{200, "MessageId", post("/q", "SendMessage", `{"MessageBody":"\\ud83d \ud83d\ude00 \"`+strings.Repeat(",", 3000)+`"}`)},
		{200, "MessageId", post("/q", "SendMessage", `{"MessageBody":"`+strings.Repeat(`\u003c`, maxMessageBytes)+`"}`)},
	} {
		answers(t, h, test.r, test.status, test.text)
	}
}

// watched counts the lookups of metadata, and fails sends once it is broken.
type watched struct {
	driver.Driver
	lookups atomic.Int64
	broken  atomic.Bool
}

func (w *watched) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if req.Name == "metadata" {
		w.lookups.Add(1)
	}
	return w.Driver.Peek(ctx, req)
}

func (w *watched) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	if w.broken.Load() {
		return driver.SendResult{}, errors.New("db.internal is down")
	}
	return w.Driver.Send(ctx, req)
}

func TestAStoresErrorIsLoggedAndNotShown(t *testing.T) {
	var log strings.Builder
	d := &watched{Driver: memory.New()}
	h := newHandler(t, d, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	d.broken.Store(true)
	body := answers(t, h, post("/q", "SendMessageBatch", `{"Entries":[{"Id":"a","MessageBody":"x"}]}`), 500, "#InternalFailure")
	if strings.Contains(body, "db.internal") || !strings.Contains(log.String(), "db.internal") {
		t.Errorf("replied %s and logged %s", body, &log)
	}
}

func TestAttributesAreLookedUpOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &watched{Driver: memory.New()}
		h := newHandler(t, d, Options{})
		send := func() *http.Request {
			return post("/q", "SendMessage", `{"MessageBody":"`+strings.Repeat("x", 2000)+`"}`)
		}
		for range 10 {
			answers(t, h, send(), 200, "MessageId")
		}
		if n := d.lookups.Load(); n != 1 {
			t.Errorf("%d lookups", n)
		}
		other := New(h.client, Options{})
		defer other.Close()
		answers(t, other, post("/q", "", "Action=SetQueueAttributes&Attribute.Name=MaximumMessageSize&Attribute.Value=1024"), 200, "")
		time.Sleep(attributesLast)
		answers(t, h, send(), 400, "shorter than 1024")
	})
}

func TestALongPollEndsOnTimeOrAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, memory.New(), Options{})
		time.AfterFunc(25*time.Second, h.Close)
		for _, want := range []time.Duration{20 * time.Second, 5 * time.Second} {
			began := time.Now()
			if answers(t, h, post("/q", "ReceiveMessage", `{"WaitTimeSeconds":20}`), 200, "{}"); time.Since(began) != want {
				t.Errorf("waited %v, want %v", time.Since(began), want)
			}
		}
	})
}

func TestAMessageThatCannotBecomeADeadLetterIsStillDelivered(t *testing.T) {
	for _, foreign := range []map[string]string{{"": "no key"}, {"long": strings.Repeat("x", 65<<10)}} {
		var log strings.Builder
		d := memory.New()
		h := newHandler(t, d, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		answers(t, h, post("/", "CreateQueue", `{"QueueName":"dead"}`), 200, "")
		answers(t, h, post("/q", "SetQueueAttributes", `{"Attributes":{"RedrivePolicy":"{\"deadLetterTargetArn\":\"arn:aws:sqs:r:1:dead\",\"maxReceiveCount\":1}"}}`), 200, "")
		storetest.Must(d.Send(t.Context(), driver.SendRequest{Queue: "q", Messages: []driver.Outgoing{{Body: []byte("foreign"), Headers: foreign}}}))(t)
		for range 2 {
			answers(t, h, post("/q", "ReceiveMessage", `{"VisibilityTimeout":0}`), 200, `"Body":"foreign"`)
		}
		if !strings.Contains(log.String(), "past maxReceiveCount") {
			t.Errorf("logged %q", &log)
		}
	}
}

func TestTheTaskOfACrashedServerIsContinuedAtItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, h := t.Context(), newHandler(t, memory.New(), Options{})
		dead := storetest.Must(h.client.Create(ctx, "q_dead"))(t)
		storetest.Must(dead.SendBatch(ctx, make([]queue.Outgoing, 201)))(t)
		crashed := moveTask{ID: "t", Status: running, Destination: "q", Rate: 10, ToMove: 200, Runner: "gone", LeaseEnd: time.Now().Add(taskLease)}
		storetest.OK(t, dead.EditMetadata(ctx, func(metadata map[string]string) error {
			metadata[moveTasksKey] = string(storetest.Must(json.Marshal([]moveTask{crashed}))(t))
			return nil
		}))
		for _, step := range []struct {
			after time.Duration
			moved int64
		}{{searchPause, 0}, {5 * time.Second, 50}, {time.Minute, 200}} {
			time.Sleep(step.after)
			if got := storetest.Must(h.client.Queue("q").Metrics(ctx))(t).Length; got != step.moved {
				t.Errorf("%d have moved, want %d", got, step.moved)
			}
		}
		answers(t, h, post("/", "ListMessageMoveTasks", `{"SourceArn":"arn:aws:sqs:r:1:q_dead"}`), 200, `"COMPLETED"`)
	})
}
