package memory

import (
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func init() { driver.Register("memory", Open) }

// Open returns an empty store for the URL "memory:", which takes no options.
func Open(_ context.Context, url string) (driver.Driver, error) {
	u := urlopt.Parse(url)
	path := u.Path()
	if err := u.Done(); err != nil {
		return nil, err
	}
	if path != "" {
		return nil, fmt.Errorf("%w: the URL memory: takes no path", driver.ErrInvalid)
	}
	return New(), nil
}

// New returns an empty store.
func New() driver.Driver {
	return &store{opened: time.Now(), queues: map[string]*queue{}, topics: map[string]map[string]*queue{}}
}
