package sidetable

import (
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
)

// List does the whole of a [driver.Driver.Peek] that has a List. It adds no table.
func (t *Tables) List(ctx context.Context, req driver.PeekRequest) (result driver.PeekResult, err error) {
	var list func(*Tx, context.Context, driver.PeekRequest) (driver.PeekResult, error)
	switch req.List {
	case driver.ListRecords:
		return t.listRecords(ctx, req)
	case driver.ListKeys:
		list = (*Tx).listKeys
	case driver.ListGroups:
		// A caller's transaction leaves the members to be brought up to date.
		list, err = (*Tx).listGroups, t.resolve(ctx, nil, req.Queue)
	default:
		err = fmt.Errorf("%w: unknown listing %d", driver.ErrInvalid, req.List)
	}
	if err != nil {
		return result, err
	}
	err = t.host.Transact(ctx, TxOptions{Queue: req.Queue}, func(tx *Tx) (err error) {
		result, err = list(tx, ctx, req)
		return err
	})
	return result, err
}

func (tx *Tx) listKeys(ctx context.Context, req driver.PeekRequest) (result driver.PeekResult, err error) {
	if has, err := tx.has(ctx, Keys); !has || err != nil {
		return result, err
	}
	page, err := tx.keysAfter(ctx, req.AfterName, req.Max)
	if err != nil {
		return result, err
	}
	queued, err := tx.inspect(ctx, holderIDs(page), NoLock)
	for _, k := range page {
		if !k.held(queued) {
			continue
		}
		held := driver.HeldKey{Name: k.name, ID: k.holder}
		if k.lifetime == forWindow {
			// Whole milliseconds can be passed on to HoldKeys. SQLite's extra tick is not part of the window.
			held.Remaining = max(time.Millisecond, (time.Duration(k.expiresAt-k.now-1) * time.Microsecond).Truncate(time.Millisecond))
		}
		result.Keys = append(result.Keys, held)
	}
	if len(page) == req.Max {
		result.Next = page[len(page)-1].name
	}
	return result, err
}

func (tx *Tx) listGroups(ctx context.Context, req driver.PeekRequest) (result driver.PeekResult, err error) {
	if has, err := tx.has(ctx, Groups); !has || err != nil {
		return result, err
	}
	names, err := tx.groupsAfter(ctx, req.AfterName, req.Max)
	if err != nil {
		return result, err
	}
	var g driver.Group
	groups := make(map[string]driver.Group, len(names))
	err = tx.perGroup(ctx, names, func(st *stmt, name string) string {
		return `SELECT ` + st.selectBytes(name) + ` AS group_name, COUNT(*) AS members, COALESCE(MIN(CASE WHEN follower = 0 THEN message_id END), 0) AS head
			FROM (SELECT message_id, follower FROM ` + st.byIndex(memberTable) + `
			      WHERE ` + st.inGroup(tx.QueueID, name) + ` AND held_until = 0
			      ORDER BY follower, message_id` + st.limit(driver.MaxGroupLength) + `) m`
	}, func() { groups[g.Name] = g }, bytesInto{&g.Name}, &g.Length, &g.HeadID)
	for _, name := range names {
		if g := groups[name]; g.Length > 0 {
			result.Groups = append(result.Groups, g)
		}
	}
	if len(names) == req.Max {
		result.Next = names[len(names)-1]
	}
	return result, err
}
