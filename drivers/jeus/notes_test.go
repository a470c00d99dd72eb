package jeus_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
)

func (c client) note(queue, text string, leases []driver.Lease) {
	c.tb.Helper()
	must(c.SetVisibility(c.ctx, driver.SetVisibilityRequest{Queue: queue, Leases: leases, Note: &driver.Note{Text: text}, Tx: c.tx}))(c.tb)
}

func (c client) get(queue string, id int64) []driver.Message {
	c.tb.Helper()
	return must(c.Peek(c.ctx, driver.PeekRequest{Queue: queue, After: id - 1, Max: 1, Exact: true, Tx: c.tx}))(c.tb).Messages
}

func wantNote(tb testing.TB, messages []driver.Message, want driver.Note) {
	tb.Helper()
	if len(messages) != 1 || messages[0].Note == nil || *messages[0].Note != want {
		tb.Fatalf("got %+v, want one message with the note %+v", messages, want)
	}
}

func TestANoteLeavesWithItsMessage(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("a", "b")
		c.publish("news", 1)
		c.send("a", 1)
		c.note("a", "", c.read("a", 2))
		c.note("a", "again", c.read("a", 2))
		d.wantRows(t, "oneq_mesge", 4)
		c.settle(c.Delete, "a", c.read("a", 2))
		d.wantRows(t, "oneq_mesge", 1)
		c.send("b", 1)
		c.note("b", "failed", c.read("b", 2))
		must(c.Purge(c.ctx, driver.PurgeRequest{Queue: "b"}))(t)
		d.wantRows(t, "oneq_mesge", 0)
	})
}

func TestANoteThatAnEarlierReleaseLeftIsSwept(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 3)
		c.note("q", "first", c.read("q", 2))
		d.exec(t, `DELETE FROM oneq_dmsg WHERE dm_id = 1`, `DELETE FROM oneq_mesge WHERE mg_id = 1`)
		later := d.open(t)
		later.note("q", "second", later.read("q", 1))
		later.eventually("the note is swept", func() bool { return d.count(t, "oneq_mesge WHERE mg_id = -1") == 0 })
		wantNote(t, later.get("q", 2), driver.Note{Text: "first", ReadCount: 1})
	})
}

func TestAnOlderSnapshotSeesTheLatestNote(t *testing.T) {
	onEach(t, []jeus.Dialect{jeus.MySQL}, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 1)
		c.note("q", "old", c.read("q", 1))
		tx := d.begin(t, sql.LevelRepeatableRead)
		// With this setting on, MariaDB refuses to lock a row that is newer than the snapshot.
		if _, err := tx.Tx.ExecContext(c.ctx, `SET SESSION innodb_snapshot_isolation = OFF`); !mysqlerr.Is(err, mysqlerr.UnknownVariable) {
			check(t, err)
		}
		inTx := c.in(tx)
		wantNote(t, inTx.get("q", 1), driver.Note{Text: "old", ReadCount: 1})
		c.note("q", "newer", c.read("q", 1))
		wantNote(t, inTx.get("q", 1), driver.Note{Text: "newer", ReadCount: 2})

		// The Peeks locked nothing, so another reader still gets the message.
		c.note("q", "newest", c.read("q", 1))
		read := must(c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour, Tx: inTx.tx}))(t).Messages
		wantNote(t, read, driver.Note{Text: "newest", ReadCount: 3})
		inTx.note("q", "own", []driver.Lease{read[0].Lease})
		wantNote(t, inTx.get("q", 1), driver.Note{Text: "own", ReadCount: 4})
	})
}
