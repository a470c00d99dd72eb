package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/smalldisk"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

const mib = 1 << 20

// workerEnv makes the test binary a worker on the store that it names.
const workerEnv = "ONEQ_TEST_SQLITE_WORKER"

func TestMain(m *testing.M) {
	if url := os.Getenv(workerEnv); url == "" {
		m.Run()
	} else if err := work(context.Background(), url, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// work fills or drains the queue "jobs", and prints the number of messages.
func work(ctx context.Context, url, job string) error {
	c, err := queue.Open(ctx, url)
	if err != nil {
		return err
	}
	q := c.Queue("jobs")
	var n int
	if job == "fill" {
		n, err = sendUntilRefused(ctx, q, 8<<10)
	} else {
		n, err = deleteAll(ctx, q)
	}
	fmt.Println(n)
	return errors.Join(err, c.Close())
}

func messages(n, size int) []queue.Outgoing {
	msgs := make([]queue.Outgoing, n)
	for i := range msgs {
		msgs[i].Body = make([]byte, size)
	}
	return msgs
}

// sendUntilRefused uses up the space with ever smaller batches.
func sendUntilRefused(ctx context.Context, q *queue.Queue, size int) (sent int, _ error) {
	for batch := 100; batch > 0; {
		switch _, err := q.SendBatch(ctx, messages(batch, size)); {
		case err == nil:
			sent += batch
		case isRefusal(err):
			batch /= 10
		default:
			return sent, fmt.Errorf("after %d messages: %w", sent, err)
		}
	}
	return sent, nil
}

func isRefusal(err error) bool {
	return errors.Is(err, queue.ErrNotStored) && strings.Contains(err.Error(), "full")
}

func deleteAll(ctx context.Context, q *queue.Queue) (deleted int, _ error) {
	for {
		msgs, err := q.Read(ctx, queue.ReadOptions{Max: 100, Visibility: time.Hour})
		if err == nil && len(msgs) > 0 {
			err = q.Delete(ctx, receipts(msgs)...)
		}
		if err != nil || len(msgs) == 0 {
			return deleted, err
		}
		deleted += len(msgs)
	}
}

func receipts(msgs []queue.Message) (all []queue.Receipt) {
	for _, m := range msgs {
		all = append(all, m.Receipt)
	}
	return all
}

// onDisk runs a test with the path of a database on a small disk.
func onDisk(t *testing.T, size int64, test func(disk *smalldisk.Disk, path string)) {
	t.Parallel()
	smalldisk.Run(t, size, func(disk *smalldisk.Disk) { test(disk, filepath.Join(disk.Dir, "queues.db")) })
}

// drainInEveryWay empties the queue "jobs", which has that many messages.
func drainInEveryWay(t *testing.T, c *queue.Client, backlog int) {
	t.Helper()
	ctx, q := t.Context(), c.Queue("jobs")
	// These come first, while no Delete has freed a page.
	held := receipts(must(q.Read(ctx, queue.ReadOptions{Max: 50, Visibility: time.Hour}))(t))
	ok(t, q.SetVisibility(ctx, 2*time.Hour, held...))
	ok(t, q.Archive(ctx, held...))
	halt, stop := context.WithTimeout(ctx, storetest.Patience)
	defer stop()
	failed := 0
	_ = q.Consume(halt, func(context.Context, queue.Message) error {
		if failed++; failed == 20 {
			stop()
		}
		return queue.Permanent(errors.New("refused"))
	}, queue.ConsumeOptions{Concurrency: 1, Logger: slog.New(slog.DiscardHandler)})
	dead := int(must(c.Queue("jobs_dead").Metrics(ctx))(t).Length)
	pruned := int(must(q.PruneArchive(ctx, 0))(t))
	if deleted := must(deleteAll(ctx, q))(t); dead < 19 || pruned != 50 || dead+pruned+deleted != backlog {
		t.Fatalf("of %d messages, %d became dead letters, %d were pruned and %d deleted", backlog, dead, pruned, deleted)
	}
}

func TestABacklogThatFilledTheDiskDrains(t *testing.T) {
	for name, test := range map[string]struct{ disk, body int }{
		"large bodies": {160 * mib, 64 << 10},
		"small bodies": {8 * mib, 1 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			onDisk(t, int64(test.disk), func(_ *smalldisk.Disk, path string) {
				ctx, c := t.Context(), storetest.Open(t, "sqlite:"+path)
				q := must(c.Subscribe(ctx, queue.Subscription{Topic: "news", Queue: "jobs"}))(t)
				sent := must(sendUntilRefused(ctx, q, test.body))(t)
				if sent*test.body < test.disk/2 {
					t.Errorf("only %d messages fit", sent)
				}
				if err := c.Publish(ctx, "news", messages(10, test.body)...); !isRefusal(err) {
					t.Errorf("Publish = %v, want a refusal", err)
				}
				drainInEveryWay(t, c, sent)
				must(q.SendBatch(ctx, messages(100, test.body)))(t)
			})
		})
	}
}

func TestPurgeAndDropMakeRoomOnAFullDisk(t *testing.T) {
	onDisk(t, 24*mib, func(_ *smalldisk.Disk, path string) {
		const body = 16 << 10
		ctx, c := t.Context(), storetest.Open(t, "sqlite:"+path)
		q := must(c.Create(ctx, "jobs"))(t)
		first := must(sendUntilRefused(ctx, q, body))(t)
		if purged := must(q.Purge(ctx))(t); purged != int64(first) {
			t.Errorf("Purge removed %d of %d", purged, first)
		}
		afterPurge := must(sendUntilRefused(ctx, q, body))(t)
		ok(t, c.Drop(ctx, "jobs"))
		afterDrop := must(sendUntilRefused(ctx, must(c.Create(ctx, "next"))(t), body))(t)
		if min(afterPurge, afterDrop) < first*9/10 {
			t.Errorf("%d messages fit at first, %d after Purge and %d after Drop", first, afterPurge, afterDrop)
		}
	})
}

func TestSeveralProcessesFillTheDiskAndDrainIt(t *testing.T) {
	onDisk(t, 24*mib, func(_ *smalldisk.Disk, path string) {
		q := must(storetest.Open(t, "sqlite:"+path).Create(t.Context(), "jobs"))(t)
		inProcesses := func(job string) (total int) {
			var group errgroup.Group
			counts := make([]int, 3)
			for i := range counts {
				cmd := exec.CommandContext(t.Context(), must(os.Executable())(t), job)
				cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"=sqlite:"+path), os.Stderr
				group.Go(func() error {
					out, err := cmd.Output()
					if err == nil {
						counts[i], err = strconv.Atoi(strings.TrimSpace(string(out)))
					}
					return err
				})
			}
			ok(t, group.Wait())
			return counts[0] + counts[1] + counts[2]
		}
		if sent, deleted := inProcesses("fill"), inProcesses("drain"); sent < 1000 || deleted != sent {
			t.Errorf("%d messages were sent and %d deleted", sent, deleted)
		}
		must(q.SendBatch(t.Context(), messages(100, 8<<10)))(t)
	})
}

