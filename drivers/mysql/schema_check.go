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

// defect is something that a restore or a schema tool has taken from one of the driver's tables.
type defect struct {
	detail string
	// repair is the statement that mends it.
	repair string
	// performanceOnly says that the driver works all the same.
	performanceOnly bool
}

// storedTable is a table as the server describes it.
type storedTable struct {
	engine, comment string
	columns         map[string]storedColumn
	// indexes holds the columns of each, with a comma and a space between them.
	indexes map[string]string
}

type storedColumn struct {
	dataType, charset, extra string
	// precise says that a time has microseconds.
	precise, hasDefault bool
}

// describe returns the tables that may be the driver's. Its text comes as bytes,
// which no character set of the session converts.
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
				// A table that is made between two of the queries counts as missing.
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

// inspect returns the tables that are missing and the flaws of the others. It
// refuses a table that is another program's or a newer release's.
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

// canReadTable reports whether the account may read all of a table. If it may not,
// information_schema hides columns and indexes, which then only seem to be lost.
func canReadTable(ctx context.Context, db sqldb.Querier, table string) bool {
	_, err := db.ExecContext(ctx, "SELECT * FROM "+table+" LIMIT 0")
	return !mysqlerr.Denied(err)
}

// These match the lines of a tableDef.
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

// defects compares a table with its definition. Columns and indexes that were added do no harm.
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
		// No statement forces that index, and no row relies on it to be unique.
		f.performanceOnly = name == "topic"
		defects = append(defects, f)
	}
	// The keys come first, since AUTO_INCREMENT needs one.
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

// changesValuesOf reports whether the column would convert, cut or round what the defined one holds.
func (c storedColumn) changesValuesOf(dataType, definition string) bool {
	switch dataType {
	case "varbinary", "mediumblob", "longblob":
		return c.dataType != dataType && c.dataType != "longblob"
	case "datetime":
		return c.dataType != dataType || strings.Contains(definition, "DATETIME(6)") && !c.precise
	}
	return false
}
