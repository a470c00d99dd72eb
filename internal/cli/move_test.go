package cli

import (
	"errors"
	"testing"

	"github.com/oneq-go/queue/driver"
)

func TestMoveSaysWhatItMovedAndWhatItLeft(t *testing.T) {
	from, to := newStore(t), newStore(t)
	from.run("subscribe", "t", "q")
	from.fill("q", "held", "b", "c")
	from.run("send", "other", "x", "--key=k", "--key-window=1h")
	from.run("pause", "other")
	from.run("schedule", "other", "yearly", "@yearly", "y")
	from.receipts(1)
	from.run("move", "--to", to.url, "q", "--json").
		prints(`{"queue_name":"q","moved":2,"left_in_flight":1,"subscribed":true,"configured":false,"keys":0,"schedules":0}`).
		notes("IDs, read counts and the archive do not carry over", "left 1 message in flight")
	from.wantBodies("q", "held")
	to.wantBodies("q", "b", "c")
	from.run("move", "--to", to.url).prints(
		"QUEUE  MOVED  LEFT IN FLIGHT  SUBSCRIPTION  SETTINGS  KEYS  SCHEDULES",
		"other      1               0  -             copied       1          1",
		"q          0               1  copied        -            0          0")
	to.wantBodies("other", "x")
}

func TestAMoveThatFailsSaysHowFarItGot(t *testing.T) {
	from, to := newStore(t), newStore(t)
	from.fill("a", "1")
	from.fill("b", "2")
	from.start("move", "--to", "test:missing").exits(exitFailed).prints().notes("the destination: ")
	failOn(to, func(r driver.SendRequest) error {
		if r.Queue == "b" {
			return errors.New("disk full")
		}
		return nil
	})
	got := from.start("move", "--to", to.url, "--json").exits(exitFailed).notes("disk full", "not complete").objects(2)
	if got[0]["moved"] != 1.0 || got[1]["moved"] != 0.0 {
		t.Errorf("got %v", got)
	}
	from.wantBodies("b", "2")
}

func TestASecondMoveLeavesTheOperatorsChangesAlone(t *testing.T) {
	from, to := newStore(t), newStore(t)
	from.fill("q", "a")
	from.run("pause", "q")
	from.run("move", "--to", to.url)
	to.run("resume", "q")
	from.run("move", "--to", to.url)
	to.run("read", "q", "--json").objects(1)
}

func TestMoveRefusesToLoseASchedule(t *testing.T) {
	from, to := newStore(t), newStore(t)
	from.fill("q", "a")
	from.run("schedule", "q", "report", "@daily", "x")
	to.run("schedule", "q", "report", "@yearly", "x")
	from.start("move", "--to", to.url).exits(exitUsage).notes(`a different schedule "report"`)
	from.wantBodies("q", "a")
	to.run("schedule", "q", "report", "@daily", "x")
	from.run("move", "--to", to.url)
	from.run("schedules", "--json").objects(0)
}
