package jeus

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/prefix"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func init() {
	for scheme, kind := range map[string]Dialect{
		"sqlite": SQLite, "jeus+sqlite": SQLite, "jeus+postgres": Postgres, "jeus+postgresql": Postgres, "jeus+mysql": MySQL, "jeus+mariadb": MySQL,
	} {
		migrate.RegisterScript(scheme, func(url string, req migrate.ScriptRequest) (string, error) { return script(kind, url, req) })
	}
}

var portableName = regexp.MustCompile(`^[a-z0-9_]{1,47}$`)

// script returns what Open, Create and Migrate would do, as statements for the server's own client.
func script(kind Dialect, url string, req migrate.ScriptRequest) (string, error) {
	s := &store{Dialect: dialects[kind], kind: kind}
	var searchPath string
	u := urlopt.Parse(url)
	u.Text("prefix", &s.prefix)
	u.Text("search_path", &searchPath)
	if _, err := u.Rest(); err != nil {
		return "", err
	}
	if err := prefix.Check(s.prefix); err != nil {
		return "", err
	}
	s.prefix = cmp.Or(s.prefix, prefix.Default)
	s.markers = s.newMarkers()
	side := s.sideConfig().Schema()
	grants, err := s.grantStatements(req.Grant, slices.Concat(s.tableNames(), side.TableNames()))
	if err != nil {
		return "", err
	}
	var queues []string
	for _, name := range req.Queues {
		if !portableName.MatchString(name) {
			return "", fmt.Errorf("%w: the queue name %.100q must be 1 to 47 of a-z, 0-9 and _", driver.ErrInvalid, name)
		}
		queues = append(queues, s.createQueueScript(name)...)
	}
	switch kind {
	case MySQL:
		// CREATE TABLE and GRANT each commit by themselves.
		return migrate.Join(slices.Concat(s.createTablesScript(), side.Statements(), []string{"START TRANSACTION"}, queues, []string{"COMMIT"}, grants)), nil
	case SQLite:
		return migrate.Join(slices.Concat([]string{"BEGIN IMMEDIATE"}, s.createTablesScript(), side.Statements(), queues, []string{"COMMIT"})), nil
	}
	begin := []string{"BEGIN"}
	if searchPath != "" {
		begin = append(begin, `SELECT set_config('search_path', `+migrate.QuoteText(searchPath)+`, true)`)
	}
	return migrate.Join(slices.Concat(begin, s.createTablesScript(), side.Statements(), queues, grants, []string{"COMMIT"})), nil
}

// foreignMeta finds the meta row of another program or of a newer format.
var foreignMeta = fmt.Sprintf(`SELECT 1 FROM {meta} WHERE server_name <> '%s' OR version > %d`, serverName, formatVersion)

// createTablesScript is createTables for a script. It fails on tables that Open would refuse.
func (s *store) createTablesScript() []string {
	var tables []string
	for _, t := range schema {
		for _, st := range s.definition(t) {
			tables = append(tables, strings.Replace(st.text, "CREATE INDEX ", "CREATE INDEX IF NOT EXISTS ", 1))
		}
	}
	const refusal = `'the tables belong to another program or to a newer oneq'`
	addMeta := func(version int) string {
		return fmt.Sprintf(`INSERT INTO {meta} (server_name, version) SELECT '%s', %d FROM (SELECT 1 AS n) one WHERE NOT EXISTS (SELECT 1 FROM {meta})`, serverName, version)
	}
	if s.kind == Postgres {
		// The last statement makes the side tables go to the schema that has the other tables.
		return []string{migrate.DoBlock(s.markers.Replace(fmt.Sprintf(`BEGIN
	PERFORM pg_advisory_xact_lock(%d);
	IF to_regclass('{meta}') IS NULL THEN
		%s;
		COMMENT ON TABLE {meta} IS '%s';
	ELSIF EXISTS (%s) THEN
		RAISE %s;
	END IF;
	%s;
	PERFORM set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = '{meta}'::regclass;
END`, s.lockKey(""), strings.Join(tables, ";\n\t\t"), privateComment, foreignMeta, refusal, addMeta(formatVersion))))}
	}
	// Neither dialect can raise an error outside a trigger or a procedure, so these statements
	// pass the refusal as a value that is not valid, which the server's error quotes.
	check := []string{`SELECT json_extract('{}', ` + refusal + `) FROM (` + foreignMeta + `)`}
	if s.kind == MySQL {
		check = []string{`SET @oneq_mode = IF(EXISTS (` + foreignMeta + `), ` + refusal + `, @@sql_mode)`, `SET sql_mode = @oneq_mode`}
	}
	return s.expand(slices.Concat(tables[:1], check, []string{addMeta(0)}, tables[1:],
		[]string{fmt.Sprintf(`UPDATE {meta} SET version = %d WHERE server_name = '%s' AND version = 0`, formatVersion, serverName)}))
}

// createQueueScript is Create for a script. The server draws the queue's ID, so that a script
// which is run again after a Drop does not bring back the old ID.
func (s *store) createQueueScript(name string) []string {
	id, object := `1 + (random() & 4611686018427387903)`, `CAST('{"created_at":' || strftime('%s') || '000000}' AS BLOB)`
	switch s.kind {
	case Postgres:
		id, object = `1 + (random() * 2 ^ 61)::bigint`, `convert_to('{"created_at":' || {now} || '}', 'UTF8')`
	case MySQL:
		id, object = `1 + CAST(CONV(HEX(LEFT(UNHEX(SHA2(CONCAT(UUID(), RAND()), 256)), 7)), 16, 10) AS SIGNED)`, `CONCAT('{"created_at":', {now}, '}')`
	}
	// The empty text is not the literal '', which MariaDB's EMPTY_STRING_IS_NULL mode would turn into NULL.
	empty := `''`
	if s.kind == MySQL {
		empty = `x''`
	}
	queue := `dt_name = '` + name + `' AND dt_queue = TRUE`
	subscriber := func(id, rest string) string {
		return `INSERT {ignore} INTO {dsub} (ds_id, ds_client_id, ds_name, ds_selector, ds_valid, ds_lvid, dt_id, dt_lvid, ds_total)
	SELECT ` + id + `, ` + empty + `, dt_name, ` + empty + `, ` + rest + `, 0 FROM {dest} WHERE ` + queue + ` {on conflict do nothing}`
	}
	return s.expand([]string{
		`INSERT {ignore} INTO {dest} (dt_id, dt_name, dt_queue, dt_valid, dt_lvid, dt_dynamic, dt_object)
	SELECT ` + id + `, '` + name + `', TRUE, TRUE, 0, TRUE, ` + object + `
	FROM {meta} WHERE NOT EXISTS (` + foreignMeta + `) {on conflict do nothing}`,
		`UPDATE {dest} SET dt_lvid = dt_id + 1 WHERE ` + queue + ` AND dt_lvid = 0`,
		subscriber(`dt_id`, `TRUE, 1, dt_id, dt_id + 1`),
		subscriber(`dt_id + 1`, `FALSE, 0, 0, 0`),
	})
}

func (s *store) expand(statements []string) []string {
	for i, text := range statements {
		statements[i] = strings.TrimSpace(s.markers.Replace(text))
	}
	return statements
}
