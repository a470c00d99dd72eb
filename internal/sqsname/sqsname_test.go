package sqsname

import (
	"strings"
	"testing"

	"github.com/oneq-go/queue/internal/limits"
)

// These names are in users' stores, so they may never change.
func TestStoredNamesStayTheSame(t *testing.T) {
	for name, want := range map[string]string{"emails": "emails", "Orders.fifo": "orders_fifo_sqs601a49d4fb73"} {
		if got := Stored(name); got != want {
			t.Errorf("%s is stored as %s, want %s", name, got, want)
		}
	}
}

func TestMappedNamesArePortableDistinctAndFoundAgain(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"a-b", "A-b", "A_b", "a_b.fifo", strings.Repeat("a", 48), strings.Repeat("a", 80)} {
		stored := Stored(name)
		if !limits.Portable(stored) || seen[stored] || !Resembles(stored, name) || In(map[string]string{MetadataKey: name}, stored) != name {
			t.Errorf("%s is stored as %s", name, stored)
		}
		if other := In(map[string]string{MetadataKey: "Other"}, stored); other != "" {
			t.Errorf("%s passes for %s", stored, other)
		}
		seen[stored] = true
	}
}
