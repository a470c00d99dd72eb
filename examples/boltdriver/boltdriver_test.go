package boltdriver_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
	"go.uber.org/goleak"

	"example.com/boltdriver"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var harness = conformance.Harness{
	NewStore:   func(tb testing.TB) conformance.Store { return storeAt(newPath(tb)) },
	NewerStore: func(tb testing.TB) conformance.Store { return storeAt(fileToRefuse(tb, "oneq_format", "version", "3")) },
}

func TestConformance(t *testing.T) { conformance.Run(t, harness) }

func BenchmarkDriver(b *testing.B) { conformance.Benchmark(b, harness) }

func TestForeignFileIsRefusedUntouched(t *testing.T) {
	_, err := queue.Open(t.Context(), "bolt:"+fileToRefuse(t, "users", "1", "someone"))
	wantError(t, err, "another program")
}

func TestFileInUseIsRefused(t *testing.T) {
	url := "bolt:" + newPath(t)
	client, err := queue.Open(t.Context(), url)
	must(t, err)
	defer client.Close()
	_, err = queue.Open(t.Context(), url)
	wantError(t, err, "in use")
}

func TestBadURLIsInvalid(t *testing.T) {
	for _, url := range []string{"bolt:", "bolt:" + newPath(t) + "?sync=off"} {
		if _, err := queue.Open(t.Context(), url); !errors.Is(err, queue.ErrInvalid) {
			t.Errorf("Open(%q) gave %v, want ErrInvalid", url, err)
		}
	}
}

func TestDamagedRecordIsAnError(t *testing.T) {
	for _, bucket := range []string{"queued", "contents"} {
		path := newPath(t)
		client, err := queue.Open(t.Context(), "bolt:"+path)
		must(t, err)
		q, err := client.Create(t.Context(), "jobs")
		must(t, err)
		_, err = q.Send(t.Context(), queue.Outgoing{Body: []byte("hello")})
		must(t, errors.Join(err, client.Close()))

		edit(t, path, func(tx *bolt.Tx) error {
			b := tx.Bucket([]byte("queues")).Bucket([]byte("jobs")).Bucket([]byte(bucket))
			key, _ := b.Cursor().First()
			return b.Put(key, []byte("junk"))
		})

		client, err = queue.Open(t.Context(), "bolt:"+path)
		must(t, err)
		_, err = client.Queue("jobs").Read(t.Context(), queue.ReadOptions{})
		wantError(t, err, "damaged")
		must(t, client.Close())
	}
}

// edit changes a file without the driver.
func edit(tb testing.TB, path string, change func(*bolt.Tx) error) {
	db, err := bolt.Open(path, 0o600, nil)
	must(tb, err)
	must(tb, errors.Join(db.Update(change), db.Close()))
}

func newPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "queues.db") }

func storeAt(path string) conformance.Store {
	return conformance.Store{
		Open:    func(ctx context.Context) (driver.Driver, error) { return boltdriver.Open(ctx, "bolt:"+path) },
		Reopens: true,
	}
}

// fileToRefuse makes a bbolt file with one entry, and fails the test if it changes.
func fileToRefuse(tb testing.TB, bucket, key, value string) string {
	path := newPath(tb)
	edit(tb, path, func(tx *bolt.Tx) error {
		// With this bucket, nothing but the entry tells the file from a good one.
		_, err := tx.CreateBucket([]byte("queues"))
		must(tb, err)
		b, err := tx.CreateBucket([]byte(bucket))
		must(tb, err)
		return b.Put([]byte(key), []byte(value))
	})
	before, err := os.ReadFile(path)
	must(tb, err)
	tb.Cleanup(func() {
		if after, err := os.ReadFile(path); err != nil || !bytes.Equal(before, after) {
			tb.Errorf("the refused file was changed (error of reading it: %v)", err)
		}
	})
	return path
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one that says %q", err, text)
	}
}
