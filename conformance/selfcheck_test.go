package conformance

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
)

// shortTimeout replaces the suite's timeout in tests that expect a rule to time out.
const shortTimeout = 2 * time.Second

func ruleNamed(t *testing.T, name string) rule {
	t.Helper()
	rules := allRules()
	i := slices.IndexFunc(rules, func(r rule) bool { return r.name == name })
	if i < 0 {
		t.Fatalf("there is no rule %s", name)
	}
	return rules[i]
}

func suiteFor(t *testing.T, h Harness) *suite {
	t.Helper()
	s, err := newSuite(h)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// expectFailure runs one rule, and checks that its message has the given words.
func expectFailure(t *testing.T, h Harness, name, found string) string {
	t.Helper()
	s := suiteFor(t, h)
	// However slow the machine is, the model runs until it meets the mistake.
	s.modelBudget = forever
	if found == timedOut || strings.Contains(found, "hangs") {
		s.baseTimeout = shortTimeout
		if strings.HasPrefix(name, "sizes/") {
			// The limit on a whole rule is a multiple of this, and these rules do seconds of work before they wait.
			s.baseTimeout *= 10
		}
	}
	out := s.runRule(t, ruleNamed(t, name))
	if !strings.Contains(out.failure, found) {
		t.Errorf("%s ended with %+v, want a failure with %q", name, out, found)
	}
	return out.failure
}

func allMistakes() []mistake {
	return slices.Concat(mistakes, recordMistakes, noteMistakes, forwardMistakes, sizeMistakes, deliveryMistakes, twinMistakes, modelMistakes, atomicityMistakes,
		entranceMistakes, raceMistakes, cacheMistakes, deadlineMistakes)
}

func TestEachMistakeIsCaughtByItsRule(t *testing.T) {
	forEachParallel(allMistakes(), func(m mistake) {
		t.Run(m.name, func(t *testing.T) { expectFailure(t, harnessWith(m.plant), m.rule, m.found) })
	})
}

// This shows that the failures in the test above come from the bugs, and not from the wrapper.
func TestPatchingAloneBreaksNoRule(t *testing.T) {
	t.Parallel()
	s := suiteFor(t, harnessWith(func(*patched) {}))
	s.NewerStore, s.modelBudget = nil, 0
	forEachParallel(allRules(), func(r rule) {
		if !slices.ContainsFunc(allMistakes(), func(m mistake) bool { return m.rule == r.name }) {
			return
		}
		t.Run(r.name, func(t *testing.T) {
			if out := s.runRule(t, r); out.failure != "" {
				t.Error(out.failure)
			}
		})
	})
}

func TestFailingSequenceNamesItsSeedAndLastCalls(t *testing.T) {
	const name = "model/random_calls_follow_the_contract"
	failure := expectFailure(t, harnessWith(losingRereadArchives), name, lastCalls)
	match := regexp.MustCompile(seedVariable + `=(\d+), ` + lastCalls).FindStringSubmatch(failure)
	if match == nil {
		t.Fatalf("no seed in: %s", failure)
	}
	t.Log(failure)
	if _, calls, _ := strings.Cut(failure, lastCalls); !strings.Contains(calls, "Archive: message") || strings.Count(calls, "\n") > trailLength {
		t.Errorf("want at most %d calls, with the Archive among them", trailLength)
	}
	t.Setenv(seedVariable, match[1])
	lastLine := func(text string) string { return text[strings.LastIndex(text, "\n")+1:] }
	if again := expectFailure(t, harnessWith(losingRereadArchives), name, lastCalls); lastLine(again) != lastLine(failure) {
		t.Errorf("the same seed gave another failure: %s", again)
	}
}

func panicking(p *patched) {
	// Batched calls reach the driver on the core's own goroutines.
	p.features.Ungrouped = false
	p.onSend.before(func(*driver.SendRequest) { panic("out of luck") })
}

func hanging(p *patched) {
	p.onRead.before(func(*driver.ReadRequest) { <-p.ended.Done() })
}

func TestMisbehaviourFailsTheRuleAtHand(t *testing.T) {
	const name = "receipts/delete_removes"
	forEachParallel([]mistake{
		{"panic in Send", name, "panicked in Send: out of luck", panicking},
		{"panic in Open", name, "panicked in Open", func(*patched) { panic("at once") }},
		{"panic in Close", name, "panicked in Close", func(p *patched) { p.close = func() error { panic("at last") } }},
		{"hang in Read", name, "hangs: Read has not returned", hanging},
		{"hang in Open", name, "hangs: Open has not returned", func(p *patched) { <-p.ended.Done() }},
		{"hang in Close", name, "hangs: Close has not returned", func(p *patched) {
			p.close = func() error { return outlast(p.ended) }
		}},
		{"too few IDs", name, "Send gave 0 IDs for 4 messages", func(p *patched) {
			p.onSend.after(func(_ driver.SendRequest, res *driver.SendResult) { res.IDs = nil })
		}},
		{"too few outcomes", name, "Delete gave 0 outcomes for 2 leases", func(p *patched) {
			p.onDelete.after(func(_ driver.SettleRequest, res *driver.SettleResult) { res.Held = nil })
		}},
		{"too many messages", name, "Read gave 4 messages when Max was 3", func(p *patched) {
			p.onRead.before(func(req *driver.ReadRequest) { req.Max++ })
		}},
		{"More for ever", name, "Read set More and gave no message", func(p *patched) {
			p.onRead.after(func(_ driver.ReadRequest, res *driver.ReadResult) { *res = driver.ReadResult{More: true} })
		}},
		{"a sixth priority", name, "priority Priority(9)", func(p *patched) {
			p.reading(func(m *driver.Message) { m.Priority = 9 })
		}},
		{"the same page for ever", name, "Peek gave ID", func(p *patched) {
			p.onPeek.before(func(req *driver.PeekRequest) { req.After = 0 })
		}},
		{"no Stop", "read/watch_wakes", "Watch gave no Stop", func(p *patched) {
			p.features.Watch = true
			p.onWatch = func(context.Context, driver.WatchRequest) (driver.WatchResult, error) {
				return driver.WatchResult{}, nil
			}
		}},
	}, func(m mistake) {
		t.Run(m.name, func(t *testing.T) { expectFailure(t, harnessWith(m.plant), m.rule, m.found) })
	})
}

func TestStoreThatGivesNoDriverFailsTheRule(t *testing.T) {
	for found, err := range map[string]error{"neither a driver nor an error": nil, "Open failed: no server": errors.New("no server")} {
		store := Store{Open: func(context.Context) (driver.Driver, error) { return nil, err }}
		expectFailure(t, Harness{NewStore: func(testing.TB) Store { return store }}, "send/ids_rise", found)
	}
}

func TestOneStoreGivenTwiceFailsTheMove(t *testing.T) {
	store := reopenable(t, unwrapped)
	expectFailure(t, Harness{NewStore: func(testing.TB) Store { return store }}, "moving/carries_the_backlog", "the same store twice")
}

func TestSuiteEndsWhenEveryReadHangs(t *testing.T) {
	s := suiteFor(t, harnessWith(hanging))
	s.baseTimeout = shortTimeout
	var mu sync.Mutex
	var cutShort int
	forEachParallel(slices.Concat(orderRules, receiptRules), func(r rule) {
		t.Run(r.name, func(t *testing.T) {
			out := s.runRule(t, r)
			if !out.timedOut {
				t.Errorf("the rule ended with %+v, want a timeout", out)
			}
			mu.Lock()
			defer mu.Unlock()
			cutShort += strings.Count(out.failure, "cut short")
		})
	})
	if cutShort == 0 {
		t.Error("every rule waited in full")
	}
}

// A failing Run fails its test, so this one runs in a process of its own.
func TestFailingRunPrintsSentencesAndReport(t *testing.T) {
	const inChild = "ONEQ_CONFORMANCE_CHILD"
	if os.Getenv(inChild) != "" {
		h := harnessWith(panicking)
		h.NewerStore = nil
		Run(t, h)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inChild+"=1")
	out, err := child.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("the run ended with %v, want a plain test failure:\n%s", err, out)
	}
	for _, want := range []string{
		"rule:  " + ruleNamed(t, "send/ids_rise").statement,
		"found: the driver panicked in Send: out of luck",
		"rules passed, ",
		"failed: send/ids_rise",
		"to run one rule: go test -run 'Test",
		"absent: Features.Tx, so not run: ",
		", transactions/block_nobody, ",
		"absent: Harness.NewerStore, so not run: formats/newer_is_refused",
	} {
		if !strings.Contains(string(out), want) {
			t.Errorf("the output lacks %q", want)
		}
	}
}

