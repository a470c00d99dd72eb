package datastore_test

import (
	"errors"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// extended reports whether the store would have format 2 after a crash.
func extended(t *testing.T, store *strictStore) bool {
	t.Helper()
	value, err := store.crash(none).Get(t.Context(), ds.NewKey("/oneq/head/0000000000000000"))
	ok(t, err)
	head, err := format.DecodeHead(value)
	ok(t, err)
	return head.Extended
}

func (f *fixture) request(req driver.SendRequest) driver.SendResult {
	f.t.Helper()
	req.Queue = f.name
	res, err := f.Send(f.ctx, req)
	ok(f.t, err)
	return res
}

func (f *fixture) fail(msgs []driver.Message, text string) {
	f.t.Helper()
	f.allHeld(f.SetVisibility(f.ctx, driver.SetVisibilityRequest{Queue: f.name, Leases: f.leases(msgs).Leases, Visibility: time.Hour, Note: &driver.Note{Text: text}}))
}

func TestStoreKeepsFormat1UntilItHasARecordKeyOrGroup(t *testing.T) {
	send := func(req driver.SendRequest) func(*fixture) error {
		req.Queue = "q"
		return func(f *fixture) error { return errOf(f.Send(f.ctx, req)) }
	}
	uses := map[string]func(*fixture) error{
		"record":   send(driver.SendRequest{Swap: setRecord("r", "v", 0)}),
		"key":      send(driver.SendRequest{Messages: []driver.Outgoing{keyed("m", driver.Key{Name: "k"})}}),
		"held key": send(driver.SendRequest{HoldKeys: []driver.HeldKey{{Name: "k", Remaining: time.Hour}}}),
		"group":    send(driver.SendRequest{Messages: grouped("g", "m")}),
		"publish": func(f *fixture) error {
			return errOf(f.Publish(f.ctx, driver.PublishRequest{Topic: "t", Messages: grouped("g", "m"), Select: func(string) []int { return []int{0} }}))
		},
		"move": func(f *fixture) error {
			return errOf(f.Move(f.ctx, driver.MoveRequest{Queue: "q", Leases: f.leases(f.peek(false)).Leases, To: "other", Messages: grouped("g", "m")}))
		},
	}
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		for name, use := range uses {
			t.Run(name, func(t *testing.T) {
				store := newStrictStore()
				f := open(t, store, opts)
				f.create("other")
				ok(t, errOf(f.Subscribe(f.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "t", Queue: "q"}})))
				f.send("archived", "failed")
				msgs := f.read(2)
				f.fail(msgs, "refused")
				f.archive(msgs[:1])
				equal(t, "a stale swap is made", f.request(driver.SendRequest{Swap: setRecord("r", "v", 7)}).Swapped, false)
				equal(t, "a removal of no record is made", f.request(driver.SendRequest{Swap: setRecord("r", "", 0)}).Swapped, true)
				_, err := f.Send(f.ctx, driver.SendRequest{Queue: "missing", Messages: grouped("g", "m")})
				equal(t, "is ErrNoQueue", errors.Is(err, driver.ErrNoQueue), true)
				f.checkpoint()
				before := observe(f)

				failAll(store, "put")
				equal(t, "fails with the store's error", errors.Is(use(f), errStore), true)
				equal(t, "state after the failure", observe(f), before)
				equal(t, "format 2 before the first use", extended(t, store), false)
				store.setHooks(nil, nil)
				ok(t, use(f))
				equal(t, "format 2 after the first use", extended(t, store), true)
			})
		}
	})
}

// A release that has no notes knows only these steps, and skips the messages of a queue that
// it does not have.
func TestNotesAreLoggedAsMessagesOfNoQueue(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send("m")
	msgs := f.read(1)
	f.checkpoint()
	f.fail(msgs, "refused")
	f.archive(msgs)

	var token uint64
	skipped := 0
	keys, _ := store.keys("/log/")
	for _, key := range keys {
		value, err := store.Get(f.ctx, ds.NewKey(key))
		ok(t, err)
		d := format.OpenChunk(value)
		for d.Uint(); len(d.Rest) > 0; {
			switch step := d.Uint(); step {
			case format.StepQueue:
				token = d.Uint()
			case format.StepAppend:
				_, intact := format.CheckFrame(d.Bytes())
				equal(t, "the frame is intact and of no queue", intact && token == format.NoteToken, true)
				skipped++
			case format.StepState:
				d.Uint()
				d.State(new(format.Entry))
			case format.StepRemove:
				d.Uint()
			case format.StepArchive:
				d.Archived()
			default:
				t.Fatalf("the log has step %d", step)
			}
		}
		equal(t, "the log is corrupt", d.Failed, false)
	}
	equal(t, "notes in the log", skipped, 2)
}
