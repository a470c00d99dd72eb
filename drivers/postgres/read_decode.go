package postgres

import (
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
)

// decoder scans rows that start with msg_id, read_ct, enqueued_at, vt, message and
// headers. It accepts any value that another program can have stored in those columns,
// because one undecodable row would fail every Read that includes it.
type decoder struct {
	table *table
	dest  []any

	id, readCount    int64
	enqueuedAt, vt   pgtype.Timestamptz
	message, headers []byte
	columns          jsonb.Decoder
}

// newDecoder takes the destinations of any further columns.
func (t *table) newDecoder(more ...any) *decoder {
	d := &decoder{table: t}
	d.dest = append([]any{&d.id, &d.readCount, &d.enqueuedAt, &d.vt, &d.message, &d.headers}, more...)
	return d
}

func (d *decoder) scan(r row) (driver.Message, error) {
	if err := r.Scan(d.dest...); err != nil {
		return driver.Message{}, err
	}
	m := d.columns.Decode(d.id, d.message, d.headers)
	if d.columns.Grouped {
		d.table.hasGroups.Store(true)
	}
	// The enqueue time distinguishes this row from a row that had the same ID before a Drop.
	m.Lease = driver.Lease{ID: d.id, ReadCount: int(d.readCount), Token: uint64(rawTime(d.enqueuedAt)) ^ d.table.salt}
	m.EnqueuedAt, m.VisibleAt = timeOf(d.enqueuedAt), timeOf(d.vt)
	return m, nil
}

// rawTime returns the number that the server stores for a time.
func rawTime(t pgtype.Timestamptz) int64 {
	const epoch = 946_684_800_000_000 // The year 2000, in Unix microseconds.
	switch t.InfinityModifier {
	case pgtype.Infinity:
		return math.MaxInt64
	case pgtype.NegativeInfinity:
		return math.MinInt64
	}
	return t.Time.UnixMicro() - epoch
}

// earliest and latest bound the times that JSON can express in every time zone.
var (
	earliest = time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
)

// timeOf turns NULL into the zero time, and clamps other times, including the infinities,
// to between earliest and latest.
func timeOf(t pgtype.Timestamptz) time.Time {
	switch {
	case !t.Valid:
		return time.Time{}
	case t.InfinityModifier == pgtype.Infinity, t.InfinityModifier == pgtype.Finite && t.Time.After(latest):
		return latest
	case t.InfinityModifier == pgtype.NegativeInfinity, t.Time.Before(earliest):
		return earliest
	}
	return t.Time
}
