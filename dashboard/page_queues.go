package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

// maxRows is the most rows of a list that is not in pages.
const maxRows = 200

// total is a sum of counts, of which some may be unknown.
type total struct {
	sum     int64
	partial bool
}

func (t *total) add(s *summary, state queue.State) {
	t.sum += s.Count(state)
	t.partial = t.partial || !s.Counted()
}

// String marks a sum that is only a lower bound.
func (t total) String() string {
	switch {
	case !t.partial:
		return humanize.Comma(t.sum)
	case t.sum == 0:
		return "?"
	}
	return "≥ " + humanize.Comma(t.sum)
}

func (r *request) queuesPage() error {
	r.frame.Title, r.frame.Section, r.frame.Refresh = "Queues", "queues", refreshAll
	if err := r.listQueues(); err != nil {
		return err
	}
	page := struct {
		*frame
		Filter                                 string
		Queues                                 []*summary
		Total, Omitted, Troubled, Uncounted    int64
		Ready, Running, Retrying, DeadMessages total
		DeadHidden                             bool
		// CountedAt is the time of the oldest count.
		CountedAt time.Time
		MayCreate bool
	}{frame: &r.frame, Filter: strings.TrimSpace(r.form.Get("name")), MayCreate: r.may(Create, "")}

	// A default dead-letter queue is a column of its source's row, and has no row of its own.
	names := slices.DeleteFunc(slices.Clone(r.names), func(name string) bool {
		found := strings.Contains(strings.ToLower(name), strings.ToLower(page.Filter)) || sqsname.Resembles(name, page.Filter)
		return !found || !r.may(View, name)
	})
	folded := map[string]bool{}
	for _, name := range names {
		folded[queue.DeadLetterName(name)] = !folded[name]
	}
	page.Queues = r.summarize(slices.DeleteFunc(names, func(name string) bool { return folded[name] })...)

	ranks := map[*summary]int{}
	// Redrive policies may share a dead-letter queue.
	added := map[string]bool{}
	for _, s := range page.Queues {
		if ranks[s] = map[string]int{"bad": 2, "warn": 1}[s.Health().Tone]; ranks[s] > 0 {
			page.Troubled++
		}
		page.Ready.add(s, queue.Ready)
		page.Running.add(s, queue.Running)
		page.Retrying.add(s, queue.Retrying)
		switch {
		case s.DeadHidden:
			page.DeadHidden, page.DeadMessages.partial = true, true
		case s.Dead != nil && !added[s.Dead.Name]:
			added[s.Dead.Name] = true
			page.DeadMessages.add(s.Dead, "")
		case s.unreadPolicy != nil:
			page.DeadMessages.partial = true
		}
		if !s.Counted() {
			page.Uncounted++
		} else if page.CountedAt.IsZero() || s.CountedAt().Before(page.CountedAt) {
			page.CountedAt = s.CountedAt()
		}
	}
	slices.SortStableFunc(page.Queues, func(a, b *summary) int { return cmp.Compare(ranks[b], ranks[a]) })
	page.Total, page.Omitted = int64(len(page.Queues)), int64(max(0, len(page.Queues)-maxRows))
	page.Queues = page.Queues[:min(len(page.Queues), maxRows)]
	return r.show("queues", page)
}

// queueHeader is the top of each page of one queue.
type queueHeader struct {
	*summary
	// Tab is the page's own entry among the tabs.
	Tab string
	// Search is the one that the counts by state link to.
	Search search
	// Archive is the size of the archive, which is counted only while somebody looks into it.
	Archive result[int64]
	request *request
}

// May reports whether the viewer may take an action on the queue.
func (h *queueHeader) May(action Action) bool { return h.request.may(action, h.Name) }

// LinkTo returns the URL of another queue.
func (h *queueHeader) LinkTo(name string) string { return h.request.queueLink(name) }

// header gives the page the top of the queue's pages, which the script keeps up to date.
func (r *request) header(title, tab string, s search) {
	name := r.queue.Name()
	s.Queue = name
	h := &queueHeader{summary: r.summarize(name)[0], Tab: tab, Search: s, request: r}
	if s.State == queue.Archived {
		h.Archive = r.reads.archiveSizes.get(r.r.Context(), name)
	}
	r.frame.Title, r.frame.Section, r.frame.Queue = title+" · "+name, "queues", h
	r.frame.Refresh = linkWith("counts", s.Params(), "tab", tab)
}

// countsPage is the top of a queue's pages alone. The script polls it, which repeats no search.
func (r *request) countsPage() error {
	s, err := r.search()
	if err != nil {
		return err
	}
	r.header("Overview", cmp.Or(r.form.Get("tab"), "messages"), s)
	return r.show("counts", &r.frame)
}
