package browsertest

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/dashboard"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMarkupIsInertAndPagesFitAPhone(t *testing.T) {
	t.Parallel()
	const markup = `"'><i/id=injected></textarea></pre><img/src=x/onerror=alert()>{{.}}`
	s := newSite(t, testserver.PostgresURL(t), "/a/b", dashboard.Options{Label: markup})
	msg := queue.Outgoing{Body: []byte(markup), Headers: map[string]string{markup: markup}, Group: markup}
	q := s.send("q", msg, msg)
	s.handle(q, 1, succeed)
	s.handle(q, 1, dieWithBody)
	keyed := msg
	keyed.Key = markup
	s.send("q", keyed, msg, queue.Outgoing{Body: []byte(`{"<i/id=injected>":"</pre><i/id=injected>"}`), Delay: time.Hour})
	s.handle(q, 1, failWithBody)
	ok(t, q.Schedule(t.Context(), queue.Schedule{Name: "s", Cron: "@every 1h", Message: msg}))
	ok(t, q.EditMetadata(t.Context(), func(m map[string]string) error { m[markup] = markup; return nil }))
	_, err := s.client.Subscribe(t.Context(), queue.Subscription{Topic: "t", Queue: "q", ClientID: markup, Selector: "a = '<i/id=injected>'"})
	ok(t, err)

	s.do(chromedp.EmulateViewport(360, 740))
	check := func() {
		t.Helper()
		s.until(`document.querySelector("main")?.innerHTML.includes("id=injected") && !document.querySelector("i, main img")`)
		s.until(`document.documentElement.scrollWidth <= innerWidth`)
	}
	for _, target := range []string{
		"messages?queue=q", "messages?queue=q_dead", "messages?queue=q&state=archived", "message?queue=q&id=3", "message?queue=q&id=5",
		"message?queue=q_dead&id=1", "failures?queue=q", "groups?queue=q", "settings?queue=q", "schedules", "topics",
		// Each $ becomes markup.
		"?name=$&done=$", "messages?queue=q&text=$&group=$&error=$", "messages?queue=q&selector=$", "messages?queue=q&state=$",
		"messages?queue=q&after=$", "messages?queue=$", "message?queue=q&id=$", "message?queue=q&id=3&part=$", "groups?queue=q&after=!$",
		"confirm?queue=q&verb=$", "confirm?queue=q&verb=cancel&all=$&text=$&group=$&error=$",
	} {
		s.open(strings.ReplaceAll(target, "$", url.QueryEscape(markup)))
		check()
	}
	// A form that is refused shows what was typed.
	for target, button := range map[string]string{"send?queue=q": "Send", "settings?queue=q": "Save", "create": "Create"} {
		s.open(target)
		s.until(`[...document.querySelectorAll(".fields :is(input:not([type=hidden]), textarea)")].map((e) => e.value = %q).length`, markup)
		s.follow(button)
		check()
	}
}
