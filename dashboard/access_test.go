package dashboard

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

// changes has a request that takes effect on the furnished queue q, for every route and verb.
var changes = []struct {
	target string
	needs  []Action
}{
	{"create?queue=fresh", []Action{Create}},
	{"send?queue=q&body=x", []Action{View, Send}},
	{"pause?queue=q", []Action{View, Pause}},
	{"resume?queue=q_dead", []Action{View, Pause}},
	{"settings?queue=q&rate=5/1s", []Action{View, Configure}},
	{"purge?queue=q&confirm=q", []Action{View, Purge}},
	{"drop?queue=q&confirm=q", []Action{View, Drop}},
	{"apply?queue=q&verb=retry&id=3", []Action{View, ViewMessages, Reschedule}},
	{"apply?queue=q&verb=reschedule&id=3&delay=2d", []Action{View, ViewMessages, Reschedule}},
	{"apply?queue=q&verb=cancel&all=1&through=9", []Action{View, ViewMessages, Cancel}},
	{"apply?queue=q&verb=resend&id=1", []Action{View, ViewMessages, Resend}},
	{"apply?queue=q_dead&verb=redrive&id=1", []Action{View, ViewMessages, Redrive}},
}

func furnished(t *testing.T, opts Options) *fixture {
	f := newFixture(t, opts)
	f.furnish("q", "classified")
	f.ok(f.client.Queue("q_dead").Pause(t.Context()))
	return f
}

func TestTheTestsKnowEveryChange(t *testing.T) {
	var all string
	for _, c := range changes {
		all += " " + c.target + "&"
	}
	for route := range changeRoutes {
		if !strings.Contains(all, " "+route+"?") {
			t.Errorf("no test posts to %s", route)
		}
	}
	for _, v := range verbs {
		if !strings.Contains(all, "verb="+v.Name+"&") {
			t.Errorf("no test has the verb %s", v.Name)
		}
	}
}

func TestAChangeNeedsEachOfItsPermissionsAndIsLogged(t *testing.T) {
	for _, c := range changes {
		t.Run(c.target, func(t *testing.T) {
			var denied Action
			f := furnished(t, Options{
				Authorize: func(_ *http.Request, a Action, _ string) bool { return a != denied && slices.Contains(c.needs, a) },
				User:      func(*http.Request) string { return "ada" },
			})
			before := f.contents()
			for _, denied = range c.needs {
				if f.post(c.target).is(http.StatusForbidden); f.contents() != before {
					t.Fatalf("the store changed without %s", denied)
				}
			}
			denied = ""
			if f.post(c.target).is(http.StatusSeeOther); f.contents() == before {
				t.Error("the request changes nothing even when it is allowed")
			}
			if log := f.log.String(); strings.Count(log, "a change from the dashboard") != 1 || !strings.Contains(log, "user=ada") {
				t.Errorf("the log is %q", log)
			}
		})
	}
}

func TestAReadOnlyDashboardChangesNothingAndOffersNoChange(t *testing.T) {
	f := furnished(t, Options{ReadOnly: true, Authorize: func(*http.Request, Action, string) bool { return true }})
	before := f.contents()
	for _, c := range changes {
		f.post(c.target).is(http.StatusForbidden, "read-only")
		f.do(http.MethodPut, c.target).is(http.StatusMethodNotAllowed)
	}
	for _, target := range pagesOf("q") {
		f.get(target).lacks("Send a message", "New queue", ">Pause<", `name="verb"`, "Purge…", "Drop…", ">Save<")
	}
	f.get("message?queue=q&id=3").is(http.StatusOK, "classified")
	if f.contents() != before {
		t.Error("the store changed")
	}
}

func TestLookingChangesNothing(t *testing.T) {
	f := furnished(t, Options{})
	before := f.contents()
	for _, target := range pagesOf("q") {
		f.get(target).is(http.StatusOK)
	}
	for _, c := range changes {
		f.get(c.target)
		f.do(http.MethodHead, c.target)
	}
	if f.contents() != before {
		t.Error("the store changed")
	}
}

func TestAHiddenQueueShowsByNoRoute(t *testing.T) {
	admin := func(r *http.Request) { r.Header.Set("Admin", "yes") }
	f := newFixture(t, Options{Authorize: func(r *http.Request, a Action, name string) bool {
		return r.Header.Get("Admin") != "" || a != View || name == "open"
	}})
	f.furnish("hidden", "classified")
	f.furnish("open", "public")
	// An administrator's visit fills the caches that all viewers share.
	for _, target := range pagesOf("hidden") {
		f.do(http.MethodGet, target, admin).is(http.StatusOK)
	}
	for _, target := range slices.Concat(pagesOf("open"), pagesOf("hidden"), pagesOf("hidden_dead"), pagesOf("open_dead")) {
		f.get(target).lacks("classified", "of_hidden", "to_hidden", "=hidden", ">hidden", "open_dead")
	}
	if missing, hidden := f.get("messages?queue=missing"), f.get("messages?queue=hidden"); missing.Body.String() != hidden.Body.String() {
		t.Error("a refusal tells whether the queue exists")
	}
	f.get("schedules").is(http.StatusOK, "of_open")
	f.get("topics").is(http.StatusOK, "to_open")
}

func TestADeadLetterNamesItsQueueOnlyToThoseWhoMaySeeThat(t *testing.T) {
	for _, visible := range []bool{true, false} {
		f := furnished(t, Options{Authorize: func(_ *http.Request, _ Action, name string) bool { return visible || name != "q" }})
		page := f.get("message?queue=q_dead&id=1").is(http.StatusOK, "classified").Body.String()
		if strings.Contains(page, ">q<") != visible {
			t.Errorf("with the queue visible: %t, the page is\n%s", visible, page)
		}
	}
}

