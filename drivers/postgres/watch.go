package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Watch(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	result := s.poller.Watch(req)
	// Behind a pooler, LISTEN would stay active on a server connection that other clients
	// use.
	if s.options.PollOnly || s.server.pooled {
		return result, nil
	}
	stopPolling, stopListening := result.Stop, s.listener.Watch(req)
	result.Stop = func() {
		stopPolling()
		stopListening()
	}
	return result, nil
}

// listenerConn removes a connection from the spare pool, for the listener to keep.
func (s *store) listenerConn(ctx context.Context) (*pgx.Conn, error) {
	conn, err := s.spare.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}

// notify wakes other clients' readers after messages were committed to queues.
func (s *store) notify(messages int, queues ...string) {
	if !s.options.PollOnly {
		s.notifier.Notify(messages, queues...)
	}
}

func (s *store) sendNotifications(ctx context.Context, channels []string) error {
	return s.run(ctx, nil, statement{
		sql:  "SELECT count(pg_notify(channel, '')) FROM unnest($1::text[]) channel",
		args: []any{channels},
		scan: into(new(int64)),
	})
}
