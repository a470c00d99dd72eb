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

// Privilege is the name of a table privilege, as in GRANT.
type Privilege string

// The privileges that a driver needs once its tables exist.
const (
	Select Privilege = "SELECT"
	Insert Privilege = "INSERT"
	Update Privilege = "UPDATE"
	Delete Privilege = "DELETE"
)

// Need lists the privileges that a driver needs on one table.
type Need struct {
	Table string
	// Column is the name of any column of the table, for use in test statements.
	Column     string
	Privileges []Privilege
}

// NeedAll returns a Need for SELECT, INSERT, UPDATE and DELETE.
func NeedAll(table, column string) Need {
	return Need{Table: table, Column: column, Privileges: []Privilege{Select, Insert, Update, Delete}}
}

// probe returns a statement that requires the privilege but touches no rows. Unlike
// information_schema, such a test accounts for roles, wildcards and partial revokes.
func (n Need) probe(p Privilege) string {
	table, column := mysqltext.QuoteName(n.Table), mysqltext.QuoteName(n.Column)
	switch p {
	case Insert:
		// Without IGNORE, MariaDB in strict mode rejects the statement because of the omitted
		// columns.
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
			// A read-only server rejects a write before it checks privileges, so that error is
			// ignored.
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

// grant returns the GRANT statement that gives the connected account privileges on a table, or
// on all tables if object is "*".
func (s Server) grant(ctx context.Context, db sqldb.Querier, privileges, object string) (string, error) {
	values, err := selectText(ctx, db, "CURRENT_USER()")
	if err != nil {
		return "", err
	}
	at := max(strings.LastIndex(values[0], "@"), 0)
	user, host := values[0][:at], strings.TrimPrefix(values[0][at:], "@")
	return fmt.Sprintf("GRANT %s ON %s.%s TO %s@%s", privileges, mysqltext.QuoteName(s.Database), object, mysqltext.QuoteName(user), mysqltext.QuoteName(host)), nil
}

// CheckPrivileges returns an error that names each privilege that the account lacks, and the
// statement that grants it. It writes nothing.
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

// ExaminePrivileges makes the same checks as CheckPrivileges, and returns findings for "oneq
// doctor".
func (s Server) ExaminePrivileges(ctx context.Context, db sqldb.Querier, needs ...Need) ([]doctor.Finding, error) {
	findings, err := s.missingPrivileges(ctx, db, needs)
	if err != nil {
		return findings, err
	}
	return doctor.OrOK(findings, doctor.Privileges, "the account has every privilege that it needs"), nil
}

// ExplainCreate adds the missing GRANT to the error of a CREATE TABLE that was denied. The
// table may already exist, because the server hides a table on which the account has no
// privilege.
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
