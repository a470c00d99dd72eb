package badger_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	badgerdb "github.com/dgraph-io/badger/v4"
	ds "github.com/ipfs/go-datastore"
	dsqueue "github.com/ipfs/go-dsqueue"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/badger"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestBadURLIsRefusedBeforeTheDirectoryIsMade(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	for url, cause := range map[string]string{
		"badger:":                                          "needs a directory",
		"badger://host/data":                               "names a host",
		dirURL(dir) + "?bufered=true":                      "bufered",
		dirURL(dir) + "?buffered=perhaps":                  "true or false",
		dirURL(dir) + "?close_timeout=10s":                 "need buffered=true",
		dirURL(dir) + "?buffered=true&buffer_size=-1":      "buffer_size must not be negative",
		dirURL(dir) + "?buffered=true&dedup_cache_size=-1": "dedup_cache_size must not be negative",
		dirURL(dir) + "?buffered=true&close_timeout=-1s":   "close_timeout must not be negative",
		dirURL(dir) + "?buffered=true&idle_write_time=1s":  "more than 1s",
	} {
		_, err := driver.Open(t.Context(), url)
		refused(t, err, cause)
		if _, statErr := os.Stat(dir); !errors.Is(err, driver.ErrInvalid) || statErr == nil {
			t.Fatalf("%s: the error is %v, and Stat of the directory gives %v", url, err, statErr)
		}
	}
}

func TestURLOptionsReachTheDriver(t *testing.T) {
	dir := t.TempDir()
	c, q := open(t, dirURL(dir)+"?prefix=/mine&buffered=true&buffer_size=0&idle_write_time=0&close_timeout=0&dedup_cache_size=8")
	fill(t, q, 5, 1)
	ok(t, c.Close())
	for options, want := range map[string]int64{"?prefix=/mine": 1, "": 0} {
		c, q := open(t, dirURL(dir)+options)
		m, err := q.Metrics(t.Context())
		ok(t, errors.Join(err, c.Close()))
		if m.Length != want {
			t.Fatalf("with %q the queue has %d messages, want %d", options, m.Length, want)
		}
	}
}

// listing describes each file of a directory.
func listing(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	ok(t, filepath.WalkDir(dir, func(path string, f fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := f.Info()
		if err == nil {
			files[path] = fmt.Sprint(info.Size(), info.Mode(), info.ModTime())
		}
		return err
	}))
	return files
}

func foreignDatabase(t *testing.T, dir string) {
	db, err := badgerdb.Open(badgerdb.DefaultOptions(dir).WithLogger(nil).WithMemTableSize(8 << 20).WithBlockCacheSize(1 << 20))
	ok(t, err)
	ok(t, db.Update(func(txn *badgerdb.Txn) error { return txn.Set([]byte("/theirs"), []byte("kept")) }))
	ok(t, db.Close())
}

func TestUnusableDirectoryGetsAClearErrorAndIsLeftAsItWas(t *testing.T) {
	file := func(name string) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			ok(t, os.Mkdir(dir, 0o700))
			ok(t, os.WriteFile(filepath.Join(dir, name), []byte("lib/Module.pm"), 0o600))
		}
	}
	cases := map[string]func(t *testing.T, dir string){
		"it is a file":                      func(t *testing.T, dir string) { ok(t, os.WriteFile(dir, []byte("x"), 0o600)) },
		"it holds other files":              file("notes.txt"),
		"name a new or empty directory":     file("MANIFEST"),
		"another program's Badger database": foreignDatabase,
		"another process or client has it open": func(t *testing.T, dir string) {
			c, _ := open(t, dirURL(dir))
			t.Cleanup(func() { ok(t, c.Close()) })
		},
	}
	if runtime.GOOS != "windows" {
		cases["it is read-only"] = func(t *testing.T, dir string) {
			c, _ := open(t, dirURL(dir))
			ok(t, c.Close())
			ok(t, os.Chmod(dir, 0o500))
			t.Cleanup(func() { ok(t, os.Chmod(dir, 0o700)) })
		}
	}
	for cause, prepare := range cases {
		t.Run(cause, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "data")
			prepare(t, dir)
			before := listing(t, dir)
			_, err := badger.Open(t.Context(), dirURL(dir))
			refused(t, err, cause)
			foreign := slices.Contains([]string{"it holds other files", "name a new or empty directory", "another program's Badger database"}, cause)
			if errors.Is(err, driver.ErrFormat) != foreign || foreign && errors.Is(err, driver.ErrInvalid) {
				t.Fatalf("the error is of the wrong kind: %v", err)
			}
			if after := listing(t, dir); !maps.Equal(before, after) {
				t.Fatalf("the directory went from %v to %v", before, after)
			}
		})
	}
}

func TestPrefixSharesAnotherProgramsDatabase(t *testing.T) {
	dir := t.TempDir()
	foreignDatabase(t, dir)
	c, q := open(t, dirURL(dir)+"?prefix=/oneq")
	fill(t, q, 1, 1)
	ok(t, c.Close())

	s, err := badger.NewStore(dir)
	ok(t, err)
	defer s.Close()
	if value, err := s.Get(t.Context(), ds.NewKey("theirs")); string(value) != "kept" {
		t.Fatalf("the other program's key gives %q and %v", value, err)
	}
}

