package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// sharedBacklog returns the session that the rows of the current family share under the
// contender's name. The first row to ask opens it and fills it.
func (r *runner) sharedBacklog(ctx context.Context, c contender.Contender, body workload.Body, fill func(*workload.Session) error) (*workload.Session, error) {
	if s := r.shared[c.Name]; s != nil {
		return s, nil
	}
	s, err := r.newSession(ctx, c, body)
	if err != nil {
		return nil, err
	}
	r.shared[c.Name] = s
	return s, fill(s)
}

// auditShared checks the shared backlogs, once their family's last row has run.
func (r *runner) auditShared(ctx context.Context) error {
	for name, s := range r.shared {
		if err := s.Audit(ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (r *runner) closeShared() (err error) {
	for _, s := range r.shared {
		err = errors.Join(err, s.Close())
	}
	clear(r.shared)
	return err
}
