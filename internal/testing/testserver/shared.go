package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
)

// Scratch creates an empty database on the shared server of that kind.
func Scratch(ctx context.Context, kind Kind) (*Database, error) {
	s, ok := shared[kind]
	if !ok {
		return nil, fmt.Errorf("testserver: unknown kind %q", kind)
	}
	admin, err := s.get(ctx)
	if err != nil {
		return nil, err
	}
	return createDatabase(ctx, kind, admin)
}

// StopShared stops the shared servers that this process started.
func StopShared() error {
	var errs []error
	for _, s := range shared {
		s.mu.Lock()
		if s.stop != nil {
			errs = append(errs, s.stop())
		}
		s.url, s.stop, s.err = "", nil, nil
		s.mu.Unlock()
	}
	return errors.Join(errs...)
}

// URLVariable is the environment variable that names a shared server of this kind.
func (k Kind) URLVariable() string { return "ONEQ_TEST_" + strings.ToUpper(string(k)) + "_URL" }

var shared = map[Kind]*sharedServer{
	Postgres: {kind: Postgres},
	MySQL:    {kind: MySQL},
}

type sharedServer struct {
	kind Kind

	mu   sync.Mutex
	url  string
	stop func() error
	err  error // kept, so that a hundred tests do not each wait for the same failure
}

func (s *sharedServer) get(ctx context.Context) (string, error) {
	if url := os.Getenv(s.kind.URLVariable()); url != "" {
		return url, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.url != "" || s.err != nil {
		return s.url, s.err
	}
	server, err := Start(ctx, s.kind, Config{})
	if err != nil {
		s.err = err
		return "", err
	}
	s.url, s.stop = server.URL(), server.Close
	return s.url, nil
}
