package badger_test

import (
	"context"
	"net/url"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/badger"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// modes maps each mode to its URL options.
var modes = map[string]string{"synced": "", "buffered": "?buffered=true"}

func dirURL(dir string) string {
	return "badger:" + (&url.URL{Path: filepath.ToSlash(dir)}).EscapedPath()
}

func harness(options string) conformance.Harness {
	return conformance.Harness{NewStore: func(tb testing.TB) conformance.Store {
		url := dirURL(tb.TempDir()) + options
		return conformance.Store{
			Open:    func(ctx context.Context) (driver.Driver, error) { return badger.Open(ctx, url) },
			Reopens: true,
		}
	}}
}

func TestConformance(t *testing.T) {
	for mode, options := range modes {
		t.Run(mode, func(t *testing.T) { conformance.Run(t, harness(options)) })
	}
}

func BenchmarkConformance(b *testing.B) {
	for mode, options := range modes {
		b.Run(mode, func(b *testing.B) { conformance.Benchmark(b, harness(options)) })
	}
}
