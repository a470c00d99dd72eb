package dashboard

import (
	"bytes"
	"context"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

// One request looks at no more than maxScan messages, and starts no new page after maxScanTime.
const (
	maxScan     = 10_000
	maxScanTime = 2 * time.Second
)

var queuedStates = []queue.State{queue.Ready, queue.Running, queue.Retrying, queue.Delayed, queue.Blocked}

// search selects the messages of a queue whose IDs are above After. An empty field selects all.
type search struct {
	Queue string
	State queue.State
	// Text is looked for, in any case, in the body, headers, last error, key and group.
	Text     string
	Selector string
	Group    string
	// Error is a result of errorPattern.
	Error string
	After int64
	// Newest starts shortly before the last message, in place of After.
	Newest bool
}

func (r *request) search() (s search, err error) {
	s = search{
		Queue: r.queue.Name(), State: queue.State(r.form.Get("state")), Text: r.form.Get("text"),
		Selector: strings.TrimSpace(r.form.Get("selector")), Group: r.form.Get("group"), Error: r.form.Get("error"),
	}
	if s.State != "" && s.State != queue.Archived && !slices.Contains(queuedStates, s.State) {
		return s, refuse(http.StatusBadRequest, "There is no state %.40q.", s.State)
	}
	if s.Newest = r.form.Get("after") == "newest"; !s.Newest {
		s.After, err = parseCount("after", r.form.Get("after"))
	}
	return s, err
}

// Params returns the parameters that repeat the search from its start.
func (s search) Params() url.Values {
	params := url.Values{}
	for name, value := range map[string]string{
		"queue": s.Queue, "state": string(s.State), "text": s.Text, "selector": s.Selector, "group": s.Group, "error": s.Error,
	} {
		if value != "" {
			params.Set(name, value)
		}
	}
	return params
}

// Narrowed reports whether the search asks for more than a state.
func (s search) Narrowed() bool { return s.Text+s.Selector+s.Group+s.Error != "" }

// matches makes the tests that PeekPage cannot.
func (s search) matches(m *queue.Message) bool {
	if s.Group != "" && m.Group != s.Group || s.Error != "" && (m.LastError == "" || errorPattern(m.LastError) != s.Error) {
		return false
	}
	if s.Text == "" {
		return true
	}
	text := strings.ToLower(s.Text)
	fields := []string{m.LastError, m.Key, m.Group}
	for name, value := range m.Headers {
		fields = append(fields, name+": "+value)
	}
	return slices.ContainsFunc(fields, func(f string) bool { return strings.Contains(strings.ToLower(f), text) }) ||
		bytes.Contains(bytes.ToLower(m.Body), []byte(text))
}

// position says how far a search got.
type position struct {
	// Next is the After with which to go on, unless the search is Done.
	Next    int64
	Done    bool
	Scanned int64
}

// scan visits up to most matching messages whose IDs are at most through.
func (s search) scan(ctx context.Context, q *queue.Queue, most int, through int64, visit func(*queue.Message)) (position, error) {
	const longestPage = 1000
	pos, began := position{Next: s.After}, time.Now()
	// One more than is wanted tells whether there is a next page.
	opts := queue.PeekOptions{State: s.State, Selector: s.Selector, Max: min(most+1, longestPage)}
	for pos.Scanned < maxScan && time.Since(began) < maxScanTime {
		opts.After = pos.Next
		page, err := q.PeekPage(ctx, opts, min(longestPage, maxScan-int(pos.Scanned)))
		if err != nil {
			return pos, err
		}
		pos.Scanned += int64(page.Scanned)
		for i := range page.Messages {
			if m := &page.Messages[i]; m.ID <= through && s.matches(m) {
				if most--; most < 0 {
					pos.Next = m.ID - 1
					return pos, nil
				}
				visit(m)
			}
		}
		if pos.Next, pos.Done = page.Next, page.Done || page.Next >= through; pos.Done {
			break
		}
		opts.Max = min(4*opts.Max, longestPage)
	}
	return pos, nil
}

// idRange returns the lowest and the highest ID of a queue or its archive, or zeros if it is
// empty. Peek only goes forward, so this takes doubling steps until one passes the end, and then
// halves the last step.
func idRange(ctx context.Context, q *queue.Queue, archived bool) (first, last int64, err error) {
	idAfter := func(id int64) (int64, error) {
		page, err := q.Peek(ctx, queue.PeekOptions{Archived: archived, After: id, Max: 1})
		if err != nil || len(page) == 0 {
			return 0, err
		}
		return page[0].ID, nil
	}
	if first, err = idAfter(0); first == 0 {
		return 0, 0, err
	}
	// last is the ID of a message, and none was found above end.
	last, end := first, int64(math.MaxInt64)
	for last < end {
		probe := last + min(last-first, (end-last)/2)
		id, err := idAfter(probe)
		switch {
		case err != nil:
			return 0, 0, err
		case id == 0:
			end = probe
		default:
			last = id
		}
	}
	return first, last, nil
}
