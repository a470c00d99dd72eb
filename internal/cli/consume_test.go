package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// childFlag makes the test binary the program that consume runs.
const childFlag = "-as-child"

func child(role string, args []string) int {
	body, _ := io.ReadAll(os.Stdin)
	switch role {
	case "describe":
		fmt.Printf("%q %q\n", args, body)
		for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
			if strings.HasPrefix(variable, "ONEQ_") && !strings.HasPrefix(variable, urlVariable) {
				fmt.Println(variable)
			}
		}
	case "fail":
		fmt.Println("tried")
		fmt.Fprint(os.Stderr, strings.Repeat("x", 1<<20), "\x00\xff the end\n")
		return 7
	case "await":
		fmt.Printf("started %s\n", body)
		for deadline := time.Now().Add(2 * waitTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			if _, err := os.Stat(args[0]); err == nil {
				return 0
			}
		}
		return 1
	}
	return 0
}

// consume starts consuming q, with the test binary in a role as the program.
func (s *store) consume(flags string, role ...string) *command {
	self, err := os.Executable()
	if err != nil {
		s.t.Fatal(err)
	}
	return s.start(slices.Concat([]string{"consume", "q"}, strings.Fields(flags), []string{"--", self, childFlag}, role)...)
}

func TestTheProgramGetsTheMessageAsText(t *testing.T) {
	t.Setenv("ONEQ_HEADER_OUTER", "from another consume")
	s := newStore(t)
	s.run("send", "q", "$(id)\x00\xff", "--priority=low", "-H", "content-type=`id`; $HOME", "-H", "PATH=x")
	s.consume("--until-empty --archive --json", "describe", "$HOME", "*", "--json").exits(exitDone).prints(
		`["$HOME" "*" "--json"] "$(id)\x00\xff"`,
		"ONEQ_GROUP=",
		"ONEQ_HEADERS={\"PATH\":\"x\",\"content-type\":\"`id`; $HOME\"}",
		"ONEQ_HEADER_CONTENT_TYPE=`id`; $HOME",
		"ONEQ_HEADER_PATH=x",
		"ONEQ_ID=1",
		"ONEQ_KEY=",
		"ONEQ_PRIORITY=low",
		"ONEQ_QUEUE=q",
		"ONEQ_READ_COUNT=1",
	).notes(`{"queue_name":"q","succeeded":1,"failed_attempts":0}`)
	s.wantBodies("q")
	s.run("peek", "q", "--archived", "--json").objects(1)
}

func TestAFailingProgramEndsInDeadLettersAndRedriveBringsThemBack(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a", "b")
	s.consume("--until-empty --max-attempts=2 --min-backoff=1ms", "fail").exits(exitDone).
		prints("tried", "tried", "tried", "tried").notes("handled 0 messages, with 4 failed attempts")

	dead := s.run("peek", "q_dead", "--json").objects(2)[1]
	failure := dead["failure"].(map[string]any)
	text := failure["error"].(string)
	if failure["queue_name"] != "q" || failure["id"] == nil || failure["attempts"] != 2.0 || failure["failed_at"] == nil ||
		!strings.HasPrefix(text, "exit status 7: xxx") || !strings.HasSuffix(text, " the end") || len(text) > 2*stderrTail {
		t.Errorf("the failure is %v", failure)
	}
	s.run("peek", "q_dead").await("FAILURE").await("exit status 7")

	s.run("redrive", "q", "--id=2", "--json").prints(`{"queue_name":"q","dead_letter":"q_dead","redriven":1}`)
	s.wantBodies("q", dead["body"].(string))
	s.run("redrive", "q").prints("redrove 1 message from q_dead to q")
	s.wantBodies("q_dead")

	s.consume("--until-empty --max-attempts=1 --dead-letter=morgue", "fail").exits(exitDone)
	s.run("redrive", "q", "--dead-letter=morgue").prints("redrove 2 messages from morgue to q")
}

func TestAProgramThatCannotStartCostsNoAttempt(t *testing.T) {
	// The first is found and fails only as it starts; the name suits Windows too.
	garbage := filepath.Join(t.TempDir(), "garbage.exe")
	if err := os.WriteFile(garbage, []byte("no program"), 0o700); err != nil {
		t.Fatal(err)
	}
	s := newStore(t)
	s.fill("q", "a", "b", "c")
	for _, program := range []string{garbage, "no-such-program", "echo a | cat", t.TempDir()} {
		s.start("consume", "q", "--concurrency=2", "--", program).exits(exitFailed).notes("cannot start the program")
	}
	for _, m := range s.run("read", "q", "--max=3", "--json").objects(3) {
		if m["read_count"] != 1.0 {
			t.Errorf("got %v", m)
		}
	}
}

func TestTheFirstSignalLetsProgramsFinish(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a", "b", "c")
	gate := filepath.Join(t.TempDir(), "gate")
	c := s.consume("--concurrency=2", "await", gate).await("started a").await("started b").interrupt().await("stopping once")
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	c.exits(exitDone).notes("handled 2 messages")
	s.wantBodies("q", "c")
}

func TestTheSecondSignalKillsProgramsAndReleasesTheirMessages(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a")
	c := s.consume("--visibility=1h", "await", filepath.Join(t.TempDir(), "never"))
	c.await("started a").interrupt().interrupt().exits(exitFailed).notes("interrupted")
	c.until("the release", func() bool { return s.messages("q")[0].ReadCount == 0 })
	s.receipts(1)
}
