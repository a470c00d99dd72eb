package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

type fault string

const (
	killWorker     fault = "kill-worker"
	killServer     fault = "kill-server"
	restartServer  fault = "restart-server"
	promoteStandby fault = "promote-standby"
	switchOver     fault = "switchover"
	silenceLinks   fault = "silence"
	holdRows       fault = "hold-rows"
	pauseQueues    fault = "pause"
	cutLinks       fault = "cut"
	stallLinks     fault = "stall"
	refuseLinks    fault = "outage"
	loseReplies    fault = "lose-replies"
	fillDisk       fault = "fill-disk"
	lowDisk        fault = "low-disk"
	powerCut       fault = "power-cut"
	freezeWorker   fault = "freeze-worker"
	wrongClock     fault = "wrong-clock"
	dropPackets    fault = "drop-packets"
	deploy         fault = "deploy"
	overlap        fault = "overlap"
)

func faultsOf(d driverSpec) []fault {
	kinds := []fault{killWorker, freezeWorker, pauseQueues, overlap}
	switch {
	case d.isMongo():
		kinds = append(kinds, mongoFaults(d.mongo)...)
	case d.server != "":
		kinds = append(kinds, killServer, restartServer, switchOver, cutLinks, stallLinks, silenceLinks, refuseLinks, loseReplies, dropPackets)
	default:
		kinds = append(kinds, fillDisk, powerCut)
		if d.mapsFiles {
			kinds = append(kinds, lowDisk)
		}
	}
	if d.server == testserver.Postgres {
		kinds = append(kinds, promoteStandby)
	}
	if !d.isEmbedded() {
		kinds = append(kinds, wrongClock)
	}
	if d.server != "" || d == sqliteDriver {
		kinds = append(kinds, deploy)
	}
	if !d.noTx {
		kinds = append(kinds, holdRows)
	}
	return kinds
}

// injectFault causes one fault, and returns once the fault is over.
func (s *supervisor) injectFault(ctx context.Context, f fault) error {
	server, proxy := s.store.server, s.store.proxy
	if s.driver.isMongo() && slices.Contains(mongoFaults(s.driver.mongo), f) {
		return s.injectMongoFault(ctx, f)
	}
	switch f {
	case killWorker:
		return s.killWorker(ctx)
	case freezeWorker:
		return s.freezeWorker(ctx)
	case wrongClock:
		s.setWrongClock()
		return nil
	case deploy:
		return s.deploy(ctx)
	case overlap:
		return s.overlap(ctx)
	case dropPackets:
		return s.dropPackets(ctx)
	case powerCut:
		return s.powerCut()
	case killServer:
		if err := server.Kill(); err != nil {
			return err
		}
		return errors.Join(s.injectSecond(ctx), server.Start(ctx))
	case restartServer:
		return server.Restart(ctx)
	case promoteStandby:
		return s.promoteStandby(ctx)
	case switchOver:
		return s.withoutDeadlines(ctx, s.switchOver)
	case silenceLinks:
		return s.withoutDeadlines(ctx, s.silence)
	case holdRows:
		return s.withoutDeadlines(ctx, s.holdRows)
	case pauseQueues:
		return s.pauseQueues(ctx)
	case cutLinks:
		proxy.Cut()
		return nil
	case stallLinks:
		// Some stalls last longer than a lease. Half of them end by cutting the
		// connections, which loses the buffered data.
		proxy.Stall()
		defer proxy.Resume()
		if s.rng.IntN(2) == 0 {
			defer proxy.Cut()
		}
		return s.last(ctx, s.visibility/4, s.visibility*3/2)
	case refuseLinks:
		proxy.Refuse()
		defer proxy.Resume()
		return s.last(ctx, 100*time.Millisecond, time.Second)
	case loseReplies:
		// A send, a commit as each database client spells it, and three arbitrary requests. The
		// markers include the protocols' framing bytes, so that READ COMMITTED does not match.
		return s.loseRepliesOf(ctx, proxy, marker, "COMMIT\x00", "\x03COMMIT", "commit\x00", "", "", "")
	case fillDisk:
		return s.fillDisk(ctx, s.rng.Uint64N(64<<10))
	case lowDisk:
		return s.fillDisk(ctx, 24<<20) // below the 32 MiB at which writes are refused
	}
	return fmt.Errorf("unknown fault %q", f)
}

// promoteStandby fails over under load. The proxy acts as the address that follows the
// primary, and clients reach the standby while it is still read-only.
func (s *supervisor) promoteStandby(ctx context.Context) error {
	old := s.store.server
	standby, err := old.StartReplica(ctx)
	if err != nil {
		return err
	}
	s.store.server = standby
	err = errors.Join(s.pause(ctx, 100*time.Millisecond, 400*time.Millisecond), s.burst(ctx), old.Kill())
	s.store.proxy.Retarget(standby.Addr())
	return errors.Join(err, standby.Promote(ctx), old.Close())
}

