package sqlite_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/testing/smalldisk"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestACommandThatOnlyLooksCreatesNoDatabase(t *testing.T) {
	t.Parallel()
	dir, looking := t.TempDir(), opening.ExistingOnly(t.Context())
	missing, empty := filepath.Join(dir, "missing.db"), filepath.Join(dir, "empty.db")
	ok(t, os.WriteFile(empty, nil, 0o600))
	for _, path := range []string{missing, empty} {
		if _, err := queue.Open(looking, "sqlite:"+path); !errors.Is(err, opening.ErrNoStore) || !strings.Contains(err.Error(), path) {
			t.Errorf("Open = %v, want ErrNoStore with the path %s", err, path)
		}
	}
	if files := must(os.ReadDir(dir))(t); len(files) != 1 || must(os.Stat(empty))(t).Size() != 0 {
		t.Errorf("the directory has %v, or the empty file changed", files)
	}
	storetest.Open(t, "sqlite:"+missing)
	ok(t, must(queue.Open(looking, "sqlite:"+missing))(t).Close())
}

func TestAServersURLMakesNoFileAndShowsNoPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, url := range []string{
		"sqlite:user:hunter2@host", "sqlite:user:hunter2@host/db", "sqlite:user:hunter2@host:5432/db?prefix=a",
		"sqlite:user:hunter2/hunter2@host/db", "sqlite:user:hunter2?hunter2=@host", "sqlite://user:hunter2@host/db", "jeus+sqlite:user:hunter2@tcp(host)/db",
	} {
		c, err := queue.Open(t.Context(), url)
		if err == nil {
			c.Close()
		}
		if !errors.Is(err, queue.ErrInvalid) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("Open(%q) = %v, want ErrInvalid without the password", url, err)
		}
	}
	if files := must(os.ReadDir("."))(t); len(files) > 0 {
		t.Errorf("the refused URLs made %v", files)
	}
}

func TestAPathMayHaveAColonAndAnAtSign(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, path := range []string{"me@home.db", "12:30.db", "me@12:30.db", "./a:b@c.db", filepath.Join(dir, "d:e@f.db")} {
		storetest.Open(t, "sqlite:"+path)
		must(os.Stat(path))(t)
	}
	// An earlier release may have made a file of such a name.
	storetest.Open(t, "sqlite:a:b@c.db")
}

func TestASmallDatabaseOnALargeDiskLeavesOneFile(t *testing.T) {
	onDisk(t, 2048*mib, func(disk *smalldisk.Disk, path string) {
		c := storetest.Open(t, "sqlite:"+path)
		must(must(c.Create(t.Context(), "jobs"))(t).Send(t.Context(), queue.Outgoing{}))(t)
		ok(t, c.Close())
		if files := must(os.ReadDir(disk.Dir))(t); len(files) != 1 {
			t.Errorf("the directory has %v", files)
		}
	})
}
