package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

const (
	backlogVariable = "ONEQ_BENCH_BACKLOG"
	defaultBacklog  = 100_000
	// maxStored is the most messages that a read benchmark stores at once.
	maxStored = 50_000
	// fillBatch is the size of the batches that set a benchmark up.
	fillBatch = 2_000
)

// benchBody is 256 bytes of JSON with several keys, spelt as encoding/json does.
var benchBody = func() []byte {
	const head, tail = `{"order":1234567,"customer":"c-000042","total":99.5,"paid":true,"items":[1,2,3],"note":"`, `"}`
	return []byte(head + strings.Repeat("x", 256-len(head)-len(tail)) + tail)
}()

// Benchmark measures a driver through the public API, with default options and
// a JSON body of 256 bytes.
//
// The send and read_delete benchmarks report msgs/s, for one message and for a
// hundred in a call, from 1 and from 64 goroutines.
//
// The growth benchmarks show whether reading slows down as the store fills. Each
// reports a ratio of two read rates from the same run. For the first, the store holds
// 100,000 messages that are visible, delayed, in flight, less urgent or in another
// queue. For the second, it holds only 10,000 visible ones. A driver should reach 0.7.
// The environment variable ONEQ_BENCH_BACKLOG replaces the 100,000.
func Benchmark(b *testing.B, h Harness) {
	b.Helper()
	if _, err := newSuite(h); err != nil {
		b.Fatal(err)
	}
	size := defaultBacklog
	if text := os.Getenv(backlogVariable); text != "" {
		var err error
		if size, err = strconv.Atoi(text); err != nil || size < 1000 {
			b.Fatalf("%s is %q, want a whole number of at least 1000", backlogVariable, text)
		}
	}
	for _, w := range []struct {
		name string
		run  func(s *bench, batch, goroutines int)
	}{{"send", (*bench).send}, {"read_delete", (*bench).readDelete}} {
		for _, batch := range []int{1, 100} {
			for _, goroutines := range []int{1, 64} {
				b.Run(fmt.Sprintf("%s/batch=%d/goroutines=%d", w.name, batch, goroutines), func(b *testing.B) {
					w.run(newBench(b, h), batch, goroutines)
					b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
				})
			}
		}
	}
	for _, backlog := range backlogKinds {
		b.Run("growth/"+backlog.name, func(b *testing.B) { newBench(b, h).growth(size, backlog.add) })
	}
}

// backlogKinds are the kinds of message that must not slow a reader down.
var backlogKinds = []struct {
	name string
	add  func(s *bench, q *queue.Queue, n int)
}{
	{"backlog", func(s *bench, q *queue.Queue, n int) { s.fill(q, n-n/10, queue.Outgoing{}) }},
	{"delayed", func(s *bench, q *queue.Queue, n int) { s.fill(q, n, queue.Outgoing{Delay: forever}) }},
	{"lower_priority", func(s *bench, q *queue.Queue, n int) { s.fill(q, n, queue.Outgoing{Priority: queue.Low}) }},
	{"other_queue", func(s *bench, _ *queue.Queue, n int) { s.fill(s.queue(), n, queue.Outgoing{}) }},
	{"in_flight", func(s *bench, q *queue.Queue, n int) {
		s.fill(q, n, queue.Outgoing{})
		s.splitAmong(n, fillBatch, 1, func(n int) error {
			return readAll(s.Context(), q, n, forever, func([]queue.Message) error { return nil })
		})
	}},
}

// bench is one benchmark's client. It calls the driver without a checkedDriver, whose
// checks would distort the timings.
type bench struct {
	*testing.B
	c     *queue.Client
	names []string
}

func newBench(b *testing.B, h Harness) *bench {
	s := &bench{B: b}
	d, err := h.NewStore(b).Open(b.Context())
	s.ok(err)
	s.c = queue.New(d)
	b.Cleanup(func() {
		defer func() { s.ok(s.c.Close()) }()
		s.dropAll()
	})
	return s
}

func (s *bench) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *bench) queue() *queue.Queue {
	q, err := s.c.Create(s.Context(), uniqueName())
	s.ok(err)
	s.names = append(s.names, q.Name())
	return q
}

func (s *bench) dropAll() {
	for _, name := range s.names {
		s.ok(s.c.Drop(context.Background(), name))
	}
	s.names = nil
}

