package sdktest

import (
	"fmt"
	"testing"

	"github.com/oneq-go/queue/internal/testing/storetest"
)

func redriveTo(arn string, receives any) texts {
	return texts{"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%#v}`, arn, receives)}
}

// awaitTask returns the newest task of a queue, once it has ended.
func (c caller) awaitTask(sourceARN string) (newest task) {
	c.t.Helper()
	storetest.Eventually(c.t, "the task ends", func() bool {
		newest = c.do("ListMessageMoveTasks", args{"SourceArn": sourceARN}).Results[0]
		return newest.Status != "RUNNING" && newest.Status != "CANCELLING"
	})
	return newest
}

func TestDeadLettersLeaveAndComeBack(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, _ server) {
		dead := c.create("Dead.fifo", nil)
		source := args{"SourceArn": dead.arn()}
		c.refused(invalidValue, "StartMessageMoveTask", source)
		q := c.create("Work.fifo", redriveTo(dead.arn(), "2"))
		has(t, q.attributes(), redriveTo(dead.arn(), 2))
		equal(t, "sources", dead.do("ListDeadLetterSourceQueues", nil).QueueURLs, []string{q.url})
		for _, policy := range []texts{redriveTo("Dead.fifo", 1), redriveTo(dead.arn(), 0), redriveTo(q.arn(), 1), redriveTo("arn:aws:sqs:r:1:gone.fifo", 1)} {
			q.refused(invalidValue, "SetQueueAttributes", args{"Attributes": policy})
		}
		c.refused(invalidValue, "CreateQueue", args{"QueueName": "standard", "Attributes": redriveTo(dead.arn(), 1)})

		q.set(texts{"VisibilityTimeout": "0"})
		for _, body := range []string{"1", "2", "3"} {
			q.sendFIFO("g", body, body)
		}
		first := q.receive("1")[0]
		for _, body := range []string{"1", "2", "2", "3", "3"} {
			q.receive(body)
		}
		q.receive()
		letters := dead.receive("1", "2", "3")
		equal(t, "ID", letters[0].MessageID, first.MessageID)
		has(t, letters[0].Attributes, texts{
			"DeadLetterQueueSourceArn": q.arn(), "ApproximateReceiveCount": "3", "SentTimestamp": first.Attributes["SentTimestamp"], "MessageGroupId": "g",
		})

		// The task leaves the letter that is still held. The others' deduplication IDs are held too, and drop nothing.
		dead.release(letters[0])
		dead.release(letters[1])
		c.do("StartMessageMoveTask", source)
		equal(t, "task", c.awaitTask(dead.arn()), task{Status: "COMPLETED", ApproximateNumberOfMessagesMoved: 2, ApproximateNumberOfMessagesToMove: 3})
		back := q.receive("1")[0]
		has(t, back.Attributes, texts{"DeadLetterQueueSourceArn": "", "ApproximateReceiveCount": "1"})
		q.delete(back)

		dead.set(texts{"RedriveAllowPolicy": `{"redrivePermission":"denyAll"}`})
		q.refused(invalidValue, "SetQueueAttributes", args{"Attributes": redriveTo(dead.arn(), 1)})
		dead.do("DeleteQueue", nil)
		for range 3 {
			q.receive("2")
		}
		q.set(texts{"RedrivePolicy": ""})
		has(t, q.attributes(), texts{"RedrivePolicy": ""})
	})
}

func TestAMoveTaskCanBeCancelledAndOutlivesItsServer(t *testing.T) {
	everywhere(t, func(t *testing.T, c caller, s server) {
		dead := c.create("dead", nil)
		to := c.create("to", redriveTo(dead.arn(), 1))
		const n = 100
		for range n / 10 {
			var entries []args
			for i := range 10 {
				entries = append(entries, args{"Id": fmt.Sprint(i), "MessageBody": "x"})
			}
			dead.do("SendMessageBatch", args{"Entries": entries})
		}
		c.do("StartMessageMoveTask", args{"SourceArn": dead.arn()})
		equal(t, "with no known source", c.awaitTask(dead.arn()), task{Status: "FAILED", FailureReason: "CouldNotDetermineMessageSource", ApproximateNumberOfMessagesToMove: n})
		c.refused("ResourceNotFoundException", "StartMessageMoveTask", args{"SourceArn": dead.arn(), "DestinationArn": to.arn() + "2"})
		c.refused(invalidValue, "CancelMessageMoveTask", args{"TaskHandle": "made up"})

		slowly := args{"SourceArn": dead.arn(), "DestinationArn": to.arn(), "MaxNumberOfMessagesPerSecond": 1}
		handle := c.do("StartMessageMoveTask", slowly).TaskHandle
		c.refused(invalidValue, "StartMessageMoveTask", slowly)
		storetest.Eventually(t, "a message moves", func() bool { return to.attributes()["ApproximateNumberOfMessages"] != "0" })
		s.handler.Close()
		c.do("CancelMessageMoveTask", args{"TaskHandle": handle})

		// The closed handler runs no task, so only the other can end this one, and run the next.
		other := caller{sdk: jsonSDK(t, serve(t, s.store).url, keyID, secret), t: t}
		stopped := other.awaitTask(dead.arn())
		equal(t, "status", stopped.Status, "CANCELLED")
		has(t, to.attributes(), texts{"ApproximateNumberOfMessages": fmt.Sprint(stopped.ApproximateNumberOfMessagesMoved)})
		c.do("StartMessageMoveTask", args{"SourceArn": dead.arn(), "DestinationArn": to.arn()})
		equal(t, "moved in all", stopped.ApproximateNumberOfMessagesMoved+other.awaitTask(dead.arn()).ApproximateNumberOfMessagesMoved, n)
		has(t, to.attributes(), texts{"ApproximateNumberOfMessages": fmt.Sprint(n)})
		equal(t, "tasks", len(c.do("ListMessageMoveTasks", args{"SourceArn": dead.arn(), "MaxResults": 10}).Results), 3)
	})
}
