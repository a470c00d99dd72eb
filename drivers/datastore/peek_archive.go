package datastore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

func (e *engine) peekArchive(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	for {
		var (
			q              *queue
			archiveRecords []format.ArchiveRecord
			now            int64
		)
		result := archivePage{after: req.After, last: never, limit: req.Max}
		if req.Exact {
			result.last = req.After + 1
		}
		err := e.execute(ctx, func(c *change) (err error) {
			if q, err = e.queue(req.Queue); err == nil {
				result.add(q.archived)
				archiveRecords, now = q.archiveRecords, c.now
			}
			return err
		}, nil)
		if err != nil {
			return driver.PeekResult{}, err
		}
		complete, err := e.searchArchive(ctx, q, archiveRecords, &result)
		if err != nil {
			return driver.PeekResult{}, err
		}
		if complete {
			result.trim()
			return driver.PeekResult{Messages: format.Messages(result.found, q.Token), Now: time.Unix(0, now)}, nil
		}
	}
}

// searchArchive adds messages from the archive records to result. It returns false if a
// checkpoint replaced one of the records meanwhile, and the caller must then start again.
func (e *engine) searchArchive(ctx context.Context, q *queue, archiveRecords []format.ArchiveRecord, result *archivePage) (bool, error) {
	archiveRecords = slices.DeleteFunc(slices.Clone(archiveRecords), func(r format.ArchiveRecord) bool {
		return r.LastID <= result.after || r.FirstID > result.last
	})
	slices.SortFunc(archiveRecords, func(a, b format.ArchiveRecord) int { return cmp.Compare(a.FirstID, b.FirstID) })
	for _, r := range archiveRecords {
		if result.trim(); r.FirstID > result.last || result.last-result.after == int64(len(result.found)) {
			break
		}
		list, current, err := e.loadArchiveRecord(ctx, q, r)
		if err != nil || !current {
			return false, err
		}
		result.add(list)
	}
	return true, nil
}

// archivePage collects the archived messages with the lowest IDs above after. Once the
// page is full, last is the highest ID that still fits.
type archivePage struct {
	after, last int64
	limit       int
	found       []format.StoredMessage
}

func (p *archivePage) add(list []format.StoredMessage) {
	for _, s := range list {
		if s.ID > p.after && s.ID <= p.last {
			p.found = append(p.found, s)
		}
	}
}

func (p *archivePage) trim() {
	slices.SortFunc(p.found, byID)
	var bytes sizecut.Total
	for i := range p.found {
		if bytes.Add(len(p.found[i].Frame)); i+1 == p.limit || bytes.Full() {
			p.last, p.found = p.found[i].ID, slices.Delete(p.found, i+1, len(p.found))
			return
		}
	}
}
