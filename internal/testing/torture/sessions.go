package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// transactionsSQL returns an ID and a description for each transaction that a client has open.
var transactionsSQL = map[testserver.Kind]string{
	testserver.Postgres: `
		SELECT concat('session ', pid, ' since ', xact_start), concat(state, ' since ', state_change, ': ', left(query, 200))
		FROM pg_stat_activity WHERE backend_type = 'client backend' AND xact_start IS NOT NULL AND pid <> pg_backend_pid()`,
	testserver.MySQL: `
		SELECT CONCAT('session ', id, ' since ', trx_started),
		       CONCAT_WS(' ', command, 'for', time, 's with', trx_rows_locked, 'rows locked:', LEFT(trx_query, 200))
		FROM information_schema.innodb_trx JOIN information_schema.processlist ON id = trx_mysql_thread_id`,
}

// openTransactions asks a SQL server directly, past the proxy.
func (s *supervisor) openTransactions(ctx context.Context) (map[string]string, error) {
	db, err := testserver.OpenDB(s.store.server.URL())
	if err != nil {
		return nil, err
	}
	open := map[string]string{}
	err = sqldb.Each(ctx, db, transactionsSQL[s.driver.server], nil, func(rows *sql.Rows) error {
		var id, description string
		err := rows.Scan(&id, &description)
		open[id] = description
		return err
	})
	return open, errors.Join(err, db.Close())
}

// awaitOpenTransactions waits until the transactions that are open now have ended.
func (s *supervisor) awaitOpenTransactions(ctx context.Context) error {
	old, err := s.openTransactions(ctx)
	stuck := s.awaitWhile(ctx, "earlier transactions to end", func() int { return 0 }, func() bool {
		if err != nil || len(old) == 0 {
			return true
		}
		// InnoDB refreshes its list only after nobody has read it for 100 ms.
		time.Sleep(200 * time.Millisecond)
		var open map[string]string
		open, err = s.openTransactions(ctx)
		maps.DeleteFunc(old, func(id, _ string) bool { return open[id] == "" })
		return false
	})
	if stuck != nil {
		return fmt.Errorf("%w\n%s", stuck, s.describeTransactions(ctx))
	}
	return err
}

// describeTransactions is for the report of a failed run, whose context may have ended.
func (s *supervisor) describeTransactions(ctx context.Context) string {
	if transactionsSQL[s.driver.server] == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	open, err := s.openTransactions(ctx)
	if err != nil {
		return fmt.Sprintf("The server did not list its transactions: %v\n", err)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "The server has %d open transaction(s).\n", len(open))
	for _, id := range slices.Sorted(maps.Keys(open)) {
		fmt.Fprintf(&b, "%s: %s\n", id, open[id])
	}
	return b.String()
}
