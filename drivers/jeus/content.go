package jeus

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// bytesMessage is the mg_type of every body: arbitrary bytes.
const bytesMessage = 1

// content is the decoded headers and body of a body row.
type content struct {
	headers map[string]string
	body    []byte
	// damage says why the row cannot be read.
	damage error
}

// scanContent reads a row of the query in fetchContents.
func scanContent(rows *sql.Rows, inHex bool) (id int64, c content) {
	var (
		kind, headerLength, length int64
		headers                    sql.RawBytes
	)
	// A Scan error counts as damage, because SQLite lets a column hold a value of any
	// type. If the query itself failed, rows.Err reports that too.
	if c.damage = rows.Scan(&id, &kind, &headerLength, &headers, &length, &c.body); c.damage != nil {
		return id, c
	}
	if inHex {
		var headersErr, bodyErr error
		headers, headersErr = hex.AppendDecode(nil, headers)
		c.body, bodyErr = hex.AppendDecode([]byte{}, c.body)
		if c.damage = errors.Join(headersErr, bodyErr); c.damage != nil {
			return id, c
		}
	}
	c.headers, c.damage = sqldb.DecodeHeaders(headers)
	if kind != bytesMessage || headerLength != int64(len(headers)) || length != int64(len(c.body)) {
		c.damage = errors.New("the type or a length is wrong")
	}
	return id, c
}

// fetchContents runs the writes, and returns the contents of the deliveries by mg_id.
// On Postgres the writes share the query's round trip.
func (s *session) fetchContents(ctx context.Context, q destination, rows []delivery, writes ...statement) (map[int64]content, error) {
	ids := make([]int64, len(rows))
	for i, d := range rows {
		ids[i] = d.body
	}
	found := make(map[int64]content, len(rows))
	blobs, inHex := `mg_header_object, mg_length, mg_object`, s.kind == Postgres && !q.binarySafe
	if inHex {
		blobs = `encode(mg_header_object, 'hex'), mg_length, encode(mg_object, 'hex')`
	}
	scan := func(rows *sql.Rows) error {
		id, c := scanContent(rows, inHex)
		found[id] = c
		return nil
	}
	for _, query := range s.forIDs(ids, `
		SELECT mg_id, mg_type, mg_header_length, `+blobs+`
		FROM {mesge} {primary index} WHERE mg_id IN ?`) {
		query, err := s.combineWithLast(ctx, append(writes, query)...)
		if err == nil {
			err = s.queryEach(ctx, query, scan)
		}
		if err != nil {
			return nil, err
		}
		writes = nil
	}
	return found, nil
}

// fetchNewerContents adds to contents those that fetchContents did not find for locked rows.
// MySQL can lock rows that are newer than the caller's snapshot, and a plain query cannot
// see their bodies. So they are fetched again from the latest committed data.
func (s *session) fetchNewerContents(ctx context.Context, q destination, rows []delivery, contents map[int64]content) error {
	if len(contents) == len(rows) {
		return nil
	}
	unseen := filter(slices.Clone(rows), func(d delivery) bool {
		_, seen := contents[d.body]
		return !seen
	})
	for _, d := range unseen {
		contents[d.body] = content{damage: errors.New("the body is missing")}
	}
	return s.readLatest(ctx, func(s *session) error {
		newer, err := s.fetchContents(ctx, q, unseen)
		maps.Copy(contents, newer)
		return err
	})
}

// buildMessages combines deliveries with their contents. It skips a delivery whose
// content is missing or damaged, so that one bad message does not block the others. It
// logs each damaged message, and returns the error for the first as damage.
func (s *store) buildMessages(ctx context.Context, name string, q destination, rows []delivery, contents map[int64]content) (intact []driver.Message, damage error) {
	intact = make([]driver.Message, 0, len(rows))
	for _, d := range rows {
		c, ok := contents[d.body]
		switch {
		case !ok:
		case c.damage == nil:
			visibleAt, blocked := d.ownVisibleAt(q)
			intact = append(intact, driver.Message{
				Lease: d.lease(q), Priority: driver.Priority(d.priority), Headers: c.headers, Body: c.body,
				EnqueuedAt: timeOf(d.enqueuedAt), VisibleAt: visibleAt, ArchivedAt: timeOf(d.archivedAt),
				ReadyAt: timeOf(d.readyAt), Note: d.note(), Blocked: blocked,
			})
		default:
			damage = cmp.Or(damage, sqldb.LeaveOut(ctx, s.logger, name, d.id, fmt.Errorf("mg_id %d: %w", d.body, c.damage)))
		}
	}
	return intact, damage
}
