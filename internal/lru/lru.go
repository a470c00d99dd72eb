// Package lru is a bounded cache that evicts the entry that was used longest ago. The core
// may import only the standard library, which has none.
package lru

import (
	"container/list"
	"sync"
)

// Size is the most entries in a Cache.
const Size = 4096

// Cache is safe for concurrent use. The zero value is empty.
type Cache[K comparable, V any] struct {
	mu sync.Mutex
	// byUse holds the entries, the last used first.
	byUse list.List
	byKey map[K]*list.Element
}

type entry[K comparable, V any] struct {
	key   K
	value V
}

// Get returns the key's value, if it has one.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.byKey[key]
	if !ok {
		return value, false
	}
	c.byUse.MoveToFront(e)
	return e.Value.(entry[K, V]).value, true
}

// Put sets the key's value.
func (c *Cache[K, V]) Put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.delete(key)
	if c.byKey == nil {
		c.byKey = map[K]*list.Element{}
	}
	if len(c.byKey) == Size {
		c.delete(c.byUse.Back().Value.(entry[K, V]).key)
	}
	c.byKey[key] = c.byUse.PushFront(entry[K, V]{key, value})
}

// Delete removes the key's value, if it has one.
func (c *Cache[K, V]) Delete(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.delete(key)
}

func (c *Cache[K, V]) delete(key K) {
	if e, ok := c.byKey[key]; ok {
		c.byUse.Remove(e)
		delete(c.byKey, key)
	}
}
