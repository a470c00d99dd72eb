package sdktest

import (
	"fmt"
	"strings"
	"testing"
)

func TestAMessageComesBackAsItWasSent(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, _ server) {
		q := c.create("Mail-Out", nil)
		const body = " <a href=\"x\">&amp;+%20\r\n\t\\u0041 é😀\uFFFD "
		attributes := map[string]attribute{
			"text.ø":   {DataType: "String", StringValue: "a\r\nb"},
			"text.two": {DataType: "String.custom", StringValue: "<b>"},
			"amount":   {DataType: "Number.float", StringValue: "-1.50e3"},
			"image":    {DataType: "Binary.png", BinaryValue: []byte{0, 0xff, '\n'}},
			"oneq-key": {DataType: "String", StringValue: "not reserved in SQS"},
		}
		sent := q.do("SendMessage", args{
			"MessageBody": body, "MessageAttributes": attributes, "MessageGroupId": "tenant",
			"MessageSystemAttributes": map[string]attribute{"AWSTraceHeader": {DataType: "String", StringValue: "Root=1"}},
		})
		m := q.receive(body)[0]
		equal(t, "attributes", m.MessageAttributes, attributes)
		equal(t, "ID and digest", m.MessageID+m.MD5OfMessageAttributes, sent.MessageID+sent.MD5OfMessageAttributes)
		equal(t, "lengths", []int{len(sent.MessageID), len(sent.MD5OfMessageSystemAttributes), len(m.Attributes["SentTimestamp"])}, []int{36, 32, 13})
		has(t, m.Attributes, texts{"ApproximateReceiveCount": "1", "AWSTraceHeader": "Root=1", "SenderId": keyID, "MessageGroupId": "tenant", "SequenceNumber": ""})

		q.release(m)
		some := q.do("ReceiveMessage", args{"MessageAttributeNames": []string{"text.*", "image"}, "AttributeNames": []string{"ApproximateReceiveCount"}}).Messages[0]
		equal(t, "chosen attributes", len(some.MessageAttributes), 3)
		equal(t, "chosen system attributes", some.Attributes, texts{"ApproximateReceiveCount": "2"})
		q.release(some)
		bare := q.do("ReceiveMessage", args{"MessageAttributeNames": []string{"other"}}).Messages[0]
		equal(t, "with none asked for", bare, message{MessageID: m.MessageID, ReceiptHandle: bare.ReceiptHandle, Body: body})

		q.delete(m)
		has(t, q.attributes(), texts{"ApproximateNumberOfMessagesNotVisible": "1"})
		q.delete(bare)
		q.delete(bare)
		has(t, q.attributes(), texts{"ApproximateNumberOfMessagesNotVisible": "0"})
		q.refused(invalidValue, "ChangeMessageVisibility", args{"ReceiptHandle": bare.ReceiptHandle, "VisibilityTimeout": 5})
		q.refused("ReceiptHandleIsInvalid", "DeleteMessage", args{"ReceiptHandle": bare.ReceiptHandle[1:]})

		// Amazon's service gives this digest.
		known := q.do("SendMessage", args{"MessageBody": "x", "MessageAttributes": map[string]attribute{"MyAttribute": {DataType: "String", StringValue: "foobar"}}})
		equal(t, "digest", known.MD5OfMessageAttributes, "adb59cd4678ea5a855436b949cd07ab6")
	})
}

