package datastore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/internal/testing/footprint"
)

func TestReadLoadsNoSegmentOfFollowers(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.request(driver.SendRequest{Messages: grouped("busy", numbered(10_000, 1)...)})
	f.request(driver.SendRequest{Messages: grouped("quiet", "last")})
	sameBodies(t, f.read(1), "0")
	ok(t, f.Close())

	f = attach(t, store, datastore.Options{})
	gets := count(store, "get")
	sameBodies(t, f.read(10), "last")
	equal(t, "segments read", gets.Load(), 1)
}

func TestHoldOnAGroupSurvivesARestartAndEndsDuringOne(t *testing.T) {
	for _, checkpoint := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			store := newStrictStore()
			f := open(t, store, datastore.Options{})
			f.request(driver.SendRequest{Messages: grouped("g", "cancelled", "next", "last")})
			req := f.leases(f.read(1))
			req.HoldGroup = true
			f.allHeld(f.Delete(f.ctx, req))
			if checkpoint {
				f.checkpoint()
			}
			sameBodies(t, attach(t, store.crash(none), datastore.Options{}).read(2))

			time.Sleep(time.Hour)
			store = store.crash(none)
			sameBodies(t, attach(t, store, datastore.Options{}).read(2), "next")
			f = attach(t, store.crash(none), datastore.Options{})
			sameBodies(t, f.read(2))
			equal(t, "the head is blocked", f.peek(false)[0].Blocked, false)
		})
	}
}

func TestEndedWindowsLeaveTheStoreAndLiveOnesAreNotRewritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{})
		hold := func(prefix string, n int, window time.Duration) {
			var keys []driver.HeldKey
			for i := range n {
				keys = append(keys, driver.HeldKey{Name: fmt.Sprint(prefix, i), Remaining: window})
			}
			f.request(driver.SendRequest{HoldKeys: keys})
			f.checkpoint()
		}
		hold("long", 1, 24*time.Hour)
		hold("short", 2000, time.Minute)
		first, _ := store.keys("/timed/")
		for i := range 20 {
			hold(fmt.Sprint("single", i), 1, time.Minute)
		}
		keys, _ := store.keys("/timed/")
		equal(t, "records of keys", len(keys), 2)
		equal(t, "the large record is kept", slices.Contains(keys, first[0]), true)

		time.Sleep(time.Minute)
		f.checkpoint()
		_, bytes := store.keys("/timed/")
		atMost(t, "bytes of keys", bytes, 50)
		equal(t, "keys held", len(attach(t, store.crash(none), datastore.Options{}).list(driver.ListKeys).Keys), 1)
		time.Sleep(24 * time.Hour)
		ok(t, f.Close())
		keys, _ = store.keys("")
		equal(t, "keys left", len(keys), 2)
	})
}

func TestCorruptRecordOfKeysOrSettingsIsKeptAndSparesTheRest(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.request(driver.SendRequest{Swap: setRecord("lost", "damaged", 0), Messages: []driver.Outgoing{keyed("m", driver.Key{Name: "window", Window: time.Hour})}})
	f.request(driver.SendRequest{Swap: setRecord("kept", "intact", 0)})
	ok(t, f.Close())
	named, checkNamed := damage(t, store, "named", "damaged")
	timed, checkTimed := damage(t, store, "timed", "window")

	f = attach(t, store, datastore.Options{})
	mentions(t, f.log, named, timed)
	equal(t, "records left", len(f.records()), 1)
	equal(t, "the record left", string(f.records()[0].Value), "intact")
	f.holds("m")
	ok(t, f.Close())
	checkNamed()
	checkTimed()
}

func TestGroupWhoseHeadWasLostToCorruptionGoesOn(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.request(driver.SendRequest{Messages: grouped("g", "head")})
	f.request(driver.SendRequest{Messages: grouped("g", "next", "last")})
	store = store.crash(none)
	damage(t, store, "log", "head")
	sameBodies(t, attach(t, store, datastore.Options{}).read(2), "next")
}

func TestKeysAndSchedulesBypassTheDedupCache(t *testing.T) {
	f := open(t, newStrictStore(), datastore.Options{Buffered: true, DedupCacheSize: 8})
	f.request(driver.SendRequest{Messages: append(outgoing("m", "m"), keyed("m", driver.Key{Name: "a"}), keyed("m", driver.Key{Name: "b"}))})
	f.request(driver.SendRequest{Swap: setRecord("tick", "1", 0), Messages: outgoing("m")})
	f.holds("m", "m", "m", "m")
}

func TestChangesDuringACheckpointAreKept(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{Buffered: true})
	window := func(name string) driver.Outgoing { return keyed(name, driver.Key{Name: name, Window: time.Hour}) }
	f.request(driver.SendRequest{Swap: setRecord("r", "before", 0), Messages: append(grouped("g", "head", "next", "last"), window("before"))})
	arrived, release := stall(store, "put")
	done := make(chan error)
	go func() { done <- datastore.Checkpoint(f.ctx, f.Driver) }()
	<-arrived
	f.delete(f.read(1))
	f.fail(f.read(2), "refused")
	f.request(driver.SendRequest{Swap: setRecord("r", "during", 1), Messages: []driver.Outgoing{window("during")}})
	want := observe(f)
	release()
	ok(t, <-done)
	equal(t, "state after the checkpoint", observe(f), want)
	ok(t, f.Close())
	equal(t, "state after a restart", observe(attach(t, store, datastore.Options{})), want)
}

func TestNotesKeysAndGroupsTakeBoundedMemory(t *testing.T) {
	const n = 20_000
	name := func(i int) string { return fmt.Sprintf("%016d", i) }
	for what, tc := range map[string]struct {
		message func(i int) driver.Outgoing
		note    string
		limit   int
	}{
		"follower": {message: func(int) driver.Outgoing { return driver.Outgoing{Group: name(0)} }, limit: 150},
		"group":    {message: func(i int) driver.Outgoing { return driver.Outgoing{Group: name(i)} }, limit: 350},
		"key":      {message: func(i int) driver.Outgoing { return keyed("", driver.Key{Name: name(i)}) }, limit: 210},
		"window":   {message: func(i int) driver.Outgoing { return keyed("", driver.Key{Name: name(i), Window: time.Hour}) }, limit: 160},
		"note":     {message: func(int) driver.Outgoing { return driver.Outgoing{} }, note: strings.Repeat("x", 2000), limit: 140},
	} {
		store := newStrictStore()
		f := open(t, store, datastore.Options{})
		for from := 0; from < n; from += n / 2 {
			msgs := make([]driver.Outgoing, n/2)
			for i := range msgs {
				msgs[i] = tc.message(from + i)
			}
			if f.request(driver.SendRequest{Messages: msgs}); tc.note != "" {
				f.fail(f.read(n/2), tc.note)
			}
		}
		ok(t, f.Close())
		before := footprint.Heap()
		attach(t, store, datastore.Options{})
		atMost(t, "bytes of heap for a message with its "+what, int(footprint.Heap()-before)/n, tc.limit)
	}
}
