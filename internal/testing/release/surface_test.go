package release

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/oneq-go/queue/internal/cli"
)

var update = flag.Bool("update", false, "add what is new to the records in testdata")

// matchRecord compares a surface with its record. Updating only ever adds lines,
// so nothing can leave a record by accident.
func matchRecord(t *testing.T, name string, lines []string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	text, err := os.ReadFile(path)
	ok(t, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(lines, line) {
			t.Errorf("removed or changed, which breaks programs: %s", line)
		}
	}
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded, lines))))
		ok(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	for _, line := range lines {
		if !slices.Contains(recorded, line) {
			t.Errorf("new; if it is meant to stay for good, record it with -update: %s", line)
		}
	}
}

func TestTheExportedAPIMatchesItsRecord(t *testing.T) {
	all, imports := compiled(t)
	var lines []string
	for _, p := range all {
		if !p.public() {
			continue
		}
		pkg, err := imports.Import(p.ImportPath)
		ok(t, err)
		lines = append(lines, p.ImportPath)
		for _, name := range pkg.Scope().Names() {
			if obj := pkg.Scope().Lookup(name); obj.Exported() {
				for _, line := range describe(obj) {
					lines = append(lines, p.ImportPath+": "+line)
				}
			}
		}
	}
	matchRecord(t, "api.txt", lines)
}

// describe gives a line for an object, and one for each of its fields and methods.
func describe(obj types.Object) []string {
	name := obj.Name()
	switch obj := obj.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, spell(obj.Type()), obj.Val())}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", name, spell(obj.Type()))}
	case *types.Func:
		return []string{fmt.Sprintf("func %s %s", name, spell(obj.Type()))}
	}
	if alias, isAlias := obj.Type().(*types.Alias); isAlias {
		return []string{fmt.Sprintf("type %s = %s", name, spell(alias.Rhs()))}
	}
	var lines []string
	receiver := types.Type(types.NewPointer(obj.Type()))
	switch under := obj.Type().Underlying().(type) {
	case *types.Struct:
		if lines = []string{"type " + name + " struct"}; types.Comparable(under) {
			lines = append(lines, "type "+name+" is comparable")
		}
		for f := range under.Fields() {
			if f.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", name, f.Name(), spell(f.Type())))
			}
		}
	case *types.Interface:
		lines, receiver = []string{"type " + name + " interface"}, obj.Type()
	default:
		lines = []string{"type " + name + " " + spell(under)}
	}
	for m := range types.NewMethodSet(receiver).Methods() {
		if m.Obj().Exported() {
			lines = append(lines, fmt.Sprintf("method %s.%s %s", name, m.Obj().Name(), spell(m.Type())))
		}
	}
	return lines
}

// spell writes a type without the names of parameters, on which no program depends.
func spell(t types.Type) string {
	sig, isFunc := t.(*types.Signature)
	if !isFunc {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(tuple *types.Tuple) (spelt []string) {
		for v := range tuple.Variables() {
			spelt = append(spelt, spell(v.Type()))
		}
		return spelt
	}
	text, params := "func", list(sig.Params())
	for p := range sig.TypeParams().TypeParams() {
		text += fmt.Sprintf("[%s %s]", p, spell(p.Constraint()))
	}
	if last := len(params) - 1; sig.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	return fmt.Sprintf("%s(%s) (%s)", text, strings.Join(params, ", "), strings.Join(list(sig.Results()), ", "))
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`)
	flagLine    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--[a-z-]+)`)
)

func TestTheCommandLineMatchesItsRecord(t *testing.T) {
	help := func(args ...string) string {
		var out bytes.Buffer
		if status := cli.Run(cli.Process{Args: append(args, "--help"), Stdout: &out, Stderr: &out}); status != 0 {
			t.Fatalf("oneq %v --help: %s", args, &out)
		}
		return out.String()
	}
	var lines []string
	for _, command := range commandLine.FindAllStringSubmatch(help(), -1) {
		_, flags, _ := strings.Cut(help(command[1]), "\nFlags:")
		for _, f := range flagLine.FindAllStringSubmatch(flags, -1) {
			lines = append(lines, "oneq "+command[1]+" "+f[1])
		}
	}
	inspect(t, packages(t)[module+"/internal/cli"], func(file string, n ast.Node) {
		if f, isField := n.(*ast.Field); isField && f.Tag != nil {
			if key := reflect.StructTag(unquote(f.Tag)).Get("json"); key != "" {
				lines = append(lines, fmt.Sprintf("json %s: %s %s", strings.TrimSuffix(file, ".go"), key, types.ExprString(f.Type)))
			}
		}
	})
	matchRecord(t, "cli.txt", lines)
}

// urlCall matches the calls that register a scheme or take an option from a urlopt.URL named u.
var urlCall = regexp.MustCompile(`^(?:driver\.(Register)\(|u\.(?:Bool|Int|Duration|Text)\(|\w+\(u, )"([^"]+)"`)

func TestURLSchemesAndOptionsMatchTheirRecord(t *testing.T) {
	var lines []string
	for _, p := range packages(t) {
		if !strings.HasPrefix(p.short(), "drivers/") || !p.ours() {
			continue
		}
		inspect(t, p, func(_ string, n ast.Node) {
			if call, isCall := n.(*ast.CallExpr); isCall {
				if m := urlCall.FindStringSubmatch(types.ExprString(call)); m != nil {
					lines = append(lines, fmt.Sprintf("%s: %s %s", p.short(), cmp.Or(m[1], "option"), m[2]))
				}
			}
		})
	}
	matchRecord(t, "urls.txt", lines)
}

func inspect(t *testing.T, p listed, visit func(file string, n ast.Node)) {
	t.Helper()
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		ok(t, err)
		for n := range ast.Preorder(file) {
			visit(name, n)
		}
	}
}

func unquote(lit *ast.BasicLit) string {
	s, _ := strconv.Unquote(lit.Value)
	return s
}
