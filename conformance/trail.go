package conformance

import (
	"fmt"
	"strings"
)

// trailLength is the number of calls that a failure shows.
const trailLength = 25

// trail holds the latest calls of a rule that makes random ones. It is added to the rule's failure.
type trail struct {
	title string
	calls []string
}

func (tr trail) String() string {
	if tr.title == "" {
		return ""
	}
	return fmt.Sprintf("\n%s, the last calls were:\n\t%s", tr.title, strings.Join(tr.calls, "\n\t"))
}

// startTrail forgets the calls so far. With an empty title, a failure shows no trail.
func (t *ruleRun) startTrail(title string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trail = trail{title: title}
}

func (t *ruleRun) addToTrail(call string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trail.calls = append(t.trail.calls[max(0, len(t.trail.calls)+1-trailLength):], call)
}
