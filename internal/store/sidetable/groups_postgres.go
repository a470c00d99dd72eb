package sidetable

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
)

// On Postgres, messages leave their groups in two statements. The first deletes the members and
// locks the groups. The second, whose snapshot is newer than those locks, promotes the followers.
// The groups' names pass between them in a setting, so both can go in one round trip.
//
// The members are deleted before their groups are locked, which saves looking them up twice. That
// cannot deadlock: the holder of a group changes a member only if it has locked the message, or
// sees that the message is gone.

// lockedGroupsSetting holds an array of names until the transaction ends.
const lockedGroupsSetting = `'oneq.locked_groups'`

// Promoter is what [Messages] must also be on Postgres.
type Promoter interface {
	// PromoteSQL returns an UPDATE that does what [Messages.Promote] does, and returns the IDs of
	// the messages that it changed. It locks them with SKIP LOCKED, and passes over any that is not
	// parked. ids is an expression for an array, and param adds an argument to the statement.
	PromoteSQL(ids string, param func(int64) string) string
	// Promoted is told how many messages that UPDATE changed.
	Promoted(n int)
}

// leaveSQL returns the relations for a WITH clause of the first statement. ids is an expression
// for an array. The relation "leaving" has one row, whose column "names" lists the groups. more is
// empty, or further columns for that row, which are computed before a group is locked.
func (st *stmt) leaveSQL(queueID int64, ids, more string) string {
	return `gone AS (DELETE FROM ` + st.table(memberTable) + ` WHERE ` + st.withEachKey(memberTable, queueID, "message_id", ids) + ` RETURNING name),
		leaving AS MATERIALIZED (
			SELECT names, set_config(` + lockedGroupsSetting + `, names::text, true)` + more + `
			FROM (SELECT coalesce(array_agg(DISTINCT name ORDER BY name), '{}') AS names FROM gone) g),
		locked AS (` + st.lockGroupsSQL(` SELECT `+st.int(queueID)+`, unnest(names), `+st.now()+` FROM leaving`) + `)`
}

// advanceSQL returns the WITH clause of the second statement. It promotes each group's first
// member if that is a follower, and deletes the rows of empty groups. The relation "heads" has a
// row for each promotion. "unfinished" names the groups that need more: their follower is locked
// or gone, or their hold has ended.
func (st *stmt) advanceSQL(queueID int64, promoter Promoter) string {
	members := st.table(memberTable)
	// IS TRUE keeps the planner from turning IN into a join, which could compare every pair.
	const wasPromoted = `(message_id IN (SELECT id FROM promoted)) IS TRUE`
	return `WITH front AS MATERIALIZED (
			SELECT g.group_name, m.* FROM unnest(current_setting(` + lockedGroupsSetting + `)::bytea[]) g (group_name) LEFT JOIN LATERAL (
				SELECT ctid AS tid, message_id, follower, held_until FROM ` + members + `
				WHERE ` + st.inGroup(queueID, "g.group_name") + ` ORDER BY follower, message_id LIMIT 1) m ON true),
		promoted (id) AS (` + promoter.PromoteSQL(`ARRAY(SELECT message_id FROM front WHERE follower <> 0)`, st.int) + `),
		heads AS (UPDATE ` + members + ` SET follower = 0 WHERE ctid = ANY (ARRAY(SELECT tid FROM front WHERE ` + wasPromoted + `)) RETURNING 1),
		ended AS (
			DELETE FROM ` + st.table(groupTable) + `
			WHERE ` + st.withEachKey(groupTable, queueID, "name", `ARRAY(SELECT group_name FROM front WHERE tid IS NULL)`) + `),
		unfinished AS (
			SELECT group_name FROM front
			WHERE CASE WHEN follower <> 0 THEN NOT ` + wasPromoted + ` WHEN held_until <> 0 THEN held_until <= ` + st.now() + ` END)`
}

