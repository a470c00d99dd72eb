package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sizecut"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// view holds the SQL fragments that select a set of messages, so that one query can serve any
// table. The fragments call the message table w.
type view struct {
	// table is a FROM clause that lets the server choose the index, and byID is a FROM clause
	// that forces the primary key. where selects the messages with either clause.
	table, byID, where string
	// byIDUnjoined is byID without the tables that are joined to w.
	byIDUnjoined string
	// nonIndexCondition is always true. It names columns that no single index covers, which
	// stops the server from scanning a covering index in spite of FORCE INDEX.
	nonIndexCondition string
	// settleable is a condition that excludes the messages that another program is working on.
	settleable string
	// queueID is empty, or an expression for heldLeases.queueID.
	queueID string

	readCount, token, created, visible, archived, headers, body string
}

func archiveView(queue string) view {
	const table = "oneq_archive w FORCE INDEX (PRIMARY)"
	return view{
		table: table, byID: table, byIDUnjoined: table, nonIndexCondition: "w.read_count >= 0", where: "w.command = " + mysqltext.Bytes(queue),
		readCount: "w.read_count", token: "0", created: "w.created", visible: "w.next_try", archived: "w.archived",
		headers: "w.headers", body: "w.parameter",
	}
}

// row is a message as it was selected.
type row struct {
	driver.Message
	// headers is the stored form of the message's headers and note. damage is set if it does not decode.
	headers []byte
	damage  error
	// size is the stored length of the body and headers, even if they are not loaded yet.
	size int
	now  time.Time
}

func (r *row) loaded() bool { return len(r.Body)+len(r.headers) == r.size }

func (r *row) notSent() error {
	return fmt.Errorf("message %d has %d bytes, which the server did not send", r.ID, r.size)
}

func (r *row) decodeHeaders() {
	r.Note = nil
	if r.Headers, r.damage = sqldb.DecodeHeaders(r.headers); r.damage == nil {
		r.damage = statement.TakeNote(&r.Message)
	}
}

// messages skips and logs each row whose headers are damaged, so that such a row does not
// block other messages. damage is the error for the first skipped row.
func (s *store) messages(ctx context.Context, queue string, rows []row) (valid []driver.Message, damage error) {
	valid = make([]driver.Message, 0, len(rows))
	for i := range rows {
		if r := &rows[i]; r.damage == nil {
			valid = append(valid, r.Message)
		} else {
			damage = cmp.Or(damage, sqldb.LeaveOut(ctx, s.logger, queue, r.ID, r.damage))
		}
	}
	return valid, damage
}

func rowIDs(rows []row) []int64 {
	ids := make([]int64, len(rows))
	for i := range rows {
		ids[i] = rows[i].ID
	}
	return ids
}

// selectRows selects messages. clauses is the query from FROM onwards. Body and headers are
// included only for messages of up to inline bytes, and [view.load] fetches them for larger
// messages.
func (v view) selectRows(ctx context.Context, q sqldb.Querier, inline int, clauses string) ([]row, error) {
	size := fmt.Sprintf("LENGTH(%s) + IFNULL(LENGTH(%s), 0)", v.body, v.headers)
	query := fmt.Sprintf(`
		SELECT w.id, %s, %s, w.priority, %s, %s, %s, %s,
			%[7]s, IF(%[7]s <= %[8]d, %[9]s, NULL), IF(%[7]s <= %[8]d, %[10]s, NULL)
		%[11]s`,
		v.readCount, v.token, mysqltext.Micros(v.created), mysqltext.Micros(v.visible), mysqltext.Micros(v.archived), mysqltext.Micros(mysqltext.Now),
		size, inline, v.headers, v.body, clauses)
	var (
		rows     []row
		r        row
		priority int64
	)
	columns := []any{
		&r.ID, &r.ReadCount, &r.Token, &priority, mysqltext.ScanMicros(&r.EnqueuedAt), mysqltext.ScanMicros(&r.VisibleAt), mysqltext.ScanMicros(&r.ArchivedAt), mysqltext.ScanMicros(&r.now),
		&r.size, &r.headers, &r.Body,
	}
	err := sqldb.Each(ctx, q, query, nil, func(result *sql.Rows) error {
		err := result.Scan(columns...)
		r.Priority, r.Blocked = statement.DecodePriority(int(priority)), false
		if inGroup(r.Lease) {
			r.VisibleAt, r.Blocked = sidetable.Unpark(r.VisibleAt, r.now)
		}
		r.decodeHeaders()
		rows = append(rows, r)
		return err
	})
	return rows, err
}

// load cuts rows at the size limit of a result, and fetches the bodies and headers that
// selectRows left out. It drops rows that have been removed in the meantime, which cannot
// happen to locked rows.
func (v view) load(ctx context.Context, q sqldb.Querier, rows []row, lock string) (_ []row, cut bool, err error) {
	rows, cut = sizecut.Within(rows, func(r *row) int { return r.size })
	var unloaded []int64
	for i := range rows {
		if !rows[i].loaded() {
			unloaded = append(unloaded, rows[i].ID)
		}
	}
	if len(unloaded) == 0 {
		return rows, cut, nil
	}
	complete := map[int64]row{}
	for _, clauses := range statement.ByIDs("FROM "+v.byID+" WHERE "+v.where+" AND w.id IN", unloaded) {
		loaded, err := v.selectRows(ctx, q, driver.ResultBytes, clauses+lock)
		if err != nil {
			return nil, false, err
		}
		for _, r := range loaded {
			if !r.loaded() {
				return nil, false, r.notSent()
			}
			complete[r.ID] = r
		}
	}
	for i := range rows {
		if r, ok := complete[rows[i].ID]; ok {
			rows[i] = r
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !r.loaded() }), cut, nil
}
