package datastore

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (e *engine) Flush(ctx context.Context, _ driver.FlushRequest) (driver.FlushResult, error) {
	if !e.Buffered {
		return driver.FlushResult{}, ctx.Err()
	}
	return driver.FlushResult{}, e.runOnMaintainer(ctx, func() error { return e.checkpoint(checkpointOptions{}) })
}
