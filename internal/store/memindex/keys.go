package memindex

import (
	"iter"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/keyplan"
)

// Key is a key that was taken. The zero value stands for none.
type Key struct {
	keyplan.Holder
	// Until is the end of the key's window, and zero if it has no window.
	Until int64
}

// NewKey returns what a message takes that asked for the key, and was stored at now with this ID.
func NewKey(asked *driver.Key, id, now int64) Key {
	k := Key{Holder: keyplan.Holder{ID: id, Replace: asked.Replace}}
	if asked.Window > 0 {
		k.Until = now + int64(asked.Window)
	}
	return k
}

// WasRead reports whether the queued message with this ID has a read count above zero.
type WasRead func(id int64) bool

func (k Key) held(now int64, wasRead WasRead) bool {
	if k.Until != 0 {
		return now < k.Until
	}
	return k.ID != 0 && (!k.Replace || !wasRead(k.ID))
}

// Keys holds a queue's keys. The driver must call Release when a message that took a key
// with no window leaves the queue.
type Keys struct {
	byName  Sorted[string, Key]
	windows deadlines[string]
}

// Get returns the key as it was last taken, even if it is no longer held.
func (ks *Keys) Get(name string) Key {
	k, _ := ks.byName.Get(name)
	return k
}

// Set stores a key, or removes it if k is zero.
func (ks *Keys) Set(name string, k Key) {
	if k == (Key{}) {
		ks.byName.Delete(name)
		return
	}
	ks.byName.Put(name, k)
	if k.Until != 0 {
		ks.windows.add(k.Until, name)
	}
}

// Release frees a key, unless another message than this one has taken it since.
func (ks *Keys) Release(name string, id int64) {
	if ks.Get(name).ID == id {
		ks.byName.Delete(name)
	}
}

// Holder returns the holder of a key that is held now.
func (ks *Keys) Holder(name string, now int64, wasRead WasRead) (keyplan.Holder, bool) {
	k := ks.Get(name)
	return k.Holder, k.held(now, wasRead)
}

// Claim is the outcome of sending one message.
type Claim struct {
	// Store is the message to store, and nil for a duplicate. It takes its Key, if it still has one.
	Store *driver.Outgoing
	// Holder is the ID of the message that it duplicates or replaces. Otherwise it is zero.
	Holder int64
}

// Claim applies the rules of [driver.Key] to one message, which need not have a key. It changes nothing.
func (ks *Keys) Claim(m *driver.Outgoing, now int64, wasRead WasRead) Claim {
	if m.Key == nil {
		return Claim{Store: m}
	}
	holder, held := ks.Holder(m.Key.Name, now, wasRead)
	if !held {
		return Claim{Store: m}
	}
	plan := keyplan.New([]driver.Outgoing{*m}, func(string) (keyplan.Holder, bool) { return holder, true })
	switch {
	case len(plan.Store) == 0:
		return Claim{Holder: holder.ID}
	case plan.Store[0].Key == nil:
		return Claim{Store: &plan.Store[0]}
	default:
		return Claim{Store: m, Holder: holder.ID}
	}
}

// Due reports whether Prune has work to do.
func (ks *Keys) Due(now int64) bool { return ks.windows.due(now) }

// Prune removes up to limit keys whose windows have ended.
func (ks *Keys) Prune(now int64, limit int) {
	for ; limit > 0 && ks.Due(now); limit-- {
		name := ks.windows.takeFirst()
		if until := ks.Get(name).Until; until != 0 && until <= now {
			ks.byName.Delete(name)
		}
	}
}

// Windows returns an upper bound on the number of keys that have a window.
func (ks *Keys) Windows() int { return len(ks.windows) }

// All yields every key that is stored, held or not.
func (ks *Keys) All() iter.Seq2[string, Key] { return ks.byName.After("") }

// List answers a request for [driver.ListKeys].
func (ks *Keys) List(after string, limit int, now int64, wasRead WasRead) (keys []driver.HeldKey, next string) {
	next = page(&ks.byName, after, limit, func(name string, k Key) {
		if !k.held(now, wasRead) {
			return
		}
		held := driver.HeldKey{Name: name, ID: k.ID}
		if k.Until != 0 {
			// Round up, because zero would mean that the key has no window.
			held.Remaining = (time.Duration(k.Until-now) + time.Millisecond - 1).Truncate(time.Millisecond)
		}
		keys = append(keys, held)
	})
	return keys, next
}
