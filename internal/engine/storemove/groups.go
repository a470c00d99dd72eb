package storemove

import (
	"context"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// headMayBeRunning reports whether a group's head is in flight, or was cancelled and still holds
// the group. A head has a higher ID than a follower if the follower's transaction committed later.
func (m queueMove) headMayBeRunning(ctx context.Context, name string) (bool, error) {
	g, found, err := m.findGroup(ctx, name)
	if !found || g.HeadID == 0 {
		return found, err
	}
	// A head that is missing was deleted by another program, once it was handled.
	head, found, err := m.source.Find(ctx, g.HeadID)
	return found && head.InFlight(), err
}

func (m queueMove) findGroup(ctx context.Context, name string) (_ driver.Group, found bool, _ error) {
	const pageLen = 4
	for after := justBefore(name); ; {
		page, err := m.source.ListPage(ctx, driver.ListGroups, after, pageLen)
		for _, g := range page.Groups {
			if g.Name >= name {
				return g, g.Name == name, err
			}
		}
		if after = page.Next; after == "" || after >= name || err != nil {
			return driver.Group{}, false, err
		}
	}
}

// justBefore returns a valid name, or an empty one, that sorts before name with few others between.
func justBefore(name string) string {
	last, size := utf8.DecodeLastRuneInString(name)
	before := name[:len(name)-size]
	if last > 1 && utf8.ValidRune(last-1) {
		if before += string(last - 1); len(before)+utf8.UTFMax <= limits.Label {
			before += string(utf8.MaxRune)
		}
	}
	return before
}
