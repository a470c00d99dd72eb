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

// format is stored as the COMMENT of each of the driver's tables. A table and its comment are
// created atomically, so processes that set up concurrently need no lock.
const (
	formatPrefix = "oneq format "
	format       = formatPrefix + "1"
	tableOptions = ` ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = '` + format + `'`
)

// tableDef is a table's name and definition. The definition must have one line for each column
// and index, because inspect parses it to check the stored table.
type tableDef struct{ name, create string }

func (def tableDef) statement() string {
	return "CREATE TABLE IF NOT EXISTS " + def.name + " " + def.create
}

// Names and bodies are binary, so no collation compares them and no character
// set converts them.
var ownSchema = []tableDef{
	// A writer holds a shared lock on its queue's row, which blocks Drop. The row is never
	// updated.
	{"oneq_queues", `(
		name    VARBINARY(47) NOT NULL PRIMARY KEY,
		created DATETIME(6) NOT NULL
	)` + tableOptions},

	// A message's read count is retrial + (pid <> 0). Its token is a random number of the
	// driver that sent it, so that a receipt from another database does not match. The token
	// also says whether the message is in a group: see groupMark.
	//
	// There is only one secondary index, because each index that a claim changes slows the
	// claim. Reads scan the index in order, the sweeper finds the finished rows at its end,
	// and Metrics needs no other column.
	//
	// MERGE_THRESHOLD is low because a queue empties each page while the next page is still
	// full. Once a page is below the threshold, which is half by default, InnoDB latches the
	// tree and tries a merge for each row that it purges.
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

	// A queue's total is the number of its rows in oneq_workerqueue plus its count of removed
	// rows here, so senders and callers' transactions update no counter. The count is spread
	// over several slots, so that an update seldom waits for another transaction's commit.
	{"oneq_removed", `(
		command VARBINARY(47) NOT NULL,
		slot    TINYINT NOT NULL,
		removed BIGINT NOT NULL,
		PRIMARY KEY (command, slot)
	)` + tableOptions},

	// command is longer here because it may be a Friendica command, which has up to 100
	// characters of UTF-8.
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

// setUp checks the existing tables, and then creates the missing tables. It runs no DDL if no
// table is missing.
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
		if _, err := db.ExecContext(ctx, def.statement()); err != nil {
			return fmt.Errorf("create table %s: %w", def.name, server.ExplainCreate(ctx, db, err))
		}
	}
	// Check again, because a different release may have created some tables concurrently.
	_, err = missingTables(ctx, db, schema)
	return err
}

// missingTables returns the tables that do not exist. If an existing table has a defect that
// affects correctness, it returns an ErrFormat that lists the repair statements.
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