func TestOpensAfterAKillLeftEmptyLogFiles(t *testing.T) {
	dir := t.TempDir()
	c, q := open(t, dirURL(dir))
	fill(t, q, 1, 1)
	ok(t, c.Close())
	for _, name := range []string{"00007.mem", "000007.vlog"} {
		ok(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	c, q = open(t, dirURL(dir))
	defer c.Close()
	drain(t, q, 1, 1)
}

func TestPrintsNothing(t *testing.T) {
	const variable = "ONEQ_TEST_SILENT_DIR"
	if dir := os.Getenv(variable); dir != "" {
		for range 2 {
			c, q := open(t, dirURL(dir))
			fill(t, q, 3, 100<<10)
			drain(t, q, 2, 1)
			ok(t, c.Close())
		}
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestPrintsNothing$")
	child.Env = append(os.Environ(), variable+"="+t.TempDir())
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	ok(t, err)
	defer stderr.Close()
	child.Stderr = stderr
	ok(t, child.Run())
	if text, err := os.ReadFile(stderr.Name()); len(text) > 0 || err != nil {
		t.Fatalf("standard error has %q, %v", text, err)
	}
}

func TestShortLivedProcessesDoNotPileUpTables(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for range 30 {
		c, q := open(t, dirURL(dir))
		fill(t, q, 1, 1)
		ok(t, c.Close())
	}
	if tables, err := filepath.Glob(filepath.Join(dir, "*.sst")); len(tables) > 12 || err != nil {
		t.Fatalf("%d tables, %v", len(tables), err)
	}
	c, q := open(t, dirURL(dir))
	defer c.Close()
	drain(t, q, 30, 30)
}

func TestDiskUseLevelsOffBehindAnOldMessage(t *testing.T) {
	t.Parallel()
	const rounds, messages, size = 5, 600, 64 << 10
	for mode, options := range modes {
		t.Run(mode, func(t *testing.T) {
			dir := t.TempDir()
			c, q := open(t, dirURL(dir)+options)
			_, err := q.Send(t.Context(), queue.Outgoing{Body: []byte("old"), Priority: queue.Lowest})
			ok(t, err)
			for range rounds {
				fill(t, q, messages, size)
				ok(t, c.Flush(t.Context()))
				drain(t, q, messages, 100)
			}
			ok(t, c.Close())
			// Three value log files, against the 190 MiB and more that were written.
			if used := diskBytes(t, dir); used > 3*40<<20 {
				t.Fatalf("%d MiB are still in use", used>>20)
			}
			c, q = open(t, dirURL(dir))
			defer c.Close()
			drain(t, q, 1, 1)
		})
	}
}

func TestImportsDSQueueFromBadgerIntoAURL(t *testing.T) {
	src := newStore(t)
	old := dsqueue.New(src, "old", dsqueue.WithCloseTimeout(0))
	const n = 5000
	for i := range n {
		ok(t, old.Put(fmt.Append(nil, i)))
	}
	ok(t, old.Close())

	d, err := badger.Open(t.Context(), dirURL(t.TempDir()))
	ok(t, err)
	c := queue.New(d)
	defer c.Close()
	_, err = datastore.ImportDSQueue(t.Context(), d, "jobs", src, "old")
	ok(t, err)
	msgs, err := c.Queue("jobs").Read(t.Context(), queue.ReadOptions{Max: 2 * n})
	if err != nil || len(msgs) != n {
		t.Fatalf("Read gives %d messages and %v", len(msgs), err)
	}
	for i, m := range msgs {
		if string(m.Body) != fmt.Sprint(i) {
			t.Fatalf("message %d is %q", i, m.Body)
		}
	}
}

func TestTheDedupCacheDropsNoMessageThatIsMovedOrResent(t *testing.T) {
	ctx := t.Context()
	from, to := storetest.Open(t, dirURL(t.TempDir())), storetest.Open(t, dirURL(t.TempDir())+"?buffered=true&dedup_cache_size=8")
	same := queue.Outgoing{Body: []byte("same")}
	storetest.Must(storetest.Must(from.Create(ctx, "q"))(t).SendBatch(ctx, []queue.Outgoing{same, same}))(t)
	storetest.Must(from.Move(ctx, to, queue.MoveOptions{}))(t)
	q := to.Queue("q")
	id := storetest.Must(q.Send(ctx, same))(t)
	for _, m := range storetest.Must(q.Read(ctx, queue.ReadOptions{Max: 10}))(t) {
		storetest.OK(t, q.Archive(ctx, m.Receipt))
	}
	storetest.Must(q.Resend(ctx, id))(t)
	if m := storetest.Must(q.Metrics(ctx))(t); m.Total != 4 || m.Length != 1 {
		t.Errorf("%d messages were stored and %d are queued, want 4 and 1", m.Total, m.Length)
	}
}
