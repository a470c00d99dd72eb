package browsertest

import (
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/dashboard"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestTheListShowsTroubleAndUpdatesItself(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		s.send("calm", bodies("a")...)
		s.handle(s.send("failing", bodies("timeout")...), 1, failWithBody)
		ok(t, s.send("held").Pause(t.Context()))
		s.open("")
		s.sees("failing Retrying 0 0 1", "held Paused", "calm Healthy 1 0")
		s.seesRows("failing", "held", "calm")

		s.fill("Filter by name", "cal")
		s.send("calm", bodies("b", "c")...)
		s.sees("calm Healthy 3 0")
		s.until(`document.querySelector("svg polyline")?.points.length >= 2`)
		// The update left the focus and the typed text alone.
		s.leaveBy(kb.Enter)
		s.seesRows("calm")
	})
}

func TestMessagesCanBeFoundAndReadWhole(t *testing.T) {
	onEachSite(t, func(_ *testing.T, s *site) {
		q := s.send("q",
			queue.Outgoing{Body: []byte(`{"to":"ada","n":[1]}`), Key: "key-1", Group: "group-1"},
			queue.Outgoing{Body: []byte{0, 0xff, 'A'}, Headers: map[string]string{"tenant": "acme"}, Delay: time.Hour},
			queue.Outgoing{Body: []byte("Plain Words"), Group: "group-1"})
		s.handle(q, 1, func(queue.Message) error { return http.ErrHandlerTimeout })
		s.open("")
		s.follow("q")
		s.seesRows("1", "2", "3")
		s.follow("Blocked")
		s.seesRows("3")
		s.follow("All")
		s.keys("/")
		s.until(`document.activeElement.name === "text"`)
		s.fill("Text in a body, header or error", "plain w")
		s.leaveBy(kb.Enter)
		s.seesRows("3")

		s.follow("Messages")
		s.fill("Condition on headers", "tenant = 'acme'")
		s.follow("Search")
		s.seesRows("2")
		s.keys("j")
		s.leaveBy(kb.Enter)
		s.sees("Message 2", "00000000 00 ff 41", "tenant acme")

		s.follow("Messages")
		s.fill("Message ID", "1")
		s.leaveBy(kb.Enter)
		s.sees("Retrying", "Handler timeout", "Key key-1", "Group group-1")
		s.until(`document.getElementById("body").textContent === %q`, "{\n  \"to\": \"ada\",\n  \"n\": [\n    1\n  ]\n}")
		s.holds("q", `retrying {"to":"ada","n":[1]}`, "delayed \x00\xffA", "blocked Plain Words")
	})
}

func TestGroupsSchedulesAndTopicsAreShown(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		stuck, busy := queue.Outgoing{Body: []byte("declined"), Group: "stuck"}, queue.Outgoing{Group: "busy"}
		q := s.send("q", stuck, stuck)
		s.handle(q, 1, failWithBody)
		s.send("q", busy, busy, busy)
		ok(t, q.Schedule(t.Context(), queue.Schedule{Name: "hourly", Cron: "@every 1h"}))
		_, err := s.client.Subscribe(t.Context(), queue.Subscription{Topic: "orders", Queue: "q", Selector: "total > 5"})
		ok(t, err)

		s.open("groups?queue=q")
		s.seesRows("stuck", "busy", "stuck")
		s.sees("stuck 2 1 Retrying", "declined", "busy 3 3 Ready")
		s.follow("busy")
		s.seesRows("3", "4", "5")
		s.follow("Schedules")
		s.sees("hourly q @every 1h UTC in 5", "Not yet")
		s.follow("Topics")
		s.sees("orders", "q total > 5")
	})
}

func TestPagesRecoverFromAnOutage(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.PostgresURL(t))
	s := newSite(t, proxy.URL(), "", dashboard.Options{})
	s.send("q", bodies("survivor")...)
	s.open("")
	s.seesRows("q")

	proxy.Refuse()
	s.sees("shows its last answers")
	s.follow("q")
	s.sees("The store is unavailable")
	proxy.Resume()
	s.sees("survivor")
	s.until(`!document.body.innerText.includes("last answers")`)

	s.before.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusBadGateway)
		return false
	}))
	s.sees("server does not answer")
	s.before.Store(nil)
	s.until(`!document.body.innerText.includes("does not answer")`)
}
