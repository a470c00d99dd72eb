package dashboard

import (
	"cmp"
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

var (
	// variablePart matches UUIDs, long hexadecimal IDs and numbers.
	variablePart = regexp.MustCompile(`(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{8,}\b|\d+(?:\.\d+)*`)
	statusCode   = regexp.MustCompile(`^[45]\d\d$`)
)

// errorPattern returns the patterns of an error's first and last lines. A Go panic has its cause
// in the first, and a Python traceback in the last.
func errorPattern(text string) string {
	first, rest, multiline := strings.Cut(strings.TrimSpace(text), "\n")
	if !multiline {
		return linePattern(first)
	}
	return linePattern(first) + " … " + linePattern(rest[strings.LastIndex(rest, "\n")+1:])
}

// linePattern returns a line with # for the parts that differ from one message to the next. It
// keeps what looks like an HTTP or SMTP status, since that is a cause.
func linePattern(line string) string {
	line = variablePart.ReplaceAllStringFunc(cut(line, 400), func(part string) string {
		if statusCode.MatchString(part) {
			return part
		}
		return "#"
	})
	// A form would change a carriage return, and the pattern would then match nothing.
	return cmp.Or(cut(strings.Join(strings.Fields(line), " "), 200), "(blank)")
}

// failure is the messages whose last errors have one pattern.
type failure struct {
	Pattern string
	Count   int64
	// Oldest is when the first of them entered the queue.
	Oldest time.Time
	Dead   bool
}

type failureList struct {
	position
	// Failures are the most frequent. Total also counts the messages of the others.
	Failures       []*failure
	Total, Omitted int64
}

func (s *reads) loadFailures(ctx context.Context, key search, _ failureList) (list failureList, err error) {
	byPattern := map[string]*failure{}
	list.position, err = key.scan(ctx, s.client.Queue(key.Queue), maxScan, math.MaxInt64, func(m *queue.Message) {
		if m.LastError == "" {
			return
		}
		pattern := errorPattern(m.LastError)
		if byPattern[pattern] == nil {
			byPattern[pattern] = &failure{Pattern: pattern, Oldest: m.EnqueuedAt, Dead: m.Failure != nil}
		}
		byPattern[pattern].Count++
		list.Total++
	})
	all := slices.SortedFunc(maps.Values(byPattern), func(a, b *failure) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Pattern, b.Pattern))
	})
	list.Failures = slices.Clone(all[:min(len(all), maxRows)])
	list.Omitted = int64(len(all) - len(list.Failures))
	return list, err
}

// failureSection is the failures of one queue.
type failureSection struct {
	failureList
	Title, Queue string
	After        int64
	ReadAt       time.Time
	Verbs        []verb
}

func (r *request) failuresPage() error {
	after, err := parseCount("after", r.form.Get("after"))
	if err != nil {
		return err
	}
	r.header("Failures", "failures", search{})
	page := struct {
		*frame
		Sections []failureSection
	}{frame: &r.frame}
	searches := []search{{Queue: r.queue.Name(), After: after}}
	if dead := r.frame.Queue.Dead; dead != nil && after == 0 && r.may(ViewMessages, dead.Name) {
		searches = append(searches, search{Queue: dead.Name})
	}
	for i, s := range searches {
		res := r.reads.failures.get(r.r.Context(), s)
		section := failureSection{Title: "Failed, and still in the queue", Queue: s.Queue, After: s.After, ReadAt: res.At}
		if section.failureList, err = use(r, res); err != nil {
			return err
		}
		dead := i > 0 || r.frame.Queue.Source != "" || len(section.Failures) > 0 && section.Failures[0].Dead
		if dead {
			section.Title = "Dead letters"
		}
		section.Verbs = r.verbsFor(s.Queue, "", dead)
		page.Sections = append(page.Sections, section)
	}
	return r.show("failures", page)
}
