package cli

import (
	"context"
	"errors"
	"sync"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/store/opening"
)

// monitor reads a store's metrics repeatedly. If the store does not exist yet, it
// reports no queues until another process creates the store.
type monitor struct {
	app   *app
	named []string

	mu sync.Mutex
	// client is nil until the store exists.
	client *queue.Client
}

func (a *app) withMonitor(named []string, work func(*monitor) error) error {
	m := &monitor{app: a, named: named}
	return a.withExistingStore(func(c *queue.Client) error {
		if !a.storeMissing {
			m.client = c
			return work(m)
		}
		// A queue that is named must exist from the start.
		if _, err := measure(a.stopping, c, named); err != nil {
			return err
		}
		err := work(m)
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.client == nil {
			return err
		}
		return a.closeStore(m.client, a.storeURL(), err)
	})
}

func (m *monitor) measure(ctx context.Context) ([]metricsRecord, error) {
	c, err := m.open(ctx)
	if errors.Is(err, opening.ErrNoStore) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return measure(ctx, c, m.named)
}

func (m *monitor) open(ctx context.Context) (_ *queue.Client, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.client == nil {
		m.client, err = m.app.openExisting(ctx)
	}
	return m.client, err
}
