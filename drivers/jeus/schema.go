package jeus

import (
	"fmt"
	"slices"
	"strings"
)

// The values of the meta table's only row. The stored version is zero until every table
// has been created.
const (
	serverName    = "oneq"
	formatVersion = 1
)

type table struct {
	name    string
	columns string
	// key lists the columns of the primary key. unique names another unique column, if
	// any.
	key, unique string
	// serial says that the database generates the key, by auto-increment.
	serial  bool
	indexes []index
}

type index struct{ name, columns string }

// schema is JEUS's table layout, with added keys, and with oneq's columns after JEUS's.
// docs/reference/stored-formats.md says what each column holds. Times are Unix microseconds.
var schema = []table{
	{name: "meta", key: "server_name", columns: `
		server_name {text} NOT NULL PRIMARY KEY,
		version     BIGINT NOT NULL`},
	{name: "dest", key: "dt_name, dt_queue", unique: "dt_id", columns: `
		dt_id      BIGINT  NOT NULL UNIQUE,
		dt_name    {text}  NOT NULL,
		dt_queue   BOOLEAN NOT NULL,
		dt_valid   BOOLEAN NOT NULL,
		dt_lvid    BIGINT  NOT NULL,
		dt_dynamic BOOLEAN NOT NULL,
		dt_object  {blob}  NOT NULL,
		PRIMARY KEY (dt_name, dt_queue)`},
	// ds_total is updated by every Delete, so it must not be in any index.
	{name: "dsub", key: "ds_id", columns: `
		ds_id        BIGINT  NOT NULL PRIMARY KEY,
		ds_client_id {text}  NOT NULL,
		ds_name      {text}  NOT NULL,
		ds_selector  {text}  NOT NULL,
		ds_valid     BOOLEAN NOT NULL,
		ds_lvid      BIGINT  NOT NULL,
		dt_id        BIGINT  NOT NULL,
		dt_lvid      BIGINT  NOT NULL,
		ds_total     BIGINT  NOT NULL`,
		indexes: []index{{"topic", "dt_id"}}},
	// The blobs come last, so that SQLite can read the other columns without reading the
	// blobs.
	{name: "mesge", key: "mg_id", serial: true, columns: `
		mg_id                 {serial},
		mg_type               {tinyint} NOT NULL,
		mg_length             INTEGER   NOT NULL,
		mg_status             SMALLINT  NOT NULL,
		mg_global_order_clock SMALLINT  NOT NULL DEFAULT 0,
		mg_persistent         BOOLEAN   NOT NULL DEFAULT TRUE,
		dt_id                 BIGINT    NOT NULL,
		dt_lvid               BIGINT    NOT NULL,
		mg_header_length      INTEGER   NOT NULL,
		mg_header_object      {blob}    NOT NULL,
		mg_object             {blob}    NOT NULL`},
	// Each index starts with a column that the other index's queries do not filter on,
	// so that the query planner cannot choose the wrong index.
	{name: "dmsg", key: "dm_id", serial: true, columns: `
		dm_id          {serial},
		dm_status      SMALLINT NOT NULL,
		dm_lvid        BIGINT   NOT NULL DEFAULT 0,
		mg_id          BIGINT   NOT NULL,
		ds_id          BIGINT   NOT NULL,
		dt_id          BIGINT   NOT NULL,
		dt_lvid        BIGINT   NOT NULL,
		dm_priority    SMALLINT NOT NULL,
		dm_size        INTEGER  NOT NULL,
		dm_enqueued_at BIGINT   NOT NULL,
		dm_visible_at  BIGINT   NOT NULL,
		dm_archived_at BIGINT   NOT NULL DEFAULT 0`,
		indexes: []index{{"ready", "dm_status, dt_lvid, dm_visible_at, dm_id"}, {"queue", "dt_id, dt_lvid, dm_id"}}},
}

// columnNames returns the names of a table's columns, in order.
func (t table) columnNames() (names []string) {
	for line := range strings.Lines(strings.TrimSpace(t.columns)) {
		if name := strings.Fields(line)[0]; name != "PRIMARY" {
			names = append(names, name)
		}
	}
	return names
}

func (s *store) tableName(t table) string { return s.prefix + "_" + t.name }

// definition returns the statements that create a table and its indexes.
func (s *store) definition(t table) []statement {
	name := s.tableName(t)
	var indexes []statement
	for _, i := range t.indexes {
		if s.IndexesInTable {
			t.columns += fmt.Sprintf(",\nKEY %s_%s (%s)", name, i.name, i.columns)
		} else {
			indexes = append(indexes, stmt(fmt.Sprintf("CREATE INDEX %s_%s ON %[1]s (%[3]s)", name, i.name, i.columns)))
		}
	}
	return slices.Insert(indexes, 0, stmt("CREATE TABLE IF NOT EXISTS "+name+" ("+t.columns+"\n) {engine}"))
}

func (s *store) tableNames() []string {
	names := make([]string, len(schema))
	for i, t := range schema {
		names[i] = s.tableName(t)
	}
	return names
}
