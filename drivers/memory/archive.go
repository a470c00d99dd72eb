package memory

import (
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/memindex"
)

// archive holds archived messages by ID.
type archive struct {
	byID memindex.Sorted[int64, *driver.Message]
}

func (a *archive) add(m driver.Message, at time.Time) {
	m.ArchivedAt, m.Blocked = at, false
	a.byID.Put(m.ID, &m)
}

func (a *archive) page(after int64, limit int) (page []driver.Message) {
	for _, m := range a.byID.After(after) {
		if page = append(page, *m); len(page) == limit {
			break
		}
	}
	return page
}

func (a *archive) prune(cutoff time.Time) int64 {
	var old []int64
	for id, m := range a.byID.After(0) {
		if !m.ArchivedAt.After(cutoff) {
			old = append(old, id)
		}
	}
	for _, id := range old {
		a.byID.Delete(id)
	}
	return int64(len(old))
}
