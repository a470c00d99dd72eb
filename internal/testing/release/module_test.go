package release

import (
	"bytes"
	"encoding/json"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

const (
	module = "github.com/oneq-go/queue"
	root   = "../../.."
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(mongocluster.Main(testserver.Main(m))) }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns a command's standard output.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, &stderr)
	}
	return string(out)
}

// listed is a package as go list describes it.
type listed struct {
	ImportPath, Name, Dir, Export string
	Standard                      bool
	GoFiles, Imports, Deps        []string
}

// short is the import path within the module.
func (p listed) short() string {
	return strings.TrimPrefix(strings.TrimPrefix(p.ImportPath, module), "/")
}

func (p listed) ours() bool { return strings.HasPrefix(p.ImportPath, module) }

func (p listed) public() bool {
	return p.ours() && p.Name != "main" && !strings.Contains(p.ImportPath, "/internal") && !strings.HasPrefix(p.short(), "examples")
}

// packages returns the module's packages and all that they import, by import path.
func packages(t *testing.T, flags ...string) map[string]listed {
	t.Helper()
	command := append([]string{"go", "list", "-deps", "-json=ImportPath,Name,Dir,Export,Standard,GoFiles,Imports,Deps"}, flags...)
	all := map[string]listed{}
	for dec := json.NewDecoder(strings.NewReader(run(t, root, nil, append(command, "./...")...))); dec.More(); {
		var p listed
		ok(t, dec.Decode(&p))
		all[p.ImportPath] = p
	}
	return all
}

// compiled returns the packages with an importer of their types.
func compiled(t *testing.T) (map[string]listed, types.Importer) {
	t.Helper()
	all := packages(t, "-export", "testing/synctest") // Only tests, and a page of the docs, import that.
	return all, importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(all[path].Export)
	})
}
