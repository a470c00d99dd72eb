package sdktest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestQueuesAreCreatedListedAndDeleted(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, s server) {
		equal(t, "queues of a new store", len(c.do("ListQueues", nil).QueueURLs), 0)
		var urls []string
		for _, name := range []string{"Orders", "Orders-" + strings.Repeat("x", 73), "Orders.fifo", "orders"} {
			urls = append(urls, c.create(name, texts{"DelaySeconds": "7"}).url)
			equal(t, "URL", c.do("GetQueueUrl", args{"QueueName": name}).QueueURL, s.url+"/123456789012/"+name)
		}
		equal(t, "all", c.do("ListQueues", nil).QueueURLs, urls)
		first := c.do("ListQueues", args{"QueueNamePrefix": "Ord", "MaxResults": 2})
		last := c.do("ListQueues", args{"QueueNamePrefix": "Ord", "MaxResults": 2, "NextToken": first.NextToken})
		equal(t, "pages", append(first.QueueURLs, last.QueueURLs...), urls[:3])
		equal(t, "last token", last.NextToken, "")

		q := c.create("Orders", texts{"DelaySeconds": "07", "VisibilityTimeout": "30", "MessageRetentionPeriod": "345600"})
		equal(t, "URL of a repeated create", q.url, urls[0])
		for _, other := range []texts{{"DelaySeconds": "8"}, {"MessageRetentionPeriod": "60"}} {
			c.refused("QueueAlreadyExists", "CreateQueue", args{"QueueName": "Orders", "Attributes": other})
		}
		c.refused("QueueAlreadyExists", "CreateQueue", args{"QueueName": sqsname.Stored("Orders.fifo")})
		for _, name := range []string{"a/b", "a.b", ".fifo", "untyped.fifo", strings.Repeat("x", 81)} {
			c.refused(invalidValue, "CreateQueue", args{"QueueName": name})
		}
		c.refused(invalidValue, "CreateQueue", args{"QueueName": "typed", "Attributes": texts{"FifoQueue": "true"}})

		q.send("gone with its queue")
		q.do("DeleteQueue", nil)
		q.refused(noQueue, "SendMessage", args{"MessageBody": "x"})
		q.refused(noQueue, "DeleteQueue", nil)
		c.refused(noQueue, "GetQueueUrl", args{"QueueName": "Orders"})
		equal(t, "the rest", c.do("ListQueues", nil).QueueURLs, urls[1:])
		has(t, c.create("Orders", nil).attributes(), texts{"DelaySeconds": "0", "ApproximateNumberOfMessagesDelayed": "0"})
	})
}

func TestAttributesTagsAndPermissionsAreKept(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, s server) {
		q := c
		q.url = c.do("CreateQueue", args{"QueueName": "jobs", "Tags": texts{"team": "a&b <c>", "Team": ""}}).QueueURL
		all := q.attributes()
		created := all["CreatedTimestamp"]
		equal(t, "defaults", all, texts{
			"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesDelayed": "0", "ApproximateNumberOfMessagesNotVisible": "0",
			"CreatedTimestamp": created, "LastModifiedTimestamp": created, "QueueArn": "arn:aws:sqs:eu-west-1:123456789012:jobs",
			"DelaySeconds": "0", "MaximumMessageSize": "1048576", "MessageRetentionPeriod": "345600",
			"ReceiveMessageWaitTimeSeconds": "0", "SqsManagedSseEnabled": "false", "VisibilityTimeout": "30",
		})
		equal(t, "digits of a time in seconds", len(created), 10)
		changed := texts{"VisibilityTimeout": "43200", "MessageRetentionPeriod": "60", "KmsMasterKeyId": "alias/k", "KmsDataKeyReusePeriodSeconds": "600"}
		q.set(changed)
		has(t, q.attributes(), changed)
		equal(t, "TTL", storetest.Must(s.store.Queue("jobs").Settings(t.Context()))(t), queue.Settings{TTL: time.Minute})
		q.set(texts{"SqsManagedSseEnabled": "true"})
		has(t, q.attributes(), texts{"SqsManagedSseEnabled": "true", "KmsMasterKeyId": "", "VisibilityTimeout": "43200"})
		for name, value := range (texts{
			"VisibilityTimeout": "43201", "DelaySeconds": "-1", "MaximumMessageSize": "1023", "MessageRetentionPeriod": "59",
			"ReceiveMessageWaitTimeSeconds": "soon", "Policy": "[]", "RedriveAllowPolicy": `{"redrivePermission":"byQueue"}`,
		}) {
			q.refused(invalidAttribute, "SetQueueAttributes", args{"Attributes": texts{name: value}})
		}
		for _, name := range []string{"FifoQueue", "ContentBasedDeduplication", "QueueArn", "Size"} {
			q.refused(invalidName, "SetQueueAttributes", args{"Attributes": texts{name: "true"}})
		}
		q.refused(invalidName, "GetQueueAttributes", args{"AttributeNames": []string{"Size"}})
		equal(t, "chosen", q.do("GetQueueAttributes", args{"AttributeNames": []string{"DelaySeconds", "Policy", "FifoQueue"}}).Attributes, texts{"DelaySeconds": "0"})

		equal(t, "first tags", q.do("ListQueueTags", nil).Tags, texts{"team": "a&b <c>", "Team": ""})
		q.do("TagQueue", args{"Tags": texts{"team": "d", "cost": "7"}})
		q.do("UntagQueue", args{"TagKeys": []string{"Team", "unknown"}})
		many := texts{}
		for i := range 49 {
			many[fmt.Sprint(i)] = "x"
		}
		q.refused(invalidValue, "TagQueue", args{"Tags": many})
		equal(t, "tags", q.do("ListQueueTags", nil).Tags, texts{"team": "d", "cost": "7"})

		grant := args{"Label": "readers", "AWSAccountIds": []string{"111111111111"}, "Actions": []string{"ReceiveMessage", "DeleteMessage"}}
		q.do("AddPermission", grant)
		q.refused(invalidValue, "AddPermission", grant)
		var policy struct{ Statement []args }
		storetest.OK(t, json.Unmarshal([]byte(q.attributes()["Policy"]), &policy))
		equal(t, "statements", policy.Statement, []args{{
			"Sid": "readers", "Effect": "Allow", "Principal": map[string]any{"AWS": "arn:aws:iam::111111111111:root"},
			"Action": []any{"SQS:ReceiveMessage", "SQS:DeleteMessage"}, "Resource": all["QueueArn"],
		}})
		q.do("RemovePermission", args{"Label": "readers"})
		q.refused(invalidValue, "RemovePermission", args{"Label": "readers"})
		has(t, q.attributes(), texts{"Policy": ""})
	})
}

