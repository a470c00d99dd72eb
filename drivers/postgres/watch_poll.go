package postgres

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

const (
	// pollGroupSize limits the locks that one poll statement takes, two or three for each
	// queue. The whole server shares one lock table, which holds a few thousand.
	pollGroupSize = 500
	// pollRetention is how long a queue stays in its poll group after the last Read waited
	// on it.
	pollRetention = time.Minute
	// pollStatements is the size of the spare pool's statement cache. Each change to a poll
	// group leaves its old statement in the cache, with a plan of several megabytes.
	pollStatements = 32
)

// dueSQL tests whether a queue has a visible message. It makes five short searches of the
// read index, however many messages are hidden.
const (
	dueSQL          = `EXISTS (SELECT FROM {queue} WHERE ` + rankSQL + ` = ANY ('{1,2,3,4,5}'::int[]) AND vt <= statement_timestamp())`
	dueUnindexedSQL = `EXISTS (SELECT FROM {queue} WHERE vt <= statement_timestamp())`
)

// pollGroup is a set of queues that one statement polls. Planning the statement costs far
// more than running it, so the set changes as seldom as possible.
type pollGroup struct {
	members map[string]*pollMember
	// sql is empty after members has changed. order lists the queues in the order of sql's
	// result.
	sql   string
	order []string
}

type pollMember struct {
	table    *table
	waitedAt time.Time
}

// pollID lets a queue join the shared poll. It is called after an empty Read, which shows
// that the table exists, is not locked and may be read. Under row-level security the poll
// might not see the same rows as the reader, so pollID returns zero and the core polls
// that queue with Reads.
func (s *store) pollID(name string, t *table) uint64 {
	if t.rowSecurity {
		return 0
	}
	t.pollable.Store(true)
	return s.poller.ID(name)
}

// dueQueues is the poller's query, and the only user of s.pollGroups.
func (s *store) dueQueues(ctx context.Context, queues []string) (due []string, err error) {
	s.updatePollGroups(queues)
	idle := map[string]bool{}
	for _, g := range s.pollGroups {
		if !slices.ContainsFunc(queues, func(name string) bool { return g.members[name] != nil }) {
			continue
		}
		err := s.findIdle(ctx, g, idle)
		if pgdb.Missing(err) || lockTimedOut(err) || pgcheck.Code(err) == pgcheck.InsufficientPrivilege {
			if err = s.evictUnreadable(ctx, g); err == nil {
				err = s.findIdle(ctx, g, idle)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return s.side.AddDue(ctx, queues, slices.DeleteFunc(slices.Clone(queues), func(name string) bool { return idle[name] }))
}

// updatePollGroups brings the groups up to date with the queues that Reads wait on.
func (s *store) updatePollGroups(queues []string) {
	now := time.Now()
	for _, name := range queues {
		t, _ := s.queues.Get(name)
		if t != nil && t.maintenancePending.Load() {
			s.maintainIfDue(t)
		}
		i := slices.IndexFunc(s.pollGroups, func(g *pollGroup) bool { return g.members[name] != nil })
		if i < 0 {
			if t != nil && t.pollable.Load() {
				s.groupWithRoom().put(name, &pollMember{table: t, waitedAt: now})
			}
			continue
		}
		m := s.pollGroups[i].members[name]
		if m.waitedAt = now; t != nil && t != m.table {
			m.table, s.pollGroups[i].sql = t, ""
		}
	}
	s.pollGroups = slices.DeleteFunc(s.pollGroups, func(g *pollGroup) bool {
		for name, m := range g.members {
			if now.Sub(m.waitedAt) > pollRetention {
				g.remove(name)
			}
		}
		return len(g.members) == 0
	})
}

func (s *store) groupWithRoom() *pollGroup {
	for _, g := range s.pollGroups {
		if len(g.members) < pollGroupSize {
			return g
		}
	}
	g := &pollGroup{members: map[string]*pollMember{}}
	s.pollGroups = append(s.pollGroups, g)
	return g
}

func (g *pollGroup) put(name string, m *pollMember) { g.members[name], g.sql = m, "" }

func (g *pollGroup) remove(name string) {
	delete(g.members, name)
	g.sql = ""
}

func (g *pollGroup) statement() string {
	if g.sql == "" {
		g.order = slices.Sorted(maps.Keys(g.members))
		tests := make([]string, len(g.order))
		for i, name := range g.order {
			t, template := g.members[name].table, dueUnindexedSQL
			if t.indexed {
				template = dueSQL
			}
			// Row-level security that is turned on later would hide every message from the poll.
			tests[i] = t.sql(template) + " OR row_security_active(" + literal(inPgmq(t.queue)) + "::regclass)"
		}
		g.sql = "SELECT ARRAY[" + strings.Join(tests, ",\n") + "]::bool[], current_setting('transaction_read_only')::bool"
	}
	return g.sql
}

// findIdle adds to idle the group's queues that have no visible message. It uses the spare
// pool, so that few connections cache the large plan and no other call waits for the
// poll's connection.
func (s *store) findIdle(ctx context.Context, g *pollGroup, idle map[string]bool) error {
	var (
		due      []bool
		readOnly bool
	)
	err := s.runOn(ctx, sparePool, statement{planner: byIndexSQL, lockWait: shortLockWait, sql: g.statement(), scan: into(&due, &readOnly)})
	// A demoted primary may never get another message, so report no queue as idle. The Reads
	// that follow fail, which makes the driver look for the new primary.
	if err != nil || readOnly {
		return err
	}
	for i, name := range g.order {
		idle[name] = !due[i]
	}
	return nil
}

// unreadableSQL finds which of the tables $1 are missing, forbidden or locked. An
// exclusive lock request that is still waiting blocks readers too, and so does a lock on
// an index or a partition.
const unreadableSQL = `
	WITH locked AS MATERIALIZED (
		SELECT coalesce(pg_partition_root(r.id)::oid, r.id) AS id
		FROM pg_locks l LEFT JOIN pg_index i ON i.indexrelid = l.relation, LATERAL (SELECT coalesce(i.indrelid, l.relation)) r (id)
		WHERE l.mode = 'AccessExclusiveLock' AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
	)
	SELECT ARRAY(SELECT name FROM unnest($1::text[]) name, to_regclass(name) id
	             WHERE id IS NULL OR NOT has_table_privilege(id, 'SELECT') OR id::oid IN (SELECT locked.id FROM locked))`

// evictUnreadable removes from a group the queues that make its statement fail. The poll
// then reports each removed queue as due, until an empty Read lets it join again.
func (s *store) evictUnreadable(ctx context.Context, g *pollGroup) error {
	var tables, unreadable []string
	for _, m := range g.members {
		tables = append(tables, inPgmq(m.table.queue))
	}
	err := s.runOn(ctx, mainOrSparePool, statement{lockWait: shortLockWait, sql: unreadableSQL, args: []any{tables}, scan: into(&unreadable)})
	for name, m := range g.members {
		if slices.Contains(unreadable, inPgmq(m.table.queue)) {
			m.table.pollable.Store(false)
			g.remove(name)
		}
	}
	return err
}
