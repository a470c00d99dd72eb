package sdktest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestASignatureCoversOneRequestForAShortTime(t *testing.T) {
	t.Parallel()
	s := serve(t, storetest.Open(t, "memory:"))
	keys, now := aws.Credentials{AccessKeyID: keyID, SecretAccessKey: secret}, time.Now()
	signed := func(service string, at time.Time, change func(*http.Request)) *http.Request {
		const body = "Action=ListQueues"
		r := httptest.NewRequest(http.MethodPost, s.url+"/a%20b/?z=1+2&a=%2A&a=~", strings.NewReader(body))
		r.Header["X-Notes"] = []string{"two   spaces", "second"}
		storetest.OK(t, v4.NewSigner().SignHTTP(t.Context(), keys, r, fmt.Sprintf("%x", sha256.Sum256([]byte(body))), service, "any-region", at))
		r.Header.Set("Content-Length", fmt.Sprint(len(body)))
		change(r)
		return r
	}
	presigned := func(at time.Time) *http.Request {
		r := httptest.NewRequest(http.MethodGet, s.url+"/?Action=ListQueues&X-Amz-Expires=3600", nil)
		url, _, err := v4.NewSigner().PresignHTTP(t.Context(), keys, r, fmt.Sprintf("%x", sha256.Sum256(nil)), "sqs", region, at)
		storetest.OK(t, err)
		return httptest.NewRequest(http.MethodGet, url, nil)
	}
	unchanged := func(*http.Request) {}
	const served, mismatch = "<ListQueuesResult>", "SignatureDoesNotMatch"
	for name, test := range map[string]struct {
		want string
		r    *http.Request
	}{
		"as signed":      {served, signed("sqs", now.Add(-10*time.Minute), unchanged)},
		"presigned":      {served, presigned(now.Add(-50 * time.Minute))},
		"old":            {"RequestExpired", signed("sqs", now.Add(-20*time.Minute), unchanged)},
		"early":          {"RequestExpired", signed("sqs", now.Add(20*time.Minute), unchanged)},
		"old, presigned": {"RequestExpired", presigned(now.Add(-70 * time.Minute))},
		"old, lengthened": {"RequestExpired", signed("sqs", now.Add(-time.Hour), func(r *http.Request) {
			r.Header.Set("Authorization", r.Header.Get("Authorization")+", Expires=86400")
		})},
		"other service": {mismatch, signed("sns", now, unchanged)},
		"other body":    {mismatch, signed("sqs", now, func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader("Action=PurgeQueue")) })},
		"other path":    {mismatch, signed("sqs", now, func(r *http.Request) { r.URL.Path = "/b" })},
		"other query":   {mismatch, signed("sqs", now, func(r *http.Request) { r.URL.RawQuery += "&QueueUrl=b" })},
		"other host":    {mismatch, signed("sqs", now, func(r *http.Request) { r.Host = "localhost" })},
		"added target":  {"IncompleteSignature", signed("sqs", now, func(r *http.Request) { r.Header.Set("X-Amz-Target", "AmazonSQS.PurgeQueue") })},
		"unsigned":      {"MissingAuthenticationToken", signed("sqs", now, func(r *http.Request) { r.Header.Del("Authorization") })},
	} {
		w := httptest.NewRecorder()
		s.handler.ServeHTTP(w, test.r)
		if !strings.Contains(w.Body.String(), test.want) {
			t.Errorf("%s: got %s, want %s", name, w.Body, test.want)
		}
	}
}
