package main

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// plantedKey is the message that a lossy driver loses.
const plantedKey key = 0

// lossy is a driver with a planted bug: it deletes one message unseen.
type lossy struct{ driver.Driver }

func (d lossy) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	result, err := d.Driver.Read(ctx, req)
	i := slices.IndexFunc(result.Messages, func(m driver.Message) bool { return keyIn(m.Body) == plantedKey })
	if i < 0 {
		return result, err
	}
	_, err = d.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: []driver.Lease{result.Messages[i].Lease}})
	return driver.ReadResult{Messages: slices.Delete(result.Messages, i, i+1)}, err
}
