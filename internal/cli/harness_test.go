package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
)

// waitTimeout is how long a test waits for what must happen, on a loaded machine.
const waitTimeout = time.Minute

var (
	stores     sync.Map
	storeCount atomic.Int64
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == childFlag {
		os.Exit(child(os.Args[2], os.Args[3:]))
	}
	driver.Register("test", func(_ context.Context, url string) (driver.Driver, error) {
		name, _, _ := strings.Cut(url, "?")
		if s, ok := stores.Load(name); ok {
			return s.(driver.Driver), nil
		}
		return nil, io.ErrUnexpectedEOF
	})
	goleak.VerifyTestMain(m)
}

// store is a memory driver that outlives each command, and whose calls a test can fail.
type store struct {
	driver.Driver
	t   *testing.T
	url string
	// fault, if set, is asked before each call that has a method below.
	fault atomic.Pointer[func(request any) error]
}

func newStore(t *testing.T) *store {
	s := &store{Driver: memory.New(), t: t, url: fmt.Sprint("test:", storeCount.Add(1))}
	stores.Store(s.url, s)
	t.Cleanup(func() {
		stores.Delete(s.url)
		s.Driver.Close()
	})
	return s
}

type closeRequest struct{}

// failOn calls fault for each request of one type, and fails the request with the
// error that it returns.
func failOn[Request any](s *store, fault func(Request) error) {
	s.fault.Store(new(func(request any) error {
		if r, ok := request.(Request); ok {
			return fault(r)
		}
		return nil
	}))
}

func (s *store) check(request any) error {
	if fault := s.fault.Load(); fault != nil {
		return (*fault)(request)
	}
	return nil
}

func guarded[Request, Result any](ctx context.Context, s *store, r Request, call func(context.Context, Request) (Result, error)) (none Result, _ error) {
	if err := s.check(r); err != nil {
		return none, err
	}
	return call(ctx, r)
}

func (s *store) Close() error { return s.check(closeRequest{}) }

func (s *store) Create(ctx context.Context, r driver.CreateRequest) (driver.CreateResult, error) {
	return guarded(ctx, s, r, s.Driver.Create)
}

func (s *store) Send(ctx context.Context, r driver.SendRequest) (driver.SendResult, error) {
	return guarded(ctx, s, r, s.Driver.Send)
}

func (s *store) Flush(ctx context.Context, r driver.FlushRequest) (driver.FlushResult, error) {
	return guarded(ctx, s, r, s.Driver.Flush)
}

func (s *store) Metrics(ctx context.Context, r driver.MetricsRequest) (driver.MetricsResult, error) {
	return guarded(ctx, s, r, s.Driver.Metrics)
}

// messages returns what a queue holds, as the library sees it.
func (s *store) messages(name string) []queue.Message {
	s.t.Helper()
	c := queue.New(&store{Driver: s.Driver})
	defer c.Close()
	var all []queue.Message
	for options := (queue.PeekOptions{Max: 10_000}); ; options.After = all[len(all)-1].ID {
		page, err := c.Queue(name).Peek(s.t.Context(), options)
		if err != nil {
			s.t.Fatal(err)
		}
		if all = append(all, page...); len(page) == 0 {
			return all
		}
	}
}

func (s *store) wantBodies(name string, want ...string) {
	s.t.Helper()
	var got []string
	for _, m := range s.messages(name) {
		got = append(got, string(m.Body))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		s.t.Fatalf("%s holds %.100q, want %.100q", name, got, want)
	}
}

// output is a stream that a test may read while a command writes it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// command is one run of oneq.
type command struct {
	t              *testing.T
	args           []string
	stdout, stderr output
	signals        chan os.Signal
	status         chan int
}

func start(t *testing.T, stdin io.Reader, args ...string) *command {
	c := &command{t: t, args: args, signals: make(chan os.Signal, 2), status: make(chan int, 1)}
	go func() {
		c.status <- Run(Process{Args: args, Stdin: stdin, Stdout: &c.stdout, Stderr: &c.stderr, Signals: c.signals})
	}()
	return c
}

// pipe starts a command on the store with the given standard input.
func (s *store) pipe(stdin io.Reader, args ...string) *command {
	return start(s.t, stdin, append([]string{"--url", s.url}, args...)...)
}

func (s *store) start(args ...string) *command { return s.pipe(strings.NewReader(""), args...) }

// run runs a command that must succeed.
func (s *store) run(args ...string) *command {
	s.t.Helper()
	return s.start(args...).exits(exitDone)
}

// fill sends each body to a queue.
func (s *store) fill(name string, bodies ...string) {
	s.t.Helper()
	s.pipe(strings.NewReader(strings.Join(bodies, "\n")), "send", name, "--lines").exits(exitDone)
}

func (c *command) fatalf(format string, args ...any) {
	c.t.Helper()
	c.t.Fatalf("oneq %.100q: %s\nstdout: %.2000s\nstderr: %.2000s", c.args, fmt.Sprintf(format, args...), &c.stdout, &c.stderr)
}

func (c *command) exits(want int) *command {
	c.t.Helper()
	select {
	case got := <-c.status:
		if got != want {
			c.fatalf("exit status %d, want %d", got, want)
		}
	case <-time.After(waitTimeout):
		c.fatalf("it did not exit")
	}
	return c
}

func (c *command) interrupt() *command {
	c.signals <- os.Interrupt
	return c
}

// prints checks the whole of standard output.
func (c *command) prints(lines ...string) *command {
	c.t.Helper()
	if want := strings.Join(append(lines, ""), "\n"); c.stdout.String() != want {
		c.fatalf("want the output\n%s", want)
	}
	return c
}

// notes checks for parts of standard error.
func (c *command) notes(parts ...string) *command {
	c.t.Helper()
	for _, part := range parts {
		if !strings.Contains(c.stderr.String(), part) {
			c.fatalf("want the note %q", part)
		}
	}
	return c
}

// await waits for a text on either stream.
func (c *command) await(text string) *command {
	c.t.Helper()
	c.until(text, func() bool { return strings.Contains(c.stdout.String()+c.stderr.String(), text) })
	return c
}

func (c *command) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.fatalf("waited in vain for %s", what)
		}
	}
}

// object is a line of --json, decoded without the command's own types.
type object map[string]any

func (c *command) objects(want int) []object {
	c.t.Helper()
	var all []object
	for line := range strings.Lines(c.stdout.String()) {
		var o object
		if err := json.Unmarshal([]byte(line), &o); err != nil {
			c.fatalf("%v", err)
		}
		all = append(all, o)
	}
	if want != anyNumber && len(all) != want {
		c.fatalf("%d objects, want %d", len(all), want)
	}
	return all
}

// receipts reads n messages of q.
func (s *store) receipts(n int) []string {
	s.t.Helper()
	var receipts []string
	for _, m := range s.run("read", "q", "--json", "--visibility=1h", fmt.Sprint("--max=", n)).objects(n) {
		receipts = append(receipts, m["receipt"].(string))
	}
	return receipts
}
