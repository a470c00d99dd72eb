package postgres

import (
	"fmt"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// script is the driver's [migrate.Scripter]. Each statement is atomic, and does nothing
// that was done already.
func script(url string, req migrate.ScriptRequest) (string, error) {
	u := urlopt.Parse(url)
	options := takeOptions(u)
	if _, err := u.Rest(); err != nil {
		return "", err
	}
	statements := append([]string{setUpSQL, shareSchemaSQL}, sideConfig.Schema().Statements()...)
	for _, name := range req.Queues {
		statements = append(statements, createQueueSQL(driver.CreateRequest{Queue: name, Unlogged: options.Unlogged, Partitioned: options.Partitioned}))
	}
	if req.Grant != "" {
		if err := checkRoleName(req.Grant); err != nil {
			return "", err
		}
		statements = append(statements, grantRoleSQL(req.Grant))
	}
	return migrate.Join(statements), nil
}

// setUpSQL does what [store.setUp] does.
var setUpSQL = migrate.DoBlock(fmt.Sprintf(`BEGIN
	PERFORM pg_advisory_xact_lock(hashtext('oneq.schema'));
	IF substring(obj_description(to_regclass('oneq.subscriptions'), 'pg_class') FROM '^oneq format ([0-9]+)')::int > %d THEN
		RAISE EXCEPTION 'the database has a newer format of oneq than this script';
	END IF;
	IF to_regnamespace('pgmq') IS NULL THEN CREATE SCHEMA pgmq; END IF;
	IF to_regnamespace('oneq') IS NULL THEN CREATE SCHEMA oneq; END IF;
	IF to_regclass('pgmq.meta') IS NULL THEN%s
	END IF;
	IF to_regclass('oneq.subscriptions') IS NULL THEN%s
	END IF;
END`, format, indented(metaSQL), indented(subscriptionsSQL, formatCommentSQL)))

// createQueueSQL does what [createQueue] does, unless the queue exists. It fails where one of
// the queue's names is taken.
func createQueueSQL(req driver.CreateRequest) string {
	name := literal(req.Queue)
	list := fmt.Sprintf("INSERT INTO pgmq.meta (queue_name, is_partitioned, is_unlogged) VALUES (%s, %t, %t)", name, req.Partitioned, req.Unlogged)
	withoutPgmq := indented(append(tablesSQL(req, parts{}, true), list)...)
	// If pgmq is installed, it makes the tables, or at least decides their columns.
	condition, withPgmq := pgmqInstalledSQL, indented("PERFORM "+pgmqCreateSQL(req, name))
	if req.Partitioned {
		condition, withPgmq = "NOT ("+strings.TrimSpace(lastReadSQL)+")", indented(append(tablesSQL(req, parts{}, false), list)...)
	}
	table := literal(inPgmq("q_" + req.Queue))
	return migrate.DoBlock(fmt.Sprintf(`BEGIN
	PERFORM pg_advisory_xact_lock(hashtext('pgmq.queue_' || %[1]s));
	IF EXISTS (SELECT FROM pgmq.meta WHERE queue_name = %[1]s) THEN
		RETURN;
	ELSIF to_regclass(%[2]s) IS NOT NULL THEN
		RAISE EXCEPTION 'the name %% is taken: run oneq doctor', %[2]s;
	ELSIF %[3]s THEN%[4]s
	ELSE%[5]s
	END IF;
	%[6]s;
END`, name, table, condition, withPgmq, withoutPgmq, strings.Join(finishQueueSQL(req, "q_"+req.Queue+"_vt_idx"), ";\n\t")))
}

// indented lays statements out as the branch of an IF.
func indented(statements ...string) string {
	var text strings.Builder
	for _, sql := range statements {
		text.WriteString("\n\t\t" + strings.ReplaceAll(strings.TrimSpace(sql), "\n", "\n\t") + ";")
	}
	return text.String()
}
