package main

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// lostKey is the message that a lossy driver loses.
const lostKey key = 0

// lossyDriver has a deliberate bug, for the flag -plant: it deletes one message
// without delivering it.
type lossyDriver struct{ driver.Driver }

func (d lossyDriver) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	result, err := d.Driver.Read(ctx, req)
	i := slices.IndexFunc(result.Messages, func(m driver.Message) bool { return keyIn(m.Body) == lostKey })
	if i < 0 {
		return result, err
	}
	_, err = d.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: []driver.Lease{result.Messages[i].Lease}})
	return driver.ReadResult{Messages: slices.Delete(result.Messages, i, i+1)}, err
}
