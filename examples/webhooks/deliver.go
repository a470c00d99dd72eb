package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/oneq-go/queue"
)

// deliver posts an event to its customer's endpoint.
func (s *Service) deliver(ctx context.Context, e Event, m queue.Message) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint(e.Customer), bytes.NewReader(m.Body))
	if err != nil {
		return queue.Permanent(err)
	}
	req.Header.Set("Content-Type", "application/json")
	// Delivery is at least once, so the customer needs a way to tell a repeat. m.Key would not do, as
	// a message that is redriven within its key's window has none.
	req.Header.Set("Idempotency-Key", e.key())
	// Following a redirect can turn the POST into a GET, whose success would lose the event.
	client := *s.http
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	res, err := client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	switch failure := fmt.Errorf("the endpoint answered %d", res.StatusCode); {
	case res.StatusCode < 300:
		return nil
	case res.StatusCode == http.StatusTooManyRequests:
		// Being asked to slow down is no failure, so it costs no attempt.
		seconds, _ := strconv.Atoi(res.Header.Get("Retry-After"))
		return queue.Snooze(time.Duration(min(max(1, seconds), 3600)) * time.Second)
	case res.StatusCode < 500:
		return queue.Permanent(failure)
	default:
		return failure
	}
}
