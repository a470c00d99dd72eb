package badger_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestStoreStaysInItsDirectoryWhenItsNameLeadsElsewhere(t *testing.T) {
	for name, prepare := range map[string]func(t *testing.T, first, second string) (url string, redirect func()){
		"working directory": func(t *testing.T, first, second string) (string, func()) {
			t.Chdir(first)
			return "badger:data", func() { t.Chdir(second) }
		},
		"symbolic link": func(t *testing.T, first, second string) (string, func()) {
			link := filepath.Join(t.TempDir(), "current")
			ok(t, os.Symlink(first, link))
			return dirURL(filepath.Join(link, "data")), func() { ok(t, errors.Join(os.Remove(link), os.Symlink(second, link))) }
		},
		"parent of a linked working directory": func(t *testing.T, first, second string) (string, func()) {
			link := filepath.Join(second, "link")
			ok(t, errors.Join(os.Mkdir(filepath.Join(first, "bin"), 0o700), os.Symlink(filepath.Join(first, "bin"), link)))
			t.Chdir(link)
			return "badger:../data", func() { t.Chdir(second) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := t.TempDir(), t.TempDir()
			other := filepath.Join(second, "data")
			ok(t, os.Mkdir(other, 0o700))
			url, redirect := prepare(t, first, second)
			c := storetest.Must(queue.Open(t.Context(), url))(t)
			q := storetest.Must(c.Create(t.Context(), "jobs"))(t)
			redirect()
			// Each body is written twice, to the log and to a segment, so these
			// messages overflow the first value log file of 32 MiB.
			const messages = 20
			fill(t, q, messages, 1<<20)
			ok(t, c.Close())
			storetest.Must(os.Stat(filepath.Join(first, "data", "000002.vlog")))(t)
			if files := storetest.Must(os.ReadDir(other))(t); len(files) > 0 {
				t.Fatalf("the other directory got %v", files)
			}
			drain(t, storetest.Open(t, dirURL(filepath.Join(first, "data"))).Queue("jobs"), messages, 10)
		})
	}
}

func TestOpeningOnlyToInspectCreatesNothing(t *testing.T) {
	ctx, empty := opening.ExistingOnly(t.Context()), t.TempDir()
	for _, dir := range []string{empty, filepath.Join(empty, "a", "b")} {
		_, err := queue.Open(ctx, dirURL(dir))
		refused(t, err, filepath.Base(dir))
		if files := storetest.Must(os.ReadDir(empty))(t); !errors.Is(err, opening.ErrNoStore) || len(files) > 0 {
			t.Fatalf("Open gave %v, and made %v", err, files)
		}
	}
	c, _ := open(t, dirURL(empty))
	ok(t, c.Close())
	ok(t, storetest.Must(queue.Open(ctx, dirURL(empty)))(t).Close())
}
