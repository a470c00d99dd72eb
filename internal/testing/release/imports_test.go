package release

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAProgramLinksOnlyTheStoresThatItNames(t *testing.T) {
	const (
		pgx, mysql, sqlite = "github.com/jackc/pgx", "github.com/go-sql-driver/mysql", "modernc.org/sqlite"
		datastore, badger  = "github.com/ipfs/go-datastore", "github.com/dgraph-io/badger"
		mongo              = "go.mongodb.org/mongo-driver"
	)
	heavy := []string{pgx, mysql, sqlite, datastore, badger, mongo, "github.com/testcontainers", "github.com/spf13/cobra", "github.com/prometheus", "go.uber.org/goleak"}
	links := map[string][]string{
		"drivers/all":              {pgx, mysql, sqlite, datastore, badger, mongo},
		"drivers/mongodb":          {mongo},
		"drivers/postgres":         {pgx},
		"drivers/mysql":            {mysql},
		"drivers/datastore":        {datastore},
		"drivers/datastore/badger": {datastore, badger},
		"drivers/jeus/postgres":    {pgx},
		"drivers/jeus/mysql":       {mysql},
		"drivers/jeus/sqlite":      {sqlite},
	}
	for _, p := range packages(t) {
		if !p.public() {
			continue
		}
		got := slices.DeleteFunc(slices.Clone(heavy), func(lib string) bool {
			return !slices.ContainsFunc(p.Deps, func(dep string) bool { return strings.HasPrefix(dep, lib) })
		})
		if !slices.Equal(got, links[p.short()]) {
			t.Errorf("%s links %v, want %v", p.ImportPath, got, links[p.short()])
		}
	}
}

func TestTheCoreNeedsOnlyTheStandardLibraryAndACronParser(t *testing.T) {
	all := packages(t)
	for _, path := range []string{module, module + "/driver", module + "/drivers/memory"} {
		if len(all[path].Deps) == 0 {
			t.Errorf("go list knows nothing of %s", path)
		}
		for _, dep := range all[path].Deps {
			if isCron := path == module && dep == "github.com/netresearch/go-cron"; !isCron && !all[dep].Standard && !all[dep].ours() {
				t.Errorf("%s imports %s", path, dep)
			}
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	// family is the driver that a package belongs to, if any.
	family := func(p listed) string {
		if rest, isDriver := strings.CutPrefix(p.ImportPath, module+"/drivers/"); isDriver {
			return strings.Split(rest, "/")[0]
		}
		return ""
	}
	all := packages(t)
	for _, p := range all {
		if !p.public() || family(p) == "all" {
			continue
		}
		for _, dep := range p.Deps {
			if other := family(all[dep]); other != "" && other != family(p) || dep == module && family(p) != "" {
				t.Errorf("%s imports %s", p.ImportPath, dep)
			}
		}
	}
}

// A module with a replace directive cannot be installed with go install.
func TestTheModuleHasNoReplaceDirective(t *testing.T) {
	mod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	ok(t, err)
	if strings.Contains(string(mod), "\nreplace") {
		t.Error("go.mod has a replace directive")
	}
}
