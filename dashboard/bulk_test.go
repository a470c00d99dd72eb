package dashboard

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

var hiddenField = regexp.MustCompile(`<input type="hidden" name="([^"]*)" value="([^"]*)">`)

// step returns the request that the page's form for a bulk action would make.
func (r response) step() string {
	r.f.Helper()
	_, form, _ := strings.Cut(r.is(http.StatusOK, `action="./apply"`).Body.String(), `action="./apply"`)
	fields := url.Values{}
	for _, field := range hiddenField.FindAllStringSubmatch(form, -1) {
		fields.Add(field[1], html.UnescapeString(field[2]))
	}
	return "apply?" + fields.Encode()
}

func (f *fixture) hasLength(q *queue.Queue, want int64) {
	f.Helper()
	if m, err := q.Metrics(f.Context()); err != nil || m.Length != want {
		f.Errorf("%s has %d messages (%v), want %d", q.Name(), m.Length, err, want)
	}
}

func TestARepeatedStepResendsNothingTwice(t *testing.T) {
	f := newFixture(t, Options{})
	const n = 2*stepLength + 1
	q := f.fill("q", n, queue.Outgoing{})
	msgs, err := q.Read(t.Context(), queue.ReadOptions{Max: n})
	f.ok(err)
	for _, m := range msgs {
		f.ok(q.Archive(t.Context(), m.Receipt))
	}

	first := f.get("confirm?queue=q&verb=resend&state=archived&all=1").step()
	second := f.post(first).step()
	f.post(second).is(http.StatusOK)
	// The answer was lost and the viewer continues, and then reloads the page.
	for _, again := range []string{second, first} {
		f.post(again).follow().is(http.StatusOK, "Resent 1,001 messages.")
	}
	f.hasLength(q, n)

	// Each confirmation is a job of its own, however often its button is pressed.
	for range 2 {
		chosen := f.get("confirm?queue=q&verb=resend&id=1").step()
		var clicks sync.WaitGroup
		for range 3 {
			clicks.Go(func() { f.post(chosen) })
		}
		clicks.Wait()
	}
	f.hasLength(q, n+2)
}

func TestAConfirmedNumberOfMessagesIsNeverExceeded(t *testing.T) {
	f := newFixture(t, Options{})
	q := f.fill("q", 50, queue.Outgoing{})
	delay := func(d time.Duration, ids ...int64) {
		_, err := q.Reschedule(t.Context(), d, ids...)
		f.ok(err)
	}
	none := f.get("confirm?queue=q&verb=cancel&all=1&state=delayed&selector=a+IS+NULL").is(http.StatusOK, "Cancel 0 messages").step()
	delay(time.Hour, 2, 4, 45)
	three := f.get("confirm?queue=q&verb=cancel&all=1&state=delayed").is(http.StatusOK, "Cancel 3 messages").step()
	// While the viewer reads, one stops matching and others start to.
	delay(0, 4)
	delay(time.Hour, 1, 3, 50)
	f.post(none).follow().is(http.StatusOK, "Cancelled 0 messages.")
	f.post(three).follow().is(http.StatusOK, "Cancelled 2 messages.").lacks(`"message-2"`, `"message-45"`)
	f.hasLength(q, 48)
	f.post("apply?queue=q&verb=cancel&all=1&through=50&only=1.-").is(http.StatusBadRequest, "malformed")
}

func TestAConfirmationDoesNotReachANewQueueOfTheSameName(t *testing.T) {
	for _, choice := range []string{"id=1", "all=1"} {
		f := newFixture(t, Options{})
		f.fill("q", 1, queue.Outgoing{})
		step := f.get("confirm?queue=q&verb=cancel&" + choice).step()
		f.ok(f.client.Drop(t.Context(), "q"))
		time.Sleep(2 * time.Millisecond)
		q := f.fill("q", 1, queue.Outgoing{})
		f.post(step).is(http.StatusConflict, "dropped")
		f.hasLength(q, 1)
	}
}

func TestAConfirmationCanBeSentAgainWithAnotherDelay(t *testing.T) {
	f := newFixture(t, Options{})
	q := f.fill("q", 1, queue.Outgoing{})
	step := f.get("confirm?queue=q&verb=reschedule&id=1").step()
	f.post(step + "&delay=1h").is(http.StatusSeeOther)
	f.post(step + "&delay=2d").is(http.StatusSeeOther)
	if m, err := q.Get(t.Context(), 1); err != nil || time.Until(m.VisibleAt) < day {
		t.Errorf("the message is due at %v (%v)", m.VisibleAt, err)
	}
}
