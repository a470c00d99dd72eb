package sqsapi

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/oneq-go/queue/internal/lru"
)

// loadTimeout ends a load that several requests share, since none of their contexts may.
const loadTimeout = time.Minute

// cache keeps what was read from the store for a short time, and lets concurrent requests
// share one read. It keeps no errors.
type cache[V any] struct {
	// generation rises with each change that this handler makes. Older entries are ignored.
	generation atomic.Int64
	entries    lru.Cache[string, cacheEntry[V]]
	loads      singleflight.Group
}

type cacheEntry[V any] struct {
	value      V
	generation int64
	until      time.Time
}

func (c *cache[V]) clear() { c.generation.Add(1) }

// cached returns the key's value, unless it would have to be loaded.
func (c *cache[V]) cached(key string) (V, bool) {
	e, ok := c.entries.Get(key)
	return e.value, ok && e.generation == c.generation.Load() && time.Until(e.until) > 0
}

// get returns the key's value. load also says for how long its result may be kept.
func (c *cache[V]) get(ctx context.Context, key string, load func(context.Context) (V, time.Duration, error)) (value V, _ error) {
	if value, ok := c.cached(key); ok {
		return value, nil
	}
	generation := c.generation.Load()
	loaded := c.loads.DoChan(strconv.FormatInt(generation, 10)+" "+key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
		defer cancel()
		value, keepFor, err := load(ctx)
		if err == nil {
			c.entries.Put(key, cacheEntry[V]{value, generation, time.Now().Add(keepFor)})
		}
		return value, err
	})
	select {
	case res := <-loaded:
		return res.Val.(V), res.Err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
