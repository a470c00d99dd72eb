package conformance

import (
	"context"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// interceptor is a driver with some methods replaced, to inject an error or a delay in
// front of the real store. It never sets Features.Ungrouped, so the core always
// batches its calls.
type interceptor struct {
	driver.Driver
	send          func(context.Context, driver.SendRequest) (driver.SendResult, error)
	read          func(context.Context, driver.ReadRequest) (driver.ReadResult, error)
	setVisibility func(context.Context, driver.SetVisibilityRequest) (driver.SettleResult, error)
}

// interceptedClient returns a client whose calls go through p to the rule's driver.
func (t *ruleRun) interceptedClient(p interceptor) *queue.Client {
	p.Driver = unclosableDriver{t.d}
	if p.send == nil {
		p.send = t.d.Send
	}
	if p.read == nil {
		p.read = t.d.Read
	}
	if p.setVisibility == nil {
		p.setVisibility = t.d.SetVisibility
	}
	return t.client(p)
}

func (p interceptor) Features() driver.Features {
	f := p.Driver.Features()
	f.Ungrouped = false
	return f
}

func (p interceptor) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	return p.send(ctx, req)
}

func (p interceptor) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	return p.read(ctx, req)
}

func (p interceptor) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return p.setVisibility(ctx, req)
}