func TestFaultyMessagesAreRefused(t *testing.T) {
	everywhere(t, func(_ *testing.T, c caller, _ server) {
		q := c.create("strict", texts{"MaximumMessageSize": "1024"})
		with := func(name string, a attribute) args {
			return args{"MessageBody": "x", "MessageAttributes": map[string]attribute{name: a}}
		}
		text, eleven := attribute{DataType: "String", StringValue: "v"}, map[string]attribute{}
		for i := range 11 {
			eleven[fmt.Sprint("a", i)] = text
		}
		for _, in := range []args{
			{"MessageBody": strings.Repeat("x", 1025)},
			{"MessageBody": "x", "DelaySeconds": 901},
			{"MessageBody": "x", "MessageDeduplicationId": "d"},
			{"MessageBody": "x", "MessageGroupId": "a b"},
			{"MessageBody": "x", "MessageAttributes": eleven},
			{"MessageBody": "x", "MessageSystemAttributes": map[string]attribute{"Other": text}},
			with("aWs.x", text), with("a..b", text), with("a:b", text), with("a.", text),
			with("a", attribute{DataType: "String"}),
			with("a", attribute{DataType: "Strings", StringValue: "v"}),
			with("a", attribute{DataType: "Number", StringValue: "NaN"}),
			with("a", attribute{DataType: "Number", StringValue: strings.Repeat("7", 39)}),
			with("a", attribute{DataType: "String", StringValue: "\b"}),
			with("a", attribute{DataType: "String", StringValue: strings.Repeat("v", 1020)}),
		} {
			q.refused(invalidValue, "SendMessage", in)
		}
		q.refused("InvalidMessageContents", "SendMessage", args{"MessageBody": "\x00"})
		q.refused("MissingParameter", "SendMessage", args{"MessageBody": ""})
		for _, in := range []args{{"MaxNumberOfMessages": 11}, {"WaitTimeSeconds": 21}, {"VisibilityTimeout": -1}} {
			q.refused(invalidValue, "ReceiveMessage", in)
		}
		q.receive()
	})
}

func TestBatchesReportEachEntry(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, _ server) {
		q := c.create("batches", nil)
		entries := func(n int, id func(int) string, body string) args {
			list := []args{}
			for i := range n {
				list = append(list, args{"Id": id(i), "MessageBody": body})
			}
			return args{"Entries": list}
		}
		number := func(i int) string { return fmt.Sprint(i) }
		q.refused(service+"EmptyBatchRequest", "SendMessageBatch", entries(0, number, "x"))
		q.refused(service+"TooManyEntriesInBatchRequest", "SendMessageBatch", entries(11, number, "x"))
		q.refused(service+"BatchEntryIdsNotDistinct", "SendMessageBatch", entries(2, func(int) string { return "a" }, "x"))
		q.refused(service+"InvalidBatchEntryId", "SendMessageBatch", entries(1, func(int) string { return "a.b" }, "x"))
		q.refused(service+"BatchRequestTooLong", "SendMessageBatch", entries(2, number, strings.Repeat("x", 1<<19+1)))

		outcome := func(action string, entries ...args) (ids []string) {
			res := q.do(action, args{"Entries": entries})
			for _, e := range res.Successful {
				ids = append(ids, e.ID)
			}
			for _, e := range res.Failed {
				ids = append(ids, e.ID+" "+e.Code)
			}
			return ids
		}
		equal(t, "send", outcome("SendMessageBatch",
			args{"Id": "a", "MessageBody": "one"}, args{"Id": "b", "MessageBody": "\x01"},
			args{"Id": "c", "MessageBody": "two"}, args{"Id": "d", "MessageBody": "later", "DelaySeconds": 900},
			args{"Id": "e", "MessageBody": "x", "MessageAttributes": map[string]attribute{"a": {DataType: "String", StringValue: strings.Repeat("v", 1<<16)}}},
		), []string{"a", "c", "d", "b InvalidMessageContents", "e " + invalidValue})
		msgs := q.receive("one", "two")
		equal(t, "change", outcome("ChangeMessageVisibilityBatch",
			args{"Id": "a", "ReceiptHandle": msgs[0].ReceiptHandle, "VisibilityTimeout": 600},
			args{"Id": "b", "ReceiptHandle": msgs[1].ReceiptHandle, "VisibilityTimeout": 43201},
		), []string{"a", "b " + invalidValue})
		equal(t, "delete", outcome("DeleteMessageBatch",
			args{"Id": "a", "ReceiptHandle": "made up"}, args{"Id": "b", "ReceiptHandle": msgs[1].ReceiptHandle},
		), []string{"b", "a ReceiptHandleIsInvalid"})

		q.send("ready")
		counts := func(n string) texts {
			return texts{"ApproximateNumberOfMessages": n, "ApproximateNumberOfMessagesNotVisible": n, "ApproximateNumberOfMessagesDelayed": n}
		}
		has(t, q.attributes(), counts("1"))
		q.do("PurgeQueue", nil)
		has(t, q.attributes(), counts("0"))
	})
}

func TestALongPollWaitsForADelayedMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, _ server) {
		q := c.create("slow", texts{"DelaySeconds": "1", "ReceiveMessageWaitTimeSeconds": "20"})
		q.send("delayed")
		m := q.receive("delayed")[0]
		var sentAt, receivedAt int64
		_, err := fmt.Sscan(m.Attributes["SentTimestamp"]+" "+m.Attributes["ApproximateFirstReceiveTimestamp"], &sentAt, &receivedAt)
		if err != nil || receivedAt-sentAt < 999 {
			t.Errorf("sent at %d and received at %d, error %v", sentAt, receivedAt, err)
		}
	})
}

func TestFIFOQueuesOrderAndDeduplicate(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, _ server) {
		q := c.create("Orders.fifo", nil)
		q.refused("MissingParameter", "SendMessage", args{"MessageBody": "x", "MessageDeduplicationId": "d"})
		q.refused(invalidValue, "SendMessage", args{"MessageBody": "x", "MessageGroupId": "g"})
		q.refused(invalidValue, "SendMessage", args{"MessageBody": "x", "MessageGroupId": "g", "MessageDeduplicationId": "d", "DelaySeconds": 1})
		q.refused(invalidAttribute, "SetQueueAttributes", args{"Attributes": texts{"FifoQueue": "false"}})
		q.refused(invalidAttribute, "SetQueueAttributes", args{"Attributes": texts{"FifoThroughputLimit": "perMessageGroupId"}})

		a1, a2 := q.sendFIFO("a", "1", "a1"), q.sendFIFO("a", "2", "a2")
		q.sendFIFO("b", "3", "b1")
		equal(t, "a duplicate, in another group", q.sendFIFO("b", "1", "again"), a1)
		equal(t, "sequence numbers rise", a1.SequenceNumber < a2.SequenceNumber, true)
		has(t, q.attributes(), texts{"FifoQueue": "true", "ApproximateNumberOfMessages": "3", "ApproximateNumberOfMessagesDelayed": "0"})

		heads := q.receive("a1", "b1")
		has(t, heads[0].Attributes, texts{"MessageGroupId": "a", "MessageDeduplicationId": "1", "SequenceNumber": a1.SequenceNumber})
		q.receive()
		q.release(heads[0])
		again := q.receive("a1")[0]
		q.refused(invalidValue, "DeleteMessage", args{"ReceiptHandle": heads[0].ReceiptHandle})
		q.delete(again)
		q.delete(again)
		q.sendFIFO("c", "1", "a duplicate of a deleted message")
		q.receive("a2")

		q.do("PurgeQueue", nil)
		q.set(texts{"DeduplicationScope": "messageGroup", "ContentBasedDeduplication": "true"})
		long := strings.Repeat("x", 128)
		q.sendFIFO(long, long, "first")
		q.sendFIFO(long, long, "duplicate")
		q.sendFIFO("d", long, "other group")
		for range 2 {
			q.do("SendMessage", args{"MessageBody": "abc", "MessageGroupId": "e"})
		}
		has(t, q.attributes(), texts{"ApproximateNumberOfMessages": "3"})
		msgs := q.receive("first", "other group", "abc")
		has(t, msgs[0].Attributes, texts{"MessageDeduplicationId": long})
		has(t, msgs[2].Attributes, texts{"MessageDeduplicationId": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"})
	})
}
