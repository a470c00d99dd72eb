package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/oneq-go/queue"
)

// Event is what a customer's endpoint gets.
type Event struct {
	Customer string `json:"customer"`
	Order    string `json:"order"`
	Type     string `json:"type"`
}

func (e Event) key() string { return e.Type + "/" + e.Order }

// The kinds of job, in the header "kind".
const kindEvent, kindReminder, kindReport = "event", "reminder", "report"

const (
	// deliverWithin is how long an event is worth delivering. After that it goes to the archive.
	deliverWithin = 24 * time.Hour
	// retriedWithin is how long after a request its caller may still retry it.
	retriedWithin = 48 * time.Hour
	remindAfter   = 72 * time.Hour
)

// Service delivers events to customers' endpoints. All of its state is in the queue.
type Service struct {
	jobs, dead *queue.Queue
	http       *http.Client
	// endpoint returns a customer's URL.
	endpoint func(customer string) string
	// report gets each night's count of the events that could not be delivered.
	report func(undelivered int64)
}

// NewService declares the queue, its settings and its nightly job. Every replica calls it at its
// start. That changes nothing if they are there already, and leaves an operator's pause alone.
func NewService(ctx context.Context, c *queue.Client, client *http.Client, endpoint func(string) string, report func(int64)) (*Service, error) {
	jobs, err := c.Create(ctx, "webhooks")
	if err != nil {
		return nil, err
	}
	dead, err := c.Create(ctx, queue.DeadLetterName(jobs.Name()))
	if err != nil {
		return nil, err
	}
	return &Service{jobs: jobs, dead: dead, http: client, endpoint: endpoint, report: report}, errors.Join(
		jobs.Configure(ctx, func(s *queue.Settings) {
			s.Rate = queue.Rate{Count: 50, Per: time.Second}
			s.ArchiveFor = 30 * 24 * time.Hour
		}),
		jobs.Schedule(ctx, queue.Schedule{
			Name: "report", Cron: "0 3 * * *", Zone: "Europe/Berlin",
			Message: queue.Outgoing{Headers: map[string]string{"kind": kindReport}},
		}))
}

// In returns the service for use inside a transaction, with which its changes commit or roll back.
func (s *Service) In(tx queue.Tx) *Service {
	in := *s
	in.jobs = s.jobs.With(tx)
	return &in
}

// OrderPlaced announces an order, and returns the ID of its payment reminder. If the request is
// retried, nothing is sent twice and the ID is the same.
func (s *Service) OrderPlaced(ctx context.Context, customer, order string) (reminder int64, _ error) {
	if err := s.announce(ctx, Event{customer, order, "placed"}); err != nil {
		return 0, err
	}
	// The reminder joins no group, since a delayed head would hold up its customer's events.
	return queue.SendJSON(ctx, s.jobs, Event{customer, order, "unpaid"}, queue.Outgoing{
		Headers: map[string]string{"kind": kindReminder},
		Delay:   remindAfter,
		Key:     "remind/" + order, KeyWindow: retriedWithin,
	})
}

// OrderPaid announces a payment, and cancels the order's reminder.
func (s *Service) OrderPaid(ctx context.Context, customer, order string, reminder int64) error {
	if _, err := s.jobs.Cancel(ctx, reminder); err != nil {
		return err
	}
	return s.announce(ctx, Event{customer, order, "paid"})
}

// announce queues an event. The group keeps each customer's events in order, and gives customers
// turns, so that one with a large backlog or a broken endpoint delays no other.
func (s *Service) announce(ctx context.Context, e Event) error {
	_, err := queue.SendJSON(ctx, s.jobs, e, queue.Outgoing{
		Headers: map[string]string{"kind": kindEvent},
		Group:   e.Customer,
		Key:     e.key(), KeyWindow: retriedWithin,
		TTL: deliverWithin,
	})
	return err
}

// Run handles jobs until the context ends.
func (s *Service) Run(ctx context.Context) error {
	return s.jobs.Consume(ctx, s.handle, queue.ConsumeOptions{Concurrency: 8, MaxAttempts: 10, Timeout: 30 * time.Second, MaxBackoff: time.Hour})
}

func (s *Service) handle(ctx context.Context, m queue.Message) error {
	switch kind := m.Headers["kind"]; kind {
	case kindEvent:
		return queue.HandleJSON(s.deliver)(ctx, m)
	case kindReminder:
		var e Event
		if err := json.Unmarshal(m.Body, &e); err != nil {
			return queue.Permanent(err)
		}
		return s.announce(ctx, e)
	case kindReport:
		metrics, err := s.dead.Metrics(ctx)
		if err == nil {
			s.report(metrics.Length)
		}
		return err
	default:
		return queue.Permanent(fmt.Errorf("unknown kind of job %q", kind))
	}
}
