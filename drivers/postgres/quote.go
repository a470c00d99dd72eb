package postgres

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// inPgmq quotes the name of a relation in pgmq's schema.
func inPgmq(name string) string { return pgx.Identifier{"pgmq", name}.Sanitize() }

// literal quotes text so that standard_conforming_strings makes no difference.
func literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}
