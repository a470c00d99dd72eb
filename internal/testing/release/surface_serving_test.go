package release

import (
	"go/ast"
	"go/types"
	"regexp"
	"strings"
	"testing"
)

func TestRoutesAndSQSActionsMatchTheirRecord(t *testing.T) {
	// tables gives the start of a line for each map whose keys are routes.
	tables := map[string]string{
		"dashboard.pageRoutes":   "dashboard: GET /",
		"dashboard.changeRoutes": "dashboard: POST /",
		"sqsapi.actions":         "sqsapi: ",
	}
	var lines []string
	all := packages(t)
	for _, path := range []string{"/dashboard", "/sqsapi", "/internal/cli"} {
		p := all[module+path]
		inspect(t, p, func(file string, n ast.Node) {
			if call, isCall := n.(*ast.CallExpr); isCall && types.ExprString(call.Fun) == "mux.Handle" {
				// A file of the command is named after its subcommand, as in serve_dashboard.go.
				command, _, _ := strings.Cut(strings.TrimSuffix(file, ".go"), "_")
				lines = append(lines, "oneq "+command+": "+literals(call.Args[0])[0])
			}
			name, value := assigned(n)
			if table, isLiteral := value.(*ast.CompositeLit); isLiteral && tables[p.Name+"."+name] != "" {
				for _, entry := range table.Elts {
					lines = append(lines, tables[p.Name+"."+name]+literals(entry.(*ast.KeyValueExpr).Key)[0])
				}
			}
		})
	}
	matchRecord(t, "http.txt", lines)
}

func TestTheNamesOfMetricsMatchTheirRecord(t *testing.T) {
	var lines []string
	all := packages(t)
	for path, name := range map[string]*regexp.Regexp{
		"/internal/cli": regexp.MustCompile(`^oneq_\w*[a-z]$`),
		"/queueotel":    regexp.MustCompile(`^oneq\.[\w.]+$`),
	} {
		inspect(t, all[module+path], func(_ string, n ast.Node) {
			if lit, isLit := n.(*ast.BasicLit); isLit && name.MatchString(unquote(lit)) {
				lines = append(lines, unquote(lit))
			}
		})
	}
	matchRecord(t, "telemetry.txt", lines)
}
