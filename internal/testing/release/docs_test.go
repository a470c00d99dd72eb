package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// snippetImports and snippetScope are what a snippet may use without declaring it.
const (
	snippetImports = `import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/badger"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/queueotel"
)
`
	snippetScope = `package snippet
import (
	"context"
	"database/sql"

	ds "github.com/ipfs/go-datastore"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)
type Email struct{ To string }
type store struct{ driver.Base }
var (
	ctx         context.Context
	err         error
	c, from, to *queue.Client
	q           *queue.Queue
	d           driver.Driver
	id          int64
	body        []byte
	handler     queue.Handler
	deliver     func(context.Context, []byte) error
	db          *sql.DB
	pool        *pgxpool.Pool
	shared      ds.Batching
)
`
)

var (
	goSnippet   = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	importLines = regexp.MustCompile(`(?ms)^import (\(.*?^\)|[^\n]*)$`)
	localLink   = regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`)
)

// pages returns the text of each Markdown page, by path.
func pages(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		ok(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			ok(t, err)
			texts[path] = string(text)
		}
	}
	return texts
}

func TestGoSnippetsInTheDocsCompile(t *testing.T) {
	_, imports := compiled(t)
	checked := 0
	for path, text := range pages(t, "*.md", "docs/*/*.md") {
		var program []string
		for _, snippet := range goSnippet.FindAllStringSubmatch(text, -1) {
			checked++
			if strings.HasPrefix(snippet[1], "package ") {
				program = append(program, snippet[1])
				continue
			}
			for _, err := range snippetErrors(snippet[1], imports) {
				t.Errorf("%s: %v, in\n%.200s", path, err, snippet[1])
			}
		}
		for _, err := range typeErrors(imports, program...) {
			t.Errorf("%s: %v", path, err)
		}
	}
	if checked == 0 {
		t.Error("found no snippet")
	}
}

// snippetErrors checks some declarations or some statements.
func snippetErrors(snippet string, imports types.Importer) []error {
	head := "package snippet\n" + snippetImports + strings.Join(importLines.FindAllString(snippet, -1), "\n") + "\n"
	code := importLines.ReplaceAllString(snippet, "")
	if _, err := parser.ParseFile(token.NewFileSet(), "", head+code, 0); err != nil {
		code = "func _() error {\n" + code + "\nreturn nil\n}"
	}
	return typeErrors(imports, snippetScope, head+code)
}

// sketched is what a page may leave out: uses of its names, and the methods of
// the driver whose outline it shows. It may also import what it is given anyway.
var sketched = regexp.MustCompile(`and not used|redeclared in this block|other declaration of|\*store does not implement .*missing method`)

// typeErrors checks the files of one package.
func typeErrors(imports types.Importer, sources ...string) (errs []error) {
	fset := token.NewFileSet()
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(fset, "", source, 0)
		if err != nil {
			return []error{err}
		}
		files = append(files, file)
	}
	config := types.Config{Importer: imports, Error: func(err error) {
		if !sketched.MatchString(err.Error()) {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("snippet", fset, files, nil)
	return errs
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for path, text := range pages(t, "*.md", "*/*.md", "*/*/*.md") {
		for _, link := range localLink.FindAllStringSubmatch(goSnippet.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s links to %s, which is not there", path, link[1])
			}
		}
	}
}
