package mysqlcheck

import (
	"context"
	"fmt"
	"strings"

	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Privilege is a right to the rows of a table.
type Privilege string

// The privileges that a driver needs once its tables exist.
const (
	Select Privilege = "SELECT"
	Insert Privilege = "INSERT"
	Update Privilege = "UPDATE"
	Delete Privilege = "DELETE"
)

// Need is what a driver does with one table.
type Need struct {
	Table string
	// Column is any of the table's.
	Column     string
	Privileges []Privilege
}

// NeedAll is the need to read and change a table's rows.
func NeedAll(table, column string) Need {
	return Need{Table: table, Column: column, Privileges: []Privilege{Select, Insert, Update, Delete}}
}

// probe returns a statement that needs the privilege, and runs nothing. Asking
// the server so takes in roles, wildcards and partial revokes, which
// information_schema does not.
func (n Need) probe(p Privilege) string {
	table, column := mysqltext.QuoteName(n.Table), mysqltext.QuoteName(n.Column)
	switch p {
	case Insert:
		// Without IGNORE, a strict MariaDB objects to the columns that are left out.
		return fmt.Sprintf("EXPLAIN INSERT IGNORE INTO %s (%s) SELECT NULL FROM DUAL WHERE FALSE", table, column)
	case Update:
		return fmt.Sprintf("EXPLAIN UPDATE %s SET %s = NULL WHERE FALSE LIMIT 1", table, column)
	case Delete:
		return fmt.Sprintf("EXPLAIN DELETE FROM %s WHERE FALSE LIMIT 1", table)
	}
	return fmt.Sprintf("SELECT * FROM %s LIMIT 0", table)
}

// missingPrivileges returns a finding for each table on which the account lacks a privilege.
func (s Server) missingPrivileges(ctx context.Context, db sqldb.Querier, needs []Need) (findings []doctor.Finding, err error) {
	for _, need := range needs {
		var lacking []string
		for _, p := range need.Privileges {
			// A read-only server refuses before it looks at privileges.
			if _, err := db.ExecContext(ctx, need.probe(p)); mysqlerr.Denied(err) {
				lacking = append(lacking, string(p))
			} else if err != nil && !isReadOnly(err) {
				return findings, fmt.Errorf("check the %s privilege on table %s: %w", p, need.Table, err)
			}
		}
		if len(lacking) == 0 {
			continue
		}
		list := strings.Join(lacking, ", ")
		grant, err := s.grant(ctx, db, list, mysqltext.QuoteName(need.Table))
		if err != nil {
			return findings, err
		}
		findings = append(findings, doctor.Finding{
			Severity: doctor.Problem, Area: doctor.Privileges, Detail: fmt.Sprintf("the account lacks %s on table %s", list, need.Table), Remedy: grant,
		})
	}
	return findings, nil
}

// grant returns the statement that gives the sessions' account privileges on an object of the database.
func (s Server) grant(ctx context.Context, db sqldb.Querier, privileges, object string) (string, error) {
	values, err := selectText(ctx, db, "CURRENT_USER()")
	if err != nil {
		return "", err
	}
	at := max(strings.LastIndex(values[0], "@"), 0)
	user, host := values[0][:at], strings.TrimPrefix(values[0][at:], "@")
	return fmt.Sprintf("GRANT %s ON %s.%s TO %s@%s", privileges, mysqltext.QuoteName(s.Database), object, mysqltext.QuoteName(user), mysqltext.QuoteName(host)), nil
}

// CheckPrivileges changes nothing. Its error names each privilege that the
// account lacks, and the statement that grants it.
func (s Server) CheckPrivileges(ctx context.Context, db sqldb.Querier, needs ...Need) error {
	findings, err := s.missingPrivileges(ctx, db, needs)
	if err != nil || len(findings) == 0 {
		return err
	}
	var details, grants []string
	for _, f := range findings {
		details, grants = append(details, f.Detail), append(grants, f.Remedy)
	}
	return fmt.Errorf("%s: have an administrator run %s", strings.Join(details, ", and "), strings.Join(grants, "; "))
}

// ExaminePrivileges is CheckPrivileges for "oneq doctor".
func (s Server) ExaminePrivileges(ctx context.Context, db sqldb.Querier, needs ...Need) ([]doctor.Finding, error) {
	findings, err := s.missingPrivileges(ctx, db, needs)
	if err != nil {
		return findings, err
	}
	return doctor.OrOK(findings, doctor.Privileges, "the account has every privilege that it needs"), nil
}

// ExplainCreate adds the remedy to the error of a CREATE TABLE that was denied.
// The table may exist: the server hides one on which the account has no privilege.
func (s Server) ExplainCreate(ctx context.Context, db sqldb.Querier, failure error) error {
	if !mysqlerr.Denied(failure) {
		return failure
	}
	grant, err := s.grant(ctx, db, "SELECT, INSERT, UPDATE, DELETE, CREATE, REFERENCES", "*")
	if err != nil {
		return failure
	}
	return fmt.Errorf("%w: the table is missing or hidden from this account: have an administrator run %s", failure, grant)
}
