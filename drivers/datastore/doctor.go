package datastore

import (
	"context"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// CheckHealth reads the head. If the last write failed, it also rewrites the head, to find
// out whether the store accepts writes again.
func (e *engine) CheckHealth(ctx context.Context, _ driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	_, err := e.get(ctx, e.keys.Record(format.KindHead, 0).Key)
	if err == nil && e.disk != nil {
		err = e.disk.CheckHealth(ctx)
	}
	if err == nil && e.writeFailed.Load() {
		err = e.updateHead(ctx, func() (*headEdit, error) { return &headEdit{}, nil })
	}
	return driver.CheckHealthResult{}, err
}

// Examine implements [doctor.Examiner].
func (e *engine) Examine(ctx context.Context) ([]doctor.Finding, error) {
	var settings, schema []doctor.Finding
	if e.Buffered {
		settings = append(settings, doctor.Finding{
			Severity: doctor.Warning, Area: doctor.Settings,
			Detail: "in buffered mode a crash loses recent sends, and recently deleted messages come again",
			Remedy: "remove buffered=true from the URL",
		})
	}
	findings := doctor.OrOK(settings, doctor.Settings, "every change is synced before its call returns")

	corrupt := e.keys.Root.ChildString(string(format.KindCorrupt))
	copies, err := listKeys(ctx, e.store, corrupt)
	if err != nil {
		return findings, fmt.Errorf("list the copies of corrupt records: %w", err)
	}
	if len(copies) > 0 {
		schema = append(schema, doctor.Finding{
			Severity: doctor.Warning, Area: doctor.Schema,
			Detail: fmt.Sprintf("the store holds copies of corrupt records (%d), so messages may have been lost or repeated", len(copies)),
			Remedy: fmt.Sprintf("check the disk, then delete the keys under %q through go-datastore", corrupt),
		})
	}
	findings = append(findings, doctor.OrOK(schema, doctor.Schema, "no corrupt record has been found")...)
	if e.disk != nil {
		findings = append(findings, e.examineDisk(ctx))
	}
	return findings, nil
}

func (e *engine) examineDisk(ctx context.Context) doctor.Finding {
	err, space := e.disk.CheckHealth(ctx), e.diskSpace()
	f := doctor.Finding{Severity: doctor.Problem, Area: doctor.Disk, Remedy: "consume messages, run oneq purge QUEUE, or free space on the disk"}
	switch {
	case errors.Is(err, diskstore.ErrFull):
		f.Detail, f.Remedy = fmt.Sprintf("the disk is too full to drain the queues: %v", err), "free space on the disk"
	case err != nil:
		f.Detail, f.Remedy = fmt.Sprintf("the store cannot write: %v", err), "remove that cause; no restart is needed"
	case space.Free < space.Reserve+headWriteBytes:
		f.Detail = fmt.Sprintf("the disk is full: Send and Publish are refused, as the last %d MiB are kept for draining the queues", space.Reserve>>20)
	case space.Low():
		f.Severity = doctor.Warning
		f.Detail = fmt.Sprintf("the disk is nearly full: Send and Publish will be refused after %d MiB more", (space.Free-space.Reserve)>>20)
	default:
		f.Severity, f.Remedy = doctor.OK, ""
		f.Detail = fmt.Sprintf("the disk has room beyond the %d MiB that are kept for draining the queues", space.Reserve>>20)
	}
	return f
}
