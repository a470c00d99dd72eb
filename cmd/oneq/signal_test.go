//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestCtrlCDoesNotReachTheProgram(t *testing.T) {
	dir := t.TempDir()
	expect(t, oneq(t, dir, "send", "q", "x"), 0, "sent")
	consumer := oneq(t, dir, "consume", "q", "--", "sh", "-c", "echo started; "+untilGate)
	// A terminal signals its whole foreground group.
	consumer.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	await := launch(t, consumer)
	await("started")
	if err := syscall.Kill(-consumer.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	await("stopping once")
	if err := os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	await("handled 1 message, with 0 failed attempts")
	if err := consumer.Wait(); err != nil {
		t.Fatal(err)
	}
}

// untilGate runs until a test creates the file gate, or ends.
const untilGate = "until [ -e gate ] || [ ! -e oneq.db ]; do sleep 0.05; done"

// job is a consume whose program is running the last attempt of one message.
type job struct {
	*testing.T
	dir      string
	consumer *exec.Cmd
	await    func(text string)
	program  int
}

// startJob starts a shell that runs setUp, then waits for the gate, then runs finish.
func startJob(t *testing.T, setUp, finish string) *job {
	j := &job{T: t, dir: t.TempDir()}
	expect(t, oneq(t, j.dir, "send", "q", "x"), 0, "sent")
	script := setUp + "\necho $$ >pid; echo started; " + untilGate + "\n" + finish
	j.consumer = oneq(t, j.dir, "consume", "q", "--until-empty", "--max-attempts=1", "--", "sh", "-c", script)
	j.await = launch(t, j.consumer)
	j.await("started")
	pid := storetest.Must(os.ReadFile(filepath.Join(j.dir, "pid")))(t)
	j.program = storetest.Must(strconv.Atoi(strings.TrimSpace(string(pid))))(t)
	return j
}

func (j *job) signalOneq(s syscall.Signal)    { storetest.OK(j, j.consumer.Process.Signal(s)) }
func (j *job) signalProgram(s syscall.Signal) { storetest.OK(j, syscall.Kill(j.program, s)) }
func (j *job) openGate()                      { storetest.OK(j, os.WriteFile(filepath.Join(j.dir, "gate"), nil, 0o600)) }

// stop signals oneq, and waits until it has noticed.
func (j *job) stop(s syscall.Signal) {
	j.signalOneq(s)
	j.await("stopping once")
}

// messageState says what became of the message that a test sent to q.
func messageState(t *testing.T, dir string) string {
	queued, _ := outcome(t, dir, "peek", "q", "--json")
	dead, _ := outcome(t, dir, "peek", "q_dead", "--json")
	switch {
	case strings.Contains(dead, "body"):
		return "dead letter"
	case strings.Contains(queued, `"read_count":0`):
		return "released"
	case strings.Contains(queued, "body"):
		return "counted"
	}
	return "done"
}

func TestOnlyItsOwnFailureCostsAMessageAnAttempt(t *testing.T) {
	t.Parallel()
	// Had the tests been started with SIGHUP ignored, as nohup does, oneq would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	t.Cleanup(func() { signal.Reset(syscall.SIGHUP) })
	const hup, interrupt, quit, kill, term = syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL, syscall.SIGTERM
	both := func(s syscall.Signal) func(*job) {
		return func(j *job) { j.stop(s); j.signalProgram(s) }
	}
	for name, tc := range map[string]struct {
		setUp, finish string
		end           func(*job)
		status        int
		wantState     string
	}{
		"SIGTERM to both":            {end: both(term), wantState: "released"},
		"SIGTERM, the program first": {end: func(j *job) { j.signalProgram(term); j.signalOneq(term) }, wantState: "released"},
		"SIGTERM trapped, exit 143":  {setUp: "trap 'exit 143' TERM", end: both(term), wantState: "released"},
		"SIGTERM trapped, exit 1":    {setUp: "trap 'exit 1' TERM", end: both(term), wantState: "released"},
		"SIGTERM trapped, exit 0":    {setUp: "trap 'exit 0' TERM", end: both(term), wantState: "done"},
		"SIGINT trapped, exit 130":   {setUp: "trap 'exit 130' INT", end: both(interrupt), wantState: "released"},
		"SIGTERM to the program":     {end: func(j *job) { j.signalProgram(term) }, wantState: "dead letter"},
		"SIGKILL to the program":     {end: func(j *job) { j.signalProgram(kill) }, wantState: "dead letter"},
		"out of memory in a stop":    {end: func(j *job) { j.stop(term); j.signalProgram(kill) }, wantState: "dead letter"},
		"a failure after Ctrl-C":     {finish: "exit 1", end: func(j *job) { j.stop(interrupt); j.openGate() }, wantState: "dead letter"},
		"SIGHUP twice":               {end: func(j *job) { j.stop(hup); j.signalOneq(hup); j.openGate() }, wantState: "done"},
		"SIGQUIT":                    {end: func(j *job) { j.signalOneq(quit) }, status: 1, wantState: "released"},
		"SIGTERM ignored, then a second": {
			setUp: "trap '' TERM", end: func(j *job) { both(term)(j); j.signalOneq(term) }, status: 1, wantState: "released",
		},
		"a child keeps the pipes": {setUp: "(" + untilGate + ") &", end: both(term), wantState: "released"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := startJob(t, tc.setUp, tc.finish)
			tc.end(j)
			_ = j.consumer.Wait()
			if got := messageState(t, j.dir); got != tc.wantState || j.consumer.ProcessState.ExitCode() != tc.status {
				t.Errorf("%v, and the message is %q; want %d and %q", j.consumer.ProcessState, got, tc.status, tc.wantState)
			}
		})
	}
}

func TestAClosedOutputCostsNoAttempt(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{"echo lost": "released", "echo lost >&2; sleep 0.1; echo lost >&2": "done"} {
		dir := t.TempDir()
		expect(t, oneq(t, dir, "send", "q", "x"), 0, "sent")
		r, w, err := os.Pipe()
		storetest.OK(t, err)
		r.Close()
		consumer := oneq(t, dir, "consume", "q", "--until-empty", "--max-attempts=1", "--", "sh", "-c", script)
		consumer.Stdout, consumer.Stderr = w, io.Discard
		if want == "done" {
			consumer.Stderr = w
		}
		_ = consumer.Run()
		w.Close()
		if got := messageState(t, dir); got != want {
			t.Errorf("%s: %v, and the message is %q; want %q", script, consumer.ProcessState, got, want)
		}
	}
}
