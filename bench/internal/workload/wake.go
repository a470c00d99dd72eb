package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// Wake times single messages from the start of their Send until an idle
// consumer in another process has reported them through a pipe.
func Wake(ctx context.Context, s *Session, n int) (sample Sample, err error) {
	ctx, stop := s.watch(ctx)
	defer stop()
	reader, err := startReader(ctx, s.Queue)
	if err != nil {
		return Sample{}, err
	}
	defer func() { err = errors.Join(err, reader.close()) }()
	if err := reader.consume(8); err != nil {
		return Sample{}, err
	}

	lines := reader.lines
	gaps := rand.New(rand.NewPCG(1, 1))
	ping := func(n int) (latencies []time.Duration, err error) {
		for range n {
			// Sleep so that the reader is waiting again. The time is random, so that the
			// sends do not synchronize with a poll.
			time.Sleep(4*time.Millisecond + time.Duration(gaps.Int64N(int64(4*time.Millisecond))))
			start := time.Now()
			if _, err := s.send(ctx, Shape{Callers: 1, Batch: 1}, 1); err != nil {
				return nil, err
			}
			if !lines.Scan() {
				return nil, errors.Join(errReaderStopped, lines.Err(), context.Cause(ctx))
			}
			latencies = append(latencies, time.Since(start))
			s.Arrive(lines.Bytes())
		}
		return latencies, nil
	}
	if _, err := ping(10); err != nil {
		return Sample{}, err
	}
	return s.measure(n, func() ([]time.Duration, error) { return ping(n) })
}
