package jeus

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// insertArrays is insert for Postgres. It writes both tables in one statement whose
// text is the same for any number of rows, so the server plans it once. The headers and
// the bodies are each concatenated into one parameter, because SQL clients have no
// common way to pass an array of blobs.
func (s *session) insertArrays(ctx context.Context, to destination, bodies []body, refCounts []int64, targets []target) ([]int64, error) {
	var (
		headerBytes, bodyBytes                             int
		held, headerAt, headerLength, bodyAt, bodyLength   []int64
		priority, size, visibleAt, archivedAt              []int64
		bodyOf, targetOf, subscriber, queue, queueVersions []int64
	)
	for _, b := range bodies {
		headerBytes, bodyBytes = headerBytes+len(b.headers), bodyBytes+len(b.Body)
	}
	headerBlob, bodyBlob := make([]byte, 0, headerBytes), make([]byte, 0, bodyBytes)
	// position is each body's index in the SQL arrays, which start at 1 and hold only
	// the bodies that are stored.
	position := make([]int64, len(bodies))
	for i, b := range bodies {
		if refCounts[i] == 0 {
			continue
		}
		held = append(held, refCounts[i])
		position[i] = int64(len(held))
		headerAt, headerLength = append(headerAt, int64(len(headerBlob)+1)), append(headerLength, int64(len(b.headers)))
		bodyAt, bodyLength = append(bodyAt, int64(len(bodyBlob)+1)), append(bodyLength, int64(len(b.Body)))
		headerBlob, bodyBlob = append(headerBlob, b.headers...), append(bodyBlob, b.Body...)
		priority, size = append(priority, int64(b.Priority)), append(size, int64(b.size()))
		visibleAt, archivedAt = append(visibleAt, s.after(to.now, b.Delay)), append(archivedAt, b.archivedAt())
	}
	for n, t := range targets {
		subscriber, queue, queueVersions = append(subscriber, t.subscriber), append(queue, t.queue.id), append(queueVersions, t.queue.version)
		for _, i := range t.bodies {
			bodyOf, targetOf = append(bodyOf, position[i]), append(targetOf, int64(n+1))
		}
	}
	array := func(values []int64) string { return "{" + sqldb.IDList(values) + "}" }
	ids, err := queryColumn[int64](ctx, s, stmt(`
		WITH bodies AS (`+insertIntoBodies+`
			SELECT ?::smallint, holders, ?::bigint, ?::bigint,
			       header_length, substring(?::bytea FROM header_at FOR header_length),
			       body_length, substring(?::bytea FROM body_at FOR body_length)
			FROM unnest(?::int[], ?::int[], ?::int[], ?::int[], ?::int[]) AS b (holders, header_at, header_length, body_at, body_length)
			RETURNING mg_id)
		`+insertIntoDeliveries+`
		SELECT ?::int - priority[b], priority[b], (?::int[])[b], ?::bigint, (?::bigint[])[b], (?::bigint[])[b],
		       (SELECT array_agg(mg_id ORDER BY mg_id) FROM bodies)[b],
		       (?::bigint[])[t], (?::bigint[])[t], (?::bigint[])[t]
		FROM unnest(?::int[], ?::int[]) AS placed (b, t), (SELECT ?::int[] AS priority) p
		RETURNING dm_id`,
		bytesMessage, to.id, to.version, headerBlob, bodyBlob,
		array(held), array(headerAt), array(headerLength), array(bodyAt), array(bodyLength),
		int(driver.Critical), array(size), to.now, array(visibleAt), array(archivedAt),
		array(subscriber), array(queue), array(queueVersions),
		array(bodyOf), array(targetOf), array(priority)))
	slices.Sort(ids)
	return ids, err
}
