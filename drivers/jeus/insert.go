package jeus

import (
	"context"
	"math/bits"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

const (
	intoBodies     = `INSERT INTO {mesge} (mg_type, mg_status, dt_id, dt_lvid, mg_header_length, mg_header_object, mg_length, mg_object) `
	intoDeliveries = `INSERT INTO {dmsg} (dm_status, dm_priority, dm_size, dm_enqueued_at, dm_visible_at, mg_id, ds_id, dt_id, dt_lvid) `
)

// insert stores what was sent to a queue or a topic: a row for each body that a
// target gets, and a row for each time that one does. It returns the IDs of the
// latter, in order.
func (s *session) insert(ctx context.Context, to destination, bodies []body, targets []target) (ids []int64, err error) {
	holders := make([]int64, len(bodies))
	for _, t := range targets {
		for _, i := range t.bodies {
			holders[i]++
		}
	}
	if !slices.ContainsFunc(holders, func(n int64) bool { return n > 0 }) {
		return nil, nil
	}
	to.now, to.idStep = targets[0].queue.now, targets[0].queue.idStep
	if s.chains {
		return s.insertArrays(ctx, to, bodies, holders, targets)
	}
	err = s.whole(ctx, func() (err error) {
		ids, err = s.insertValues(ctx, to, bodies, holders, targets)
		return err
	})
	return ids, err
}

// insertArrays writes both tables in one statement, whose text is the same for
// any number of rows, so that the server plans it once. The blobs go end to end
// in two parameters, since SQL clients agree on no way to pass an array of them.
func (s *session) insertArrays(ctx context.Context, to destination, bodies []body, holders []int64, targets []target) ([]int64, error) {
	var (
		headerBytes, bodyBytes                             int
		held, headerAt, headerLength, bodyAt, bodyLength   []int64
		priority, size, visibleAt                          []int64
		bodyOf, targetOf, subscriber, queue, queueVersions []int64
	)
	for _, b := range bodies {
		headerBytes, bodyBytes = headerBytes+len(b.headers), bodyBytes+len(b.Body)
	}
	headerBlob, bodyBlob := make([]byte, 0, headerBytes), make([]byte, 0, bodyBytes)
	// SQL counts from one, and counts only the bodies that are stored.
	position := make([]int64, len(bodies))
	for i, b := range bodies {
		if holders[i] == 0 {
			continue
		}
		held = append(held, holders[i])
		position[i] = int64(len(held))
		headerAt, headerLength = append(headerAt, int64(len(headerBlob)+1)), append(headerLength, int64(len(b.headers)))
		bodyAt, bodyLength = append(bodyAt, int64(len(bodyBlob)+1)), append(bodyLength, int64(len(b.Body)))
		headerBlob, bodyBlob = append(headerBlob, b.headers...), append(bodyBlob, b.Body...)
		priority, size = append(priority, int64(b.Priority)), append(size, int64(b.size()))
		visibleAt = append(visibleAt, s.after(to.now, b.Delay))
	}
	for n, t := range targets {
		subscriber, queue, queueVersions = append(subscriber, t.subscriber), append(queue, t.queue.id), append(queueVersions, t.queue.version)
		for _, i := range t.bodies {
			bodyOf, targetOf = append(bodyOf, position[i]), append(targetOf, int64(n+1))
		}
	}
	array := func(values []int64) string { return "{" + sqldb.IDList(values) + "}" }
	ids, err := column[int64](ctx, s, stmt(`
		WITH bodies AS (`+intoBodies+`
			SELECT ?::smallint, holders, ?::bigint, ?::bigint,
			       header_length, substring(?::bytea FROM header_at FOR header_length),
			       body_length, substring(?::bytea FROM body_at FOR body_length)
			FROM unnest(?::int[], ?::int[], ?::int[], ?::int[], ?::int[]) AS b (holders, header_at, header_length, body_at, body_length)
			RETURNING mg_id)
		`+intoDeliveries+`
		SELECT ?::int - priority[b], priority[b], (?::int[])[b], ?::bigint, (?::bigint[])[b],
		       (SELECT array_agg(mg_id ORDER BY mg_id) FROM bodies)[b],
		       (?::bigint[])[t], (?::bigint[])[t], (?::bigint[])[t]
		FROM unnest(?::int[], ?::int[]) AS placed (b, t), (SELECT ?::int[] AS priority) p
		RETURNING dm_id`,
		bytesMessage, to.id, to.version, headerBlob, bodyBlob,
		array(held), array(headerAt), array(headerLength), array(bodyAt), array(bodyLength),
		int(driver.Critical), array(size), to.now, array(visibleAt),
		array(subscriber), array(queue), array(queueVersions),
		array(bodyOf), array(targetOf), array(priority)))
	slices.Sort(ids)
	return ids, err
}

// insertValues writes each table with as many INSERTs as its rows need.
func (s *session) insertValues(ctx context.Context, to destination, bodies []body, holders []int64, targets []target) ([]int64, error) {
	var held []int
	for i := range bodies {
		if holders[i] > 0 {
			held = append(held, i)
		}
	}
	stored, err := s.insertRows(ctx, intoBodies, to.idStep, held, func(i int) int { return bodies[i].size() }, func(args []any, i int) []any {
		b := bodies[i]
		return append(args, bytesMessage, holders[i], to.id, to.version, len(b.headers), notNull(b.headers), len(b.Body), notNull(b.Body))
	})
	if err != nil {
		return nil, err
	}
	bodyIDs := make([]int64, len(bodies))
	for n, i := range held {
		bodyIDs[i] = stored[n]
	}
	// Each pair of a target and a body is numbered as a cell of their table.
	var cells []int
	for n, t := range targets {
		for _, i := range t.bodies {
			cells = append(cells, n*len(bodies)+i)
		}
	}
	return s.insertRows(ctx, intoDeliveries, to.idStep, cells, func(int) int { return 0 }, func(args []any, cell int) []any {
		t, i := &targets[cell/len(bodies)], cell%len(bodies)
		b := bodies[i]
		return append(args, int(driver.Critical-b.Priority), int(b.Priority), b.size(), to.now, s.after(to.now, b.Delay),
			bodyIDs[i], t.subscriber, t.queue.id, t.queue.version)
	})
}

func notNull(blob []byte) []byte {
	if blob == nil {
		return []byte{}
	}
	return blob
}

// insertRows inserts a row for each item, and returns the IDs that they drew.
// InnoDB reserves those in one piece when it knows the number of rows beforehand.
func (s *session) insertRows(ctx context.Context, into string, step int64, items []int, blobBytes func(int) int, values func([]any, int) []any) ([]int64, error) {
	// A statement stays quick to parse, and within a packet even with its blobs
	// in hexadecimal. No row's numbers take more than twice rowText.
	const mostRows, rowText = 256, 100
	limit := sqldb.Limit{Params: mostRows, Bytes: min(4<<20, (s.maxPacket-statementText)/2)}
	ids := make([]int64, 0, len(items))
	var args []any
	for _, run := range sqldb.Split(items, limit, 1, func(i int) int { return blobBytes(i) + rowText }) {
		for len(run) > 0 {
			n := len(run)
			if !s.inline {
				// Powers of two make few enough statements to keep them all prepared.
				n = 1 << (bits.Len(uint(n)) - 1)
			}
			args = args[:0]
			for _, item := range run[:n] {
				args = values(args, item)
			}
			query, params := s.render(stmt(into+"VALUES "+sqldb.Repeat("("+sqldb.Repeat("?", len(args)/n)+")", n), args...))
			result, err := s.conn.ExecContext(s.during(ctx), query, params...)
			if err != nil {
				return nil, err
			}
			id, err := result.LastInsertId()
			if err != nil {
				return nil, err
			}
			if s.reportsLastID {
				id -= int64(n-1) * step
			}
			for i := range int64(n) {
				ids = append(ids, id+i*step)
			}
			run = run[n:]
		}
	}
	return ids, nil
}
