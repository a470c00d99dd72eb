package datastore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

func (e *engine) peekArchive(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	for {
		var (
			q    *queue
			runs []format.Run
			now  int64
		)
		best := archivePage{after: req.After, last: never, limit: req.Max}
		err := e.do(ctx, func(c *change) (err error) {
			if q, err = e.queue(req.Queue); err == nil {
				best.add(q.archived)
				runs, now = q.runs, c.now
			}
			return err
		}, nil)
		if err != nil {
			return driver.PeekResult{}, err
		}
		complete, err := e.searchRuns(ctx, q, runs, &best)
		if err != nil {
			return driver.PeekResult{}, err
		}
		if complete {
			best.trim()
			return driver.PeekResult{Messages: format.Messages(best.found, q.Token), Now: time.Unix(0, now)}, nil
		}
	}
}

// searchRuns returns false if a checkpoint replaced a run under it.
func (e *engine) searchRuns(ctx context.Context, q *queue, runs []format.Run, best *archivePage) (bool, error) {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r format.Run) bool { return r.LastID <= best.after })
	slices.SortFunc(runs, func(a, b format.Run) int { return cmp.Compare(a.FirstID, b.FirstID) })
	for _, r := range runs {
		if best.trim(); r.FirstID > best.last {
			break
		}
		list, current, err := e.loadRun(ctx, q, r)
		if err != nil || !current {
			return false, err
		}
		best.add(list)
	}
	return true, nil
}

// archivePage gathers the lowest IDs above after. Those above last no longer fit.
type archivePage struct {
	after, last int64
	limit       int
	found       []format.Stored
}

func (p *archivePage) add(list []format.Stored) {
	for _, s := range list {
		if s.ID > p.after && s.ID <= p.last {
			p.found = append(p.found, s)
		}
	}
}

func (p *archivePage) trim() {
	slices.SortFunc(p.found, byID)
	bytes := 0
	for i := range p.found {
		if bytes += len(p.found[i].Frame); i+1 == p.limit || bytes >= callBytes {
			p.last, p.found = p.found[i].ID, slices.Delete(p.found, i+1, len(p.found))
			return
		}
	}
}
