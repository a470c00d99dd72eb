package mysql_test

import (
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// run runs the statements that an error or a finding gives, in one session.
func (e *env) run(statements string) {
	e.Helper()
	exec(e, testserver.DB(e, withOptions(e.url, "multiStatements=true")), statements)
}

func TestOpenNamesTheStatementsThatRepairATable(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	e.send(e.queue("jobs"), body("kept"))
	for damage, words := range map[string]string{
		`ALTER TABLE oneq_queues COMMENT ''; ALTER TABLE oneq_friendica COMMENT 'side rows'`:   "oneq_queues has lost its comment",
		`ALTER TABLE oneq_workerqueue MODIFY id BIGINT NOT NULL, DROP PRIMARY KEY, COMMENT ''`: "AUTO_INCREMENT",
		`ALTER TABLE oneq_workerqueue DROP KEY due; ALTER TABLE oneq_queues DROP PRIMARY KEY`:  "index due",
		`ALTER TABLE oneq_workerqueue DROP KEY due, ADD KEY due (command, done)`:               "other columns",
		`ALTER TABLE oneq_workerqueue MODIFY parameter TEXT NOT NULL`:                          "column parameter",
		`ALTER TABLE oneq_workerqueue MODIFY next_try DATETIME NOT NULL`:                       "column next_try",
		`ALTER TABLE oneq_workerqueue ALTER priority DROP DEFAULT, DROP headers`:               "default of its column priority",
		`ALTER TABLE oneq_archive ENGINE MyISAM`:                                               "InnoDB",
		`ALTER TABLE workerqueue DROP KEY done_command_parameter`:                              "index done_command_parameter",
		`SET foreign_key_checks = 0; ALTER TABLE workerqueue MODIFY id INT UNSIGNED NOT NULL`:  "AUTO_INCREMENT",
	} {
		e.run(damage)
		_, err := queue.Open(e.ctx(), withOptions(e.url, "friendica=true"))
		e.refused(err, queue.ErrFormat, words)
		_, repair, _ := strings.Cut(err.Error(), "run: ")
		e.run(repair)
		e.ok(e.open("friendica=true").Close())
	}
	if m := e.metrics(e.queue("jobs")); m.Length != 1 {
		t.Errorf("the queue has %d messages, want 1", m.Length)
	}
	storetest.RoundTrip(t, e.c)
}

func TestTablesWithoutTheirRowsAreAnEmptyStore(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	e.send(e.queue("round_trip"), body("lost"))
	e.run(`TRUNCATE oneq_queues; TRUNCATE oneq_workerqueue; TRUNCATE oneq_removed; TRUNCATE oneq_archive; TRUNCATE oneq_subscriptions`)
	storetest.RoundTrip(t, e.open(""))
}
