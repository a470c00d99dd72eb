package dashboard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// One request looks at up to maxGroups groups, and shows the busiestGroups longest.
const maxGroups, busiestGroups = 500, 20

type groupsKey struct{ queue, after string }

type groupRow struct {
	queue.GroupInfo
	// Head is nil if the group has none just now.
	Head *messageRow
}

// Capped reports whether the group may have more messages than were counted.
func (g groupRow) Capped() bool { return g.Length >= driver.MaxGroupLength }

type groupList struct {
	// Stuck are the groups whose messages wait for a head that has failed or is not due.
	Stuck, Busiest []groupRow
	Scanned        int64
	Next           string
}

func (s *reads) loadGroups(ctx context.Context, key groupsKey, _ groupList) (groupList, error) {
	q := s.client.Queue(key.queue)
	groups, next, err := q.Groups(ctx, key.after, maxGroups)
	if err != nil {
		return groupList{}, err
	}
	list := groupList{Scanned: int64(len(groups)), Next: next}
	slices.SortStableFunc(groups, func(a, b queue.GroupInfo) int { return cmp.Compare(b.Length, a.Length) })
	for i, g := range groups {
		if i >= busiestGroups && g.Length < 2 {
			break
		}
		row := groupRow{GroupInfo: g}
		if g.HeadID != 0 {
			if m, err := q.Get(ctx, g.HeadID); err == nil {
				row.Head = new(rowOf(&m))
			} else if !errors.Is(err, queue.ErrNoMessage) {
				return groupList{}, err
			}
		}
		if i < busiestGroups {
			list.Busiest = append(list.Busiest, row)
		}
		if h := row.Head; h != nil && g.Length > 1 && (h.Error != "" || h.ReadCount > 1 || h.State == queue.Delayed || h.State == queue.Retrying) {
			list.Stuck = append(list.Stuck, row)
		}
	}
	return list, nil
}

func (r *request) groupsPage() error {
	r.header("Groups", "groups", search{})
	after := r.form.Get("after")
	res := r.reads.groups.get(r.r.Context(), groupsKey{r.queue.Name(), after})
	list, err := use(r, res)
	if err != nil {
		return err
	}
	type section struct {
		Title, Empty string
		Rows         []groupRow
	}
	return r.show("groups", struct {
		*frame
		groupList
		After    string
		ReadAt   time.Time
		Sections []section
	}{&r.frame, list, after, res.At, []section{
		{"Stuck groups", "No group waits for a message that has failed or is not due.", list.Stuck},
		{"Busiest groups", "No message belongs to a group.", list.Busiest},
	}})
}
