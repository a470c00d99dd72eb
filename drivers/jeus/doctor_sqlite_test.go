package jeus

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/testing/smalldisk"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

const mib = 1 << 20

// sqliteStore returns a store with the queue "q", on a pool with the DSN's options.
func sqliteStore(t *testing.T, path, options string) *store {
	t.Helper()
	db := storetest.Must(sql.Open("sqlite", path+"?"+options))(t)
	t.Cleanup(func() { db.Close() })
	d := storetest.Must(New(t.Context(), db, Options{Dialect: SQLite, Logger: new(storetest.Log).Logger()}))(t)
	t.Cleanup(func() { d.Close() })
	storetest.Must(d.Create(t.Context(), driver.CreateRequest{Queue: "q"}))(t)
	return d.(*store)
}

// wantSQLiteFinding wants one finding that is not OK, with the text in its remedy.
// With the severity OK it wants none.
func wantSQLiteFinding(t *testing.T, s *store, severity doctor.Severity, remedy string) {
	t.Helper()
	all := storetest.Must(s.examineSQLite(t.Context()))(t)
	bad := slices.DeleteFunc(slices.Clone(all), func(f doctor.Finding) bool { return f.Severity == doctor.OK })
	if severity == doctor.OK && len(bad) == 0 && len(all) == 3 {
		return
	}
	if len(bad) != 1 || bad[0].Severity != severity || !strings.Contains(bad[0].Remedy, remedy) {
		t.Errorf("the findings are %+v, want a %s with the remedy %q", all, severity, remedy)
	}
}

func TestSQLiteDoctorNamesRiskySettings(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "queues.db")
	wantSQLiteFinding(t, sqliteStore(t, path, "_pragma=synchronous(FULL)"), doctor.OK, "")
	wantSQLiteFinding(t, sqliteStore(t, path, "_pragma=synchronous(NORMAL)"), doctor.Warning, "synchronous(FULL)")
	wantSQLiteFinding(t, sqliteStore(t, path, "_pragma=synchronous(OFF)"), doctor.Warning, "synchronous(FULL)")
	wantSQLiteFinding(t, sqliteStore(t, path, "_pragma=wal_autocheckpoint(0)"), doctor.Warning, "remove wal_autocheckpoint")
	wantSQLiteFinding(t, sqliteStore(t, path, "_pragma=query_only(1)"), doctor.Problem, "remove query_only")
	wantSQLiteFinding(t, sqliteStore(t, path, "_pragma=max_page_count(20)"), doctor.Problem, "raise max_page_count")
	wantSQLiteFinding(t, sqliteStore(t, path, "_pragma=max_page_count(20000)"), doctor.OK, "")
}

func TestSQLiteDoctorNamesWrongPermissions(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "queues.db")
	s := sqliteStore(t, path, "")
	for _, file := range []string{filepath.Dir(path), path, path + "-wal", path + "-shm"} {
		mode := storetest.Must(os.Stat(file))(t).Mode().Perm()
		storetest.OK(t, os.Chmod(file, mode&^0o222))
		wantSQLiteFinding(t, s, doctor.Problem, "chmod u+w")
		storetest.OK(t, os.Chmod(file, mode|0o002))
		wantSQLiteFinding(t, s, doctor.Warning, "chmod o-w")
		storetest.OK(t, os.Chmod(file, mode))
		wantSQLiteFinding(t, s, doctor.OK, "")
	}
}

func TestSQLiteDoctorFollowsTheDisk(t *testing.T) {
	t.Parallel()
	smalldisk.Run(t, 32*mib, func(disk *smalldisk.Disk) {
		ctx, s := t.Context(), sqliteStore(t, filepath.Join(disk.Dir, "queues.db"), "")
		send := func() error {
			_, err := s.Send(ctx, driver.SendRequest{Queue: "q", Messages: []driver.Outgoing{{Body: make([]byte, mib/4)}}})
			return err
		}
		wantSQLiteFinding(t, s, doctor.OK, "")
		for range 76 {
			storetest.OK(t, send())
		}
		wantSQLiteFinding(t, s, doctor.Warning, "purge messages")
		for send() == nil {
			continue
		}
		wantSQLiteFinding(t, s, doctor.Problem, "purge messages")
		storetest.Must(s.Purge(ctx, driver.PurgeRequest{Queue: "q"}))(t)
		wantSQLiteFinding(t, s, doctor.OK, "")

		for _, err := s.db.ExecContext(ctx, `CREATE TABLE other (data BLOB)`); err == nil; {
			_, err = s.db.ExecContext(ctx, `INSERT INTO other VALUES (zeroblob(100000))`)
		}
		wantSQLiteFinding(t, s, doctor.Problem, "free at least")
		disk.Resize(160 * mib)
		wantSQLiteFinding(t, s, doctor.OK, "")
	})
}
