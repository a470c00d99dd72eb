package release

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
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

// literals returns the string literals among some expressions.
func literals(exprs ...ast.Expr) (texts []string) {
	for _, e := range exprs {
		if lit, isLit := e.(*ast.BasicLit); isLit && lit.Kind == token.STRING {
			texts = append(texts, unquote(lit))
		}
	}
	return texts
}

// assigned returns the value that a node gives to a variable or a constant, with its name.
func assigned(n ast.Node) (name string, value ast.Expr) {
	switch n := n.(type) {
	case *ast.ValueSpec:
		if len(n.Values) == 1 {
			return n.Names[0].Name, n.Values[0]
		}
	case *ast.AssignStmt:
		return types.ExprString(n.Lhs[0]), n.Rhs[0]
	}
	return "", nil
}

func unquote(lit *ast.BasicLit) string {
	s, _ := strconv.Unquote(lit.Value)
	return s
}