func TestOneQueuesBadSchedulesHideNoOthersAndShowOnlyToItsViewers(t *testing.T) {
	f := newFixture(t, Options{Authorize: func(r *http.Request, _ Action, name string) bool {
		return r.Header.Get("Admin") != "" || name == "open"
	}})
	f.furnish("hidden", "classified")
	f.furnish("open", "public")
	f.store.damaged.Store("hidden")
	f.do(http.MethodGet, "schedules", func(r *http.Request) { r.Header.Set("Admin", "yes") }).is(http.StatusOK, "of_open", "Unknown", ">hidden<")
	f.get("schedules").is(http.StatusOK, "of_open").lacks("Unknown", ">hidden", "=hidden")
	if log := f.log.String(); !strings.Contains(log, "cannot read a queue's schedules") {
		t.Errorf("the log is %q", log)
	}
}

func TestCountsCanBeShownWithoutMessages(t *testing.T) {
	f := furnished(t, Options{Authorize: func(_ *http.Request, a Action, _ string) bool { return a != ViewMessages }})
	for _, target := range append(pagesOf("q"), pagesOf("q_dead")...) {
		f.get(target).lacks("classified", "./messages")
	}
	f.get("counts?queue=q").is(http.StatusOK, "<b>2</b>")
}

func TestRedriveNeedsPermissionOnTheQueueThatGetsTheMessage(t *testing.T) {
	f := furnished(t, Options{Authorize: func(_ *http.Request, a Action, name string) bool { return a != Redrive || name != "q" }})
	before := f.contents()
	f.post("apply?queue=q_dead&verb=redrive&all=1&through=9").follow().is(http.StatusOK, "Redrove 0 messages. Skipped 1")
	if f.contents() != before {
		t.Error("the store changed")
	}
}

func TestRequestsFromElsewhereAreRefused(t *testing.T) {
	header := func(pairs ...string) func(*http.Request) {
		return func(r *http.Request) {
			for pair := range slices.Chunk(pairs, 2) {
				r.Header.Set(pair[0], pair[1])
			}
		}
	}
	host := func(name string) func(*http.Request) { return func(r *http.Request) { r.Host = name } }
	f := furnished(t, Options{Hosts: []string{"Admin.example.com"}})
	before := f.contents()
	for _, edit := range []func(*http.Request){
		header("Sec-Fetch-Site", "cross-site"), header("Sec-Fetch-Site", "same-site"), header("Origin", "http://other.example"),
		header("Origin", "null"), host("other.example"),
	} {
		for _, c := range changes {
			f.do(http.MethodPost, c.target, edit).is(http.StatusForbidden)
		}
	}
	if f.contents() != before {
		t.Error("the store changed")
	}
	for _, name := range []string{"other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""} {
		f.do(http.MethodGet, "", host(name)).is(http.StatusForbidden, "Options.Hosts")
	}
	for _, name := range []string{"admin.example.com:8443", "localhost:1", "[::1]:80", "192.0.2.1"} {
		f.do(http.MethodGet, "", host(name)).is(http.StatusOK)
	}
	f.do(http.MethodGet, "", header("Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image")).is(http.StatusForbidden)
	f.do(http.MethodGet, "", header("Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")).is(http.StatusOK)
	f.do(http.MethodGet, "", func(r *http.Request) { r.RemoteAddr = "192.0.2.1:50000" }).is(http.StatusForbidden, "Options.Authorize")
}

func TestBadRequestsAreExplainedAndChangeNothing(t *testing.T) {
	f := furnished(t, Options{})
	before := f.contents()
	f.get("?name="+strings.Repeat("x", maxQueryBytes)).is(http.StatusRequestURITooLong, "8 KiB")
	f.post("pause?queue=q&x="+strings.Repeat("x", maxFormBytes)).is(http.StatusRequestEntityTooLarge, "64 KiB")
	f.post("send?queue=q&body="+strings.Repeat("x", maxSendBytes)).is(http.StatusRequestEntityTooLarge, "4.0 MiB")
	f.get("messages?queue=Q").is(http.StatusNotFound, "no queue")
	f.get("message?queue=q&id=99").is(http.StatusNotFound, "Message 99")
	for target, want := range map[string]string{
		"messages?queue=q&state=lost": "no state", "messages?queue=q&after=-1": "whole number", "messages?queue=q&selector=a+%3D": "selector",
		"message?queue=q&id=x": "whole number", "confirm?queue=q&verb=cancel": "Select", "confirm?queue=q&id=3&verb=burn": "no action",
	} {
		f.get(target).is(http.StatusBadRequest, want)
	}
	for target, want := range map[string]string{
		"create?queue=No+Way": "a-z", "drop?queue=q&confirm=p": "not the queue", "purge?queue=q": "not the queue", "pause?queue=%zz": "malformed",
		"send?queue=q&headers=a": "name: value", "send?queue=q&headers=oneq-x:1": "oneq-", "send?queue=q&delay=soon": "duration",
		"send?queue=q&priority=top": "priority", "settings?queue=q&rate=5": "100/1s", "settings?queue=q&ttl=9999d": "invalid",
		"apply?queue=q&verb=reschedule&id=3&delay=-1h": "duration", "apply?queue=q&verb=cancel&all=1&state=archived": "Resend",
	} {
		f.post(target).is(http.StatusBadRequest, want)
	}
	if f.contents() != before {
		t.Error("the store changed")
	}
}
