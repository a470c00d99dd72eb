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
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// entry is a message that is ready to insert.
type entry struct {
	*driver.Outgoing
	queue   string
	headers []byte
	// head is the part of the body that goes into the INSERT. It is all of it,
	// unless its hexadecimal would not fit a packet.
	head []byte
}

// rowOverhead is ample for the text of a row beside its body and headers.
const rowOverhead = 768

func (e entry) size() int { return 2*(len(e.head)+len(e.headers)) + rowOverhead }

// entries checks messages against the table and the server's packet size.
func (s *store) entries(t table, queue string, messages []driver.Outgoing) ([]entry, error) {
	entries := make([]entry, len(messages))
	for i := range messages {
		e := entry{Outgoing: &messages[i], queue: queue, headers: sqldb.EncodeHeaders(messages[i].Headers)}
		// Only the body can go in parts, so the headers must fit as hexadecimal.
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

// cutUTF8 returns up to n bytes of b. It splits no character, which Friendica's
// text column would refuse.
func cutUTF8(b []byte, n int) []byte {
	if len(b) <= n {
		return b
	}
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(b[n]); back++ {
		n--
	}
	return b[:n]
}

// splitEntries cuts entries into those of each INSERT.
func (s *store) splitEntries(entries []entry) [][]entry {
	return sqldb.Split(entries, sqldb.Limit{Bytes: s.statementBytes()}, 0, entry.size)
}

func (s *store) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.SendResult{}, err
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

// checkKnown finds a missing queue before the caller's transaction tries to
// lock its row. That would lock the gap, and hold up the Create that follows.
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

// storeEntries stores entries, which go to the given queues, in one statement if it can.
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

// insertGuarded stores entries with one statement, which checks all that it
// assumes. If its guard fails, put's longer way finds the cause.
func (s *store) insertGuarded(ctx context.Context, q sqldb.Querier, to targets, entries []entry) ([]int64, error) {
	// Sessions that are newer than Open may have autocommit off, and nothing would commit this.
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

// statementBytes bounds an INSERT of several rows. A longer one is no faster.
func (s *store) statementBytes() int { return min(s.server.Room(), 4<<20) }

// insert stores entries in a transaction, with as many statements as they need.
// It locks the queues with the clause lock.
func (s *store) insert(ctx context.Context, q sqldb.Querier, t table, to targets, entries []entry, lock string) ([]int64, error) {
	if t != s.own {
		return s.insertJobs(ctx, q, entries)
	}
	if err := to.lock(ctx, q, lock); err != nil {
		return nil, err
	}
	return s.insertChunks(ctx, q, "oneq_workerqueue", entries, s.own.insert)
}

// insertChunks runs the INSERT of each run of entries, and completes long bodies.
// The INSERT adds the expression zero to one of its numbers.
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
			// Past max_allowed_packet CONCAT gives NULL, which a lax sql_mode would store.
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

// insert returns the INSERT of a run. zero is added to the first row's token.
// Each value costs the server's parser, so defaults are left out if they can be.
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
		sql = strconv.AppendUint(sql, t.token, 10)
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