func TestQueuesDrainAfterAnotherProgramFillsTheDisk(t *testing.T) {
	const backlog, body = 600, 16 << 10
	for _, when := range []string{"while it is open", "while it is closed", "on the caller's pool"} {
		t.Run(when, func(t *testing.T) {
			onDisk(t, 160*mib, func(disk *smalldisk.Disk, path string) {
				ctx := t.Context()
				var c *queue.Client
				if when == "on the caller's pool" {
					c = onPool(t, openPool(t, path, ""), new(storetest.Log))
				} else {
					c = storetest.Open(t, "sqlite:"+path)
				}
				q := must(c.Create(ctx, "jobs"))(t)
				for range backlog / 50 {
					must(q.SendBatch(ctx, messages(50, body)))(t)
				}
				if when == "while it is closed" {
					ok(t, c.Close())
					disk.Fill(0)
					c = storetest.Open(t, "sqlite:"+path)
					q = c.Queue("jobs")
				} else {
					disk.Fill(0)
				}
				drainInEveryWay(t, c, backlog+must(sendUntilRefused(ctx, q, body))(t))
				must(q.SendBatch(ctx, messages(10, body)))(t)

				// The reserve comes back for the next time.
				disk.Unfill()
				must(q.Send(ctx, queue.Outgoing{Body: make([]byte, mib)}))(t)
				ok(t, c.Close())
				disk.Fill(0)
				if deleted := must(deleteAll(ctx, storetest.Open(t, "sqlite:"+path).Queue("jobs")))(t); deleted != 11 {
					t.Errorf("deleted %d messages the second time, want 11", deleted)
				}
			})
		})
	}
}

