package sdktest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	awsv1 "github.com/aws/aws-sdk-go/aws"
	"github.com/aws/aws-sdk-go/aws/awserr"
	"github.com/aws/aws-sdk-go/aws/credentials"
	"github.com/aws/aws-sdk-go/aws/session"
	sqsv1 "github.com/aws/aws-sdk-go/service/sqs"
	"github.com/aws/smithy-go"

	"github.com/oneq-go/queue/internal/testing/storetest"
)

const keyID, secret, region = "tester", "a/secret+of/tests", "eu-west-1"

// args are an action's parameters, by the names of the fields that both SDKs give them.
type args map[string]any

type texts = map[string]string

// reply has the fields of every action's result.
type reply struct {
	QueueURL, NextToken, TaskHandle string
	QueueURLs                       []string
	Attributes, Tags                texts
	Messages                        []message
	sent
	Successful []sent
	Failed     []struct{ ID, Code string }
	Results    []task
}

type sent struct{ ID, MessageID, SequenceNumber, MD5OfMessageAttributes, MD5OfMessageSystemAttributes string }

type message struct {
	MessageID, ReceiptHandle, Body, MD5OfMessageAttributes string
	Attributes                                             texts
	MessageAttributes                                      map[string]attribute
}

type attribute struct {
	DataType    string
	StringValue string `json:",omitempty"`
	BinaryValue []byte `json:",omitempty"`
}

type task struct {
	TaskHandle, Status, DestinationARN, FailureReason                   string
	ApproximateNumberOfMessagesMoved, ApproximateNumberOfMessagesToMove int
}

// sdk is either SDK's client, with its methods found by name, so that one test drives both.
type sdk struct {
	client any
	suffix string
}

type protocol func(t *testing.T, endpoint, id, secret string) sdk

var protocols = map[string]protocol{"json": jsonSDK, "query": querySDK}

// httpClient uses no proxy, whatever the environment says.
func httpClient(t *testing.T) *http.Client {
	c := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

func jsonSDK(t *testing.T, endpoint, id, secret string) sdk {
	return sdk{client: sqs.New(sqs.Options{
		Region: region, BaseEndpoint: &endpoint, Retryer: aws.NopRetryer{}, HTTPClient: httpClient(t),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret}, nil
		}),
	})}
}

func querySDK(t *testing.T, endpoint, id, secret string) sdk {
	config := awsv1.NewConfig().WithRegion(region).WithEndpoint(endpoint).WithMaxRetries(0).WithHTTPClient(httpClient(t)).
		WithCredentials(credentials.NewStaticCredentials(id, secret, ""))
	client := sqsv1.New(storetest.Must(session.NewSession(config))(t))
	if client.TargetPrefix != "" {
		t.Fatal("this version of aws-sdk-go speaks JSON, not Query")
	}
	return sdk{client, "WithContext"}
}

func (s sdk) call(ctx context.Context, action string, in args) (out reply, _ error) {
	method := reflect.ValueOf(s.client).MethodByName(action + s.suffix)
	input := reflect.New(method.Type().In(1).Elem())
	text, err := json.Marshal(in)
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.DisallowUnknownFields()
	if err := errors.Join(err, decoder.Decode(input.Interface())); err != nil {
		return out, err
	}
	results := method.Call([]reflect.Value{reflect.ValueOf(ctx), input})
	if err, _ := results[1].Interface().(error); err != nil {
		return out, err
	}
	text, err = json.Marshal(results[0].Interface())
	return out, errors.Join(err, json.Unmarshal(text, &out))
}

// codeOf returns the error code that an SDK shows its caller.
func codeOf(err error) string {
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		return e.ErrorCode()
	}
	if e, ok := errors.AsType[awserr.Error](err); ok {
		return e.Code()
	}
	return fmt.Sprint(err)
}

// caller calls actions for a test, on one queue if it has a URL.
type caller struct {
	sdk
	t   *testing.T
	url string
}

func (c caller) try(action string, in args) (reply, error) {
	all := args{}
	if c.url != "" {
		all["QueueUrl"] = c.url
	}
	maps.Copy(all, in)
	return c.call(c.t.Context(), action, all)
}

func (c caller) do(action string, in args) reply {
	c.t.Helper()
	return storetest.Must(c.try(action, in))(c.t)
}

func (c caller) refused(code, action string, in args) {
	c.t.Helper()
	if _, err := c.try(action, in); codeOf(err) != code {
		c.t.Errorf("%s %.100v: got %.300v, want %s", action, in, err, code)
	}
}

func (c caller) create(name string, attributes texts) caller {
	c.t.Helper()
	all := texts{}
	if maps.Copy(all, attributes); strings.HasSuffix(name, ".fifo") {
		all["FifoQueue"] = "true"
	}
	in := args{"QueueName": name}
	if len(all) > 0 {
		in["Attributes"] = all
	}
	c.url = ""
	c.url = c.do("CreateQueue", in).QueueURL
	return c
}

func (c caller) attributes() texts {
	c.t.Helper()
	return c.do("GetQueueAttributes", args{"AttributeNames": []string{"All"}}).Attributes
}

func (c caller) arn() string { return c.attributes()["QueueArn"] }

func (c caller) set(attributes texts) {
	c.t.Helper()
	c.do("SetQueueAttributes", args{"Attributes": attributes})
}

func (c caller) send(body string) {
	c.t.Helper()
	c.do("SendMessage", args{"MessageBody": body})
}

func (c caller) sendFIFO(group, deduplicationID, body string) sent {
	c.t.Helper()
	return c.do("SendMessage", args{"MessageBody": body, "MessageGroupId": group, "MessageDeduplicationId": deduplicationID}).sent
}

// receive returns the available messages with all their attributes, and checks their bodies.
func (c caller) receive(bodies ...string) []message {
	c.t.Helper()
	all := []string{"All"}
	msgs := c.do("ReceiveMessage", args{"MaxNumberOfMessages": 10, "AttributeNames": all, "MessageAttributeNames": all}).Messages
	var got []string
	for _, m := range msgs {
		got = append(got, m.Body)
	}
	if !reflect.DeepEqual(got, bodies) {
		c.t.Fatalf("received %.100q, want %.100q", got, bodies)
	}
	return msgs
}

func (c caller) delete(m message) {
	c.t.Helper()
	c.do("DeleteMessage", args{"ReceiptHandle": m.ReceiptHandle})
}

func (c caller) release(m message) {
	c.t.Helper()
	c.do("ChangeMessageVisibility", args{"ReceiptHandle": m.ReceiptHandle, "VisibilityTimeout": 0})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// has checks some entries of a map. An empty value stands for none.
func has(t *testing.T, got, want texts) {
	t.Helper()
	for key, value := range want {
		equal(t, key, got[key], value)
	}
}
