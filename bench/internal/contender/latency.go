package contender

import (
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/riverqueue/river"

	"github.com/oneq-go/queue/bench/internal/precise"
	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// Delayed returns a SQL server's store behind a proxy, which adds the delay to each round
// trip. A delay of zero means no proxy.
func (s Store) Delayed(delay time.Duration) Store {
	s.delay = delay
	return s
}

// startDelayingProxy returns the URL of a proxy to a database. The proxy delays only what the
// server sends. From one client to another, that takes as long as half the delay each way.
func startDelayingProxy(database string, delay time.Duration, cleanup *workload.Cleanup) (string, error) {
	proxy, err := testserver.StartProxy(database)
	if err != nil {
		return "", err
	}
	cleanup.Add(proxy.Close)
	u, err := url.Parse(proxy.URL())
	if err != nil {
		return "", errors.Unwrap(err) // the outer error has the URL, with its password
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	proxy.Serve(precise.DelayWrites(listener, delay))
	u.Host = listener.Addr().String()
	return u.String(), nil
}

// RoundTrip returns the median time of an empty statement, for a store on Postgres.
func (s Store) RoundTrip(ctx context.Context) (_ time.Duration, err error) {
	var cleanup workload.Cleanup
	defer func() { err = errors.Join(err, cleanup.Close()) }()
	place, err := s.scratch(ctx, &cleanup)
	if err != nil {
		return 0, err
	}
	pool, err := postgresDB{url: place}.pool(ctx, &cleanup)
	if err != nil {
		return 0, err
	}
	times := make([]time.Duration, 201)
	for i := range times {
		start := time.Now()
		if err := pool.Ping(ctx); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

// twoClients is a queue whose consumer shares no client and no connection with its sender.
type twoClients struct {
	workload.Queue
	workload.Lister
	workload.Consumer
}

// OneqApart is oneq with separate clients for sending and for consuming.
func OneqApart(store Store) Contender {
	return Contender{Name: "oneq", Ours: true, Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		q, err := Oneq{Store: store}.open(ctx, cleanup)
		if err != nil {
			return nil, err
		}
		consumer, err := Attach(ctx, q.Address(), cleanup)
		return twoClients{q, q, consumer}, err
	}}
}

// RiverApart is like [OneqApart], with the settings for River's lowest latency. River drops the
// notification of an insert within FetchCooldown of the last, and that job may have to
// wait for a poll. So the poll's interval is at its minimum too.
func RiverApart(store Store) Contender {
	return Contender{Name: "River", Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		q, err := openRiver(ctx, store, river.FetchCooldownMin, cleanup)
		if err != nil {
			return nil, err
		}
		consumer, err := attachRiver(ctx, q.url, cleanup)
		if err != nil {
			return nil, err
		}
		consumer.pollInterval = river.FetchPollIntervalMin
		return twoClients{q, q, consumer}, nil
	}}
}
