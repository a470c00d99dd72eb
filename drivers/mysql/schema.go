package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqldb"
	"github.com/oneq-go/queue/internal/store/opening"
)

// format is the comment of each of the driver's tables. A table and its comment
// appear at one instant, so processes that set up side by side need no lock.
const (
	formatPrefix = "oneq format "
	format       = formatPrefix + "1"
	tableOptions = ` ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = '` + format + `'`
)

// tableDef has a line for each column and index, which inspect compares with the server's.
type tableDef struct{ name, create string }

// Names and bodies are binary, so no collation compares them and no character
// set converts them.
var ownSchema = []tableDef{
	// A writer holds a shared lock on its queue's row, which keeps Drop out.
	// Nothing ever updates the row.
	{"oneq_queues", `(
		name    VARBINARY(47) NOT NULL PRIMARY KEY,
		created DATETIME(6) NOT NULL
	)` + tableOptions},

	// A message has been read retrial + (pid <> 0) times. Its token is drawn by
	// the driver that sent it, and tells receipts of different databases apart.
	//
	// Every index that a claim changes slows it, so there is one. Reads walk it in
	// order, the sweeper finds its rows at the end, and Metrics needs nothing else.
	//
	// Pages empty from one end, beside a full one. Below the merge threshold, half
	// by default, InnoDB latches the tree and tries a merge for each row it purges.
	{"oneq_workerqueue", `(
		id        BIGINT NOT NULL AUTO_INCREMENT,
		command   VARBINARY(47) NOT NULL,
		parameter LONGBLOB NOT NULL,
		priority  TINYINT UNSIGNED NOT NULL DEFAULT 30,
		created   DATETIME(6) NOT NULL,
		pid       INT UNSIGNED NOT NULL DEFAULT 0,
		executed  DATETIME(6) NOT NULL DEFAULT ` + statement.EmptyDate + `,
		next_try  DATETIME(6) NOT NULL,
		retrial   BIGINT NOT NULL DEFAULT 0,
		done      BOOLEAN NOT NULL DEFAULT 0,
		headers   MEDIUMBLOB,
		token     BIGINT NOT NULL DEFAULT 0,
		PRIMARY KEY (id) COMMENT 'MERGE_THRESHOLD=10',
		KEY due (done, command, priority, next_try, id, pid, created) COMMENT 'MERGE_THRESHOLD=10'
	)` + tableOptions},

	// A queue's total is its rows in oneq_workerqueue plus those removed from it.
	// So senders and callers' transactions count nothing. Each count goes to
	// one of several slots, and seldom waits for another's commit.
	{"oneq_removed", `(
		command VARBINARY(47) NOT NULL,
		slot    TINYINT NOT NULL,
		removed BIGINT NOT NULL,
		PRIMARY KEY (command, slot)
	)` + tableOptions},

	// The command may be one of Friendica's: 100 characters of UTF-8.
	{"oneq_archive", `(
		command    VARBINARY(400) NOT NULL,
		id         BIGINT NOT NULL,
		parameter  LONGBLOB NOT NULL,
		headers    MEDIUMBLOB,
		priority   TINYINT UNSIGNED NOT NULL,
		created    DATETIME(6) NOT NULL,
		next_try   DATETIME(6) NOT NULL,
		read_count BIGINT NOT NULL,
		archived   DATETIME(6) NOT NULL,
		PRIMARY KEY (command, id)
	)` + tableOptions},

	{"oneq_subscriptions", `(
		command   VARBINARY(47) NOT NULL PRIMARY KEY,
		topic     VARBINARY(47) NOT NULL,
		selector  VARBINARY(1020) NOT NULL,
		client_id VARBINARY(1020) NOT NULL,
		KEY topic (topic)
	)` + tableOptions},
}

func schemaFor(friendica bool) []tableDef {
	if friendica {
		return slices.Concat(ownSchema, friendicaSchema)
	}
	return ownSchema
}

// setUp makes the tables that are missing, once it has found nothing wrong
// with those that are there. If none is missing it runs no DDL.
func setUp(ctx context.Context, db *sql.DB, server mysqldb.Server, opts Options) error {
	schema := schemaFor(opts.Friendica)
	missing, err := missingTables(ctx, db, schema)
	if err != nil || len(missing) == 0 {
		return err
	}
	if len(missing) < len(schema) {
		ctx = opening.Found(ctx)
	}
	if err := server.BeforeCreate(ctx, db); err != nil {
		return err
	}
	for _, def := range missing {
		if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+def.name+" "+def.create); err != nil {
			return fmt.Errorf("create table %s: %w", def.name, server.ExplainCreate(ctx, db, err))
		}
	}
	// Another release may have made some of them meanwhile.
	_, err = missingTables(ctx, db, schema)
	return err
}

// missingTables refuses tables with flaws, and names the statements that mend them.
func missingTables(ctx context.Context, db *sql.DB, schema []tableDef) ([]tableDef, error) {
	missing, defects, err := inspect(ctx, db, schema)
	if err != nil || !slices.ContainsFunc(defects, func(f defect) bool { return !f.performanceOnly }) {
		return missing, err
	}
	var details, repairs []string
	for _, f := range defects {
		details, repairs = append(details, f.detail), append(repairs, f.repair)
	}
	return nil, fmt.Errorf("%w: %s. To mend that, run: %s", driver.ErrFormat, strings.Join(details, "; "), strings.Join(repairs, "; "))
}
