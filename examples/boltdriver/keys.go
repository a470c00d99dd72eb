package boltdriver

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/oneq-go/queue/driver"
)

// addUnlessDuplicate stores a message and takes its key, if it has one. For a duplicate it
// stores nothing, and returns the ID of the key's holder.
func (q *queue) addUnlessDuplicate(out driver.Outgoing, now time.Time) (id int64, duplicate bool, err error) {
	key := out.Key
	if key == nil {
		id, err = q.add(out, now)
		return id, false, err
	}
	entry, held, err := q.lookUpKey(key.Name, now)
	switch {
	case err != nil:
		return 0, false, err
	case held && key.Optional:
		out.Headers = maps.Clone(out.Headers) // The request's map is the caller's.
		delete(out.Headers, driver.KeyHeader)
		id, err = q.add(out, now)
		return id, false, err
	case held && key.Replace && entry.Replace:
		holder, _, err := q.find(entry.Holder)
		if err != nil {
			return 0, false, err
		}
		if err := q.remove(holder, now); err != nil {
			return 0, false, err
		}
	case held:
		return entry.Holder, true, nil
	}
	if id, err = q.add(out, now); err != nil {
		return 0, false, err
	}
	entry = keyEntry{Holder: id, Replace: key.Replace}
	if key.Window > 0 {
		entry.WindowEnd = now.Add(key.Window).UnixNano()
	}
	return id, false, q.takeKey(key.Name, entry, now)
}

// holdKeys takes those of the keys that are free, with no message as their holder.
func (q *queue) holdKeys(keys []driver.HeldKey, now time.Time) error {
	for _, key := range keys {
		_, held, err := q.lookUpKey(key.Name, now)
		if err == nil && !held {
			err = q.takeKey(key.Name, keyEntry{WindowEnd: now.Add(key.Remaining).UnixNano()}, now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lookUpKey returns a key's entry, and whether the key is held. It works that out from the
// holder, so that Read and Delete need not write to the entry.
func (q *queue) lookUpKey(name string, now time.Time) (entry keyEntry, held bool, err error) {
	data := q.keys.Get([]byte(name))
	if data == nil {
		return entry, false, nil
	}
	if entry, err = decode[keyEntry](data); err != nil {
		return entry, false, err
	}
	if entry.WindowEnd != 0 {
		return entry, now.UnixNano() < entry.WindowEnd, nil
	}
	holder, queued, err := q.find(entry.Holder)
	return entry, queued && (!entry.Replace || holder.ReadCount == 0), err
}

// takeKey writes one entry and sweeps two. Sweeping thus outpaces writing, and the driver
// needs no Upkeep to keep old entries from piling up.
func (q *queue) takeKey(name string, entry keyEntry, now time.Time) error {
	return errors.Join(q.keys.Put([]byte(name), encode(entry)), q.sweepKey(now), q.sweepKey(now))
}

// sweepKey looks at the entry after the one that it looked at last, and removes it if its
// key can never be held again. After the last entry it starts over.
func (q *queue) sweepKey(now time.Time) error {
	name, _ := q.keys.Cursor().Seek(after(string(q.root.Get(sweptKey))))
	if name == nil {
		return q.root.Delete(sweptKey)
	}
	name = bytes.Clone(name)
	entry, held, err := q.lookUpKey(string(name), now)
	if err != nil {
		return err
	}
	// A queued holder with Replace gets its key back if its Read is undone.
	keep := held || entry.Replace && q.queued.Get(idKey(entry.Holder)) != nil
	if !keep {
		err = q.keys.Delete(name)
	}
	return errors.Join(err, q.root.Put(sweptKey, name))
}

// listKeys looks at no more than Max entries, so a page is short if some are not held.
func (s *store) listKeys(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.view(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		res.Now = now
		c := q.keys.Cursor()
		name, _ := c.Seek(after(req.AfterName))
		for n := 0; name != nil && n < req.Max; n++ {
			entry, held, err := q.lookUpKey(string(name), now)
			if err != nil {
				return err
			}
			if held {
				remaining := time.Duration(max(0, entry.WindowEnd-now.UnixNano()))
				res.Keys = append(res.Keys, driver.HeldKey{Name: string(name), ID: entry.Holder, Remaining: remaining})
			}
			res.Next = string(name)
			name, _ = c.Next()
		}
		if name == nil {
			res.Next = ""
		}
		return nil
	}))
	return res, err
}
