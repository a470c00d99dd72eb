package pgcheck

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/internal/store/doctor"
)

// policiesSQL describes the policies of each table in the JSON array $1 whose row-level
// security applies to the current role. It lists only the commands that the role may run,
// because the other commands fail with an error anyway.
const policiesSQL = `
	SELECT coalesce(json_agg(json_build_object(
		'Table', format('%I.%I', n.nspname, c.relname),
		'Role', quote_ident(current_user),
		'Commands', ARRAY(SELECT code FROM (VALUES ('r', 'SELECT'), ('w', 'UPDATE'), ('d', 'DELETE')) v (code, privilege)
		                  WHERE has_table_privilege(c.oid, privilege)),
		'Policies', ARRAY(
			SELECT json_build_object('Command', polcmd::text, 'Permissive', polpermissive, 'Using', pg_get_expr(polqual, polrelid))
			FROM pg_policy
			WHERE polrelid = c.oid AND polqual IS NOT NULL
			  AND EXISTS (SELECT FROM unnest(polroles) r WHERE CASE WHEN r = 0 THEN true ELSE pg_has_role(r, 'USAGE') END))
	) ORDER BY c.relname), '[]')::text
	FROM json_array_elements_text($1::text::json) t (name)
	JOIN pg_class c ON c.oid = to_regclass(t.name) JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE row_security_active(c.oid)`

type securedTable struct {
	Table, Role string
	Commands    []string
	Policies    []struct {
		Command, Using string
		Permissive     bool
	}
}

// filter returns the conditions that a command's rows must meet, in a form that can be
// compared. ok is false if no row can meet them.
func (t securedTable) filter(command string) (conditions []string, ok bool) {
	var permissive []string
	for _, p := range t.Policies {
		switch {
		case p.Command != command && p.Command != "*":
		case p.Permissive && p.Using != "false":
			permissive = append(permissive, "OR "+p.Using)
		case !p.Permissive && p.Using != "true":
			conditions = append(conditions, "AND "+p.Using)
		}
	}
	if !slices.Contains(permissive, "OR true") {
		conditions = append(conditions, permissive...)
	}
	slices.Sort(conditions)
	return slices.Compact(conditions), len(permissive) > 0 && !slices.Contains(conditions, "AND false")
}

// finding accepts policies that give every command the same rows, as per-tenant policies
// do. The rows that the role can see then behave as a complete queue.
func (t securedTable) finding() doctor.Finding {
	f := doctor.Finding{
		Severity: doctor.Problem, Area: doctor.Privileges,
		Remedy: "ALTER TABLE " + t.Table + " DISABLE ROW LEVEL SECURITY",
	}
	var first []string
	for i, command := range t.Commands {
		conditions, ok := t.filter(command)
		if i == 0 {
			first = conditions
		}
		if !ok || !slices.Equal(conditions, first) {
			f.Detail = fmt.Sprintf("row-level security on %s keeps role %s from seeing, changing or deleting its rows", t.Table, t.Role)
			return f
		}
	}
	if len(first) == 0 {
		return doctor.Finding{Severity: doctor.OK}
	}
	f.Severity = doctor.Warning
	f.Detail = fmt.Sprintf("row-level security on %s shows role %s only some rows: the others are neither counted nor delivered", t.Table, t.Role)
	return f
}

// ExamineRowSecurity returns a finding for each of the tables in which row-level
// security hides rows from the current role. A table is named as in a statement,
// quoted and qualified where it must be. Those that do not exist are left out.
func ExamineRowSecurity(ctx context.Context, query Query, tables ...string) ([]doctor.Finding, error) {
	names, err := json.Marshal(append([]string{}, tables...))
	if err != nil {
		return nil, err
	}
	var secured []securedTable
	if err := queryJSON(ctx, query, &secured, policiesSQL, string(names)); err != nil {
		return nil, err
	}
	var findings []doctor.Finding
	for _, t := range secured {
		if f := t.finding(); f.Severity != doctor.OK {
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// RowSecurity fails, naming the table and the remedy, if [ExamineRowSecurity]
// finds a problem: calls would then report success and miss messages.
func RowSecurity(ctx context.Context, query Query, tables ...string) error {
	findings, err := ExamineRowSecurity(ctx, query, tables...)
	for _, f := range findings {
		if f.Severity == doctor.Problem {
			return fmt.Errorf("%s: give the role one policy FOR ALL commands, or run: %s", f.Detail, f.Remedy)
		}
	}
	return err
}
