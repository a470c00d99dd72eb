package badger_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/smalldisk"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

const diskSize = 160 << 20

// fillDisk sends to each queue in turn until the disk is full, and returns how many the first got.
func fillDisk(t *testing.T, size, batch int, queues ...*queue.Queue) (sent int) {
	t.Helper()
	msgs := slices.Repeat([]queue.Outgoing{{Body: bytes.Repeat([]byte{'x'}, size)}}, batch)
	for {
		for i, q := range queues {
			if _, err := q.SendBatch(t.Context(), msgs); err != nil {
				wantFull(t, err)
				if total := sent * size * len(queues); total < diskSize/3 {
					t.Fatalf("the disk took only %d MiB: %v", total>>20, err)
				}
				return sent
			}
			if i == 0 {
				sent += batch
			}
		}
	}
}

func wantFull(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, syscall.ENOSPC) || !errors.Is(err, queue.ErrNotStored) {
		t.Fatalf("got %v, want ENOSPC and ErrNotStored", err)
	}
	refused(t, err, "kept for draining")
}

// settleAll reads n messages, and settles each hundred.
func settleAll(t *testing.T, q *queue.Queue, n int, settle func(context.Context, ...queue.Receipt) error) {
	t.Helper()
	for n > 0 {
		var receipts []queue.Receipt
		for _, m := range storetest.Must(q.Read(t.Context(), queue.ReadOptions{Max: min(n, 100), Visibility: time.Hour}))(t) {
			receipts = append(receipts, m.Receipt)
		}
		if len(receipts) == 0 {
			t.Fatalf("%d messages are missing", n)
		}
		ok(t, q.SetVisibility(t.Context(), time.Hour, receipts...))
		ok(t, settle(t.Context(), receipts...))
		n -= len(receipts)
	}
}

func wantRemoved(t *testing.T, want int, got int64, err error) {
	t.Helper()
	if err != nil || got != int64(want) {
		t.Fatalf("removed %d of %d messages: %v", got, want, err)
	}
}

func TestBacklogThatFilledTheDiskCanBeRemoved(t *testing.T) {
	const size = 16 << 10
	purge := func(t *testing.T, _ *queue.Client, q *queue.Queue, n int) {
		removed, err := q.Purge(t.Context())
		wantRemoved(t, n, removed, err)
	}
	ways := map[string]func(*testing.T, *queue.Client, *queue.Queue, int){
		"delete": func(t *testing.T, _ *queue.Client, q *queue.Queue, n int) { settleAll(t, q, n, q.Delete) },
		"purge":  purge,
		"drop":   func(t *testing.T, c *queue.Client, q *queue.Queue, _ int) { ok(t, c.Drop(t.Context(), q.Name())) },
		"archive and prune": func(t *testing.T, _ *queue.Client, q *queue.Queue, n int) {
			settleAll(t, q, n, q.Archive)
			removed, err := q.PruneArchive(t.Context(), 0)
			wantRemoved(t, n, removed, err)
		},
		"dead letters": func(t *testing.T, c *queue.Client, q *queue.Queue, n int) {
			ctx, cancel := context.WithTimeout(t.Context(), storetest.Patience)
			defer cancel()
			const failing = 1500
			drain(t, q, n-failing, 100)
			fillUp := storetest.Must(c.Create(ctx, "more"))(t)
			for err := error(nil); err == nil; {
				_, err = fillUp.Send(ctx, queue.Outgoing{Body: make([]byte, 1<<20)})
			}
			fail := func(context.Context, queue.Message) error { return queue.Permanent(errors.New("failed")) }
			ok(t, q.Consume(ctx, fail, queue.ConsumeOptions{UntilEmpty: true, Concurrency: 32, Logger: slog.New(slog.DiscardHandler)}))
			purge(t, c, c.Queue("jobs_dead"), failing)
			ok(t, c.Drop(ctx, "more"))
		},
	}
	for mode, options := range modes {
		for name, remove := range ways {
			// These two write nothing but the head, in either mode.
			if mode == "buffered" && (name == "purge" || name == "drop") {
				continue
			}
			t.Run(mode+"/"+name, func(t *testing.T) {
				smalldisk.Run(t, diskSize, func(disk *smalldisk.Disk) {
					c, q := open(t, dirURL(disk.Dir)+options)
					storetest.Must(c.Subscribe(t.Context(), queue.Subscription{Topic: "news", Queue: "jobs"}))(t)
					n := fillDisk(t, size, 50, q)
					wantFull(t, c.Publish(t.Context(), "news", queue.Outgoing{Body: make([]byte, 8<<20)}))
					remove(t, c, q, n)

					// Space comes back by itself until the disk is no longer low, and the rest when a Send needs it.
					storetest.Eventually(t, "a quarter of the disk is free", func() bool { return disk.Free() > diskSize/4 })
					q = storetest.Must(c.Create(t.Context(), "next"))(t)
					fill(t, q, n*2/3, size)
					ok(t, c.Close())
				})
			})
		}
	}
}