// switchOver moves the address to a new primary. The old one stays up and
// read-only, with its connections open, until the workers have recovered.
func (s *supervisor) switchOver(ctx context.Context) (err error) {
	old := s.store.server
	s.copying.Store(true)
	replica, err := old.StartReplica(ctx)
	s.copying.Store(false)
	if err != nil {
		return err
	}
	s.store.server = replica
	defer func() { err = errors.Join(err, old.Close()) }()
	// Wait for the workers to reconnect. MariaDB restarts when it gets its first
	// replica, and this fault needs open connections.
	if err := s.awaitRecovery(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.burst(ctx), old.SwitchOver(ctx, replica)); err != nil {
		return err
	}
	// Until the address moves, new connections reach the old primary too.
	if err := s.last(ctx, 0, 500*time.Millisecond); err != nil {
		return err
	}
	s.store.proxy.Retarget(replica.Addr())
	return s.awaitNoFailures(ctx)
}

// silence stops all data on the open connections, while new ones work.
func (s *supervisor) silence(ctx context.Context) error {
	// A worker that was killed while its packets were dropped may have left a transaction,
	// which only TCP keepalive ends. Silence would keep that from the server for ever.
	if err := s.awaitOpenTransactions(ctx); err != nil {
		return err
	}
	if err := s.burst(ctx); err != nil {
		return err
	}
	s.store.proxy.Silence()
	// A server keeps a silent session's locks until TCP keepalive ends the session. Cut
	// simulates that, but only after the workers have recovered.
	defer s.store.proxy.Cut()
	return s.awaitNoFailures(ctx)
}

// holdRows makes a worker hold rows in an open transaction. The transaction stays open
// for about one lease, and then until every caller that needs none of those rows has
// made progress.
func (s *supervisor) holdRows(ctx context.Context) error {
	// Rotate through the workers, and alternate between commit and rollback.
	slot := s.caused[holdRows] % len(s.workers)
	end := []verb{commitHold, rollBackHold}[(s.seed+uint64(s.caused[holdRows]))%2]
	failed := s.ledger.tally().failed
	s.lastHold.Store(nil)
	hold := s.nextHold()
	s.workers[slot].tell(hold)
	supply := s.supply(hold.Queue)
	err := s.awaitWorker(ctx, slot, "a transaction to take its rows", func(h *workerProcess) bool {
		supply(h)
		return s.lastHold.Load() != nil
	})
	if err != nil {
		return err
	}
	if err := s.last(ctx, s.visibility/2, s.visibility*3/2); err != nil {
		return err
	}
	// Skip this on SQLite, whose single write lock blocks every other call.
	if !s.driver.isEmbedded() {
		if err := s.awaitCallers(ctx, "calls beside an open transaction", s.lastHold.Load()); err != nil {
			return err
		}
		if t := s.ledger.tally(); t.failed > failed {
			return fmt.Errorf("%d call(s) failed beside an open transaction (the last said: %s)", t.failed-failed, t.lastError)
		}
	}
	s.workers[slot].tell(order{Verb: end})
	return s.awaitWorker(ctx, slot, "the calls that waited for a transaction", func(*workerProcess) bool { return s.lastHold.Load().Outcome != begun })
}

// nextHold returns the order for a transaction. Two take the rows of groupedQueue and send
// to it, and then two do so with directQueue.
func (s *supervisor) nextHold() order {
	o := order{Verb: beginHold, Queue: []string{groupedQueue, directQueue}[s.caused[holdRows]/2%2]}
	o.Batch, _ = s.nextBatch(func(b batch) bool {
		// A transaction takes no key, since other senders would wait for it.
		return b.messages[0].Key == "" && (b.queue == o.Queue || b.queue == "" && o.Queue == directQueue)
	})
	return o
}

func (s *supervisor) pauseQueues(ctx context.Context) error {
	slot := (s.caused[pauseQueues] + s.caused[overlap]) % len(s.workers)
	var pauser *workerProcess
	// If a second fault ends the worker, the next one pauses the queues again and resumes them.
	isResumed := func(h *workerProcess) bool {
		if h != pauser {
			pauser = h
			h.resumed.Store(false)
			h.tell(order{Verb: pauseBriefly})
		}
		return h.resumed.Load()
	}
	isResumed(s.workers[slot])
	if err := s.last(ctx, 0, pauseFor); err != nil {
		return err
	}
	return s.awaitWorker(ctx, slot, "the queues to be resumed", isResumed)
}

// withoutDeadlines causes a fault while no call has a deadline. A cancelled call
// closes its connection, which would hide a client that cannot detect a dead
// connection itself.
func (s *supervisor) withoutDeadlines(ctx context.Context, cause func(context.Context) error) error {
	s.tellAll(deadlinesOff)
	defer s.tellAll(deadlinesOn)
	// Wait for the calls that already have a deadline to end.
	if err := s.awaitNoFailures(ctx); err != nil {
		return err
	}
	return cause(ctx)
}

func (s *supervisor) tellAll(v verb) {
	for _, h := range s.workers {
		h.tell(order{Verb: v})
	}
}

// loseRepliesOf cuts connections between a request and its reply, once for each marker of a
// request. Not every driver makes each of the requests, so it waits only briefly for each.
func (s *supervisor) loseRepliesOf(ctx context.Context, proxy *testserver.Proxy, requests ...string) error {
	for lost := 0; len(requests) > 0 || lost == 0; {
		request := ""
		if len(requests) > 0 {
			request, requests = requests[0], requests[1:]
		}
		dropped := proxy.LoseReply(request)
		s.sendOne()
		select {
		case <-dropped:
			lost++
		case <-time.After(300 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
