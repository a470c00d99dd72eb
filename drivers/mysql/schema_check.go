package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// defect is a difference between one of the driver's tables and its definition, such as an
// index that a restore or a schema tool has dropped.
type defect struct {
	detail string
	// repair is the statement that fixes the defect.
	repair string
	// performanceOnly says that the driver still works correctly with the defect.
	performanceOnly bool
}

// storedTable is a table as the server describes it.
type storedTable struct {
	engine, comment string
	columns         map[string]storedColumn
	// indexes maps the name of each index to its columns, joined by ", ".
	indexes map[string]string
}

type storedColumn struct {
	dataType, charset, extra string
	// precise says that a DATETIME column stores microseconds.
	precise, hasDefault bool
}

// describe reads from information_schema the tables that may belong to the driver. It selects
// text as bytes, so that the session's character set cannot change it.
func describe(ctx context.Context, db sqldb.Querier) (map[string]*storedTable, error) {
	tables := map[string]*storedTable{}
	each := func(view, order string, columns []string, add func(t *storedTable, values []string)) error {
		columns = append([]string{"table_name"}, columns...)
		scanned, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range columns {
			columns[i], targets[i] = mysqltext.UTF8Bytes(columns[i]), &scanned[i]
		}
		return sqldb.Each(ctx, db, `
			SELECT `+strings.Join(columns, ", ")+` FROM information_schema.`+view+`
			WHERE table_schema = DATABASE() AND (table_name LIKE 'oneq%' OR table_name = 'workerqueue') `+order, nil,
			func(rows *sql.Rows) error {
				err := rows.Scan(targets...)
				values := make([]string, len(scanned))
				for i := range scanned {
					values[i] = scanned[i].String
				}
				// A table that is created after the first query counts as missing.
				if view == "tables" {
					tables[values[0]] = &storedTable{columns: map[string]storedColumn{}, indexes: map[string]string{}}
				}
				if t := tables[values[0]]; t != nil {
					add(t, values[1:])
				}
				return err
			})
	}
	err := each("tables", "", []string{"engine", "table_comment"}, func(t *storedTable, v []string) { t.engine, t.comment = v[0], v[1] })
	if err != nil || len(tables) == 0 {
		return tables, err
	}
	err = each("columns", "", []string{"column_name", "data_type", "character_set_name", "extra", "datetime_precision", "column_default"},
		func(t *storedTable, v []string) {
			t.columns[v[0]] = storedColumn{dataType: v[1], charset: v[2], extra: v[3], precise: v[4] == "6", hasDefault: v[5] != ""}
		})
	if err != nil {
		return nil, err
	}
	return tables, each("statistics", "ORDER BY seq_in_index", []string{"index_name", "column_name"}, func(t *storedTable, v []string) {
		t.indexes[v[0]] = strings.TrimPrefix(t.indexes[v[0]]+", "+v[1], ", ")
	})
}

