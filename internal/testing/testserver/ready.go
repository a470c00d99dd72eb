package testserver

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// waitTimeout bounds each wait for a server. It is long because tests share
// overloaded machines.
const waitTimeout = 3 * time.Minute

var errExited = errors.New("the server exited")

// Await waits for a server that was started elsewhere to take queries, and
// returns the URL of its administrative database.
func Await(ctx context.Context, kind Kind, user, password, addr string) (string, error) {
	url := adminURL(kind, user, password, addr)
	return url, awaitReady(ctx, url, nil)
}

// awaitReady returns once the server at url takes queries.
func awaitReady(ctx context.Context, url string, exited <-chan struct{}) error {
	return poll(ctx, exited, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		return Exec(ctx, url, "SELECT 1")
	})
}

// poll calls try until it succeeds, or the server exits.
func poll(ctx context.Context, exited <-chan struct{}, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return errExited
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// await waits until a query gives true.
func (s *Server) await(ctx context.Context, query string) error {
	db, err := OpenDB(s.URL())
	if err != nil {
		return err
	}
	defer db.Close()
	return poll(ctx, s.process.Done(), func(ctx context.Context) error {
		var ok bool
		if err := db.QueryRowContext(ctx, query).Scan(&ok); err != nil || ok {
			return err
		}
		return fmt.Errorf("testserver: still false: %s", query)
	})
}
