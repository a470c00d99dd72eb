package release

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A program's go.sum also has what the tests of its imports need, so one import
// in a test or a test helper adds modules to every user's.
func TestAProgramGetsFewModules(t *testing.T) {
	for pkg, limit := range map[string]int{
		"drivers/memory":           4,
		"drivers/postgres":         25,
		"drivers/mysql":            25,
		"drivers/jeus/postgres":    32,
		"drivers/jeus/mysql":       25,
		"drivers/jeus/sqlite":      38,
		"drivers/datastore":        25,
		"drivers/datastore/badger": 38,
		"drivers/mongodb":          30,
		"drivers/all":              80,
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			modules := modulesOfProgram(t, module, module+"/"+pkg)
			t.Logf("%d modules: %s", len(modules), strings.Join(modules, " "))
			if len(modules) > limit {
				t.Errorf("the program's go.sum has %d modules, want at most %d", len(modules), limit)
			}
			if want := pkg == "drivers/mongodb" || pkg == "drivers/all"; slices.Contains(modules, "go.mongodb.org/mongo-driver/v2") != want {
				t.Errorf("whether the program's go.sum has MongoDB's client is %v, want %v", !want, want)
			}
			if slices.ContainsFunc(modules, func(m string) bool { return strings.HasPrefix(m, "github.com/testcontainers/") }) {
				t.Error("the program's go.sum has testcontainers, which only internal/testing/testserver/container may import")
			}
		})
	}
}

// modulesOfProgram returns the modules that go mod tidy leaves in the go.sum of
// a program with these imports.
func modulesOfProgram(t *testing.T, imports ...string) []string {
	t.Helper()
	checkout, err := filepath.Abs(root)
	ok(t, err)
	// Starting from our own sums spares a query to the checksum database for each.
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	ok(t, err)
	source := "package main\n"
	for _, path := range imports {
		source += fmt.Sprintf("import _ %q\n", path)
	}
	dir := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(source+"func main() {}\n"), 0o644))
	ok(t, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o644))
	env := []string{"GOWORK=off"}
	run(t, dir, env, "go", "mod", "init", "example.com/program")
	run(t, dir, env, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	run(t, dir, env, "go", "mod", "tidy")

	sums, err = os.ReadFile(filepath.Join(dir, "go.sum"))
	ok(t, err)
	// A module that is replaced by a directory has no sum, but a user's copy does.
	modules := map[string]bool{module: true}
	for line := range strings.Lines(string(sums)) {
		path, _, _ := strings.Cut(line, " ")
		modules[path] = true
	}
	return slices.Sorted(maps.Keys(modules))
}
