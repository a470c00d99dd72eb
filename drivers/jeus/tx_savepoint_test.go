package jeus_test

import (
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// A thousand IDs take two statements on MySQL, and a constraint refuses the second.
func TestFailedCallLeavesNothingInTheTransaction(t *testing.T) {
	const n = 1000
	onEach(t, []jeus.Dialect{jeus.MySQL}, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", n)
		fails := func(condition string, call func(driver.Tx) error) {
			t.Helper()
			d.exec(t, `ALTER TABLE oneq_dmsg ADD CONSTRAINT refusal CHECK (dm_size = 0 OR `+condition+`)`)
			tx := d.begin(t, sql.LevelDefault)
			if err := call(tx); err == nil || !strings.Contains(err.Error(), "refusal") {
				t.Fatalf("a call that breaks %s gave %v", condition, err)
			}
			check(t, tx.Tx.Commit())
			d.exec(t, `ALTER TABLE oneq_dmsg DROP CONSTRAINT refusal`)
		}
		d.exec(t, `UPDATE oneq_dmsg SET dm_size = 0 WHERE dm_id < 1000`)
		fails(`dm_lvid = 0`, func(tx driver.Tx) error {
			_, err := c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: n, Visibility: time.Hour, Tx: tx})
			return err
		})
		d.wantRows(t, `oneq_dmsg WHERE dm_lvid > 0`, 0)

		leases := c.read("q", n)
		fails(`dm_archived_at = 0`, func(tx driver.Tx) error {
			_, err := c.Archive(c.ctx, driver.SettleRequest{Queue: "q", Leases: leases, Tx: tx})
			return err
		})
		d.wantRows(t, `oneq_dmsg WHERE dm_archived_at > 0`, 0)
	})
}

func TestPoolThatChainsTransactionsIsRefused(t *testing.T) {
	config := must(testserver.MySQLConfig(testserver.MySQLURL(t)))(t)
	config.Params = map[string]string{"completion_type": "1"}
	db := must(sql.Open("mysql", config.FormatDSN()))(t)
	defer db.Close()
	_, err := jeus.New(t.Context(), db, jeus.Options{Dialect: jeus.MySQL})
	if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), "completion_type") {
		t.Errorf("got %v, want an ErrInvalid that names completion_type", err)
	}
}
