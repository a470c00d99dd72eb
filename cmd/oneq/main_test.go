package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// asCommand makes the test binary run main, so that these tests meet real
// processes, files and signals. Those of internal/cli cover the rest.
const asCommand = "ONEQ_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	goleak.VerifyTestMain(testserver.Main(m))
}

// oneq returns the command, to run in dir with no URL set.
func oneq(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), asCommand+"=1", "ONEQ_URL=")
	return cmd
}

// expect runs cmd and checks its exit status, and for a text in its output.
func expect(t *testing.T, cmd *exec.Cmd, status int, text string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(string(out), text) {
		t.Fatalf("oneq %q: exit status %d and %q; want %d and %q", cmd.Args[1:], got, out, status, text)
	}
}

// launch starts cmd, and returns a function that reads its output up to a text.
func launch(t *testing.T, cmd *exec.Cmd) (await func(text string)) {
	t.Helper()
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	// A program that outlives the command would keep the pipe open.
	timeout := time.AfterFunc(storetest.Patience, func() { out.Close() })
	t.Cleanup(func() { timeout.Stop() })
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(out)
	return func(text string) {
		t.Helper()
		var seen []string
		for lines.Scan() {
			if seen = append(seen, lines.Text()); strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("oneq %q printed %q and never %q", cmd.Args[1:], seen, text)
	}
}

func TestASendWakesAReadInAnotherProcessWithNoSetUp(t *testing.T) {
	dir := t.TempDir()
	reader := oneq(t, dir, "read", "q", "--wait=1m")
	await := launch(t, reader)
	await("waiting for queue q")
	expect(t, oneq(t, dir, "send", "q", "hello"), 0, "sent message")
	await("hello")
	if _, err := os.Stat(filepath.Join(dir, "oneq.db")); errors.Join(reader.Wait(), err) != nil {
		t.Fatal(reader.ProcessState, err)
	}
}

func TestCompletionLeavesNoDatabaseBehind(t *testing.T) {
	dir := t.TempDir()
	expect(t, oneq(t, dir, "__complete", "read", ""), 0, ":4")
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Fatal(files, err)
	}
}

func TestLinesSurviveABufferedStoreAndAMove(t *testing.T) {
	const n, buffered = 2500, "--url=badger:data?buffered=true"
	dir := t.TempDir()
	send := oneq(t, dir, buffered, "send", "q", "--lines")
	send.Stdin = strings.NewReader(strings.Repeat("x\n", n-1) + "last")
	expect(t, send, 0, "sent 2,500 messages")
	expect(t, oneq(t, dir, buffered, "move", "--to=sqlite:oneq.db", "--json"), 0, fmt.Sprintf(`"moved":%d,`, n))
	expect(t, oneq(t, dir, "move", "--to=jeus+sqlite:./oneq.db"), 2, "same store")
	expect(t, oneq(t, dir, buffered, "metrics", "--json"), 0, `"queue_length":0,`)
	expect(t, oneq(t, dir, "metrics", "--json"), 0, fmt.Sprintf(`"queue_length":%d,`, n))
	expect(t, oneq(t, dir, "peek", "q", "--max=9999"), 0, "last")
}

func TestAFileThatIsNoStoreIsLeftAsItWas(t *testing.T) {
	dir, content := t.TempDir(), []byte("a shopping list, and no database")
	path := filepath.Join(dir, "oneq.db")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, oneq(t, dir, "send", "q", "x"), 1, "not a SQLite database")
	if got, err := os.ReadFile(path); err != nil || !slices.Equal(got, content) {
		t.Fatalf("it holds %q, %v", got, err)
	}
}
