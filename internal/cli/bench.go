package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

// These limits stop a fast store from filling memory or disk within the time limit.
const (
	benchMaxMessages = 500_000
	benchMaxBytes    = 128 << 20
	benchBatch       = 100
)

type benchRecord struct {
	Workload    string  `json:"workload"`
	Concurrency int     `json:"concurrency"`
	Batch       int     `json:"batch"`
	Messages    int64   `json:"messages"`
	Rate        float64 `json:"messages_per_sec"`
	P50         float64 `json:"p50_sec"`
	P99         float64 `json:"p99_sec"`
}

var benchLayout = layout{"WORKLOAD", ">CALLERS", ">BATCH", ">MESSAGES", ">MESSAGES/S", ">P50", ">P99"}

func (r benchRecord) cells() []string {
	return []string{
		r.Workload, strconv.Itoa(r.Concurrency), strconv.Itoa(r.Batch), humanize.Comma(r.Messages),
		formatRate(&r.Rate), new(seconds(r.P50)).String(), new(seconds(r.P99)).String(),
	}
}

type bench struct {
	duration    time.Duration
	concurrency int
	size        int
}

func (a *app) benchCommand() *cobra.Command {
	var b bench
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the store's throughput and latency on a scratch queue",
		Long: `Measure the store's throughput and latency on a scratch queue, which is dropped
afterwards. It sends, then reads and deletes: from one caller, from many, and in batches.
P50 and P99 are the latency of one send, or of one read with its delete.`,
		Example:           "  oneq --url postgres://localhost/app bench --duration 5s",
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if err := cmp.Or(positive("duration", b.duration), positive("concurrency", b.concurrency), positive("size", b.size)); err != nil {
				return err
			}
			if b.size > limits.Body || b.concurrency > limits.BatchLen {
				return usagef("--size is at most %d, and --concurrency at most %d", limits.Body, limits.BatchLen)
			}
			return a.withStore(func(c *queue.Client) error {
				q, err := c.Create(a.aborted, "oneq_bench_"+strings.ToLower(rand.Text()[:8]))
				if err != nil {
					return err
				}
				bar := a.stderr.progress("measuring", "run", 6)
				records, err := b.run(a.stopping, q, bar)
				bar.end()
				if dropErr := c.Drop(a.aborted, q.Name()); dropErr != nil {
					err = errors.Join(a.explainInterrupt(err), fmt.Errorf("the scratch queue %s is left: %w", q.Name(), dropErr))
				}
				return errors.Join(printRecords(a, benchLayout, records), err)
			})
		},
	}
	cmd.Flags().DurationVar(&b.duration, "duration", time.Second, "the longest that each of the six workloads runs")
	cmd.Flags().IntVar(&b.concurrency, "concurrency", 64, "how many callers the concurrent workloads have")
	cmd.Flags().IntVar(&b.size, "size", 256, "the `bytes` in each body")
	return cmd
}

func (b bench) run(ctx context.Context, q *queue.Queue, bar *progress) ([]benchRecord, error) {
	// Random text, since a store may compress.
	body := []byte(strings.Repeat(" ", b.size))
	for i := 0; i < len(body); {
		i += copy(body[i:], rand.Text())
	}
	var records []benchRecord
	for _, shape := range []benchRecord{
		{Concurrency: 1, Batch: 1},
		{Concurrency: b.concurrency, Batch: 1},
		{Concurrency: 1, Batch: min(benchBatch, limits.BatchBytes/b.size)},
	} {
		batch := slices.Repeat([]queue.Outgoing{{Body: body}}, shape.Batch)
		shape.Workload = "send"
		sent, err := b.time(ctx, shape, func(ctx context.Context) (int, error) {
			ids, err := q.SendBatch(ctx, batch)
			return len(ids), err
		})
		if err != nil {
			return records, err
		}
		records = append(records, sent)
		bar.set(int64(len(records)))

		shape.Workload = "read and delete"
		drained, err := b.time(ctx, shape, func(ctx context.Context) (int, error) { return readAndDelete(ctx, q, shape.Batch) })
		if err != nil {
			return records, err
		}
		records = append(records, drained)
		bar.set(int64(len(records)))
		if _, err := q.Purge(ctx); err != nil {
			return records, err
		}
	}
	return records, nil
}

func readAndDelete(ctx context.Context, q *queue.Queue, n int) (int, error) {
	messages, err := q.Read(ctx, queue.ReadOptions{Max: n, Visibility: time.Hour})
	if err != nil || len(messages) == 0 {
		return 0, err
	}
	receipts := make([]queue.Receipt, len(messages))
	for i, m := range messages {
		receipts[i] = m.Receipt
	}
	return len(messages), q.Delete(ctx, receipts...)
}

// time runs one workload and returns r with its measurements filled in. Each caller
// repeats call until the time is up or call handles no message.
func (b bench) time(ctx context.Context, r benchRecord, call func(context.Context) (messages int, err error)) (benchRecord, error) {
	limit := int64(min(benchMaxMessages, benchMaxBytes/b.size))
	var total atomic.Int64
	latencies := make([][]time.Duration, r.Concurrency)
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for i := range latencies {
		group.Go(func() error {
			for {
				began := time.Now()
				n, err := call(ctx)
				if err != nil || n == 0 {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(began))
				if total.Add(int64(n)) >= limit || time.Since(start) >= b.duration {
					return nil
				}
			}
		})
	}
	if err := group.Wait(); err != nil {
		return r, err
	}
	r.Messages = total.Load()
	// Avoid dividing by zero when the clock is too coarse to show any elapsed time.
	r.Rate = float64(r.Messages) / max(time.Since(start), time.Microsecond).Seconds()
	all := slices.Concat(latencies...)
	if slices.Sort(all); len(all) > 0 {
		r.P50, r.P99 = all[len(all)/2].Seconds(), all[len(all)*99/100].Seconds()
	}
	return r, nil
}
