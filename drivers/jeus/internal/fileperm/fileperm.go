// Package fileperm checks the permissions of a SQLite database's files.
package fileperm

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/oneq-go/queue/internal/store/doctor"
)

// Examine checks the permissions of the files that SQLite writes. It must not open
// them, because closing a file drops all of the process's POSIX locks on that file.
func Examine(database string) (found []doctor.Finding) {
	for _, path := range []string{filepath.Dir(database), database, database + "-wal", database + "-shm"} {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			// The -wal and -shm files exist only while the database is open.
		case !writable(path, info):
			found = append(found, doctor.Finding{
				Severity: doctor.Problem, Area: doctor.Privileges,
				Detail: fmt.Sprintf("%q is not writable by this user, and SQLite needs that to send, read or settle", path),
				Remedy: fmt.Sprintf("make this user its owner with chown, and run chmod u+w %q", path),
			})
		case writableByAll(info):
			found = append(found, doctor.Finding{
				Severity: doctor.Warning, Area: doctor.Privileges,
				Detail: fmt.Sprintf("every user of this machine can write %q, and so change or remove messages", path),
				Remedy: fmt.Sprintf("chmod o-w %q", path),
			})
		}
	}
	return found
}
