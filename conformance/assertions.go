package conformance

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/oneq-go/queue"
)

// expectBetween checks that a time reported by the store lies between two readings of
// the store's clock.
func (t *ruleRun) expectBetween(what string, got, from, to time.Time) {
	t.check(!got.Before(from.Add(-tick)), "%s is %v, which is %v too early by the store's clock", what, got, from.Sub(got))
	t.check(!got.After(to.Add(2*tick)), "%s is %v, which is %v too late by the store's clock", what, got, got.Sub(to))
}

func (t *ruleRun) sameTime(what string, got, want time.Time) {
	t.check(got.Sub(want).Abs() <= tick, "%s is %v, want %v", what, got, want)
}

func (t *ruleRun) sameBodies(what string, msgs []queue.Message, want []string) {
	got := bodies(msgs)
	if slices.Equal(got, want) {
		return
	}
	// If the lists are long, skip their common prefix and show where they differ.
	from := 0
	for len(got)-from > 12 && len(want)-from > 12 && got[from] == want[from] {
		from++
	}
	t.fatalf("%s gave %d messages, want %d; from position %d, got %.30q, want %.30q", what, len(got), len(want),
		from, got[from:min(from+12, len(got))], want[from:min(from+12, len(want))])
}

// sameContent checks that a message is the one that was sent.
func (t *ruleRun) sameContent(what string, got queue.Message, sent queue.Outgoing) {
	if !bytes.Equal(got.Body, sent.Body) && (!t.store.NormalizesJSON || !sameJSON(got.Body, sent.Body)) {
		t.fatalf("%s gave the body %.80q (%d bytes), want %.80q (%d bytes)", what, got.Body, len(got.Body), sent.Body, len(sent.Body))
	}
	t.check(maps.Equal(got.Headers, sent.Headers), "%s gave the headers %.40q, want %.40q", what, got.Headers, sent.Headers)
	t.check(got.Priority == sent.Priority, "%s gave the priority %v, want %v", what, got.Priority, sent.Priority)
}

func (t *ruleRun) sameContents(what string, got []queue.Message, sent []queue.Outgoing) {
	t.check(len(got) == len(sent), "%s gave %d messages, want %d", what, len(got), len(sent))
	for i := range got {
		t.sameContent(what, got[i], sent[i])
	}
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func (t *ruleRun) expectReadCount(m queue.Message, want int) {
	t.check(m.ReadCount == want, "message %.30q has the read count %d, want %d", m.Body, m.ReadCount, want)
}

func (t *ruleRun) expectIncreasing(what string, list ...int64) {
	var last int64
	for _, id := range list {
		t.check(id > last, "%s: ID %d came after %d", what, id, last)
		last = id
	}
}
