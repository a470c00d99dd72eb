package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/friendica"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// entry is a message that is ready to insert.
type entry struct {
	*driver.Outgoing
	queue   string
	headers []byte
	// head is the part of the body that goes into the INSERT. It is the whole body, unless the
	// body in hexadecimal would not fit in one packet.
	head []byte
}

// rowOverhead is an upper bound on the SQL text of one row, apart from its body and headers.
const rowOverhead = 768

func (e entry) size() int { return 2*(len(e.head)+len(e.headers)) + rowOverhead }

// entries prepares messages for insertion. It checks them against the table's rules and the
// server's packet size.
func (s *store) entries(t table, queue string, messages []driver.Outgoing) ([]entry, error) {
	entries := make([]entry, len(messages))
	for i := range messages {
		e := entry{Outgoing: &messages[i], queue: queue, headers: sqldb.EncodeHeaders(messages[i].Headers)}
		// Only the body can be sent in pieces, so the headers must fit in one packet as
		// hexadecimal.
		if err := s.server.Fits(len(e.Body) + 2*len(e.headers) + rowOverhead); err != nil {
			return nil, err
		}
		if t != s.own {
			if err := friendica.CheckParameter(e.Body); err != nil {
				return nil, err
			}
		}
		e.head = cutUTF8(e.Body, (s.server.Room()-e.size())/2)
		entries[i] = e
	}
	return entries, nil
}

// cutUTF8 returns up to the first n bytes of b, without splitting a UTF-8 character.
// Friendica's text column would refuse a split character.
func cutUTF8(b []byte, n int) []byte {
	if len(b) <= n {
		return b
	}
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(b[n]); back++ {
		n--
	}
	return b[:n]
}

// splitEntries divides entries into chunks that each fit in one INSERT.
func (s *store) splitEntries(entries []entry) [][]entry {
	return sqldb.Split(entries, sqldb.Limit{Bytes: s.statementBytes()}, 0, entry.size)
}

func (s *store) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.SendResult{}, err
	}
	if sidetable.Needed(req) {
		if err := s.checkKeysAndGroups(t, req.Queue, req.Messages, req.HoldKeys); err != nil {
			return driver.SendResult{}, err
		}
		return s.side.Send(ctx, req)
	}
	entries, err := s.entries(t, req.Queue, req.Messages)
	if err != nil {
		return driver.SendResult{}, err
	}
	if req.Tx != nil {
		if err := s.checkKnown(ctx, req.Tx, t, req.Queue); err != nil {
			return driver.SendResult{}, err
		}
	}
	ids, err := s.storeEntries(ctx, req.Tx, t, singleTarget(req.Queue), entries)
	if errors.Is(err, driver.ErrNoQueue) {
		s.known.Delete(req.Queue)
	}
	return driver.SendResult{IDs: ids}, err
}

// checkKnown checks that the queue exists before the caller's transaction locks its row.
// Locking a missing row would take a gap lock, which would block a later Create of the queue.
func (s *store) checkKnown(ctx context.Context, tx driver.Tx, t table, queue string) error {
	if _, ok := s.known.Load(queue); ok {
		return nil
	}
	return s.runner.Auto(ctx, tx, func(q sqldb.Querier) error {
		err := s.checkExists(ctx, q, t, queue)
		if err == nil {
			s.known.Store(queue, true)
		}
		return err
	})
}

// storeEntries inserts entries into the target queues, with a single statement if possible and
// in a transaction otherwise.
func (s *store) storeEntries(ctx context.Context, tx driver.Tx, t table, to targets, entries []entry) (ids []int64, err error) {
	if t == s.own && s.fitsOneInsert(to, entries) {
		err = s.runner.StoreAuto(ctx, tx, func(q sqldb.Querier) (err error) {
			ids, err = s.insertGuarded(ctx, q, to, entries)
			return classifyRefusal(err)
		})
		if !mysqlcheck.GuardFailed(err) {
			return ids, err
		}
	}
	err = s.keyRunner.StoreTx(ctx, tx, func(q sqldb.Querier) error {
		if err := s.checkLocation(ctx, q); err != nil {
			return err
		}
		return withSavepoint(ctx, q, func() (err error) {
			ids, err = s.insert(ctx, q, t, to, entries, statement.ForShare)
			return classifyRefusal(err)
		})
	})
	return ids, err
}