func TestACallersTransactionOutlivesARefusedSendAndDrainsAFullDisk(t *testing.T) {
	onDisk(t, 24*mib, func(disk *smalldisk.Disk, path string) {
		const body = 16 << 10
		ctx, db, log := t.Context(), openPool(t, path, ""), new(storetest.Log)
		q := must(onPool(t, db, log).Create(ctx, "jobs"))(t)
		left := must(sendUntilRefused(ctx, q, body))(t)
		must(db.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`))(t)
		disk.Fill(0)

		tx := must(db.BeginTx(ctx, nil))(t)
		defer func() { _ = tx.Rollback() }()
		inTx := q.With(queue.SQLTx(tx))
		ok(t, inTx.Delete(ctx, receipts(must(inTx.Read(ctx, queue.ReadOptions{Max: 10}))(t))...))
		if _, err := inTx.SendBatch(ctx, messages(100, body)); !isRefusal(err) {
			t.Errorf("Send = %v, want a refusal", err)
		}
		ok(t, tx.Commit())
		if got := must(q.Metrics(ctx))(t).Length; got != int64(left-10) || !log.Has("reserve file was removed") {
			t.Errorf("%d messages are left, want %d, and the log is %q", got, left-10, log)
		}
	})
}

// The WAL cannot be reused while a reader needs it, so it takes all the space that
// the driver allows.
func TestALongReaderDoesNotLeaveTheDiskFullForGood(t *testing.T) {
	onDisk(t, 24*mib, func(_ *smalldisk.Disk, path string) {
		ctx, c := t.Context(), storetest.Open(t, "sqlite:"+path)
		q := must(c.Create(ctx, "jobs"))(t)
		reader := must(openPool(t, path, "").QueryContext(ctx, `SELECT name FROM sqlite_schema`))(t)
		defer reader.Close()
		reader.Next()
		sent := 0
		var err error
		for ; err == nil; sent += 20 {
			_, err = q.SendBatch(ctx, messages(20, 16<<10))
		}
		if !isRefusal(err) || !strings.Contains(err.Error(), "end that transaction") {
			t.Errorf("Send = %v, want a refusal that names the transaction", err)
		}
		ok(t, errors.Join(reader.Err(), reader.Close()))
		drainInEveryWay(t, c, sent-20)
	})
}

// Archiving makes rows longer and frees none.
func TestArchivingStopsWhileTheArchiveCanStillBeRemoved(t *testing.T) {
	onDisk(t, 2*mib, func(disk *smalldisk.Disk, path string) {
		ctx, c := t.Context(), storetest.Open(t, "sqlite:"+path)
		q := must(c.Create(ctx, "jobs"))(t)
		must(sendUntilRefused(ctx, q, 0))(t)
		disk.Fill(0)
		var err error
		for err == nil {
			var msgs []queue.Message
			if msgs, err = q.Read(ctx, queue.ReadOptions{Max: 100, Visibility: time.Hour}); len(msgs) > 0 {
				err = q.Archive(ctx, receipts(msgs)...)
			} else if err == nil {
				t.Fatal("the whole backlog fit in the archive")
			}
		}
		if !strings.Contains(err.Error(), "prune an archive") {
			t.Errorf("the error %q names no remedy", err)
		}
		ok(t, c.Drop(ctx, "jobs"))
		must(must(c.Create(ctx, "next"))(t).SendBatch(ctx, messages(100, 0)))(t)
	})
}

// A writer that keeps no reserve, as earlier releases did, can leave a WAL that
// does not fit the database's file. Only more space helps then.
func TestADiskThatWasFilledWithNoReserveSaysHowMuchToFree(t *testing.T) {
	onDisk(t, 32*mib, func(disk *smalldisk.Disk, path string) {
		ctx, c := t.Context(), storetest.Open(t, "sqlite:"+path)
		q := must(c.Create(ctx, "jobs"))(t)
		must(q.SendBatch(ctx, messages(200, 16<<10)))(t)
		ok(t, c.Close())
		ok(t, os.RemoveAll(path+".oneq-reserve"))
		db := openPool(t, path, "")
		must(db.ExecContext(ctx, `CREATE TABLE other (data BLOB)`))(t)
		for err := error(nil); err == nil; {
			_, err = db.ExecContext(ctx, `INSERT INTO other VALUES (zeroblob(100000))`)
		}
		ok(t, db.Close())
		disk.Fill(0)

		c = storetest.Open(t, "sqlite:"+path)
		_, err := c.Queue("jobs").Read(ctx, queue.ReadOptions{Max: 100})
		asked := regexp.MustCompile(`free at least (\d+) MiB`).FindStringSubmatch(fmt.Sprint(err))
		if asked == nil {
			t.Fatalf("Read = %v, want an error that says how much to free", err)
		}
		disk.Resize(int64(32+must(strconv.Atoi(asked[1]))(t)) * mib)
		drainInEveryWay(t, c, 200)
	})
}

func TestABacklogThatReachedMaxPageCountDrains(t *testing.T) {
	t.Parallel()
	db := openPool(t, filepath.Join(t.TempDir(), "queues.db"), "&_pragma=max_page_count(1500)")
	ctx, c := t.Context(), onPool(t, db, new(storetest.Log))
	q := must(c.Create(ctx, "jobs"))(t)
	sent := must(sendUntilRefused(ctx, q, 8<<10))(t)
	if _, err := q.SendBatch(ctx, messages(10, 8<<10)); !isRefusal(err) || !strings.Contains(err.Error(), "raise max_page_count") {
		t.Errorf("Send = %v, want a refusal that names the setting", err)
	}
	drainInEveryWay(t, c, sent)
	must(q.SendBatch(ctx, messages(100, 8<<10)))(t)
}
