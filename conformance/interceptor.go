package conformance

import (
	"context"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// tap is a driver with some calls intercepted, to stage a fault or a stall in
// front of the real store. Its calls are always grouped.
type tap struct {
	driver.Driver
	send func(context.Context, driver.SendRequest) (driver.SendResult, error)
	read func(context.Context, driver.ReadRequest) (driver.ReadResult, error)
	hide func(context.Context, driver.SetVisibilityRequest) (driver.SettleResult, error)
}

// tapped returns a client on the rule's driver, by way of p.
func (t *trial) tapped(p tap) *queue.Client {
	p.Driver = borrowed{t.d}
	if p.send == nil {
		p.send = t.d.Send
	}
	if p.read == nil {
		p.read = t.d.Read
	}
	if p.hide == nil {
		p.hide = t.d.SetVisibility
	}
	return t.client(p)
}

func (p tap) Features() driver.Features {
	f := p.Driver.Features()
	f.Ungrouped = false
	return f
}

func (p tap) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	return p.send(ctx, req)
}

func (p tap) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	return p.read(ctx, req)
}

func (p tap) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return p.hide(ctx, req)
}
