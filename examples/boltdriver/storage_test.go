package boltdriver_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/oneq-go/queue/driver"
)

// The driver of version 1 wrote testdata/version1.db. Its queue "mail" is empty. Its queue
// "jobs" has three messages: one archived, one read once, and one never read.
func TestFileOfVersion1IsUpgraded(t *testing.T) {
	ctx, path := t.Context(), newPath(t)
	data, err := os.ReadFile("testdata/version1.db")
	must(t, err)
	must(t, os.WriteFile(path, data, 0o600))

	d := open(t, path)
	grouped := driver.Outgoing{Body: []byte("new"), Key: &driver.Key{Name: "k"}, Group: "g"}
	for _, name := range []string{"jobs", "mail"} {
		_, err = d.Send(ctx, driver.SendRequest{Queue: name, Messages: []driver.Outgoing{grouped}})
		must(t, err)
	}
	must(t, d.Close())

	d = open(t, path)
	defer d.Close()
	var got []string
	for _, archived := range []bool{true, false} {
		page, err := d.Peek(ctx, driver.PeekRequest{Queue: "jobs", Archived: archived, Max: 10})
		must(t, err)
		for _, m := range page.Messages {
			got = append(got, fmt.Sprintf("%d %s %d %v", m.ID, m.Body, m.ReadCount, m.Headers))
		}
	}
	want := []string{"1 archived 1 map[]", "2 read 1 map[]", "3 waiting 0 map[from:version 1]", "4 new 0 map[]"}
	if !slices.Equal(got, want) {
		t.Errorf("the file has the messages %q, want %q", got, want)
	}
}

func TestRemovedMessagesLeaveLittleBehind(t *testing.T) {
	ctx, path := t.Context(), newPath(t)
	d := open(t, path)
	_, err := d.Create(ctx, driver.CreateRequest{Queue: "jobs"})
	must(t, err)
	for i := range 50 {
		name := fmt.Sprintf("order-%02d", i)
		_, err := d.Send(ctx, driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{{Key: &driver.Key{Name: name}, Group: name}}})
		must(t, err)
		read, err := d.Read(ctx, driver.ReadRequest{Queue: "jobs", Max: 1, Visibility: time.Hour})
		must(t, err)
		leases := []driver.Lease{read.Messages[0].Lease}
		_, err = d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: "jobs", Leases: leases, Note: &driver.Note{Text: "failed"}})
		must(t, err)
		settle := d.Delete
		if i%2 == 0 {
			settle = d.Archive
		}
		_, err = settle(ctx, driver.SettleRequest{Queue: "jobs", Leases: leases})
		must(t, err)
	}
	_, err = d.PruneArchive(ctx, driver.PruneArchiveRequest{Queue: "jobs"})
	must(t, err)
	must(t, d.Close())

	// The last keys wait for the sweep of a later send.
	allowed := map[string]int{"keys": 3}
	edit(t, path, func(tx *bolt.Tx) error {
		root := tx.Bucket([]byte("queues")).Bucket([]byte("jobs"))
		return root.ForEachBucket(func(name []byte) error {
			if n := root.Bucket(name).Stats().KeyN; n > allowed[string(name)] {
				t.Errorf("the bucket %s has %d entries, want at most %d", name, n, allowed[string(name)])
			}
			return nil
		})
	})
}

func open(t *testing.T, path string) driver.Driver {
	t.Helper()
	d, err := storeAt(path).Open(t.Context())
	must(t, err)
	return d
}
