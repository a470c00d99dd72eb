package jeus

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// insertValues is insert for MySQL. It uses multi-row INSERTs, as many as the packet
// limit requires.
func (s *session) insertValues(ctx context.Context, to destination, bodies []body, refCounts []int64, targets []target) ([]int64, error) {
	bodyIDs, err := s.insertBodies(ctx, to, bodies, refCounts)
	if err != nil {
		return nil, err
	}
	// Each delivery is encoded as one number: target index * len(bodies) + body index.
	var cells []int
	for n, t := range targets {
		for _, i := range t.bodies {
			cells = append(cells, n*len(bodies)+i)
		}
	}
	return s.insertRows(ctx, insertIntoDeliveries, cells, func(int) int { return 0 }, func(args []any, cell int) []any {
		t, i := &targets[cell/len(bodies)], cell%len(bodies)
		b := bodies[i]
		return append(args, int(driver.Critical-b.Priority), int(b.Priority), b.size(), to.now, s.after(to.now, b.Delay), b.archivedAt(),
			bodyIDs[i], t.subscriber, t.queue.id, t.queue.version)
	})
}

// insertBodies stores the bodies that a target receives. It returns each body's mg_id,
// or zero for a body that was not stored.
func (s *session) insertBodies(ctx context.Context, to destination, bodies []body, refCounts []int64) ([]int64, error) {
	// If the connection is not binary-safe, blobs are sent in hexadecimal, and a long
	// one may not fit a packet. Then the INSERT stores the first piece, and appendPieces
	// adds the rest.
	piece := max(1, (s.maxPacket-statementOverhead)/4)
	blob := func(value []byte) any {
		if to.binarySafe {
			return notNull(value)
		}
		return hexBlob(value[:min(piece, len(value))])
	}
	held := referencedBodies(refCounts)
	stored, err := s.insertRows(ctx, insertIntoBodies, held, func(i int) int { return bodies[i].size() }, func(args []any, i int) []any {
		b := bodies[i]
		return append(args, bytesMessage, refCounts[i], to.id, to.version, len(b.headers), blob(b.headers), len(b.Body), blob(b.Body))
	})
	if err != nil {
		return nil, err
	}
	ids := make([]int64, len(bodies))
	for n, i := range held {
		ids[i] = stored[n]
		if to.binarySafe {
			continue
		}
		if err := s.appendPieces(ctx, ids[i], "mg_header_object", bodies[i].headers, piece); err != nil {
			return nil, err
		}
		if err := s.appendPieces(ctx, ids[i], "mg_object", bodies[i].Body, piece); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// appendPieces completes a column that holds the first piece of a value.
func (s *session) appendPieces(ctx context.Context, id int64, column string, value []byte, piece int) error {
	for next := range slices.Chunk(value[min(piece, len(value)):], piece) {
		if _, err := s.exec(ctx, stmt(`UPDATE {mesge} SET `+column+` = CONCAT(`+column+`, ?) WHERE mg_id = ?`, hexBlob(next), id)); err != nil {
			return err
		}
	}
	return nil
}

// insertRows inserts a row for each item, and returns the generated IDs.
func (s *session) insertRows(ctx context.Context, into string, items []int, blobBytes func(int) int, values func([]any, int) []any) ([]int64, error) {
	// These limits keep a statement quick to parse, and within a packet even if its
	// blobs are in hexadecimal. The numbers of one row take at most 2 * rowText bytes.
	const mostRows, rowText = 256, 100
	limit := sqldb.Limit{Params: mostRows, Bytes: min(4<<20, (s.maxPacket-statementOverhead)/2)}
	ids := make([]int64, 0, len(items))
	var args []any
	for _, run := range sqldb.Split(items, limit, 1, func(i int) int { return blobBytes(i) + rowText }) {
		args = args[:0]
		for _, item := range run {
			args = values(args, item)
		}
		drawn, err := s.mysql.IDs.Insert(ctx, s.conn, len(run), func(zero string) (sql.Result, error) {
			// zero is an expression that is 0, but fails the statement if
			// auto_increment_increment has changed. Add it to the first column, which is a
			// number in both tables.
			rows := strings.Replace(placeholders(len(run), len(args)/len(run)), "?", "? + "+zero, 1)
			query, params := s.render(stmt(into+"VALUES "+rows, args...))
			return s.conn.ExecContext(ctx, query, params...)
		})
		if err != nil {
			return nil, err
		}
		ids = append(ids, drawn...)
	}
	return ids, nil
}
