package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// report gathers the outcomes of a run.
type report struct {
	// test is the name of the test that runs the suite.
	test string

	mu     sync.Mutex
	passed int
	failed []string
	absent map[string][]string
}

func (p *report) add(r rule, out outcome, harnessFailed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case out.failure != "" || harnessFailed:
		p.failed = append(p.failed, r.name)
	case out.absent != "":
		if p.absent == nil {
			p.absent = map[string][]string{}
		}
		p.absent[out.absent] = append(p.absent[out.absent], r.name)
	default:
		p.passed++
	}
}

func (p *report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "conformance: %d rules passed, %d failed", p.passed, len(p.failed))
	for _, name := range slices.Sorted(slices.Values(p.failed)) {
		fmt.Fprintf(&b, "\nfailed: %s", name)
	}
	if len(p.failed) > 0 {
		fmt.Fprintf(&b, "\nto run one rule: go test -run '%s/%s'", p.test, slices.Min(p.failed))
	}
	for _, lack := range slices.Sorted(maps.Keys(p.absent)) {
		names := slices.Sorted(slices.Values(p.absent[lack]))
		fmt.Fprintf(&b, "\nabsent: %s, so not run: %s", lack, strings.Join(names, ", "))
	}
	return b.String()
}