// inspect returns the missing tables and the defects of the existing tables. It returns an
// ErrFormat for a table that belongs to another program or a newer release.
func inspect(ctx context.Context, db sqldb.Querier, schema []tableDef) (missing []tableDef, defects []defect, err error) {
	tables, err := describe(ctx, db)
	if err != nil {
		return nil, nil, fmt.Errorf("look for oneq's tables: %w", err)
	}
	for _, def := range schema {
		t := tables[def.name]
		if t == nil {
			missing = append(missing, def)
			continue
		}
		if t.engine != "InnoDB" {
			defects = append(defects, def.defect(fmt.Sprintf("has engine %q, and a queue needs InnoDB's transactions", t.engine), "ENGINE = InnoDB"))
		}
		switch {
		case def.name == "workerqueue":
			err = inspectFriendica(t)
		case t.comment == format:
			if found := def.defects(t); len(found) > 0 && canReadTable(ctx, db, def.name) {
				defects = append(defects, found...)
			}
		case strings.HasPrefix(t.comment, formatPrefix):
			err = fmt.Errorf("%w: table %s has %.60q, and this release reads %q: upgrade oneq", driver.ErrFormat, def.name, t.comment, format)
		case def.hasColumnsOf(t):
			defects = append(append(defects, def.defect("has lost its comment", "COMMENT = '"+format+"'")), def.defects(t)...)
		default:
			err = fmt.Errorf("%w: table %s is not oneq's: its comment is %.60q, not %q", driver.ErrFormat, def.name, t.comment, format)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return missing, defects, nil
}

// canReadTable reports whether the account may read every column of a table. If it may not,
// information_schema hides columns and indexes, which would then be reported as lost.
func canReadTable(ctx context.Context, db sqldb.Querier, table string) bool {
	_, err := db.ExecContext(ctx, "SELECT * FROM "+table+" LIMIT 0")
	return !mysqlerr.Denied(err)
}

// These patterns match the column lines and the index lines of a tableDef.
var (
	columnPattern = regexp.MustCompile(`(?m)^\s+(([a-z_]+) +([A-Z]+).*?)( PRIMARY KEY)?,?$`)
	indexPattern  = regexp.MustCompile(`(?m)^\s+((?:PRIMARY KEY|KEY (\w+)) \((.*?)\).*?),?$`)
)

func (def tableDef) defect(detail, change string) defect {
	return defect{detail: "table " + def.name + " " + detail, repair: "ALTER TABLE " + def.name + " " + change}
}

func (def tableDef) hasColumnsOf(t *storedTable) bool {
	return !slices.ContainsFunc(columnPattern.FindAllStringSubmatch(def.create, -1), func(m []string) bool {
		_, has := t.columns[m[2]]
		return !has
	})
}

// defects compares a stored table with its definition. Extra columns and indexes are allowed.
func (def tableDef) defects(t *storedTable) (defects []defect) {
	index := func(name, columns, definition string) {
		drop := "DROP KEY " + name
		if name == "" {
			name, drop = "PRIMARY", "DROP PRIMARY KEY"
		}
		stored, has := t.indexes[name]
		if strings.HasPrefix(stored+",", columns+",") {
			return
		}
		f := def.defect("has lost its index "+name, "ADD "+definition)
		if has {
			f = def.defect("has other columns in its index "+name, drop+", ADD "+definition)
		}
		// The topic index is optional: no statement forces it, and it is not a unique key.
		f.performanceOnly = name == "topic"
		defects = append(defects, f)
	}
	// List the repairs of keys first, because an AUTO_INCREMENT column needs its key.
	for _, m := range indexPattern.FindAllStringSubmatch(def.create, -1) {
		index(m[2], m[3], m[1])
	}
	for _, m := range columnPattern.FindAllStringSubmatch(def.create, -1) {
		definition, name, dataType := strings.Join(strings.Fields(m[1]), " "), m[2], strings.ToLower(m[3])
		c, has := t.columns[name]
		switch {
		case !has:
			defects = append(defects, def.defect("has lost its column "+name, "ADD "+definition))
		case strings.Contains(definition, "AUTO_INCREMENT") && !strings.Contains(c.extra, "auto_increment"):
			defects = append(defects, def.defect("has lost the AUTO_INCREMENT of its column "+name, "MODIFY "+definition))
		case strings.Contains(definition, "DEFAULT") && !c.hasDefault:
			defects = append(defects, def.defect("has lost the default of its column "+name, "MODIFY "+definition))
		case c.changesValuesOf(dataType, definition):
			defects = append(defects, def.defect(fmt.Sprintf("has the type %.30q for its column %s, which would change values", c.dataType, name), "MODIFY "+definition))
		}
		if m[4] != "" {
			index("", name, "PRIMARY KEY ("+name+")")
		}
	}
	return defects
}

// changesValuesOf reports whether the stored column would convert, truncate or round values
// that the column's definition allows.
func (c storedColumn) changesValuesOf(dataType, definition string) bool {
	switch dataType {
	case "varbinary", "mediumblob", "longblob":
		return c.dataType != dataType && c.dataType != "longblob"
	case "datetime":
		return c.dataType != dataType || strings.Contains(definition, "DATETIME(6)") && !c.precise
	}
	return false
}