// splitAmong divides n messages among the goroutines, which call fn with at most batch
// messages at a time.
func (s *bench) splitAmong(n, batch, goroutines int, fn func(n int) error) {
	var left atomic.Int64
	left.Store(int64(n))
	errs := make([]error, goroutines)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			for errs[i] == nil {
				mine := min(batch, int(left.Add(-int64(batch)))+batch)
				if mine <= 0 {
					return
				}
				errs[i] = fn(mine)
			}
		})
	}
	wg.Wait()
	s.ok(errors.Join(errs...))
}

func (s *bench) sendAll(q *queue.Queue, n, batch, goroutines int, out queue.Outgoing) {
	out.Body = benchBody
	ctx, full := s.Context(), slices.Repeat([]queue.Outgoing{out}, batch)
	s.splitAmong(n, batch, goroutines, func(n int) (err error) {
		if batch == 1 {
			_, err = q.Send(ctx, out)
		} else {
			_, err = q.SendBatch(ctx, full[:n])
		}
		return err
	})
	// Flush, so that a buffering driver's writes are included in the time.
	s.ok(s.c.Flush(ctx))
}

func (s *bench) fill(q *queue.Queue, n int, out queue.Outgoing) { s.sendAll(q, n, fillBatch, 1, out) }

// readAll reads n messages that the queue is known to have.
func readAll(ctx context.Context, q *queue.Queue, n int, visibility time.Duration, then func([]queue.Message) error) error {
	for n > 0 {
		msgs, err := q.Read(ctx, queue.ReadOptions{Max: n, Visibility: visibility})
		if err == nil && len(msgs) == 0 {
			// A Read can be empty for a moment while it skips rows that other readers have locked.
			msgs, err = q.Read(ctx, queue.ReadOptions{Max: n, Visibility: visibility, Wait: fullTimeout})
		}
		if err != nil {
			return err
		}
		if len(msgs) == 0 {
			return fmt.Errorf("%d messages that were sent cannot be read", n)
		}
		if err := then(msgs); err != nil {
			return err
		}
		n -= len(msgs)
	}
	return nil
}

func (s *bench) drain(q *queue.Queue, n, batch, goroutines int) {
	ctx := s.Context()
	s.splitAmong(n, batch, goroutines, func(n int) error {
		return readAll(ctx, q, n, time.Hour, func(msgs []queue.Message) error { return q.Delete(ctx, receipts(msgs)...) })
	})
	s.ok(s.c.Flush(ctx))
}

func (s *bench) send(batch, goroutines int) {
	q := s.queue()
	s.ResetTimer()
	// Purge between rounds, so that a fast driver does not fill the memory or the disk.
	for left := s.N; left > 0; left -= 10 * maxStored {
		s.StartTimer()
		s.sendAll(q, min(left, 10*maxStored), batch, goroutines, queue.Outgoing{})
		s.StopTimer()
		_, err := q.Purge(s.Context())
		s.ok(err)
	}
}

func (s *bench) readDelete(batch, goroutines int) {
	q := s.queue()
	s.StopTimer()
	s.ResetTimer()
	for left := s.N; left > 0; left -= maxStored {
		s.fill(q, min(left, maxStored), queue.Outgoing{})
		s.StartTimer()
		s.drain(q, min(left, maxStored), batch, goroutines)
		s.StopTimer()
	}
}

func (s *bench) growth(size int, backlog func(*bench, *queue.Queue, int)) {
	var light, heavy []float64
	for s.Loop() {
		light = append(light, s.readRates(s.queue(), size/10)...)
		s.dropAll()
		q := s.queue()
		backlog(s, q, size)
		heavy = append(heavy, s.readRates(q, size/10)...)
		s.dropAll()
	}
	s.ReportMetric(0, "ns/op")
	s.ReportMetric(median(heavy), "msgs/s")
	s.ReportMetric(median(heavy)/median(light), "ratio")
}

// readRates adds a backlog to the queue, and times reading and deleting five
// samples of it, ten messages at a time.
func (s *bench) readRates(q *queue.Queue, backlog int) []float64 {
	s.fill(q, backlog, queue.Outgoing{})
	// Collect the garbage of filling the queue now, so that it does not slow the timed reads.
	runtime.GC()
	sample := min(backlog/10, 2_000)
	rates := make([]float64, 5)
	for i := range rates {
		start := time.Now()
		s.drain(q, sample, 10, 1)
		rates[i] = float64(sample) / time.Since(start).Seconds()
	}
	return rates
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
