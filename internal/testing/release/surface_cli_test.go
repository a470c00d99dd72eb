package release

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/types"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/oneq-go/queue/internal/cli"
)

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`)
	flagLine    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--[a-z-]+)`)
	// variableName matches the name of an environment variable, alone or as the start of an assignment.
	variableName = regexp.MustCompile(`^(ONEQ_[A-Z_]+)=?$`)
)

func TestTheCommandLineMatchesItsRecord(t *testing.T) {
	var lines []string
	for _, command := range commandLine.FindAllStringSubmatch(output(t, "--help"), -1) {
		_, flags, _ := strings.Cut(output(t, command[1], "--help"), "\nFlags:")
		for _, f := range flagLine.FindAllStringSubmatch(flags, -1) {
			lines = append(lines, "oneq "+command[1]+" "+f[1])
		}
	}
	inspect(t, packages(t)[module+"/internal/cli"], func(file string, n ast.Node) {
		switch n := n.(type) {
		case *ast.Field:
			if n.Tag == nil {
				return
			}
			if key := reflect.StructTag(unquote(n.Tag)).Get("json"); key != "" {
				lines = append(lines, fmt.Sprintf("json %s: %s %s", strings.TrimSuffix(file, ".go"), key, types.ExprString(n.Type)))
			}
		case *ast.BasicLit:
			if m := variableName.FindStringSubmatch(unquote(n)); m != nil {
				lines = append(lines, "variable "+m[1])
			}
		}
	})
	matchRecord(t, "cli.txt", append(lines, printedKeys(t)...))
}

// output runs a command, which must succeed, and returns its standard output.
func output(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := cli.Run(cli.Process{Args: args, Stdin: strings.NewReader("line\n"), Stdout: &stdout, Stderr: &stderr}); status != 0 {
		t.Fatalf("oneq %q exited with %d: %s", args, status, &stderr)
	}
	return stdout.String()
}

// jsonScript runs in order on one store. RECEIPT stands for the last receipt that was printed, and
// OTHER for a second store. The commands that run until they are stopped, or measure, are left out.
const jsonScript = `
	create q
	migrate q
	list
	doctor
	send q first --key=k --group=g --ttl=1h
	send q --lines
	send q third
	peek q
	get q 1
	read q
	set-visibility q 1h RECEIPT
	archive q RECEIPT
	peek q --archived
	read q
	delete q RECEIPT
	resend q 1
	reschedule q 1h 3
	cancel q 3
	redrive q
	metrics q --archived
	pause q
	resume q
	settings q --rate=5/1s
	schedule q nightly @daily body --delay=1s --ttl=1h --key=k --key-window=1h --group=g
	schedule q hourly @hourly body --key=k --replace
	schedules
	unschedule q nightly
	subscribe t q
	subscriptions
	publish t body
	unsubscribe t q
	move q --to OTHER
	prune q --older-than=1h
	purge q --yes
	drop q --yes`

// printedKeys returns a line for each JSON key that each command prints. The struct tags alone
// would not show that one command has lost a key which another still has.
func printedKeys(t *testing.T) (lines []string) {
	dir, receipt := t.TempDir(), ""
	for line := range strings.Lines(strings.TrimSpace(jsonScript)) {
		args := strings.Fields(line)
		for i, arg := range args {
			args[i] = strings.NewReplacer("RECEIPT", receipt, "OTHER", "sqlite:"+filepath.Join(dir, "other.db")).Replace(arg)
		}
		printed := output(t, append(args, "--json", "--url=sqlite:"+filepath.Join(dir, "oneq.db"))...)
		for dec := json.NewDecoder(strings.NewReader(printed)); dec.More(); {
			var object map[string]any
			ok(t, dec.Decode(&object))
			for key := range object {
				lines = append(lines, "oneq "+args[0]+" prints "+key)
			}
			if text, has := object["receipt"].(string); has {
				receipt = text
			}
		}
	}
	return lines
}
