package sqsapi

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/oneq-go/queue/drivers/memory"
)

// checkReply serves a request on a new store. The reply must be well formed, and blame only the sender.
func checkReply(t *testing.T, r *http.Request) {
	h := newHandler(t, memory.New(), Options{Logger: slog.New(slog.DiscardHandler)})
	answer(h, post("/q", "SendMessage", `{"MessageBody":"x","MessageAttributes":{"a":{"DataType":"Binary","BinaryValue":"AA=="}}}`))
	h.Close() // So that no receive waits.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	w := answer(h, r.WithContext(ctx))
	wellFormed := json.Valid(w.Body.Bytes())
	if !usesJSON(r) {
		wellFormed = xml.Unmarshal(w.Body.Bytes(), new(struct{})) == nil
	}
	if w.Code >= http.StatusInternalServerError || !wellFormed {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func FuzzQueryRequest(f *testing.F) {
	for _, seed := range []string{
		"Action=SendMessage&MessageBody=a%20b&DelaySeconds=1&MessageAttribute.1.Name=n&MessageAttribute.1.Value.DataType=Number&MessageAttribute.1.Value.StringValue=1e3",
		"Action=SendMessageBatch&SendMessageBatchRequestEntry.1.Id=a&SendMessageBatchRequestEntry.1.MessageBody=x&SendMessageBatchRequestEntry.2.Id=b",
		"Action=ReceiveMessage&AttributeName.1=All&MessageAttributeName=.*&VisibilityTimeout=0",
		"Action=CreateQueue&QueueName=A.fifo&Attribute.1.Name=FifoQueue&Attribute.1.Value=true&Tag.Key=k&Tag.Value=v",
		"Action=ChangeMessageVisibility&ReceiptHandle=r1aaaa-1&VisibilityTimeout=5",
		"Action=AddPermission&Label=l&AWSAccountId.1=111111111111&ActionName.1=*",
		"Action=ListQueues&MaxResults=1&NextToken=YQ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) { checkReply(t, post("/q", "", body)) })
}

func FuzzJSONRequest(f *testing.F) {
	for action := range actions {
		f.Add(action, `{"QueueName":"n","Label":"l","TagKeys":["k"],"Tags":{"k":"v"},"SourceArn":"arn:aws:sqs:r:1:q","TaskHandle":"cSB0"}`)
	}
	f.Add("SendMessageBatch", `{"Entries":[{"Id":"a","MessageBody":"\ud83d\ude00","MessageAttributes":{"b":{"DataType":"Binary.x","BinaryValue":"AA=="}}}]}`)
	f.Add("SetQueueAttributes", `{"Attributes":{"Policy":"{\"Statement\":{}}","RedrivePolicy":"{\"deadLetterTargetArn\":\"arn:a:sqs:::d\",\"maxReceiveCount\":\"1\"}"}}`)
	f.Add("ReceiveMessage", `{"MaxNumberOfMessages":10,"MessageSystemAttributeNames":["All"],"MessageAttributeNames":["a.*"],"WaitTimeSeconds":null}`)
	f.Fuzz(func(t *testing.T, action, body string) { checkReply(t, post("/q", action, body)) })
}

func FuzzSignature(f *testing.F) {
	const stamp, scope = "20260102T030405Z", "id/20260102/r/sqs/aws4_request"
	f.Add("AWS4-HMAC-SHA256 Credential="+scope+", SignedHeaders=host;x-amz-date, Signature=00", stamp, "a=b")
	f.Add("", "", "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential="+scope+"&X-Amz-Date="+stamp+"&X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature=00")
	f.Fuzz(func(t *testing.T, authorization, date, query string) {
		r := post("/", "", "")
		r.Header["Authorization"], r.Header["X-Amz-Date"], r.URL.RawQuery = []string{authorization}, []string{date}, query
		if s, err := parseSignature(r, time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)); err == nil && s.verify(r, nil, "secret") == nil {
			t.Error("a made-up signature was accepted")
		}
	})
}
