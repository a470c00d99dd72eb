package testserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/oneq-go/queue/internal/testing/child"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	adminUser = "oneq"
	// maxConnections leaves room for many tests side by side, each with a pool.
	maxConnections = "500"
)

// Config describes a private server. The zero value is the server's defaults.
type Config struct {
	// Version overrides the environment's choice.
	Version string
	// Settings are the server's own, such as "autovacuum": "off" or
	// "max_allowed_packet": "1M".
	Settings map[string]string
}

// Server is a throwaway server on a loopback port, which it keeps across
// restarts. Its URL, Addr and Scratch are safe for concurrent use; the methods
// that start and stop it are not.
type Server struct {
	kind     Kind
	program  program
	binary   string
	settings map[string]string
	dir      *Dir
	port     int
	url      func() string
	password string
	args     func() ([]string, error)
	// ready, unless it is nil, takes the place of a query as the sign that the server has started.
	ready func(context.Context) error
	// stopSignal shuts the server down cleanly, without waiting for clients.
	// orphanSignal ends it immediately, and is also sent if this process dies.
	stopSignal, orphanSignal syscall.Signal

	process *child.Process
	// crashed says that the server was killed and has not started since.
	crashed bool
}

// Start starts a private server from local binaries. The caller closes it.
func Start(ctx context.Context, kind Kind, config Config) (*Server, error) {
	candidates, err := candidatesFor(kind, config.Version)
	if err != nil {
		return nil, err
	}
	s, err := newServer(kind, candidates...)
	if err != nil {
		return nil, err
	}
	maps.Copy(s.settings, config.Settings)
	if kind == Postgres {
		return s.firstStart(ctx, s.initPostgres(ctx))
	}
	return s.firstStart(ctx, s.initMySQL(ctx))
}

func newServer(kind Kind, candidates ...program) (*Server, error) {
	p, binary, err := locate(candidates...)
	if err != nil {
		return nil, err
	}
	dir, err := NewDir(p.name)
	if err != nil {
		return nil, err
	}
	if err := chownToServerUser(dir.Path); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s := &Server{
		kind: kind, program: p, binary: binary, dir: dir, password: randomName(),
		settings:   map[string]string{"max_connections": maxConnections},
		stopSignal: syscall.SIGTERM, orphanSignal: syscall.SIGKILL,
	}
	s.url = func() string { return adminURL(kind, adminUser, s.password, s.Addr()) }
	return s, nil
}

// firstStart picks a free port and starts s. err is the result of setting s up: if it
// is not nil, or the start fails, firstStart closes s and returns the error.
func (s *Server) firstStart(ctx context.Context, err error) (*Server, error) {
	if err == nil {
		// Retry, because another process may take the port before the server binds it.
		for range 3 {
			if s.port, err = freePort(); err != nil {
				break
			}
			if err = s.launch(ctx); !errors.Is(err, errExited) {
				break
			}
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL reaches the server's administrative database as a user who may do anything.
func (s *Server) URL() string { return s.url() }

// Addr is the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// Tool returns the path of a program that comes with the server, such as pg_dump.
func (s *Server) Tool(name string) string {
	if path := filepath.Join(filepath.Dir(s.binary), name); exists(path) {
		return path
	}
	return name
}

// Scratch creates an empty database on s.
func (s *Server) Scratch(ctx context.Context) (*Database, error) {
	return createDatabase(ctx, s.kind, s.URL())
}

// Set changes a setting from the next start on.
func (s *Server) Set(name, value string) { s.settings[name] = value }

// Start starts a stopped or killed server again, and waits until it answers.
func (s *Server) Start(ctx context.Context) error {
	if s.process != nil {
		return fmt.Errorf("testserver: %s is already running", s.program.name)
	}
	// Retry, because a killed server's port and shared memory may stay in use for a moment.
	err := s.launch(ctx)
	for try := 0; try < 10 && errors.Is(err, errExited) && wait.For(ctx, 300*time.Millisecond) == nil; try++ {
		err = s.launch(ctx)
	}
	return err
}

// Stop shuts the server down cleanly, ending its sessions.
func (s *Server) Stop(ctx context.Context) error {
	if s.process == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	err := s.process.Stop(ctx, s.stopSignal)
	s.process = nil
	return err
}

// Kill ends the server and its children with SIGKILL, as a crash would.
func (s *Server) Kill() error {
	if s.process == nil {
		return nil
	}
	err := s.process.KillTree()
	s.process, s.crashed = nil, true
	return err
}

// Restart is Stop and then Start.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(ctx); err != nil {
		return err
	}
	return s.Start(ctx)
}

// Close ends the server and removes its files.
func (s *Server) Close() error {
	ctx := context.Background()
	var err error
	if s.crashed && s.isPostgres() {
		// A killed Postgres leaves its shared memory allocated. Start it once more, which
		// frees that memory.
		err = s.Start(ctx)
	}
	s.stopSignal = s.orphanSignal
	return errors.Join(err, s.Stop(ctx), s.dir.Close())
}

func (s *Server) logEnd() string {
	log, err := os.ReadFile(s.file("log"))
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-2000):])
}

func (s *Server) launch(ctx context.Context) error {
	args, err := s.args()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(s.file("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.binary, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := s.isolateCommand(cmd); err != nil {
		return err
	}
	if s.process, err = child.Start(cmd, s.orphanSignal); err != nil {
		return fmt.Errorf("testserver: %w", err)
	}
	if s.ready != nil {
		err = poll(ctx, s.process.Done(), s.ready)
	} else {
		err = awaitReady(ctx, s.URL(), s.process.Done())
	}
	if err != nil {
		err = errors.Join(fmt.Errorf("testserver: start %s: %w; its log ends:\n%s", s.program.name, err, s.logEnd()), s.Kill())
	}
	s.crashed = false
	return err
}

// run runs one of the server's tools to its end.
func (s *Server) run(ctx context.Context, tool string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.Tool(tool), args...)
	// The child of a killed pg_basebackup keeps the output open until its server stops.
	cmd.WaitDelay = 10 * time.Second
	if err := s.isolateCommand(cmd); err != nil {
		return err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("testserver: %s: %w\n%s", tool, err, out)
	}
	return nil
}

// isolateCommand gives cmd a clean environment, without the developer's settings such
// as PGDATA. It also drops root's privileges, since the servers refuse to run as root.
func (s *Server) isolateCommand(cmd *exec.Cmd) error {
	cmd.Dir = s.dir.Path
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir.Path, "TMPDIR=" + s.dir.Path, "LC_ALL=C"}
	return dropRoot(cmd)
}

func (s *Server) file(name string) string { return filepath.Join(s.dir.Path, name) }

func (s *Server) write(name, content string) error {
	if err := os.WriteFile(s.file(name), []byte(content), 0o600); err != nil {
		return err
	}
	return chownToServerUser(s.file(name))
}

// withSettings appends the settings in the form that all the servers take.
func (s *Server) withSettings(args ...string) []string {
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		args = append(args, "--"+name+"="+s.settings[name])
	}
	return args
}

// freePort returns a free port below the ephemeral range. An outgoing connection could
// take an ephemeral port while the server restarts.
func freePort() (port int, err error) {
	for range 100 {
		port = 15000 + rand.IntN(17000)
		var l net.Listener
		if l, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			return port, l.Close()
		}
	}
	return 0, fmt.Errorf("testserver: no free port: %w", err)
}
