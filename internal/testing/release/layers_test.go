package release

import (
	"slices"
	"strings"
	"testing"
)

// layers says which of the module's packages each may import directly. A pattern that ends
// in /... matches a folder and all below it, and the first row that matches a package applies.
var layers = []struct {
	packages string
	imports  []string
}{
	{"driver", nil},
	{"internal/backoff", nil},
	{"internal/hostcheck", nil},
	{"internal/limits", []string{"driver"}},
	{"internal/lru", nil},
	{"internal/throttle", nil},
	{"internal/wait", nil},

	{"internal/engine/batch", base},
	{"internal/engine/rate", base},
	{"internal/engine/reserved", base},
	{"internal/engine/schedule", base},
	{"internal/engine/selector", base},
	{"internal/engine/settings", with(base, "internal/engine/rate")},
	{"internal/engine/waitlist", base},
	{"internal/engine", with(engineParts, "internal/engine/selector", "internal/engine/waitlist")},
	{"internal/engine/deadletter", with(engineParts, "internal/engine")},
	{"internal/engine/...", with(engineParts, "internal/engine", "internal/engine/deadletter")},
	{"", with(base, "internal/engine/...")},

	{"internal/store/...", with(base, "internal/store/...")},
	// TestImportsPointOneWay keeps one driver from importing another.
	{"drivers/...", with(base, "internal/store/...", "drivers/...")},

	{"conformance", with(base, "")},
	{"queueotel", with(base, "")},
	{"internal/sqsname", with(base, "")},
	{"dashboard", with(base, "", "internal/hostcheck", "internal/sqsname")},
	{"sqsapi", with(base, "", "internal/hostcheck", "internal/sqsname")},
	{"internal/cli/...", with(base, "", "dashboard", "sqsapi", "internal/hostcheck", "internal/sqsname", "internal/cli/...", "drivers/memory", "internal/store/doctor", "internal/store/migrate", "internal/store/opening", "internal/store/urlopt")},
	{"cmd/...", []string{"internal/cli", "drivers/all"}},
	{"examples/...", []string{"", "driver", "drivers/...", "queueotel"}},
	{"internal/testing/...", with(base, "", "drivers/...", "internal/store/...", "internal/testing/...")},
}

// base is what every layer may import.
var base = []string{"driver", "internal/backoff", "internal/limits", "internal/lru", "internal/throttle", "internal/wait"}

// engineParts is base, and the parts of the core that stand alone and that all the core may import.
var engineParts = with(base, "internal/engine/batch", "internal/engine/rate", "internal/engine/reserved", "internal/engine/schedule", "internal/engine/settings")

func with(patterns []string, more ...string) []string { return slices.Concat(patterns, more) }

func matches(pattern, path string) bool {
	folder, below := strings.CutSuffix(pattern, "/...")
	return path == folder || below && strings.HasPrefix(path, folder+"/")
}

// mayImport reports whether the package has a layer, and whether that may import the other.
func mayImport(path, other string) (known, allowed bool) {
	for _, layer := range layers {
		if matches(layer.packages, path) {
			return true, slices.ContainsFunc(layer.imports, func(pattern string) bool { return matches(pattern, other) })
		}
	}
	return false, false
}

func TestEachPackageImportsOnlyTheLayersBelowIt(t *testing.T) {
	all, checked := packages(t), 0
	for _, p := range all {
		if !p.ours() {
			continue
		}
		if known, _ := mayImport(p.short(), ""); !known {
			t.Errorf("%s is in no layer: give it a row", p.ImportPath)
			continue
		}
		for _, path := range p.Imports {
			if dep := all[path]; dep.ours() {
				checked++
				if _, allowed := mayImport(p.short(), dep.short()); !allowed {
					t.Errorf("%s imports %s", p.ImportPath, path)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("go list gave no imports")
	}
}

func TestTheLayersForbidImportsThatPointUpOrAcross(t *testing.T) {
	for _, pair := range [][2]string{
		{"driver", "internal/limits"},
		{"internal/engine", ""},
		{"internal/engine", "internal/engine/consumer"},
		{"internal/engine/batch", "internal/engine"},
		{"internal/engine/consumer", "internal/store/sqldb"},
		{"", "drivers/memory"},
		{"internal/store/poll", "internal/engine"},
		{"internal/store/sqldb", "drivers/mysql"},
		{"drivers/postgres", "internal/engine/batch"},
		{"drivers/postgres", "internal/testing/testserver"},
		{"internal/cli", "internal/engine"},
	} {
		if _, allowed := mayImport(pair[0], pair[1]); allowed {
			t.Errorf("%q may import %q", pair[0], pair[1])
		}
	}
}
