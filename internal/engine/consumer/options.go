package consumer

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/limits"
)

// Options are the ConsumeOptions of package queue, which documents them.
type Options struct {
	Concurrency            int
	Visibility             time.Duration
	MaxAttempts            int
	DeadLetter             string
	Archive                bool
	MinBackoff, MaxBackoff time.Duration
	UntilEmpty             bool
	Timeout, StopTimeout   time.Duration
	Abort                  <-chan struct{}
	Logger                 *slog.Logger
	// StaleError returns the error that users get for a lease that no longer holds.
	StaleError func(driver.Lease) error
}

// withDefaults validates the options and fills in their defaults.
func (o Options) withDefaults() (_ Options, err error) {
	if o.Concurrency < 0 || o.MaxAttempts < 0 {
		return o, fmt.Errorf("%w: concurrency %d or max attempts %d is negative", driver.ErrInvalid, o.Concurrency, o.MaxAttempts)
	}
	o.Concurrency = cmp.Or(o.Concurrency, 1)
	check := func(what string, d time.Duration) time.Duration {
		d, bad := limits.CheckDuration(what, d)
		err = cmp.Or(err, bad)
		return d
	}
	o.Visibility = check("visibility", cmp.Or(o.Visibility, engine.DefaultVisibility))
	o.Timeout = check("timeout", o.Timeout)
	o.StopTimeout = check("stop timeout", o.StopTimeout)
	o.MaxBackoff = check("max backoff", cmp.Or(o.MaxBackoff, max(10*time.Minute, o.MinBackoff)))
	o.MinBackoff = check("min backoff", cmp.Or(o.MinBackoff, min(time.Second, o.MaxBackoff)))
	if err == nil && o.MinBackoff > o.MaxBackoff {
		err = fmt.Errorf("%w: min backoff %v is above max backoff %v", driver.ErrInvalid, o.MinBackoff, o.MaxBackoff)
	}
	return o, err
}
