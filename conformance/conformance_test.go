package conformance

import (
	"context"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// reopenable returns a store that, unlike a plain memory driver, can be opened
// many times. Each driver on it goes through wrap.
func reopenable(tb testing.TB, wrap func(driver.Driver) driver.Driver) Store {
	d := memory.New()
	tb.Cleanup(func() {
		if err := d.Close(); err != nil {
			tb.Error(err)
		}
	})
	return Store{
		Open:    func(context.Context) (driver.Driver, error) { return wrap(unclosableDriver{d}), nil },
		Reopens: true,
		Shared:  true,
	}
}

func unwrapped(d driver.Driver) driver.Driver { return d }

var plainMemory = Harness{NewStore: func(testing.TB) Store {
	return Store{Open: func(context.Context) (driver.Driver, error) { return memory.New(), nil }}
}}

func TestMemoryPasses(t *testing.T) {
	t.Parallel()
	Run(t, plainMemory)
}

func TestMemoryPassesWhenSharedAndReopened(t *testing.T) {
	t.Parallel()
	Run(t, Harness{NewStore: func(tb testing.TB) Store { return reopenable(tb, unwrapped) }})
}

// minimal has no optional ability, and returns as little at a time as it may.
type minimal struct{ driver.Driver }

func (minimal) Features() driver.Features { return driver.Features{} }

func (m minimal) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	asked := req.Max
	req.Max = min(asked, 1+asked/2)
	res, err := m.Driver.Read(ctx, req)
	res.More = res.More || len(res.Messages) == req.Max && req.Max < asked
	return res, err
}

func (m minimal) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	req.Max = min(req.Max, 1+req.Max/2)
	return m.Driver.Peek(ctx, req)
}

func TestMinimalDriverPassesOnOneStoreAndLeavesItEmpty(t *testing.T) {
	t.Parallel()
	var common Store
	var made atomic.Int32
	Run(t, Harness{NewStore: func(tb testing.TB) Store {
		store := reopenable(tb, func(d driver.Driver) driver.Driver { return minimal{d} })
		if made.Add(1) == 1 {
			common = store
		}
		return store
	}})
	needed := 1
	for _, r := range allRules() {
		needed += map[setup]int{ownStore: 1, unopenedStore: 1, twoStores: 2}[r.setup]
	}
	if n := int(made.Load()); n > needed {
		t.Errorf("the suite made %d stores, though they can be shared", n)
	}

	d, err := common.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if left, err := d.List(t.Context(), driver.ListRequest{}); err != nil || len(left.Queues) > 0 {
		t.Errorf("the suite left %v in the store (error %v)", left.Queues, err)
	}
}

func BenchmarkMemory(b *testing.B) { Benchmark(b, plainMemory) }
