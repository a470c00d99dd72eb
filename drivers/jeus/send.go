package jeus

import (
	"context"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

// Send updates no counter: a message is counted as it leaves. See Metrics.
func (s *store) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	bodies, err := s.encode(req.Messages)
	if err != nil {
		return driver.SendResult{}, err
	}
	var ids []int64
	err = s.writeQueue(ctx, call{tx: req.Tx, stores: true}, req.Queue, func(s *session, q destination) error {
		return s.whole(ctx, func() (err error) {
			ids, err = s.send(ctx, q, bodies)
			return err
		})
	})
	if err != nil {
		return driver.SendResult{}, err
	}
	return driver.SendResult{IDs: ids}, nil
}

// body is a message row to be.
type body struct {
	driver.Outgoing
	headers []byte
	// holders is the number of queues that get it.
	holders int
	// id is set once it is inserted.
	id int64
}

func (b *body) size() int { return len(b.Body) + len(b.headers) }

// placement is a subscriber-message row to be.
type placement struct {
	*body
	queue      *destination
	subscriber int64
}

// statementText is the room that a statement needs beside its values.
const statementText = 2 << 10

// encode refuses a message that the server would answer by hanging up.
func (s *store) encode(messages []driver.Outgoing) ([]*body, error) {
	rows, bodies := make([]body, len(messages)), make([]*body, len(messages))
	for i, m := range messages {
		rows[i], bodies[i] = body{Outgoing: m, headers: sqldb.EncodeHeaders(m.Headers)}, &rows[i]
		if size := bodies[i].size(); size > s.maxPacket-statementText {
			return nil, fmt.Errorf("%w: a message of %d bytes does not fit the server's max_allowed_packet of %d", driver.ErrTooLarge, size, s.maxPacket)
		}
	}
	return bodies, nil
}

// send stores messages for one queue alone, and returns their IDs.
func (s *session) send(ctx context.Context, q destination, bodies []*body) ([]int64, error) {
	placements := make([]placement, len(bodies))
	for i, b := range bodies {
		b.holders = 1
		placements[i] = placement{body: b, queue: &q, subscriber: q.receiver()}
	}
	if err := s.insertBodies(ctx, q, bodies); err != nil {
		return nil, err
	}
	return s.insertDeliveries(ctx, placements)
}

// insertLimit keeps a statement quick to parse, and within a packet even if its
// values are written in hexadecimal.
func (s *store) insertLimit() sqldb.Limit {
	return sqldb.Limit{Params: 2000, Bytes: min(4<<20, (s.maxPacket-statementText)/2)}
}

// rowText is the most that a row's numbers add to a statement.
const rowText = 100

// insertBodies stores what was sent to a queue or topic, and sets each ID.
func (s *session) insertBodies(ctx context.Context, to destination, bodies []*body) error {
	const params = 8
	for _, run := range sqldb.Split(bodies, s.insertLimit(), params, func(b *body) int { return b.size() + rowText }) {
		args := make([]any, 0, params*len(run))
		for _, b := range run {
			args = append(args, bytesMessage, b.holders, to.id, to.version, len(b.headers), notNull(b.headers), len(b.Body), notNull(b.Body))
		}
		ids, err := s.insert(ctx, "mg_id", len(run), to.idStep, stmt(`
			INSERT INTO {mesge} (mg_type, mg_status, dt_id, dt_lvid, mg_header_length, mg_header_object, mg_length, mg_object)
			VALUES `+sqldb.Repeat("(?,?,?,?,?,?,?,?)", len(run)), args...))
		if err != nil {
			return err
		}
		for i, b := range run {
			b.id = ids[i]
		}
	}
	return nil
}

func notNull(blob []byte) []byte {
	if blob == nil {
		return []byte{}
	}
	return blob
}

// insertDeliveries puts stored bodies in queues, and returns the messages' IDs.
func (s *session) insertDeliveries(ctx context.Context, placements []placement) ([]int64, error) {
	const params = 9
	all := make([]int64, 0, len(placements))
	for _, run := range sqldb.Split(placements, s.insertLimit(), params, func(placement) int { return rowText }) {
		args := make([]any, 0, params*len(run))
		for _, p := range run {
			q := p.queue
			args = append(args, int(driver.Critical-p.Priority), p.id, p.subscriber, q.id, q.version, int(p.Priority), p.size(), q.now, s.after(q.now, p.Delay))
		}
		ids, err := s.insert(ctx, "dm_id", len(run), run[0].queue.idStep, stmt(`
			INSERT INTO {dmsg} (dm_status, mg_id, ds_id, dt_id, dt_lvid, dm_priority, dm_size, dm_enqueued_at, dm_visible_at)
			VALUES `+sqldb.Repeat("(?,?,?,?,?,?,?,?,?)", len(run)), args...))
		if err != nil {
			return nil, err
		}
		all = append(all, ids...)
	}
	return all, nil
}

// insert runs an INSERT of n rows, and returns the IDs that they drew. InnoDB
// reserves them in one piece when it knows the number of rows beforehand.
func (s *session) insert(ctx context.Context, key string, n int, step int64, st statement) ([]int64, error) {
	if s.newIDs == everyID {
		ids, err := column[int64](ctx, s, stmt(st.text+" RETURNING "+key, st.args...))
		if err == nil && len(ids) != n {
			err = fmt.Errorf("the database stored %d of %d rows", len(ids), n)
		}
		slices.Sort(ids)
		return ids, err
	}
	query, params := s.render(st)
	result, err := s.conn.ExecContext(ctx, query, params...)
	if err != nil {
		return nil, err
	}
	first, err := result.LastInsertId()
	if s.newIDs == lastID {
		first -= int64(n-1) * step
	}
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = first + int64(i)*step
	}
	return ids, err
}
