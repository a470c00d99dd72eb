package jeus

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// Notes fit in the five tables, so a role that cannot migrate can write them too:
//   - The text is a row of mesge, whose mg_id is the negated dm_id. It is not in the
//     body row, because other queues may share that.
//   - The read count is in the delivery's ds_id, as -1 minus the count. So a delivery
//     without a note costs no lookup, and Metrics needs no join.
//
// Earlier releases use ds_id only to tell whether a body is shared. They take a negative
// value for shared, which is safe for any body because each has a reference count.

// noteMessage is the value of mg_type in a row that holds a note's text.
const noteMessage = 2

func (d delivery) hasNote() bool { return d.subscriber < 0 }

// note returns the delivery's note, or nil. loadNotes must have loaded its text.
func (d delivery) note() *driver.Note {
	if !d.hasNote() {
		return nil
	}
	return &driver.Note{Text: d.noteText, ReadCount: int(-1 - d.subscriber)}
}

// noteIDs returns the mg_id of each note that the rows have, in ascending order.
func noteIDs(rows []delivery) (ids []int64) {
	for _, d := range rows {
		if d.hasNote() {
			ids = append(ids, -d.id)
		}
	}
	slices.Sort(ids)
	return ids
}

// storeNoteText returns the statements that store text as the note of each locked delivery.
// The caller must also set their ds_id.
func (s *session) storeNoteText(ctx context.Context, q destination, ids []int64, text string) ([]statement, error) {
	const into = `INSERT INTO {mesge} (mg_id, mg_type, mg_status, dt_id, dt_lvid, mg_header_length, mg_header_object, mg_length, mg_object) `
	if s.kind == SQLite {
		// Like a dead letter, a note is part of draining a queue and may use the reserve.
		if err := s.checkSpaceForRows(ctx, int64(len(ids)*(len(text)+rowOverhead)), true); err != nil {
			return nil, err
		}
	}
	s.sweepNotesSoon()
	if s.kind != MySQL {
		return s.forIDs(ids, into+`{overriding system value}
			SELECT -dm_id, CAST(? AS SMALLINT), 1, dt_id, dt_lvid, 0, CAST(? AS {blob}), CAST(? AS INTEGER), CAST(? AS {blob})
			FROM {dmsg} WHERE dm_id IN ?
			ON CONFLICT (mg_id) DO UPDATE SET mg_length = excluded.mg_length, mg_object = excluded.mg_object`,
			noteMessage, []byte{}, len(text), append([]byte{}, text...)), nil
	}
	// MySQL gets a VALUES list, because INSERT ... SELECT may take the table's
	// auto-increment lock, which every sender needs.
	var statements []statement
	for some := range slices.Chunk(ids, max(1, min(256, (s.maxPacket-statementOverhead)/(2*len(text)+rowOverhead)))) {
		var args []any
		for _, id := range some {
			args = append(args, -id, noteMessage, 1, q.id, q.version, 0, "", len(text), text)
		}
		statements = append(statements, stmt(into+`VALUES `+placeholders(len(some), len(args)/len(some))+`
			ON DUPLICATE KEY UPDATE mg_length = VALUES(mg_length), mg_object = VALUES(mg_object)`, args...))
	}
	return statements, nil
}

// loadNotes loads the text of the rows' notes, and runs no statement if they have none. It
// reads a noted row's lease again with the text, so that the two are of one instant even if
// the row is not locked. It leaves out a noted row that has been deleted meanwhile.
func (s *session) loadNotes(ctx context.Context, rows []delivery, locked bool) ([]delivery, error) {
	if !slices.ContainsFunc(rows, delivery.hasNote) {
		return rows, nil
	}
	text, lock := `n.mg_object`, ""
	if s.kind == Postgres {
		text = `encode(n.mg_object, 'hex')`
	}
	if locked && s.inCallerTx && s.GapLocks {
		// MySQL can lock a row that is newer than the caller's snapshot, and only a
		// locking read sees its note.
		lock = shareLockClause
	}
	ids := idsOf(filter(slices.Clone(rows), delivery.hasNote))
	current := make(map[int64]delivery, len(ids))
	for _, query := range s.forIDs(ids, `
		SELECT dm_id, dm_lvid, ds_id, dm_visible_at, `+text+`
		FROM {dmsg} d {primary index} LEFT JOIN {mesge} n {primary index} ON n.mg_id = -dm_id WHERE dm_id IN ?`+lock) {
		err := s.queryEach(ctx, query, func(rows *sql.Rows) error {
			var (
				d    delivery
				blob []byte
			)
			err := rows.Scan(&d.id, &d.readCount, &d.subscriber, &d.visibleAt, &blob)
			if err == nil && s.kind == Postgres {
				blob, err = hex.AppendDecode(nil, blob)
			}
			d.noteText = string(blob)
			current[d.id] = d
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("read the notes: %w", err)
		}
	}
	kept := rows[:0]
	for _, d := range rows {
		if now, found := current[d.id]; found {
			d.readCount, d.subscriber, d.visibleAt, d.noteText = now.readCount, now.subscriber, now.visibleAt, now.noteText
		} else if d.hasNote() {
			continue
		}
		kept = append(kept, d)
	}
	return kept, nil
}
