package workload

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// ReaderVariable is the environment variable that passes a [Sharer]'s address to a
// child copy of this program, which then only calls [Echo]. A command-line argument
// would show the password in the process list.
const ReaderVariable = "ONEQ_BENCH_READER"

// Echo is the child's side of a reader. It prints a line to say that it is ready, and
// reads a number of workers. Then it prints each message of the queue on a line, until
// standard input ends. It closes standard output once they are all acknowledged.
func Echo(ctx context.Context, consumer Consumer) error {
	fmt.Println("ready")
	var workers int
	if _, err := fmt.Scanln(&workers); err != nil {
		return fmt.Errorf("reading the number of workers: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
		cancel()
	}()
	return errors.Join(consumer.Consume(ctx, workers, func(body []byte) { fmt.Printf("%s\n", body) }), os.Stdout.Close())
}

// reader is another process that has opened the queue, and runs [Echo].
type reader struct {
	process *exec.Cmd
	input   io.WriteCloser
	lines   *bufio.Scanner
}

// startReader returns once the process is ready. The caller closes it.
func startReader(ctx context.Context, q Queue) (*reader, error) {
	sharer, err := As[Sharer](q)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r := &reader{process: exec.CommandContext(ctx, self)}
	r.process.Env = append(os.Environ(), ReaderVariable+"="+sharer.Address())
	r.process.Stderr = os.Stderr
	if r.input, err = r.process.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := r.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := r.process.Start(); err != nil {
		return nil, err
	}
	if r.lines = bufio.NewScanner(output); !r.lines.Scan() {
		return nil, errors.Join(errReaderStopped, r.close())
	}
	return r, nil
}

var errReaderStopped = errors.New("the reading process stopped")

func (r *reader) consume(workers int) error {
	_, err := fmt.Fprintln(r.input, workers)
	return err
}

// stop asks the process to finish, and may be called again.
func (r *reader) stop() {
	_ = r.input.Close() // closing a pipe fails only if it is closed already
}

func (r *reader) close() error {
	r.stop()
	return r.process.Wait()
}

// ConsumeInProcesses times that many processes that drain one queue together, each with a
// worker for each of the shape's callers. They have all connected before the time starts.
func (shape Shape) ConsumeInProcesses(processes int) Workload {
	return func(ctx context.Context, s *Session, n int) (sample Sample, err error) {
		// A batch goes to one part of a sharded queue, so small batches fill the parts evenly.
		if _, err := s.send(ctx, Shape{Callers: 8, Batch: 100}, n); err != nil {
			return Sample{}, err
		}
		ctx, unwatch := s.watch(ctx)
		defer unwatch()
		var cleanup Cleanup
		defer func() { err = errors.Join(err, cleanup.Close()) }()
		readers := make([]*reader, processes)
		for i := range readers {
			if readers[i], err = startReader(ctx, s.Queue); err != nil {
				return Sample{}, err
			}
			cleanup.Add(readers[i].close)
		}
		return s.measure(n, func() ([]time.Duration, error) {
			return nil, errors.Join(s.drainWith(readers, shape.Callers), context.Cause(ctx))
		})
	}
}

// drainWith returns once the readers have acknowledged every outstanding message.
func (s *Session) drainWith(readers []*reader, workers int) error {
	stopAll := sync.OnceFunc(func() {
		for _, r := range readers {
			r.stop()
		}
	})
	// Start them all first: a reader that is stopped before it starts would fail.
	for _, r := range readers {
		if err := r.consume(workers); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for _, r := range readers {
		group.Go(func() error {
			defer stopAll() // if one reader fails, the others must not wait for its messages
			for r.lines.Scan() {
				if s.Arrive(r.lines.Bytes()); s.Outstanding() == 0 {
					stopAll()
				}
			}
			return r.lines.Err()
		})
	}
	return group.Wait()
}
