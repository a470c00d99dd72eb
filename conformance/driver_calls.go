package conformance

import (
	"slices"

	"github.com/oneq-go/queue/driver"
)

// driverRead reads n visible messages directly from the driver, for rules that need a
// driver.Lease.
func (q *fixture) driverRead(n int) []driver.Message {
	res, err := q.t.d.Read(q.t.ctx, driver.ReadRequest{Queue: q.Name(), Max: n, Visibility: forever})
	q.t.ok(err, "the driver's Read")
	if got := len(res.Messages); got < n {
		q.t.check(res.More, "the driver's Read gave %d of %d visible messages, and did not set More", got, n)
		return append(res.Messages, q.driverRead(n-got)...)
	}
	return res.Messages
}

// driverRelease makes the messages visible again by calling the driver directly.
func (q *fixture) driverRelease(msgs ...driver.Message) {
	req := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(msgs...)}
	q.t.expectHeld("SetVisibility", slices.Repeat([]bool{true}, len(msgs))...)(q.t.d.SetVisibility(q.t.ctx, req))
}

// driverPeek returns every message of the queue by calling the driver's Peek directly.
func (q *fixture) driverPeek() []driver.Message {
	all, err := peekAll(q.t, driver.PeekRequest{Queue: q.Name(), Max: 500})
	q.t.ok(err, "the driver's Peek")
	return all
}

func peekAll(t *ruleRun, req driver.PeekRequest) ([]driver.Message, error) {
	var all []driver.Message
	for {
		res, err := t.d.Peek(t.ctx, req)
		if err != nil || len(res.Messages) == 0 {
			return all, err
		}
		all = append(all, res.Messages...)
		req.After = all[len(all)-1].ID
	}
}

func leases(msgs ...driver.Message) []driver.Lease {
	return each(msgs, func(m driver.Message) driver.Lease { return m.Lease })
}

// settleRequest returns a request for the driver with the leases of msgs.
func (q *fixture) settleRequest(msgs ...driver.Message) driver.SettleRequest {
	return driver.SettleRequest{Queue: q.Name(), Leases: leases(msgs...)}
}

// expectHeld returns a function that takes the results of a settle call, and checks
// that the call succeeded with Held equal to want.
func (t *ruleRun) expectHeld(what string, want ...bool) func(driver.SettleResult, error) {
	return func(res driver.SettleResult, err error) {
		t.ok(err, what)
		t.check(slices.Equal(res.Held, want), "%s gave Held = %v, want %v", what, res.Held, want)
	}
}

func driverMessages(bodies ...string) []driver.Outgoing {
	return each(bodies, func(b string) driver.Outgoing { return driver.Outgoing{Body: []byte(b)} })
}

// publishToAll returns a driver request in which every subscription selects every message.
func publishToAll(topic string, bodies ...string) driver.PublishRequest {
	all := make([]int, len(bodies))
	for i := range all {
		all[i] = i
	}
	return driver.PublishRequest{Topic: topic, Messages: driverMessages(bodies...), Select: func(string) []int { return all }}
}
