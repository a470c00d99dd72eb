package browsertest

import (
	"errors"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/dashboard"
)

func TestFailuresAreGroupedAndCanBeRetriedOrRedriven(t *testing.T) {
	onEachSite(t, func(_ *testing.T, s *site) {
		q := s.send("q", bodies("user 1 is gone", "user 2 is gone", "bad JSON", "slow after 3s", "slow after 4s", "refused")...)
		s.handle(q, 3, dieWithBody)
		s.handle(q, 3, failWithBody)
		s.open("failures?queue=q")
		s.seesRows("slow after #s", "refused", "user # is gone", "bad JSON")

		s.follow("slow after #s")
		s.seesRows("4", "5")
		s.press("All that match")
		s.follow("Retry now…", "Retry 2 messages")
		s.sees("Retried 2 messages.")
		s.holds("q", "ready slow after 3s", "ready slow after 4s", "retrying refused")

		s.follow("Failures", "Redrive…", "Redrive 1 message")
		s.holds("q_dead", "ready user 1 is gone", "ready user 2 is gone")
		s.follow("Messages")
		s.press("This page")
		s.follow("Redrive…", "Redrive 2 messages")
		s.sees("Redrove 2 messages.", "The queue is empty")
		s.holds("q", "ready slow after 3s", "ready slow after 4s", "retrying refused", "ready bad JSON", "ready user 1 is gone", "ready user 2 is gone")
	})
}

func TestChosenMessagesCanBeRescheduledCancelledAndResent(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		q := s.send("q", bodies("done", "a", "b", "c")...)
		s.handle(q, 1, succeed)
		s.open("messages?queue=q")
		s.keys("jxjjx")
		s.sees("2 selected")
		s.follow("Reschedule…")
		s.fill("Delay", "2d")
		s.follow("Reschedule 2 messages")
		s.holds("q", "delayed a", "ready b", "delayed c")
		if m, err := q.Get(t.Context(), 2); err != nil || time.Until(m.VisibleAt).Round(time.Hour) != 48*time.Hour {
			t.Errorf("the message is due at %v (%v)", m.VisibleAt, err)
		}

		s.follow("3", "Cancel…")
		s.leaveBy(kb.Escape)
		s.holds("q", "delayed a", "ready b", "delayed c")
		s.follow("3", "Cancel…", "Cancel 1 message")
		s.holds("q", "delayed a", "delayed c")

		s.follow("Archived")
		s.sees("Archived 1")
		s.press("Select message 1")
		s.follow("Resend…", "Resend 1 message")
		s.holds("q", "delayed a", "delayed c", "ready done")
	})
}

func TestABulkActionShowsProgressAndCanBeStopped(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		q := s.send("q", make([]queue.Outgoing, 1600)...)
		// Hold the second step, so that Stop comes while it is under way.
		var steps atomic.Int64
		release := make(chan struct{})
		s.before.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost && steps.Add(1) == 2 {
				select {
				case <-release:
				case <-t.Context().Done():
				}
			}
			return true
		}))
		s.open("messages?queue=q")
		s.press("All that match")
		s.follow("Cancel…")
		s.send("q", bodies("sent after the question")...)
		s.follow("Cancel 1,600 messages")
		s.sees("Cancelling messages", "Cancelled 500 messages so far")
		s.press("Stop")
		close(release)
		s.sees("Cancelling stopped", "Cancelled 1,000 messages so far")
		s.until(`!document.body.innerText.includes("Cancelling messages")`)
		if m, err := q.Metrics(t.Context()); err != nil || m.Length != 601 {
			t.Fatalf("%d messages are left (%v), want 601", m.Length, err)
		}
		s.follow("Continue")
		s.sees("Cancelled 1,600 messages.")
		s.holds("q", "ready sent after the question")
	})
}

func TestAQueueCanBeRunFromCreationToRemoval(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		q := s.client.Queue("jobs")
		hasSettings := func(want queue.Settings) {
			t.Helper()
			if got, err := q.Settings(t.Context()); err != nil || got != want {
				t.Fatalf("the settings are %+v (%v), want %+v", got, err, want)
			}
		}
		s.open("")
		s.sees("There are no queues")
		s.follow("New queue")
		s.fill("Name", "jobs")
		s.follow("Create", "Send a message")
		s.fill("Body", "a"+kb.Enter+"b")
		s.fill("Headers", "k: v")
		s.fill("Priority", "h")
		s.fill("Group", "g")
		s.follow("Send")
		s.sees("Sent message 1.")
		m, err := q.Get(t.Context(), 1)
		if err != nil || string(m.Body) != "a\nb" || !reflect.DeepEqual(m.Headers, map[string]string{"k": "v"}) || m.Priority != queue.High || m.Group != "g" {
			t.Fatalf("the store has %+v (%v)", m, err)
		}

		s.follow("Pause", "Settings")
		s.fill("Rate limit", "5/1m")
		s.fill("Keep the archive for", "7d")
		s.follow("Save")
		want := queue.Settings{Paused: true, Rate: queue.Rate{Count: 5, Per: time.Minute}, ArchiveFor: 7 * 24 * time.Hour}
		hasSettings(want)
		s.follow("Resume")
		want.Paused = false
		hasSettings(want)

		s.follow("Settings", "Purge…")
		s.fill("Type the queue's name to confirm", "jobs")
		s.follow("Purge the queue")
		s.sees("Purged 1 message.")
		s.holds("jobs")
		s.follow("Settings", "Drop…")
		s.fill("Type the queue's name to confirm", "jobs")
		s.follow("Drop the queue")
		s.sees("The queue was dropped.", "There are no queues")
		if _, err := q.Metrics(t.Context()); !errors.Is(err, queue.ErrNoQueue) {
			t.Errorf("the queue gives %v", err)
		}
	})
}

func TestAFormThatWasOpenedBeforeAPermissionEndedIsRefused(t *testing.T) {
	t.Parallel()
	var revoked atomic.Bool
	s := newSite(t, sqliteURL(t), "", dashboard.Options{Authorize: func(_ *http.Request, a dashboard.Action, _ string) bool {
		return !revoked.Load() || strings.HasPrefix(string(a), "view")
	}})
	s.send("q", bodies("kept")...)
	s.open("confirm?queue=q&verb=cancel&id=1")
	revoked.Store(true)
	s.follow("Cancel 1 message")
	s.sees("You do not have the permission")
	s.follow("Back to the queue")
	s.until(`document.querySelector("tbody") && !document.querySelector("[type=checkbox], form[method=post]")`)
	s.holds("q", "ready kept")
}
