//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestBothIDsOfADeadLetterAreNamed(t *testing.T) {
	t.Parallel()
	dir, url := t.TempDir(), "--url="+testserver.PostgresURL(t)
	send := oneq(t, dir, url, "send", "q", "--lines")
	send.Stdin = strings.NewReader("good\nfirst\nsecond\nthird\n")
	expect(t, send, 0, "sent 4")
	expect(t, oneq(t, dir, url, "consume", "q", "--until-empty", "--max-attempts=1", "--", "grep", "-q", "good"), 0, "dead_letter_id=3")

	table, _ := outcome(t, dir, url, "peek", "q_dead")
	if words := strings.Join(strings.Fields(table), " "); !strings.Contains(words, "DEAD LETTER ID ORIGINAL ID FROM") || !strings.Contains(words, "BODY 1 2 q ") {
		t.Errorf("got %s", table)
	}
	expect(t, oneq(t, dir, url, "redrive", "q", "--id=4"), 2, "original ID 4, its dead letter ID is 3: use --id 3")
	expect(t, oneq(t, dir, url, "redrive", "q", "--id=2"), 0,
		"dead letter ID 2 had the original ID 3 in q\nif you meant the message with the original ID 2, its dead letter ID is 1")

	expect(t, oneq(t, dir, url, "read", "q_dead", "--max=2", "--visibility=1h"), 0, "third")
	expect(t, oneq(t, dir, url, "redrive", "q"), 0, "left 2 dead letters in flight")
}