// insertGuarded stores entries with one INSERT, whose guard expression fails the statement if
// one of its assumptions is false. storeEntries then retries in a transaction, which finds the
// cause.
func (s *store) insertGuarded(ctx context.Context, q sqldb.Querier, to targets, entries []entry) ([]int64, error) {
	// A session that connected after Open may have autocommit off, and then nothing would
	// commit this INSERT.
	bad := "@@autocommit = 0"
	if isCallerTx(q) {
		bad = s.server.Location.Elsewhere()
	}
	step, changed := s.server.IDs.Step()
	if len(entries) > 1 {
		bad += " OR " + changed
	}
	result, err := q.ExecContext(ctx, s.own.insert(entries, to.guard(bad)))
	if err != nil {
		return nil, err
	}
	return mysqlcheck.InsertedIDs(result, len(entries), step)
}

// fitsOneInsert reports whether one INSERT has room for the entries and their guard.
func (s *store) fitsOneInsert(to targets, entries []entry) bool {
	size := 2 * (limits.Name + 2) * (len(to.queues) - 1)
	for _, e := range entries {
		if len(e.head) < len(e.Body) {
			return false
		}
		size += e.size()
	}
	return size <= s.statementBytes()
}

// statementBytes is the size limit for a statement with many values. A larger INSERT is no
// faster.
func (s *store) statementBytes() int { return min(s.server.Room(), 4<<20) }

// insert stores entries within the transaction q, using as many statements as needed. It first
// locks the queues' rows with the locking clause lock.
func (s *store) insert(ctx context.Context, q sqldb.Querier, t table, to targets, entries []entry, lock string) ([]int64, error) {
	if t != s.own {
		return s.insertJobs(ctx, q, entries)
	}
	if err := to.lock(ctx, q, lock); err != nil {
		return nil, err
	}
	return s.insertChunks(ctx, q, "oneq_workerqueue", entries, s.own.insert)
}

// insertChunks runs one INSERT for each chunk of entries, and then appends the rest of each
// body that was too long for its INSERT. The statement that insert returns must add the guard
// expression zero to one of its numbers (see [mysqlcheck.IDs.Insert]).
func (s *store) insertChunks(ctx context.Context, q sqldb.Querier, into string, entries []entry, insert func(part []entry, zero string) string) ([]int64, error) {
	ids := make([]int64, 0, len(entries))
	for _, part := range s.splitEntries(entries) {
		inserted, err := s.server.IDs.Insert(ctx, q, len(part), func(zero string) (sql.Result, error) { return q.ExecContext(ctx, insert(part, zero)) })
		if err != nil {
			return nil, err
		}
		ids = append(ids, inserted...)
	}
	for i, e := range entries {
		for rest := e.Body[len(e.head):]; len(rest) > 0; {
			piece := cutUTF8(rest, s.server.Room()/2)
			update := mysqltext.AppendBytes([]byte("UPDATE "+into+" SET parameter = CONCAT(CONVERT(parameter USING binary), "), piece)
			rest = rest[len(piece):]
			// CONCAT returns NULL for a result over max_allowed_packet, and a non-strict
			// sql_mode would let the UPDATE succeed with it.
			update = fmt.Appendf(update, ") WHERE id = %d AND @@max_allowed_packet >= %d", ids[i], len(e.Body))
			n, err := statement.Exec(ctx, q, string(update))
			if err != nil {
				return nil, err
			}
			if n == 0 {
				return nil, fmt.Errorf("%w: a body of %d bytes is over this session's max_allowed_packet", driver.ErrTooLarge, len(e.Body))
			}
		}
	}
	return ids, nil
}

// insert returns the INSERT for a chunk of entries. It adds the guard expression zero to the
// first row's token. It omits headers and priority if all rows have the defaults, because each
// value costs the server time to parse.
func (t *ownTable) insert(part []entry, zero string) string {
	size, plain := len(zero), true
	for _, e := range part {
		size += e.size() - rowOverhead/2
		plain = plain && e.headers == nil && e.Priority == driver.Normal
	}
	sql := append(make([]byte, 0, size), `INSERT INTO oneq_workerqueue (command, parameter, token, created, next_try`...)
	if !plain {
		sql = append(sql, `, headers, priority`...)
	}
	sql = append(sql, `) VALUES `...)
	for i, e := range part {
		sql = append(mysqltext.AppendBytes(append(sql, '('), []byte(e.queue)), ',')
		sql = append(mysqltext.AppendBytes(sql, e.head), ',')
		sql = strconv.AppendUint(sql, t.tokenFor(e.Outgoing), 10)
		if i == 0 {
			sql = fmt.Appendf(sql, "+(%s)", zero)
		}
		sql = append(append(sql, ","+mysqltext.Now+","...), mysqltext.FromNow(e.Delay)...)
		if !plain {
			sql = append(mysqltext.AppendBytesOrNull(append(sql, ','), e.headers), ',')
			sql = strconv.AppendInt(sql, int64(statement.EncodePriority(e.Priority)), 10)
		}
		sql = append(sql, "),"...)
	}
	return string(sql[:len(sql)-1])
}
