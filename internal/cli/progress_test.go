package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoBarIsDrawnOffATerminal(t *testing.T) {
	if bar := (&console{w: &strings.Builder{}}).progress("moving", "msg", 10); bar != nil {
		t.Error("there is a bar")
	}
}

func TestABarComesLateOutlastsItsEstimateAndMakesWayForNotes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		c := &console{w: &screen}
		bar := newProgress(c, "moving", "msg", 10)
		if bar.set(1); screen.Len() > 0 {
			t.Fatalf("drew %q at once", &screen)
		}
		for _, step := range []struct {
			done int64
			want string
		}{{5, "5/10"}, {10, "/11"}, {30, "/31"}} {
			time.Sleep(time.Second)
			if bar.set(step.done); !strings.Contains(screen.String(), step.want) {
				t.Fatalf("no %s in %q", step.want, &screen)
			}
		}
		screen.Reset()
		c.notef("a note")
		if bar.end(); screen.String() != "\r"+clearLine+"a note\n" {
			t.Errorf("got %q", &screen)
		}
	})
}
