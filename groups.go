package queue

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

// GroupInfo describes a group that has messages.
type GroupInfo struct {
	// Name is the [Outgoing.Group].
	Name string
	// Length counts the group's messages, up to 10,000.
	Length int64
	// HeadID is the message that the others wait for, and zero if there is none just now.
	HeadID int64
}

// Groups returns a page of up to limit groups that have messages, in byte order. Its pages work
// like those of [Queue.Keys].
func (q *Queue) Groups(ctx context.Context, after string, limit int) (groups []GroupInfo, next string, err error) {
	res, err := q.engine.ListPage(ctx, driver.ListGroups, after, limit)
	for _, g := range res.Groups {
		groups = append(groups, GroupInfo(g))
	}
	return groups, res.Next, err
}
