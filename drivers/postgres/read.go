package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/cursor"
)

// rankSQL and tieSQL are the first and last columns of the read index. Adding zero to
// msg_id keeps the planner from using the read index for lookups by ID.
const (
	rankSQL = `CASE headers ->> '` + jsonb.PriorityHeader + `'
		WHEN 'critical' THEN 1 WHEN 'high' THEN 2 WHEN 'low' THEN 4 WHEN 'lowest' THEN 5 ELSE 3 END`
	tieSQL = `msg_id + 0`
)

// rank is rankSQL, counted from zero.
func rank(p driver.Priority) int { return int(driver.Critical - p) }

// claimSQL continues a WITH clause that defines "ranges", a list of ranges of the read
// index. It locks rows from each range in order until it has enough. So it visits no
// delayed or leased row, and locks only rows that it claims, except for one extra row when
// [sizeLimitSQL] ends the result.
//
// The comparison uses statement_timestamp because an index cannot be searched by a
// volatile function. MATERIALIZED keeps the planner from running the limited scan more
// than once. Updating by ctid saves a lookup by key, but a ctid is unique only within a
// partition, so tableoid is compared too. [newReadSQL] fills in the format verbs.
const claimSQL = `,
	found AS MATERIALIZED (
		SELECT part, tid, vt, %[1]s AS size FROM (
			SELECT c.part, c.tid, c.vt, c.message::text, c.headers::text FROM ranges r, LATERAL (
				SELECT tableoid AS part, ctid AS tid, vt, message, headers
				FROM {queue}
				WHERE ` + rankSQL + ` = r.rank
				  AND (vt, ` + tieSQL + `) > (r.after_vt, r.after_id)
				  AND (vt, ` + tieSQL + `) <= (r.last_vt, r.last_id)
				  AND vt <= statement_timestamp() AND ` + ownDatabaseSQL + `
				ORDER BY vt, ` + tieSQL + `
				LIMIT $1::int8
				FOR UPDATE SKIP LOCKED
			) c
			LIMIT $1::int8
		) locked
	)
	UPDATE {queue} q
	SET vt = clock_timestamp() + $2::int8 * interval '1 millisecond', read_ct = read_ct + 1 {set_last_read_at}
	FROM (SELECT * FROM found %[2]s) c
	WHERE q.ctid = c.tid AND q.tableoid = c.part
	RETURNING q.msg_id, q.read_ct, q.enqueued_at, q.vt, %[3]s.message, %[3]s.headers, c.vt, c.size`

const (
	firstSQL = `'-infinity'::timestamptz, '-9223372036854775808'::int8`
	lastSQL  = `'infinity'::timestamptz, '9223372036854775807'::int8`
)

// fromStartSQL searches each priority from its start.
const fromStartSQL = `
	WITH ranges (rank, after_vt, after_id, last_vt, last_id) AS MATERIALIZED (
		SELECT generate_series(1, 5), ` + firstSQL + `, ` + lastSQL + `
	)` + claimSQL

// fromCursorSQL searches each priority from its scan cursor position. It searches the rows
// before those positions only if it has not found enough.
const fromCursorSQL = `
	WITH positions AS MATERIALIZED (
		SELECT * FROM unnest($3::timestamptz[], $4::int8[]) WITH ORDINALITY m (vt, id, rank)
	),
	ranges (rank, after_vt, after_id, last_vt, last_id) AS MATERIALIZED (
		SELECT rank::int, vt, id, ` + lastSQL + ` FROM positions
		UNION ALL
		SELECT rank::int, ` + firstSQL + `, vt, id FROM positions
	)` + claimSQL

// readSQL is the two statements that a Read chooses from.
type readSQL struct{ fromStart, fromCursor string }

// newReadSQL fills in [claimSQL]. columns are the last columns of the relation "found",
// ending with the row's size. limit is a LIMIT clause on "found". source is the alias of
// the relation that supplies the message and headers.
func newReadSQL(columns, limit, source string) readSQL {
	return readSQL{
		fromStart:  fmt.Sprintf(fromStartSQL, columns, limit, source),
		fromCursor: fmt.Sprintf(fromCursorSQL, columns, limit, source),
	}
}

// maxUnmeasured is the number of messages that fit in driver.ResultBytes however large
// they are. A Read of at most this many skips the cost of measuring them.
const maxUnmeasured = driver.ResultBytes / limits.Body

var (
	readFewSQL = newReadSQL("0", "", "q")
	// readManySQL returns the text that it measured, so the server converts each row's jsonb
	// to text only once.
	readManySQL = newReadSQL("message, headers, "+sizeSQL, "LIMIT "+sizeLimitSQL, "c")
)

// claim is a claimed message, with its size and its position in the read index before the
// claim.
type claim struct {
	driver.Message
	size     int64
	position position
}

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	var (
		claims []claim
		pollID uint64
	)
	err := s.withTable(ctx, req.Tx, req.Queue, func(t *table) (err error) {
		if err := s.side.BeforeRead(ctx, req.Queue, req.Tx); err != nil {
			return err
		}
		if claims, err = s.claim(ctx, t, req); err == nil && len(claims) == 0 && req.Tx == nil {
			pollID = s.pollID(req.Queue, t)
		}
		return err
	})
	if err != nil || len(claims) == 0 {
		return driver.ReadResult{PollID: pollID}, err
	}
	messages := make([]driver.Message, len(claims))
	for i := range claims {
		messages[i] = claims[i].Message
	}
	return driver.ReadResult{Messages: messages, More: reachSizeLimit(claims) && len(messages) < req.Max}, nil
}

func (s *store) claim(ctx context.Context, t *table, req driver.ReadRequest) ([]claim, error) {
	var (
		claims []claim
		was    pgtype.Timestamptz
		size   int64
	)
	decoder := t.newDecoder(&was, &size)
	sql := readFewSQL
	if req.Max > maxUnmeasured {
		sql = readManySQL
	}
	st := statement{
		planner: byIndexSQL,
		sql:     t.sql(sql.fromStart),
		args:    []any{int64(req.Max), req.Visibility.Milliseconds()},
		scan: func(r row) error {
			if claims == nil {
				claims = make([]claim, 0, min(req.Max, 128))
			}
			m, err := decoder.scan(r)
			m.ReadyAt = timeOf(was)
			claims = append(claims, claim{Message: m, size: size, position: position{vt: m.ReadyAt, id: m.ID}})
			return err
		},
		reset: func() { claims = nil },
	}
	if t.indexed {
		st.planner = inOrderSQL
	}
	// A Read in the caller's transaction does not use the cursor, because that transaction
	// has its own snapshot and may roll back.
	var scan cursor.Scan[positions]
	if req.Tx == nil {
		scan = t.cursor.Begin(time.Now(), cursorExpiry)
	}
	if scan.Resumed {
		times, ids := scan.From.columns()
		st.sql, st.args = t.sql(sql.fromCursor), append(st.args, times, ids)
	}
	if err := s.run(ctx, req.Tx, st); err != nil {
		// Other Reads may have moved the cursor past the rows that this Read had locked.
		t.cursor.Rewind()
		return nil, err
	}
	// RETURNING promises no order.
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.position.compare(b.position))
	})
	if req.Tx == nil && len(claims) > 0 {
		t.cursor.advancePast(scan, claims, claims[0].VisibleAt.Add(-req.Visibility))
	}
	return claims, nil
}