func TestGoAndSQSClientsShareAQueue(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, s server) {
		ctx := t.Context()
		native := storetest.Must(s.store.Create(ctx, "shared"))(t)
		q := c.create("shared", texts{"VisibilityTimeout": "60"})
		equal(t, "TTL of a queue made in Go", storetest.Must(native.Settings(ctx))(t).TTL, 0)

		storetest.Must(native.SendBatch(ctx, []queue.Outgoing{
			{Body: []byte("text"), Headers: texts{"trace": "t1", "no good": "left out", "empty": ""}},
			{Body: []byte{0, 0xff}},
		}))(t)
		msgs := q.receive("text", "AP8=")
		marker := map[string]attribute{"oneq.encoding": {DataType: "String", StringValue: "base64"}}
		equal(t, "headers", msgs[0].MessageAttributes, map[string]attribute{"trace": {DataType: "String", StringValue: "t1"}})
		equal(t, "marker", msgs[1].MessageAttributes, marker)
		q.release(msgs[0])
		equal(t, "ID on another receive", q.receive("text")[0].MessageID, msgs[0].MessageID)

		first := q.do("SendMessage", args{"MessageBody": "hello", "MessageAttributes": map[string]attribute{
			"a": {DataType: "String", StringValue: "b"}, "raw": {DataType: "Binary", BinaryValue: []byte{1}},
		}})
		q.do("SendMessage", args{"MessageBody": "AP8=", "MessageAttributes": marker})
		q.refused(invalidValue, "SendMessage", args{"MessageBody": "not base64", "MessageAttributes": marker})
		got := storetest.Must(native.Read(ctx, queue.ReadOptions{Max: 10}))(t)
		equal(t, "bodies", [][]byte{got[0].Body, got[1].Body}, [][]byte{[]byte("hello"), {0, 0xff}})
		equal(t, "attributes", got[0].Headers, texts{"a": "b", "raw": "AQ==", "sqs:type:raw": "Binary", "sqs:id": first.MessageID, "sqs:sender": keyID})

		// SQS's shortest retention is a minute, so Go sets this one.
		storetest.Must(native.Purge(ctx))(t)
		storetest.OK(t, native.Configure(ctx, func(s *queue.Settings) { s.TTL = time.Millisecond }))
		q.send("late")
		time.Sleep(5 * time.Millisecond)
		q.receive()
		storetest.Eventually(t, "it is archived", func() bool { return storetest.Must(native.ArchiveSize(ctx))(t) == 1 })
	})
}

func TestOnlyKnownKeysAreServed(t *testing.T) {
	t.Parallel()
	s := serve(t, storetest.Open(t, "memory:"))
	for _, connect := range protocols {
		caller{sdk: connect(t, s.url, "stranger", secret), t: t}.refused("InvalidClientTokenId", "CreateQueue", args{"QueueName": "q"})
		caller{sdk: connect(t, s.url, keyID, "guess"), t: t}.refused("SignatureDoesNotMatch", "CreateQueue", args{"QueueName": "q"})
		equal(t, "queues", len(caller{sdk: connect(t, s.url, keyID, secret), t: t}.do("ListQueues", nil).QueueURLs), 0)
	}
}
