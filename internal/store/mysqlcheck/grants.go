package mysqlcheck

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Grants here name single tables. All queues share the tables, so that covers later queues
// too. A grant on the whole database would also open the application's own tables.

// grantPrefix stops MariaDB from creating a missing account, with no password, under a lax
// sql_mode. MySQL never does that, and reads the prefix as a comment.
const grantPrefix = `/*M! SET STATEMENT sql_mode = 'NO_AUTO_CREATE_USER' FOR */ GRANT `

// GrantStatements returns the statements that let an account read and write tables of the
// default database. The account is USER, USER@HOST or a role, without quotes.
func GrantStatements(account string, tables ...string) ([]string, error) {
	user, host := account, ""
	at := strings.LastIndex(account, "@")
	if at >= 0 {
		user, host = account[:at], account[at+1:]
	}
	// An empty user is the anonymous account, which anybody can use.
	if user == "" || at >= 0 && host == "" || !utf8.ValidString(account) || strings.ContainsFunc(account, unicode.IsControl) {
		return nil, fmt.Errorf("%w: %.100q is not an account: write USER or USER@HOST", driver.ErrInvalid, account)
	}
	statements := make([]string, len(tables))
	for i, table := range tables {
		statements[i] = grantStatement("SELECT, INSERT, UPDATE, DELETE", table, user, host)
	}
	return statements, nil
}

func grantStatement(privileges, table, user, host string) string {
	account := mysqltext.QuoteName(user)
	if host != "" {
		account += "@" + mysqltext.QuoteName(host)
	}
	return grantPrefix + privileges + " ON " + mysqltext.QuoteName(table) + " TO " + account
}

// Grant runs the statements of [GrantStatements]. It returns an ErrInvalid if there is no such
// account.
func Grant(ctx context.Context, db sqldb.Querier, account string, tables ...string) error {
	statements, err := GrantStatements(account, tables...)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		_, err := db.ExecContext(ctx, statement)
		if mysqlerr.Is(err, mysqlerr.NoAccount, mysqlerr.GrantCreatesAccount, mysqlerr.AccountTooLong, mysqlerr.GrantNameTooLong, mysqlerr.InvalidRole) {
			return fmt.Errorf("%w: the server has no account %.100q: create it first, and write USER@HOST unless its host is %%: %w", driver.ErrInvalid, account, err)
		} else if err != nil {
			return fmt.Errorf("grant privileges to %.100q: %w", account, err)
		}
	}
	return nil
}

// CopyGrants gives each account that has privileges on the single table from the same
// privileges on the tables to. Privileges on the whole database need no copy.
//
// The server shows other accounts' privileges only to an account that may read the database
// mysql. CopyGrants returns the statements that this account was not allowed to run.
func CopyGrants(ctx context.Context, db sqldb.Querier, from string, to ...string) (denied []string, err error) {
	var statements []string
	err = sqldb.Each(ctx, db, `
		SELECT `+mysqltext.UTF8Bytes("grantee")+`, `+mysqltext.UTF8Bytes("GROUP_CONCAT(DISTINCT privilege_type)")+`
		FROM information_schema.table_privileges
		WHERE `+mysqltext.UTF8Bytes("table_schema")+` = `+mysqltext.UTF8Bytes("DATABASE()")+` AND `+mysqltext.UTF8Bytes("table_name")+` = `+mysqltext.Bytes(from)+`
			AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
		GROUP BY 1`, nil,
		func(rows *sql.Rows) error {
			var grantee, privileges string
			if err := rows.Scan(&grantee, &privileges); err != nil {
				return err
			}
			// The server writes 'USER'@'HOST', and does not escape a quote in either part.
			grantee = strings.TrimSuffix(strings.TrimPrefix(grantee, "'"), "'")
			user, host := grantee, ""
			if at := strings.LastIndex(grantee, "'@'"); at >= 0 {
				user, host = grantee[:at], grantee[at+len("'@'"):]
			}
			for _, table := range to {
				statements = append(statements, grantStatement(privileges, table, user, host))
			}
			return nil
		})
	if err != nil {
		return nil, fmt.Errorf("list the grants on table %s: %w", from, err)
	}
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); mysqlerr.Denied(err) {
			denied = append(denied, "GRANT "+strings.TrimPrefix(statement, grantPrefix))
		} else if err != nil {
			return denied, fmt.Errorf("copy the grants on table %s: %w", from, err)
		}
	}
	return denied, nil
}
