package workload

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"
)

// ReaderVariable is the environment variable that passes a [Sharer]'s address to a
// child copy of this program, which then only calls [Echo]. A command-line argument
// would show the password in the process list.
const ReaderVariable = "ONEQ_BENCH_READER"

// Echo prints each message of a queue on a line, until standard input ends.
func Echo(ctx context.Context, consumer Consumer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
		cancel()
	}()
	return consumer.Consume(ctx, 8, func(body []byte) { fmt.Printf("%s\n", body) })
}

// Wake times single messages from the start of their Send until an idle
// consumer in another process has reported them through a pipe.
func Wake(ctx context.Context, s *Session, n int) (sample Sample, err error) {
	ctx, stop := s.watch(ctx)
	defer stop()
	reader, input, output, err := startReader(ctx, s.Queue)
	if err != nil {
		return Sample{}, err
	}
	defer func() { err = errors.Join(err, input.Close(), reader.Wait()) }()

	lines := bufio.NewScanner(output)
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
				return nil, errors.Join(errors.New("the reading process stopped"), lines.Err(), context.Cause(ctx))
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

func startReader(ctx context.Context, q Queue) (reader *exec.Cmd, input io.Closer, output io.Reader, err error) {
	sharer, err := As[Sharer](q)
	if err != nil {
		return nil, nil, nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, nil, nil, err
	}
	reader = exec.CommandContext(ctx, self)
	reader.Env = append(os.Environ(), ReaderVariable+"="+sharer.Address())
	reader.Stderr = os.Stderr
	if input, err = reader.StdinPipe(); err != nil {
		return nil, nil, nil, err
	}
	if output, err = reader.StdoutPipe(); err != nil {
		return nil, nil, nil, err
	}
	return reader, input, output, reader.Start()
}