// leaveOnPostgres is leaveAtOnce on Postgres.
func (tx *Tx) leaveOnPostgres(ctx context.Context, ids []int64) error {
	st := tx.stmt()
	if err := st.run(ctx, `WITH `+st.leaveSQL(tx.QueueID, st.bigintArray(ids), "")+` SELECT FROM leaving`); err != nil {
		return err
	}
	var (
		promoter   = tx.Messages.(Promoter)
		promoted   int64
		name       string
		unfinished []string
	)
	st = tx.stmt()
	// No group has an empty name.
	err := st.each(ctx, st.advanceSQL(tx.QueueID, promoter)+`
		SELECT n, `+st.selectBytes(`coalesce(group_name, '')`)+` FROM (SELECT count(*) FROM heads) h (n) LEFT JOIN unfinished ON true`, func() {
		if name != "" {
			unfinished = append(unfinished, name)
		}
	}, &promoted, bytesInto{&name})
	if err != nil {
		return err
	}
	promoter.Promoted(int(promoted))
	return tx.advanceFrom(ctx, sorted(unfinished), nil, 1, false)
}

// Removal deletes messages and advances their groups on Postgres, with two statements that need
// no answer between them or before the commit. Run them in a transaction as [Host.Transact]
// describes, and call Committed afterwards.
type Removal struct {
	tables  *Tables
	queue   string
	queueID int64
	// unfinished counts the groups that were left to pending rows.
	unfinished int64
}

// NewRemoval returns nil unless the queue is known to have one head for each group. [Tx.Leave]
// looks that up.
//
// It also returns nil if a message was never read, and so may be a follower. The first statement
// takes its snapshot before it locks the messages, and would miss the member of a follower that is
// promoted in between.
func (t *Tables) NewRemoval(queue string, queueID int64, leases []driver.Lease) *Removal {
	if slices.ContainsFunc(leases, func(l driver.Lease) bool { return l.ReadCount == 0 }) {
		return nil
	}
	if concurrency, known := t.state(queue).recentConcurrency(queueID, time.Now()); !known || concurrency != 1 || !t.known(Groups) {
		return nil
	}
	return &Removal{tables: t, queue: queue, queueID: queueID}
}

// First returns the first statement and its arguments. remove returns a DELETE that deletes nothing
// unless the condition is true, and that returns each message's ID and whether it is in a group.
// args are the arguments of that DELETE. groupWait replaces the lock timeout once it has run.
//
// The statement's one row has an array of the IDs, and says whether the queue still has its ID.
// If it has not, nothing was deleted.
func (r *Removal) First(remove func(condition string) string, args []any, groupWait time.Duration) (string, []any) {
	st := session{Tables: r.tables}.stmt()
	st.args = args
	setTimeout := `, set_config('lock_timeout', ` + st.text(strconv.FormatInt(groupWait.Milliseconds(), 10)) + `, true) AS timeout`
	query := `WITH checked AS MATERIALIZED (SELECT ` + st.queueID(st.text(r.queue)) + ` = ` + st.int(r.queueID) + ` AS same),
		removed (id, grouped) AS (` + remove(`(SELECT same FROM checked)`) + `),
		` + st.leaveSQL(r.queueID, `ARRAY(SELECT id FROM removed WHERE grouped)`, setTimeout) + `
		SELECT ARRAY(SELECT id FROM removed), same FROM checked, leaving`
	return query, st.args
}

// Second returns the second statement, its arguments, and the function that reads its row. It
// leaves a pending row for each group that it cannot finish.
func (r *Removal) Second(promoter Promoter) (_ string, args []any, scan func(migrate.Row) error) {
	st := session{Tables: r.tables}.stmt()
	query := st.advanceSQL(r.queueID, promoter) + `,
		pending AS (
			INSERT INTO ` + st.table(pendingTable) + ` (queue_id, name, message_id, due_at)
			SELECT ` + st.int(r.queueID) + `, group_name, 0, 0 FROM unfinished RETURNING 1)
		SELECT (SELECT count(*) FROM heads), count(*) FROM pending`
	return query, st.args, func(row migrate.Row) error {
		var promoted int64
		err := row.Scan(&promoted, &r.unfinished)
		promoter.Promoted(int(promoted))
		return err
	}
}

// Committed does the work of the removal's pending rows, so that other clients need not wait for it.
// If that fails, the next Read tries again. Call it with no connection in hand.
func (r *Removal) Committed(ctx context.Context) {
	if r.unfinished == 0 {
		return
	}
	t := r.tables
	t.state(r.queue).checkEveryRead.Store(true)
	if err := t.resolve(ctx, nil, r.queue); err != nil && ctx.Err() == nil {
		t.log.Warn(ctx, t.config.Logger, "oneq: cannot advance a group until the next read", "queue", r.queue, "error", err)
	}
}
