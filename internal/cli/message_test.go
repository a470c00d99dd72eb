package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
)

// localTime is how a table shows the time d after a synctest bubble began.
func localTime(d time.Duration) string {
	return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(d).Local().Format(time.DateTime)
}

func TestAMessageHasEveryJSONField(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		s.run("send", "q", "<é>\n", "--priority=High", "-H", "k=v", "--delay=1m", "--ttl=2h", "--key=a", "--group=g")
		s.run("read", "q").prints().notes("no message is visible in q")
		time.Sleep(time.Minute)
		read := s.run("read", "q", "--json", "--visibility=1h")
		receipt := read.objects(1)[0]["receipt"].(string)
		const times = `"read_count":1,"enqueued_at":"2000-01-01T00:00:00Z","visible_at":"2000-01-01T01:01:00Z",`
		content := func(state string) string {
			return `"priority":"high","headers":{"k":"v"},"state":"` + state + `","expires_at":"2000-01-01T02:01:00Z","key":"a","group":"g","body":"<é>\n"}`
		}
		read.prints(`{"id":1,"receipt":"` + receipt + `",` + times + content("running"))
		s.run("peek", "q", "--json").prints(`{"id":1,` + times + content("running"))
		s.run("archive", "q", receipt).prints("archived 1 message")
		s.run("peek", "q").prints().notes("no messages")
		s.run("peek", "q", "--archived", "--json").prints(`{"id":1,` + times + `"archived_at":"2000-01-01T00:01:00Z",` + content("archived"))
	})
}

func TestABodyThatIsNotUTF8IsBase64AndAnEmptyOneIsThere(t *testing.T) {
	s := newStore(t)
	s.run("send", "q", "\xff\x00")
	s.run("send", "q", "")
	got := s.run("peek", "q", "--json").objects(2)
	if got[0]["body_base64"] != "/wA=" || got[0]["body"] != nil || got[1]["body"] != "" || got[1]["body_base64"] != nil || got[1]["headers"] == nil {
		t.Errorf("got %v", got)
	}
}

func TestTablesAreAlignedAndInert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		s.run("send", "q", "\x1b[2J\ta\n\xff\u009b\u202e", "-H", "k=日本語")
		s.run("send", "q", strings.Repeat("é", 1000), "-H", "\a=1", "--priority=low")
		s.run("peek", "q").prints(
			`ID  STATE  READS  PRIORITY  VISIBLE AT           HEADERS   BODY`,
			` 1  ready      0  normal    `+localTime(0)+`  k=日本語  \x1b[2J\ta\n\xff\u009b\u202e`,
			` 2  ready      0  low       `+localTime(0)+`  \a=1      `+strings.Repeat("é", cellWidth-1)+"… (2,000 bytes)")
		receipt := strings.Fields(strings.Split(s.run("read", "q").stdout.String(), "\n")[1])[1]
		s.run("delete", "q", receipt)
		if c := s.start("\x1b]0;title\a").exits(exitUsage); strings.ContainsAny(c.stderr.String(), "\x1b\a") {
			t.Errorf("an error holds control characters: %q", &c.stderr)
		}
	})
}

func TestPeekPages(t *testing.T) {
	s := newStore(t)
	s.fill("q", slices.Repeat([]string{"x"}, 2*peekPage+10)...)
	got := s.run("peek", "q", "--json", "--after=2", fmt.Sprint("--max=", 2*peekPage+1)).objects(2*peekPage + 1)
	for i, m := range got {
		if m["id"] != float64(i+3) {
			t.Fatalf("message %d has the ID %v", i, m["id"])
		}
	}
	s.run("peek", "q").notes("add --after 20")
	if c := s.run("peek", "q", fmt.Sprint("--after=", 2*peekPage), "--max=10"); c.stderr.String() != "" {
		t.Errorf("a complete listing has the note %q", &c.stderr)
	}
}

func TestAWaitingReadOutwaitsAMissingQueue(t *testing.T) {
	s := newStore(t)
	reader := s.start("read", "q", "--wait=1h", "--json").await("waiting for queue q")
	s.run("send", "q", "hello")
	if got := reader.exits(exitDone).objects(1)[0]["body"]; got != "hello" {
		t.Errorf("read %v", got)
	}
}

func TestAWaitEndsOnTimeOrAtASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		s.run("create", "q")
		began := time.Now()
		if s.run("read", "q", "--wait=10s", "--json").prints(); time.Since(began) != 10*time.Second {
			t.Errorf("waited %v", time.Since(began))
		}
		c := s.start("read", "q", "--wait=1h")
		synctest.Wait()
		c.interrupt().exits(exitFailed).notes("oneq: interrupted")
	})
}

func TestStaleReceiptsExitWithThreeAndTheOthersTakeEffect(t *testing.T) {
	for _, verb := range [][]string{{"delete", "q"}, {"archive", "q"}, {"set-visibility", "q", "0"}} {
		s := newStore(t)
		s.fill("q", "a", "b")
		r := s.receipts(2)
		s.run("delete", "q", r[0], r[0], "--json").prints(`{"queue_name":"q","changed":1,"stale":[]}`)
		s.start(append(verb, "--json", r[0], r[1])...).exits(exitStale).
			prints(`{"queue_name":"q","changed":1,"stale":["`+r[0]+`"]}`).notes("stale: "+r[0], "1 of 2")
		if m := s.run("metrics", "q", "--json").objects(1)[0]; m["in_flight"] != 0.0 {
			t.Errorf("%s left %v", verb[0], m)
		}
	}
}

func TestSetVisibilityHidesForTheTimeGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		s.fill("q", "a")
		s.run("set-visibility", "q", "90m", s.receipts(1)[0]).prints("set the visibility of 1 message")
		if hidden := time.Until(s.messages("q")[0].VisibleAt); hidden != 90*time.Minute {
			t.Errorf("hidden for %v", hidden)
		}
	})
}

func TestOneGarbledReceiptChangesNothing(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a")
	r := s.receipts(1)[0]
	s.start("delete", "q", r, r[:len(r)-1]).exits(exitUsage).notes("receipt 2 of 2")
	s.wantBodies("q", "a")
}

func TestJSONTakesATimeOfAnyYear(t *testing.T) {
	past, future := time.Date(-500, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC)
	var line strings.Builder
	err := writeJSON(&line, newMessageRecord(queue.Message{EnqueuedAt: past, VisibleAt: future, ArchivedAt: future, Failure: &queue.Failure{FailedAt: future}}))
	if want := `"enqueued_at":"0000-01-01T00:00:00Z","visible_at":"9999-12-31T23:59:59Z"`; err != nil || !strings.Contains(line.String(), want) {
		t.Errorf("got %s and %v", &line, err)
	}
}
