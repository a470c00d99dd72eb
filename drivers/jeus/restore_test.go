package jeus_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestRestoreOfPgDumpsSchemaAloneWorks(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.Postgres, testserver.Config{Settings: map[string]string{"fsync": "off"}})
	from, to := server.Database(t), server.Database(t)
	onServer(t, jeus.Postgres, from).open(t, "round_trip").send("round_trip", 1)
	dump := must(exec.CommandContext(t.Context(), server.Tool("pg_dump"), "--schema-only", from).Output())(t)
	restore := exec.CommandContext(t.Context(), server.Tool("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", to)
	restore.Stdin = strings.NewReader(string(dump))
	must(restore.Output())(t)
	storetest.RoundTrip(t, storetest.Open(t, "jeus+"+to))
}

func TestEmptiedTablesAreMarkedAgain(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		check(t, must(driver.Open(t.Context(), d.url))(t).Close())
		d.exec(t, "DELETE FROM oneq_meta")
		d.open(t, "q").wantDelivered("q", outgoing(2))
		d.wantRows(t, "oneq_meta WHERE server_name = 'oneq' AND version = 1", 1)

		// A broker's tables have none of the columns that oneq adds.
		d.exec(t, "DELETE FROM oneq_meta", "ALTER TABLE oneq_dsub DROP COLUMN ds_total")
		wantRefusal(t, d.url, "are not oneq's")
		d.wantRows(t, "oneq_meta", 0)
	})
}

func TestQueueThatLostItsSubscriberRowsCanBeDropped(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 2)
		d.exec(t, "DELETE FROM oneq_dsub")
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "q"}))(t)
		d.wantRows(t, "oneq_mesge", 0)
		d.wantRows(t, "oneq_dest", 0)
	})
}

func TestSendBehindALostSequenceNamesTheStatementThatRepairsIt(t *testing.T) {
	onEach(t, onlyPostgres, func(t *testing.T, d database) {
		d.open(t, "q").send("q", 2)
		d.exec(t, "ALTER TABLE oneq_mesge ALTER mg_id RESTART", "ALTER TABLE oneq_dmsg ALTER dm_id RESTART")
		c := newClient(t, must(jeus.New(t.Context(), d.db, jeus.Options{Dialect: d.dialect, Logger: new(storetest.Log).Logger()}))(t))
		_, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1)})
		wantError(t, err, "run: SELECT setval")
		d.exec(t, strings.Split(err.Error(), "run: ")[1])
		c.settle(c.Delete, "q", c.read("q", 2))
		c.wantDelivered("q", outgoing(2))
	})
}
