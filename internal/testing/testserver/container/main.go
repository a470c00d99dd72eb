// Command container runs a command, such as make test, with the tests' shared
// servers in Docker containers:
//
//	go run ./internal/testing/testserver/container make test
//
// This is a separate command to keep testcontainers, with its forty or so modules, out
// of the drivers' tests. Whatever those tests import ends up in the go.sum of every
// program that uses a driver.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

const (
	// The tests of all packages share these servers.
	maxConnections = "1000"
	startTimeout   = 3 * time.Minute
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: container COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], os.Args[2:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "container:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, command string, args []string) (err error) {
	if err := checkDocker(ctx); err != nil {
		return fmt.Errorf("no Docker engine answers; start one, or run the tests without containers: %w", err)
	}
	cmd := exec.CommandContext(ctx, command, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Environ(), os.Stdin, os.Stdout, os.Stderr
	for _, kind := range []testserver.Kind{testserver.Postgres, testserver.MySQL} {
		url, stop, startErr := start(ctx, kind)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		cmd.Env = append(cmd.Env, kind.URLVariable()+"="+url)
	}
	return cmd.Run()
}

func checkDocker(ctx context.Context) (err error) {
	// Parts of testcontainers panic when the engine fails them.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// NewDockerProvider would wait for ever on a hung engine. This call respects ctx,
	// and fails unless an engine responds.
	client, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return err
	}
	return client.Close()
}

// start runs the official image. If this process dies, testcontainers' reaper
// removes the container.
func start(ctx context.Context, kind testserver.Kind) (url string, stop func() error, err error) {
	image, err := kind.Image()
	if err != nil {
		return "", nil, err
	}
	password := rand.Text()
	user, port, env := "root", "3306/tcp", map[string]string{"MYSQL_ROOT_PASSWORD": password}
	args := []string{"--max-connections=" + maxConnections}
	if kind == testserver.Postgres {
		user, port, env = "postgres", "5432/tcp", map[string]string{"POSTGRES_PASSWORD": password}
		args = []string{"-c", "max_connections=" + maxConnections}
	}
	// During setup the images run a temporary server without TCP, so an open port means
	// that the real server is up.
	container, err := testcontainers.Run(ctx, image,
		testcontainers.WithEnv(env),
		testcontainers.WithCmd(args...),
		testcontainers.WithExposedPorts(port),
		testcontainers.WithWaitStrategyAndDeadline(startTimeout, wait.ForListeningPort(port).WithStartupTimeout(startTimeout)))
	// The container's data is discarded, so do not wait for a clean shutdown.
	stop = func() error { return testcontainers.TerminateContainer(container, testcontainers.StopTimeout(0)) }
	var addr string
	if err == nil {
		addr, err = container.PortEndpoint(ctx, port, "")
	}
	if err == nil {
		url, err = testserver.Await(ctx, kind, user, password, addr)
	}
	if err != nil {
		return "", nil, errors.Join(fmt.Errorf("start %s: %w", image, err), stop())
	}
	return url, stop, nil
}
