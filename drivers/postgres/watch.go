package postgres

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Watch(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	result := s.poller.Watch(req)
	// Through a pooler, LISTEN would stay behind on a connection that others use.
	if s.options.PollOnly || s.server.pooled {
		return result, nil
	}
	stopPolling, stopListening := result.Stop, s.listenFor(req)
	result.Stop = func() {
		stopPolling()
		stopListening()
	}
	return result, nil
}
