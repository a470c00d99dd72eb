// Package migrate adds the tables and columns that newer features need to a SQL store,
// and writes the same statements as a script.
package migrate

import (
	"fmt"
	"strings"

	"github.com/oneq-go/queue/driver"
)

// ScriptRequest says what a script is to set up.
type ScriptRequest struct {
	// Queues are the portable names of the queues to create.
	Queues []string
	// Grant is as in [driver.MigrateRequest].
	Grant string
}

// Scripter returns the statements that bring the store of a URL up to date, as a text for
// the server's own client. It does not connect. The script is safe to repeat, and works on
// an empty database and on a store of any release.
type Scripter func(url string, req ScriptRequest) (string, error)

var scripters = map[string]Scripter{}

// RegisterScript makes s serve the URLs of a scheme. Call it from an init function.
func RegisterScript(scheme string, s Scripter) { scripters[scheme] = s }

// Script returns the script for the store of a URL.
func Script(url string, req ScriptRequest) (string, error) {
	scheme, rest, _ := strings.Cut(url, ":")
	scheme = strings.ToLower(scheme)
	s := scripters[scheme]
	if s == nil {
		return "", fmt.Errorf("%w: only a SQL store has a script, and the URL names none", driver.ErrInvalid)
	}
	return s(scheme+":"+rest, req)
}

// Join returns statements as the text of a script.
func Join(statements []string) string { return strings.Join(statements, ";\n\n") + ";\n" }
