package sidetable

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/oneq-go/queue/internal/store/migrate"
)

// fronts returns up to limit members of each group: the heads and holds first, and then the
// followers in order. It reads one short range of the index, however long the group is.
func (tx *Tx) fronts(ctx context.Context, names []string, limit int) (map[string][]member, error) {
	fronts := make(map[string][]member, len(names))
	if limit > 1 || tx.Tables.config.Dialect == migrate.Postgres {
		return fronts, tx.readFronts(ctx, fronts, names, limit)
	}
	var held []string
	for part := range chunks(tx.Tables, names) {
		var from string
		st := tx.stmt()
		if st.isMySQL() {
			// A group that is locked, or has a head, has a row.
			from = st.table(groupTable) + ` g FORCE INDEX (PRIMARY) WHERE g.queue_id = ` + st.int(tx.QueueID) + ` AND g.name` + st.inNames(part)
		} else {
			from = `(SELECT unhex(value) AS name FROM json_each(` + st.param("["+hexList(part, `"`)+"]", "") + `)) g`
		}
		found, err := st.readFirstMembers(ctx, fronts, tx.QueueID, from, "")
		if held = append(held, found...); err != nil {
			return nil, err
		}
	}
	return fronts, tx.readFronts(ctx, fronts, held, 1)
}

// readFronts adds the first members of the named groups to fronts.
func (tx *Tx) readFronts(ctx context.Context, fronts map[string][]member, names []string, limit int) error {
	var (
		name     string
		m        member
		follower int64
	)
	err := tx.perGroup(ctx, names, func(st *stmt, name string) string {
		return `SELECT ` + st.selectBytes("name") + ` AS group_name, message_id, follower, held_until, ` + st.now() + ` AS clock FROM ` + st.byIndex(memberTable) + `
			WHERE ` + st.inGroup(tx.QueueID, name) + ` ORDER BY follower, message_id` + st.limit(limit)
	}, func() {
		m.follower = follower != 0
		fronts[name] = append(fronts[name], m)
	}, bytesInto{&name}, &m.id, &follower, &m.heldUntil, &m.now)
	for _, name := range names {
		slices.SortFunc(fronts[name], compareMembers)
	}
	return err
}

// readFirstMembers is readFronts for one member of each group, on MySQL and SQLite. It uses a
// subquery, which is parsed once for all the groups, but can give only one number. That leaves no
// room for the end of a hold, so it returns the groups that start with one, for readFronts.
//
// from is a FROM clause whose relation g has the groups' names. Each gets an entry in fronts.
// condition is empty, or starts with AND and leaves members out.
func (st *stmt) readFirstMembers(ctx context.Context, fronts map[string][]member, queueID int64, from, condition string) (held []string, err error) {
	const empty, hold = 0, -1
	var (
		name  string
		first int64
	)
	err = st.each(ctx, `
		SELECT g.name, COALESCE((
			SELECT CASE WHEN follower <> 0 THEN message_id WHEN held_until = 0 THEN -1 - message_id ELSE -1 END
			FROM `+st.byIndex(memberTable)+` WHERE `+st.inGroup(queueID, "g.name")+condition+`
			ORDER BY name, queue_id, follower, message_id LIMIT 1), 0)
		FROM `+from, func() {
		switch {
		case first == empty:
			fronts[name] = nil
		case first == hold:
			fronts[name], held = nil, append(held, name)
		case first < 0:
			fronts[name] = []member{{id: -1 - first}}
		default:
			fronts[name] = []member{{id: first, follower: true}}
		}
	}, bytesInto{&name}, &first)
	return sorted(held), err
}

// perGroup runs a query for each group, in as few statements as the dialect allows. query gets an
// expression for the group's name. The rows come in no particular order.
func (tx *Tx) perGroup(ctx context.Context, names []string, query func(st *stmt, name string) string, got func(), dest ...any) error {
	parts := chunks(tx.Tables, names)
	if t := tx.Tables; t.oneWriter() {
		parts = slices.Chunk(names, 1)
	} else if t.isMySQL() {
		// MariaDB has no LATERAL, and both servers parse a long UNION slowly.
		parts = slices.Chunk(names, 50)
	}
	for part := range parts {
		var text string
		st := tx.stmt()
		switch {
		case st.oneWriter():
			text = query(st, st.bytes(part[0]))
		case st.isMySQL():
			queries := make([]string, len(part))
			for i, name := range part {
				queries[i] = "(" + query(st, st.bytes(name)) + ")"
			}
			text = strings.Join(queries, " UNION ALL ")
		default:
			text = `SELECT x.* FROM unnest(` + st.byteaArray(part) + `) g (group_name), LATERAL (` + query(st, "g.group_name") + `) x`
		}
		if err := st.each(ctx, text, got, slices.Clone(dest)...); err != nil {
			return err
		}
	}
	return nil
}

func compareMembers(a, b member) int {
	switch {
	case a.follower == b.follower:
		return cmp.Compare(a.id, b.id)
	case a.follower:
		return 1
	}
	return -1
}
