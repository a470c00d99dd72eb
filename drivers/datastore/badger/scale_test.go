package badger_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/badger"
	"github.com/oneq-go/queue/internal/testing/footprint"
)

// scaleVariable sets the number of messages: 100k, the default, 1M, 10M or any other.
const scaleVariable = "ONEQ_BENCH_MESSAGES"

func scaleSize(b *testing.B) int {
	text := os.Getenv(scaleVariable)
	if text == "" {
		return 100_000
	}
	n, err := strconv.Atoi(strings.NewReplacer("k", "000", "M", "000000").Replace(text))
	if err != nil || n < 1000 {
		b.Fatalf("%s is %q, want a number of at least 1000, such as 100k, 1M or 10M", scaleVariable, text)
	}
	return n
}

// BenchmarkScale fills a store with 256-byte messages, opens it again and
// drains all but the oldest, 100 at a time. Run it with -benchtime 1x.
func BenchmarkScale(b *testing.B) {
	n := scaleSize(b)
	for _, mode := range []string{"synced", "buffered"} {
		b.Run(mode, func(b *testing.B) {
			for b.Loop() {
				measureScale(b, n, mode)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func measureScale(b *testing.B, n int, mode string) {
	dir, ctx := b.TempDir(), b.Context()
	start := time.Now()
	c, q := open(b, dirURL(dir)+modes[mode])
	fill(b, q, n, 256)
	ok(b, c.Close())
	b.ReportMetric(float64(n)/time.Since(start).Seconds(), "fill-msgs/s")
	b.ReportMetric(float64(diskBytes(b, dir))/1e6, "full-disk-MB")

	// The store and the driver open apart, to tell their costs apart.
	start = time.Now()
	store, err := badger.NewStore(dir)
	ok(b, err)
	storeTime, storeHeap := time.Since(start), footprint.Heap()
	start = time.Now()
	d, err := datastore.New(ctx, store, datastore.Options{Buffered: mode == "buffered"})
	ok(b, err)
	b.ReportMetric((storeTime+time.Since(start)).Seconds()*1e3, "open-ms")
	b.ReportMetric(float64(footprint.Heap()-storeHeap)/float64(n), "heap-B/msg")
	start = time.Now()
	for _, err := range ds.QueryIter(ctx, store, query.Query{KeysOnly: true}) {
		ok(b, err)
	}
	b.ReportMetric(time.Since(start).Seconds()*1e3, "list-keys-ms")

	c = queue.New(d)
	q = c.Queue(q.Name())
	_, err = q.Read(ctx, queue.ReadOptions{Visibility: 24 * time.Hour})
	ok(b, err)
	start = time.Now()
	drain(b, q, n-1, 100)
	ok(b, c.Close())
	b.ReportMetric(float64(n)/time.Since(start).Seconds(), "drain-msgs/s")
	ok(b, store.Close())
	b.ReportMetric(float64(diskBytes(b, dir))/1e6, "drained-disk-MB")
}

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB, url string) (*queue.Client, *queue.Queue) {
	tb.Helper()
	c, err := queue.Open(tb.Context(), url)
	ok(tb, err)
	q, err := c.Create(tb.Context(), "jobs")
	ok(tb, err)
	return c, q
}

func fill(tb testing.TB, q *queue.Queue, n, size int) {
	tb.Helper()
	batch := slices.Repeat([]queue.Outgoing{{Body: make([]byte, size)}}, min(1000, 4<<20/size))
	for ; n > 0; n -= len(batch) {
		_, err := q.SendBatch(tb.Context(), batch[:min(n, len(batch))])
		ok(tb, err)
	}
}

func drain(tb testing.TB, q *queue.Queue, n, batch int) {
	tb.Helper()
	for n > 0 {
		msgs, err := q.Read(tb.Context(), queue.ReadOptions{Max: min(n, batch), Visibility: time.Hour})
		if err != nil || len(msgs) == 0 {
			tb.Fatalf("Read gave %d messages and %v with %d left", len(msgs), err, n)
		}
		receipts := make([]queue.Receipt, len(msgs))
		for i := range msgs {
			receipts[i] = msgs[i].Receipt
		}
		ok(tb, q.Delete(tb.Context(), receipts...))
		n -= len(msgs)
	}
}

// diskBytes needs the store closed: an open one's logs are longer than their content.
func diskBytes(tb testing.TB, dir string) (total int64) {
	tb.Helper()
	ok(tb, filepath.WalkDir(dir, func(_ string, f fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := f.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	}))
	return total
}
