package release

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// takesOptions matches the functions and methods that take URL options by name.
	takesOptions = regexp.MustCompile(`^(\w+\.(Bool|Int|Duration|Text|Alias|Ignore)|optional|tlsopt\.Take(Mode|Switch|Versions))$`)
	// takesOwnOption matches the shared functions that know their option's name. A driver has that option while it calls them.
	takesOwnOption = regexp.MustCompile(`^(connwatch\.TakeTimeout|tlsopt\.Take(SSL|Accept))$`)
	optionName     = regexp.MustCompile(`^[\w-]+$`)
	// optionLists are the variables that list the options which are passed on or ignored.
	optionLists = []string{"clientOptions", "ignoredOptions", "settings"}
)

func TestURLSchemesAndOptionsMatchTheirRecord(t *testing.T) {
	var lines []string
	for _, p := range packages(t) {
		if !p.ours() || !strings.HasPrefix(p.short(), "drivers/") && !strings.HasPrefix(p.short(), "internal/store/") {
			continue
		}
		parsesURLs := slices.Contains(p.Imports, module+"/internal/store/urlopt")
		inspect(t, p, func(_ string, n ast.Node) {
			if call, isCall := n.(*ast.CallExpr); isCall {
				switch name := types.ExprString(call.Fun); {
				case name == "driver.Register":
					lines = append(lines, p.short()+": Register "+literals(call.Args[0])[0])
				case takesOwnOption.MatchString(name):
					lines = append(lines, p.short()+": the option of "+name)
				}
			}
			for _, name := range optionsIn(n) {
				if parsesURLs && optionName.MatchString(name) {
					lines = append(lines, p.short()+": option "+name)
				}
			}
		})
	}
	matchRecord(t, "urls.txt", lines)
}

// optionsIn returns the texts in a call that takes options, or in a list of options.
func optionsIn(n ast.Node) []string {
	if call, isCall := n.(*ast.CallExpr); isCall && takesOptions.MatchString(types.ExprString(call.Fun)) {
		return literals(call.Args...)
	}
	if name, value := assigned(n); slices.Contains(optionLists, name) {
		switch value := value.(type) {
		case *ast.CompositeLit:
			return literals(value.Elts...)
		case *ast.CallExpr:
			if types.ExprString(value.Fun) == "strings.Fields" {
				return strings.Fields(strings.Join(literals(value.Args...), " "))
			}
		}
	}
	return nil
}
