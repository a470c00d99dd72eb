package conformance

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oneq-go/queue"
)

// grouped returns messages whose groups are their bodies without the digits at the end.
func grouped(bodies ...string) []queue.Outgoing {
	return each(bodies, func(b string) queue.Outgoing { return inGroup(b, queue.Outgoing{}) })
}

// inGroup gives m a body and a group as grouped does.
func inGroup(body string, m queue.Outgoing) queue.Outgoing {
	m.Body, m.Group = []byte(body), strings.TrimRight(body, "0123456789")
	return m
}

// join sends messages in the groups that their bodies name.
func (q *fixture) join(bodies ...string) []int64 { return q.put(grouped(bodies...)...) }

// expectOneByOne checks that each message is the only visible one until it is deleted, and
// that none is visible after the last.
func (q *fixture) expectOneByOne(want ...string) {
	for _, body := range want {
		q.remove(q.expectReads(body)...)
	}
	q.expectNoneVisible()
}

// expectReadsInAnyOrder is expectReads for messages that were promoted at about the same time.
// It returns them in ID order.
func (q *fixture) expectReadsInAnyOrder(want ...string) []queue.Message {
	msgs := append(q.take(len(want)), q.read(10, forever)...)
	q.t.sameNames("Read, sorted by body,", slices.Sorted(slices.Values(bodies(msgs))), want)
	slices.SortFunc(msgs, func(a, b queue.Message) int { return int(a.ID - b.ID) })
	return msgs
}

// expectNext waits for a message, and checks that it is the only visible one and was not delivered early.
func (q *fixture) expectNext(want string, notBefore time.Time) queue.Message {
	m := q.awaitMessage()
	q.t.sameBodies("Read", append([]queue.Message{m}, q.read(10, forever)...), []string{want})
	early := notBefore.Sub(m.VisibleAt.Add(-forever))
	q.t.check(notBefore.IsZero() || early <= tick, "message %q was delivered %v too early", want, early)
	return m
}

func (q *fixture) expectBlocked(want ...string) []queue.Message {
	msgs := q.pages(queue.PeekOptions{State: queue.Blocked, Max: 500})
	q.t.sameBodies("Peek of the blocked messages", msgs, want)
	blocked := q.metrics().Blocked
	q.t.check(blocked == int64(len(want)), "Metrics counts %d blocked messages, want %d", blocked, len(want))
	return msgs
}

// expectGroups checks the names of the groups, which it lists in pages of the given length.
func (q *fixture) expectGroups(pageLen int, want ...string) []queue.GroupInfo {
	groups := listAll(q.t, "Groups", pageLen, q.Groups)
	q.t.sameNames("Groups", each(groups, func(g queue.GroupInfo) string { return g.Name }), want)
	return groups
}

func (q *fixture) setGroupConcurrency(n int) {
	q.configure(func(s *queue.Settings) { s.GroupConcurrency = n })
}

// groupLedger checks the deliveries of concurrent readers.
type groupLedger struct {
	t *ruleRun
	// limit is the group concurrency. Order is checked only if it is one.
	limit int

	mu       sync.Mutex
	out      map[string]int
	last     map[string]int64
	finished int
}

func (t *ruleRun) newGroupLedger(limit int) *groupLedger {
	return &groupLedger{t: t, limit: limit, out: map[string]int{}, last: map[string]int64{}}
}

// begin is called after the Read that gave m. inOrder says that the group's IDs were committed in order.
func (l *groupLedger) begin(m queue.Message, inOrder bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out[m.Group]++
	l.t.check(l.out[m.Group] <= l.limit, "%d messages of the group %q were out at once", l.out[m.Group], m.Group)
	l.t.check(!inOrder || m.ID >= l.last[m.Group], "in the group %q, message %d was delivered after %d", m.Group, m.ID, l.last[m.Group])
	l.last[m.Group] = m.ID
}

// end is called before the call that settles m.
func (l *groupLedger) end(m queue.Message, finished bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.out[m.Group]--; finished {
		l.finished++
	}
}

// work reads and settles until total messages are finished. It releases some of them first.
func (l *groupLedger) work(q *fixture, total int) {
	done := func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.finished >= total
	}
	for !done() {
		var msgs []queue.Message
		l.t.eventually("a group to advance", func() bool {
			msgs = q.read(3, forever)
			return len(msgs) > 0 || done()
		})
		for _, m := range msgs {
			l.begin(m, l.limit == 1)
		}
		l.t.sleep(tick)
		for _, m := range msgs {
			retry := m.ID%5 == 0 && m.ReadCount == 1
			switch l.end(m, !retry); {
			case retry:
				q.release(m)
			case m.ID%3 == 0:
				q.archive(m)
			default:
				q.remove(m)
			}
		}
	}
}
