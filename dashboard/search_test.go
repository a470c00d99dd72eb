package dashboard

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/oneq-go/queue"
)

func TestASearchIsBoundedAndCanBeContinued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		_, err := f.fill("q", 0, queue.Outgoing{}).SendBatch(t.Context(), make([]queue.Outgoing, maxScan))
		f.ok(err)
		f.fill("q", 1, queue.Outgoing{Body: []byte("a Needle"), Headers: map[string]string{"kind": "sharp"}})
		for _, query := range []string{"text=needle", "text=kind:+sharp", "selector=kind+%3D+'sharp'"} {
			f.get("messages?queue=q&"+query).is(http.StatusOK, "No match so far", "Looked at 10,000 messages", "after=10000").lacks("a Needle")
			f.get("messages?queue=q&after=10000&"+query).is(http.StatusOK, "a Needle").lacks(`rel="next"`)
		}
		f.get("messages?queue=q").is(http.StatusOK, `"message-50"`, "after=50&").lacks(`"message-51"`)
		f.get("messages?queue=q&after=newest").is(http.StatusOK, "a Needle", `"message-9952"`).lacks(`"message-9951"`)
		f.get("confirm?queue=q&all=1&verb=cancel").is(http.StatusOK, "; counting stopped after 10,000 messages", "up to 10001")
	})
}

func TestTheRangeOfIDsIsFoundInFewReads(t *testing.T) {
	f, random := newFixture(t, Options{}), rand.New(rand.NewPCG(1, 2))
	for round := range 30 {
		n := random.IntN(1 + 10*round)
		q := f.fill(fmt.Sprint("q", round), n, queue.Outgoing{})
		var gone []int64
		var first, last int64
		for id := int64(1); id <= int64(n); id++ {
			if random.IntN(1+round%10) > 0 {
				gone = append(gone, id)
			} else if last = id; first == 0 {
				first = id
			}
		}
		_, err := q.Cancel(t.Context(), gone...)
		f.ok(err)
		start := f.store.reads.Load()
		gotFirst, gotLast, err := idRange(t.Context(), q, false)
		if reads := f.store.reads.Load() - start; err != nil || gotFirst != first || gotLast != last || reads > 25 {
			t.Errorf("got %d to %d in %d reads (%v), want %d to %d", gotFirst, gotLast, reads, err, first, last)
		}
	}
}
