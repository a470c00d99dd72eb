package sidetable

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
)

// Most keys are new. So a send outside a caller's transaction does not add a row to lock each
// key first. It writes the row once, with its holder's ID. If a key turns out to have a row,
// nothing is stored, and the send is repeated with the locks.

// errKeyNotNew fails an optimistic transaction.
var errKeyNotNew = errors.New("a key that was taken for new has a row")

// Optimistically calls transact with the value for [Tx.Optimistic], and once more if that
// transaction failed because a key was not new. caller is the request's transaction, or nil.
func Optimistically(caller driver.Tx, transact func(optimistic bool) error) error {
	err := transact(caller == nil)
	if caller == nil && (errors.Is(err, errKeyNotNew) || mysqlerr.Is(err, mysqlerr.DuplicateKey)) {
		return transact(false)
	}
	return err
}

// cautiousSends is how many sends in a row must have only new keys, after one that had not,
// before keys are taken for new again. A queue with many duplicates thus wastes few attempts.
const cautiousSends = 8

func (s *queueState) expectsNewKeys() bool { return s.cautiousFor.Load() <= 0 }

// sawKeys records whether all the keys of a send were new.
func (s *queueState) sawKeys(allNew bool) {
	if !allNew {
		s.cautiousFor.Store(cautiousSends)
	} else if !s.expectsNewKeys() {
		s.cautiousFor.Add(-1)
	}
}

// NewKeySender is a [Host] that has a shorter way than Transact to store messages with new keys.
type NewKeySender interface {
	// SendWithNewKeys stores the messages and their keys in one commit, by [NewKeys.Statement] on
	// Postgres or [NewKeys.Insert] on MySQL, and returns the messages' IDs. It returns no IDs and
	// no error if it certainly stored nothing, and Transact is to find out why.
	SendWithNewKeys(ctx context.Context, req driver.SendRequest, keys *NewKeys) ([]int64, error)
}

// NewKeys is the keys of a send, which are distinct and probably have no rows.
type NewKeys struct {
	tables  *Tables
	queue   string
	queueID int64
	// rows are sorted, so that senders do not deadlock. In place of its holder's ID, each has the
	// holder's position among the messages, counted from one.
	rows     []namedRow
	messages int
}

// newKeys returns nil unless a request is fit for [NewKeySender].
func (t *Tables) newKeys(req driver.SendRequest) *NewKeys {
	if req.Tx != nil || len(req.HoldKeys) > 0 || featuresOfSend(req) != Keys || !t.known(Keys|Records) {
		return nil
	}
	state := t.state(req.Queue)
	marked := state.get()
	if marked.marks&Keys == 0 || !state.expectsNewKeys() {
		return nil
	}
	rows := make([]namedRow, 0, len(req.Messages))
	for i := range req.Messages {
		if k := req.Messages[i].Key; k != nil {
			rows = append(rows, takenKey(k.Name, int64(i+1), k))
		}
	}
	sortByName(rows)
	for i := 1; i < len(rows); i++ {
		if rows[i].name == rows[i-1].name {
			return nil
		}
	}
	return &NewKeys{tables: t, queue: req.Queue, queueID: marked.id, rows: rows, messages: len(req.Messages)}
}

func sortByName(rows []namedRow) {
	slices.SortFunc(rows, func(a, b namedRow) int { return strings.Compare(a.name, b.name) })
}

// Statement returns a Postgres statement that stores the messages and takes their keys, with its arguments.
// insert returns an INSERT of the messages that stores none unless the condition is true, and that
// returns their IDs as its only column. args are the arguments of that INSERT.
//
// The statement's one row has the IDs as an array, in order. It has no row if a key has a row, or
// if the queue was created again. It waits for a sender that has not committed one of the keys,
// and then fails with a unique violation. It also fails if a trigger left out a message.
func (k *NewKeys) Statement(insert func(condition string) string, args []any) (string, []any) {
	st := session{Tables: k.tables}.stmt()
	st.args = args
	queueID, names, table := st.int(k.queueID), st.byteaArray(namesOf(k.rows)), st.table(keyTable)
	condition := st.queueID(st.text(k.queue)) + ` = ` + queueID + ` AND NOT EXISTS (
		SELECT FROM unnest(` + names + `) wanted, LATERAL (SELECT FROM ` + table + ` WHERE queue_id = ` + queueID + ` AND name = wanted LIMIT 1) k)`
	query := `WITH stored (id) AS (` + insert(condition) + `),
		sent AS MATERIALIZED (
			SELECT CASE WHEN count(*) = ` + st.int(int64(k.messages)) + ` THEN array_agg(id ORDER BY id) END AS ids, ` + st.now() + ` AS now
			FROM stored HAVING count(*) > 0),
		taken AS (
			INSERT INTO ` + table + ` (queue_id, name, lifetime, message_id, expires_at)
			SELECT ` + queueID + `, unnest(` + names + `), unnest(` + st.column(k.rows, 0) + `), ids[unnest(` + st.column(k.rows, 1) + `)], now + unnest(` + st.column(k.rows, 2) + `)
			FROM sent)
		SELECT ids FROM sent`
	return query, st.args
}

// Insert takes the keys for the messages with the given IDs, in a transaction on MySQL that has
// locked the queue. Its statements fail if a key has a row, or if the queue was created again.
func (k *NewKeys) Insert(ctx context.Context, conn LaterConn, ids []int64, noWait, mariaDB bool) error {
	tx := &Tx{Tables: k.tables, Conn: conn, QueueID: k.queueID}
	st := tx.stmt()
	head := ""
	if noWait && mariaDB {
		head = `SET STATEMENT innodb_lock_wait_timeout = 0 FOR `
	}
	rows := slices.Clone(k.rows)
	for i := range rows {
		rows[i].numbers[1] = ids[rows[i].numbers[1]-1]
	}
	// These queries only serve to fail. DO would not, because MariaDB ignores its errors.
	statements := []string{`SELECT ` + mysqlcheck.Guard(st.queueID(st.text(k.queue))+` <> `+st.int(k.queueID))}
	for part := range chunks(k.tables, rows) {
		if noWait && !mariaDB {
			// An INSERT has no NOWAIT, so look for locks first. The INSERT then waits only in a race.
			statements = append(statements, `SELECT COUNT(lifetime) FROM `+st.byKey(keyTable)+` WHERE `+st.withNames(keyTable, k.queueID, namesOf(part))+` FOR UPDATE NOWAIT`)
		}
		statements = append(statements, head+tx.insertKeysSQL(st, part))
	}
	for _, statement := range statements {
		if err := st.run(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// sendWithNewKeys returns no IDs and no error if the request needs [Host.Transact].
func (t *Tables) sendWithNewKeys(ctx context.Context, sender NewKeySender, req driver.SendRequest) ([]int64, error) {
	keys := t.newKeys(req)
	if keys == nil {
		return nil, nil
	}
	ids, err := sender.SendWithNewKeys(ctx, req, keys)
	if len(ids) == 0 || err != nil {
		t.state(req.Queue).sawKeys(false)
		return nil, err
	}
	t.pruneSeparately(ctx, req.Queue, t.pagesToPrune(req.Queue, len(keys.rows)))
	return ids, nil
}
