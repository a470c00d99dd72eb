package memory

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/oneq-go/queue/driver"
)

// archive holds archived messages. They arrive in any order, and are sorted by ID only
// when Peek asks for a page.
type archive struct {
	msgs     []driver.Message
	unsorted bool
}

func (a *archive) add(m driver.Message, at time.Time) {
	m.ArchivedAt = at
	a.unsorted = a.unsorted || len(a.msgs) > 0 && m.ID < a.msgs[len(a.msgs)-1].ID
	a.msgs = append(a.msgs, m)
}

func (a *archive) page(after int64, limit int) []driver.Message {
	if a.unsorted {
		slices.SortFunc(a.msgs, func(x, y driver.Message) int { return cmp.Compare(x.ID, y.ID) })
		a.unsorted = false
	}
	rest := a.msgs[sort.Search(len(a.msgs), func(i int) bool { return a.msgs[i].ID > after }):]
	return slices.Clone(rest[:min(limit, len(rest))])
}

func (a *archive) prune(cutoff time.Time) int64 {
	had := len(a.msgs)
	a.msgs = slices.DeleteFunc(a.msgs, func(m driver.Message) bool { return !m.ArchivedAt.After(cutoff) })
	return int64(had - len(a.msgs))
}