func TestStretchLengthensDelaysAndTimeouts(t *testing.T) {
	var delays sync.Map
	h := harnessWith(func(p *patched) { p.storing(func(m *driver.Outgoing) { delays.Store(m.Delay, true) }) })
	h.Stretch = 2.5
	s := suiteFor(t, h)
	if out := s.runRule(t, ruleNamed(t, "order/delayed_takes_its_turn")); out != (outcome{}) {
		t.Errorf("the rule ended with %+v", out)
	}
	if _, used := delays.Load(shortWait * 5 / 2); !used || s.limit() != fullTimeout*5/2 {
		t.Errorf("a stretched delay was used: %v; patience is %v", used, s.limit())
	}
}

func TestBadHarnessIsRefused(t *testing.T) {
	sound := harnessWith(func(*patched) {}).NewStore
	for _, h := range []Harness{{}, {NewStore: sound, Stretch: -1}, {NewStore: sound, Stretch: 0.5}, {NewStore: sound, Stretch: 1e9}} {
		if _, err := newSuite(h); err == nil {
			t.Errorf("a harness with Stretch %v was accepted", h.Stretch)
		}
	}
}

func TestImportingLinksNoDriverOrClient(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for dep := range strings.FieldsSeq(string(out)) {
		ours := strings.HasPrefix(dep, "github.com/oneq-go/queue") && !strings.Contains(dep, "/drivers/")
		if !ours && dep != "github.com/anishathalye/porcupine" && dep != "github.com/netresearch/go-cron" {
			t.Errorf("package conformance links %s", dep)
		}
	}
}

func TestContractPageMapsEveryRuleAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/contract.md")
	if err != nil {
		t.Fatal(err)
	}
	ruleName, cited := regexp.MustCompile("`([a-z_]+/[a-z_]+)`"), map[string]bool{}
	var inTable bool
	for line := range strings.Lines(string(page)) {
		if inTable = strings.HasPrefix(line, "| Promise | Rules |") || inTable && strings.HasPrefix(line, "|"); !inTable {
			continue
		}
		names := ruleName.FindAllStringSubmatch(line, -1)
		if len(names) == 0 && !strings.HasPrefix(line, "| Promise") && !strings.HasPrefix(line, "|---") {
			t.Errorf("this promise has no rule: %s", line)
		}
		for _, name := range names {
			cited[name[1]] = true
		}
	}
	for _, r := range allRules() {
		if !cited[r.name] {
			t.Errorf("rule %s is under no promise, or two rules have that name", r.name)
		}
		delete(cited, r.name)
	}
	if len(cited) > 0 {
		t.Errorf("the page names rules that do not exist: %v", cited)
	}
}
