package diskreserve

import (
	"fmt"

	"github.com/oneq-go/queue/internal/store/doctor"
)

// checkpointRemedy is the remedy when the checkpoint does not fit.
func (u Usage) checkpointRemedy() string {
	return fmt.Sprintf("free at least %s on that disk, or stop every client and move the file with its -wal file to a larger one", inMiB(mib-min(0, u.spare())))
}

// Findings returns the doctor's findings about disk space.
func (u Usage) Findings() (found []doctor.Finding) {
	add := func(severity doctor.Severity, detail, remedy string) {
		found = append(found, doctor.Finding{Severity: severity, Area: doctor.Disk, Detail: detail, Remedy: remedy})
	}
	// Judge the space as if the WAL were empty, because a Send empties the WAL before it
	// fails.
	emptied := u
	emptied.free, emptied.wal = u.free+u.wal, 0
	switch {
	case u.spare()+u.reserveFile < 0:
		add(doctor.Problem, fmt.Sprintf("the disk of %q is too full for SQLite's checkpoint, so nothing can be written", u.path), u.checkpointRemedy())
	case u.pageShortfall(mib/16) > 0:
		add(doctor.Problem, fmt.Sprintf("the database is close to its max_page_count of %s, so new messages are refused; %s", inMiB(u.limit), drainingStillWorks),
			remedyFreeMessages+", or raise max_page_count")
	case emptied.CheckRows(mib, false) != nil && emptied.pageShortfall(mib) <= 0:
		add(doctor.Problem, fmt.Sprintf("the disk of %q is nearly full, so new messages are refused; %s", u.path, drainingStillWorks), remedyFreeMessages+", or free disk space")
	case u.reserveShortfall(u.reserve()) > 0:
		add(doctor.Warning, fmt.Sprintf("the disk of %q has room for only %s more of messages", u.path, inMiB(-emptied.reserveShortfall(0))), remedyFreeMessages+", or free disk space")
	}
	// One large transaction can leave a WAL of a little over 64 MiB, so warn only well
	// above that.
	if u.wal > 2*maxReserve {
		add(doctor.Warning, fmt.Sprintf("the -wal file has grown to %s", inMiB(u.wal)), "end any long transaction on the database, and run PRAGMA wal_checkpoint(TRUNCATE)")
	}
	if u.free == unknownFree {
		add(doctor.Warning, "the file system does not report its free space, so no reserve is kept for draining", "keep the database on a local disk")
	}
	return doctor.OrOK(found, doctor.Disk, fmt.Sprintf("the disk has %s free, and the database has %s of free pages", inMiB(u.free), inMiB(u.freePages)))
}

// CheckpointError explains that a checkpoint does not fit the disk, with the remedy.
func (u Usage) CheckpointError() error {
	return fmt.Errorf("SQLite cannot copy its -wal file into %q: %s", u.path, u.checkpointRemedy())
}
