package postgres

import "sync"

// cacheSize bounds the memory of a program that goes through many names.
const cacheSize = 4096

// cache remembers what the server said of a name. Any entry may be lost.
type cache[V interface{ *table | *route }] struct {
	mu      sync.RWMutex
	entries map[string]V
}

func (c *cache[V]) get(name string) V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[name]
}

func (c *cache[V]) put(name string, v V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= cacheSize {
		c.entries = map[string]V{}
	}
	c.entries[name] = v
}

func (c *cache[V]) forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, name)
}
