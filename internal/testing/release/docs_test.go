package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
	signUp      func(context.Context, *queue.Queue, string)
	deliver     func(context.Context, []byte) error
	db          *sql.DB
	pool        *pgxpool.Pool
	shared      ds.Batching
)
`
)

var (
	// A snippet that needs a library which this module lacks names the example that it is from.
	goSnippet   = regexp.MustCompile("(?ms)^```go(?: from=(\\S+))?\n(.*?)^```")
	anyFence    = regexp.MustCompile("(?ms)^```.*?^```")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	importLines = regexp.MustCompile(`(?ms)^import (\(.*?^\)|[^\n]*)$`)
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
)

// pages returns the text of each file that matches a pattern, by path.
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
		for _, match := range goSnippet.FindAllStringSubmatch(text, -1) {
			checked++
			switch example, snippet := match[1], match[2]; {
			case example != "":
				sources := slices.Collect(maps.Values(pages(t, example+"/*.go")))
				if !strings.Contains(strings.Join(sources, ""), snippet) {
					t.Errorf("%s: %s does not have\n%.200s", path, example, snippet)
				}
			case strings.HasPrefix(snippet, "package "):
				program = append(program, snippet)
			default:
				for _, err := range snippetErrors(snippet, imports) {
					t.Errorf("%s: %v, in\n%.200s", path, err, snippet)
				}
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
	texts := pages(t, "*.md", "*/*.md", "*/*/*.md")
	for path, text := range texts {
		for _, link := range localLink.FindAllStringSubmatch(anyFence.ReplaceAllString(text, ""), -1) {
			target, anchor := path, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which is not there", path, link[1])
			} else if anchor != "" && !slices.Contains(anchors(texts[target]), anchor) {
				t.Errorf("%s links to %s#%s, which is no heading there", path, link[1], anchor)
			}
		}
	}
}

// anchors returns the fragments that GitHub gives to a page's headings.
func anchors(page string) (all []string) {
	for _, h := range heading.FindAllStringSubmatch(anyFence.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
	}
	return all
}
