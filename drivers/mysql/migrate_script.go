package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqltext"
)

func init() {
	migrate.RegisterScript("mysql", script)
	migrate.RegisterScript("mariadb", script)
}

// script returns what Open, Create and Migrate would do, as statements for the server's own client.
func script(url string, req migrate.ScriptRequest) (string, error) {
	_, opts, err := parseURL(url)
	if err != nil {
		return "", err
	}
	schema := schemaFor(opts.Friendica)
	// The name of the account is UTF-8, whatever the client's locale.
	statements := slices.Concat([]string{"SET NAMES utf8mb4", "SET autocommit = 1"}, refuseOtherFormats(schema))
	for _, def := range schema {
		statements = append(statements, strings.ReplaceAll(def.statement(), "\n\t", "\n"))
	}
	statements = append(statements, sideSchema.Statements()...)
	for _, name := range req.Queues {
		if !limits.Portable(name) {
			return "", fmt.Errorf("%w: the queue name %.100q must be 1 to %d of a-z, 0-9 and _", driver.ErrInvalid, name, limits.Name)
		}
		statements = append(statements, `INSERT IGNORE INTO oneq_queues (name, created) VALUES ('`+name+`', `+mysqltext.Now+`)`)
	}
	if req.Grant != "" {
		grants, err := mysqlcheck.GrantStatements(req.Grant, slices.Concat(tableNames(schema), sideSchema.TableNames())...)
		if err != nil {
			return "", err
		}
		statements = append(statements, grants...)
	}
	return migrate.Join(statements), nil
}

// refuseOtherFormats returns statements that fail if a table has another comment than Open
// expects. A script cannot raise an error, so they pass the refusal as a value that is not valid,
// which the server's error quotes.
func refuseOtherFormats(schema []tableDef) []string {
	names := slices.DeleteFunc(tableNames(schema), func(name string) bool { return name == "workerqueue" })
	return []string{`SET @oneq_mode = IF(EXISTS (
	SELECT 1 FROM information_schema.tables
	WHERE table_schema = DATABASE() AND table_comment <> '` + format + `'
		AND table_name IN ('` + strings.Join(names, "', '") + `')
), 'the tables belong to another program or to a newer oneq', @@sql_mode)`, `SET sql_mode = @oneq_mode`}
}
