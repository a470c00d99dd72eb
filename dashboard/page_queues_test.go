package dashboard

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

func TestATotalThatLeavesAQueueOutIsALowerBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("quick", 2, queue.Outgoing{})
		f.get("").is(http.StatusOK, "ready</span><b>2<", "running</span><b>0<")
		f.store.countTime.Store(int64(time.Minute))
		f.fill("slow", 5, queue.Outgoing{})
		time.Sleep(maxAge)
		f.get("").is(http.StatusOK, "ready</span><b>≥ 2<", "running</span><b>?<")
	})
}

func TestDeadLettersThatTheViewerMayNotSeeAreNotShownAsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{Authorize: func(_ *http.Request, _ Action, name string) bool { return name == "mail" }})
		// The pages must not tell whether the hidden queue exists.
		for _, name := range []string{"mail", "mail_dead"} {
			f.fill(name, 1, queue.Outgoing{})
			time.Sleep(maxAge)
			f.get("").is(http.StatusOK, "Dead letters</span><b>?<", `"Dead">?<`, "that you may not see", "Keeping up").lacks("mail_dead", "Healthy")
			f.get("messages?queue=mail").is(http.StatusOK, "You may not see its dead letters")
		}
	})
}

func TestAnSQSRedrivePolicyNamesTheDeadLetterQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		dead := sqsname.Stored("jobs-dlq")
		f.fill(dead, 3, queue.Outgoing{})
		for _, name := range []string{"jobs", "more_jobs"} {
			f.ok(f.fill(name, 0, queue.Outgoing{}).EditMetadata(t.Context(), func(metadata map[string]string) error {
				metadata["sqs.attribute.RedrivePolicy"] = `{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:jobs-dlq","maxReceiveCount":1}`
				return nil
			}))
		}
		page := f.get("").is(http.StatusOK, "Dead letters</span><b>3<").Body.String()
		if n := strings.Count(page, `">Dead letters</span></td>`); n != 3 {
			t.Errorf("%d queues have the status Dead letters, want 3", n)
		}
		f.get("messages?queue=jobs").is(http.StatusOK, dead)
		f.get("messages?queue="+dead).is(http.StatusOK, "dead-letter queue of", "Redrive…")
	})
}

func TestAQueueIsNotHealthyUntilItsDeadLettersAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("mail", 1, queue.Outgoing{})
		f.get("").is(http.StatusOK, "Healthy")
		f.store.countTime.Store(int64(10 * time.Second))
		f.fill("mail_dead", 1, queue.Outgoing{})
		time.Sleep(maxAge)
		f.get("").is(http.StatusOK, "Counting…").lacks("Healthy")
		time.Sleep(11 * time.Second)
		f.get("").is(http.StatusOK, `">Dead letters</span></td>`)
	})
}

func TestARedrivePolicyThatCannotBeReadIsLoggedAndShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("jobs", 1, queue.Outgoing{})
		f.store.damaged.Store("jobs")
		for range 3 {
			f.get("").is(http.StatusOK, "Unknown", "Dead letters</span><b>?<").lacks("Healthy")
			time.Sleep(maxAge)
		}
		if n := strings.Count(f.log.String(), "redrive policy"); n != 1 {
			t.Errorf("the failure was logged %d times, want once:\n%s", n, &f.log)
		}
		f.store.damaged.Store("")
		f.get("").is(http.StatusOK, "Healthy", "Dead letters</span><b>0<")
	})
}

func TestARedrivePolicyIsReadAgainOnlyOnceItIsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		jobs := f.fill("jobs", 1, queue.Outgoing{})
		f.fill("dlq", 3, queue.Outgoing{})
		f.get("").is(http.StatusOK, "Dead letters</span><b>0<")
		f.ok(jobs.EditMetadata(t.Context(), func(metadata map[string]string) error {
			metadata["sqs.attribute.RedrivePolicy"] = `{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:dlq","maxReceiveCount":1}`
			return nil
		}))
		time.Sleep(maxAge)
		f.get("").is(http.StatusOK, "Dead letters</span><b>0<")
		time.Sleep(redrivePolicyAge)
		f.get("").is(http.StatusOK, "Dead letters</span><b>3<")
	})
}

func TestTheArchiveIsOfferedWithoutACount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("q", 1, queue.Outgoing{})
		f.get("messages?queue=q").is(http.StatusOK, `archived</span><b class="muted">View`)
	})
}
