package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

func TestSendCreatesOnlyAMissingQueue(t *testing.T) {
	s := newStore(t)
	s.run("send", "q", "one").prints("sent message 1 to q").notes("created queue q")
	failOn(s, func(driver.CreateRequest) error { return errors.New("no privilege") })
	s.run("send", "q", "", "--json").prints(`{"queue_name":"q","id":2,"duplicate":false}`)
	s.wantBodies("q", "one", "")
}

func TestAnInputWithNoLinesStillLeavesAQueue(t *testing.T) {
	s := newStore(t)
	s.run("send", "q", "--lines").prints("sent 0 messages to q").notes("created queue q")
	s.wantBodies("q")
	failOn(s, func(driver.CreateRequest) error { return errors.New("no privilege") })
	s.run("send", "q", "--lines")
}

func TestAllOfStandardInputIsOneBody(t *testing.T) {
	s := newStore(t)
	bodies := []string{"\xff\xfea\x00\r\n\n", strings.Repeat("x", limits.Body)}
	for _, body := range bodies {
		s.pipe(strings.NewReader(body), "send", "q").exits(exitDone)
	}
	s.run("send", "q").notes("standard input is empty")
	s.wantBodies("q", append(bodies, "")...)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestInputWithNoEndIsRefused(t *testing.T) {
	s := newStore(t)
	s.pipe(endless{}, "send", "q").exits(exitFailed).notes("over the limit of 8 MiB")
	s.pipe(io.MultiReader(strings.NewReader("a\n\nb\n"), endless{}), "send", "q", "--lines").exits(exitFailed).prints().
		notes("line 4: too large", "sent 2 messages before that line, and nothing from it on")
	s.wantBodies("q", "a", "b")
}

func TestLinesKeepTheirOrderAcrossBatches(t *testing.T) {
	s := newStore(t)
	want := make([]string, 2*limits.BatchLen+1)
	for i := range want {
		want[i] = fmt.Sprint(" line ", i)
	}
	s.pipe(strings.NewReader("\uFEFF"+strings.Join(want, "\r\n\r\n")), "send", "q", "--lines", "--json", "-H", "k=a=b,c").
		exits(exitDone).prints(`{"queue_name":"q","sent":20001}`)
	s.wantBodies("q", want...)
	if last := s.messages("q")[len(want)-1]; last.Headers["k"] != "a=b,c" {
		t.Errorf("the last line has the headers %v", last.Headers)
	}
}

func TestLinesGoOutWhileTheInputPausesAndASignalEndsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		r, w := io.Pipe()
		defer w.Close()
		c := s.pipe(r, "send", "q", "--lines")
		fmt.Fprint(w, "a\nunfinished")
		synctest.Wait()
		s.wantBodies("q", "a")
		c.interrupt().exits(exitFailed).notes("line 2: interrupted", "sent 1 message before that line")
		s.pipe(r, "send", "q").interrupt().exits(exitFailed).notes("interrupted")
		s.wantBodies("q", "a")
	})
}

func TestHeadersCountTowardABatchOfLines(t *testing.T) {
	const n, size = 200, 60_000
	s := newStore(t)
	failOn(s, func(r driver.SendRequest) error {
		if len(r.Messages)*size > batchBytes {
			return fmt.Errorf("a batch of %d", len(r.Messages))
		}
		return nil
	})
	s.pipe(strings.NewReader(strings.Repeat("x\n", n)), "send", "q", "--lines", "-H", "k="+strings.Repeat("v", size)).
		exits(exitDone).prints("sent 200 messages to q")
}

func TestLinesAreCountedAcrossADropOfTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		r, w := io.Pipe()
		c := s.pipe(r, "send", "q", "--lines", "--json")
		fmt.Fprint(w, "a\nb\n")
		synctest.Wait()
		s.run("drop", "q", "--yes")
		fmt.Fprint(w, "c\n")
		w.Close()
		c.exits(exitDone).prints(`{"queue_name":"q","sent":3}`)
		s.wantBodies("q", "c")
	})
}

func TestTheLineThatTheStoreRefusesIsNamed(t *testing.T) {
	s := newStore(t)
	failOn(s, func(r driver.SendRequest) error {
		for _, m := range r.Messages {
			if string(m.Body) == "bad" {
				return fmt.Errorf("%w: not JSON", driver.ErrInvalid)
			}
		}
		return nil
	})
	s.pipe(strings.NewReader("a\nb\n\nc\nbad\nd\ne\n"), "send", "q", "--lines").exits(exitFailed).
		notes("line 5: ", "not JSON", "sent 3 messages before that line, and nothing from it on")
	s.wantBodies("q", "a", "b", "c")
}

func TestLinesWhoseFateIsUnknownAreNotCounted(t *testing.T) {
	errDisk := errors.New("disk full")
	for _, breakStore := range []func(*store){
		func(s *store) { failOn(s, func(driver.SendRequest) error { return errDisk }) },
		func(s *store) { failOn(s, func(driver.FlushRequest) error { return errDisk }) },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t)
			r, w := io.Pipe()
			defer w.Close()
			c := s.pipe(r, "send", "q", "--lines")
			fmt.Fprint(w, "a\nb\n")
			synctest.Wait()
			breakStore(s)
			fmt.Fprint(w, "c\n")
			c.exits(exitFailed).prints().notes("line 3: ", "disk full", "sent 2 messages before that line; lines 3 to 3 may or may not")
		})
	}
}

func TestSendingToMemoryIsPointedOut(t *testing.T) {
	start(t, nil, "--url=memory:", "send", "q", "x").exits(exitDone).notes("keeps nothing")
}