func TestFullStoreOpensAgainAndDrains(t *testing.T) {
	for _, test := range []struct {
		mode        string
		size, batch int
	}{{"synced", 8 << 20, 1}, {"buffered", 2000, 200}} {
		options, size, batch := modes[test.mode], test.size, test.batch
		t.Run(test.mode, func(t *testing.T) {
			smalldisk.Run(t, diskSize, func(disk *smalldisk.Disk) {
				c, q := open(t, dirURL(disk.Dir)+options)
				n := fillDisk(t, size, batch, q)
				ok(t, c.Close())
				c, q = open(t, dirURL(disk.Dir)+options)
				drain(t, q, n, 1000)
				if again := fillDisk(t, size, batch, q); again < n*8/10 {
					t.Fatalf("the disk took %d messages, and at first %d", again, n)
				}
				ok(t, c.Close())
			})
		})
	}
}

func TestPurgeOfOneOfFourQueuesOnAFullDiskFreesItsShare(t *testing.T) {
	smalldisk.Run(t, diskSize, func(disk *smalldisk.Disk) {
		c, q := open(t, dirURL(disk.Dir))
		queues := []*queue.Queue{q}
		for _, name := range []string{"b", "c", "d"} {
			queues = append(queues, storetest.Must(c.Create(t.Context(), name))(t))
		}
		n := fillDisk(t, 64<<10, 4, queues...)
		storetest.Must(queues[1].Purge(t.Context()))(t)
		fill(t, q, n/2, 64<<10)
		drain(t, q, n+n/2, 100)
		ok(t, c.Close())
	})
}

func TestQueueDrainsOnADiskThatAnotherProgramFilled(t *testing.T) {
	for mode, options := range modes {
		t.Run(mode, func(t *testing.T) {
			smalldisk.Run(t, diskSize, func(disk *smalldisk.Disk) {
				c, q := open(t, dirURL(disk.Dir)+options)
				fill(t, q, 60_000, 1000)
				ok(t, c.Flush(t.Context()))
				disk.Shrink(0)
				drain(t, q, 60_000, 1000)
				fill(t, q, 1000, 1000)
				ok(t, c.Close())
			})
		})
	}
}

func TestDiskThatSuddenlyHasNoSpaceEndsNoProcessAndLosesNothing(t *testing.T) {
	const size = 512 << 20
	smalldisk.Run(t, size, func(disk *smalldisk.Disk) {
		c, q := open(t, dirURL(disk.Dir))
		var sent atomic.Int64
		// Each round stays clear of the writing of a table, the one step that a full
		// disk can still end: see the docs.
		for range 20 {
			ctx, stop := context.WithCancel(t.Context())
			var senders sync.WaitGroup
			for _, size := range []int{10 << 10, 100 << 10} {
				senders.Go(func() {
					for i := 0; i < 8 && ctx.Err() == nil; i++ {
						if _, err := q.Send(t.Context(), queue.Outgoing{Body: make([]byte, size)}); err == nil {
							sent.Add(1)
						} else if !errors.Is(err, queue.ErrNotStored) {
							t.Error(err)
						}
					}
				})
			}
			for before := sent.Load(); sent.Load() < before+2 && !t.Failed(); {
				time.Sleep(10 * time.Microsecond)
			}
			disk.Shrink(0)
			stop()
			senders.Wait()
			disk.Resize(size)
		}
		drain(t, q, int(sent.Load()), 100)
		if m := storetest.Must(q.Metrics(t.Context()))(t); m.Length != 0 {
			t.Fatalf("%d refused messages were stored", m.Length)
		}
		ok(t, c.Close())
	})
}
