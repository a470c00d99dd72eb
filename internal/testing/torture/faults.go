package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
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
)

func faultsOf(d driverSpec) []fault {
	kinds := []fault{killWorker, pauseQueues}
	switch {
	case d.isMongo():
		kinds = append(kinds, mongoFaults(d.mongo)...)
	case d.server != "":
		kinds = append(kinds, killServer, restartServer, switchOver, cutLinks, stallLinks, silenceLinks, refuseLinks, loseReplies)
	case canLimitFiles:
		kinds = append(kinds, fillDisk)
		if d.mapsFiles {
			kinds = append(kinds, lowDisk)
		}
	}
	if d.server == testserver.Postgres {
		kinds = append(kinds, promoteStandby)
	}
	if !d.noTx {
		kinds = append(kinds, holdRows)
	}
	return kinds
}

// injectFault causes one fault, and returns once the fault is over.
func (s *supervisor) injectFault(ctx context.Context, f fault) error {
	server, proxy := s.store.server, s.store.proxy
	s.busErrorExpected = f == fillDisk && s.driver.mapsFiles
	if s.driver.isMongo() && slices.Contains(mongoFaults(s.driver.mongo), f) {
		return s.injectMongoFault(ctx, f)
	}
	switch f {
	case killWorker:
		return s.killWorker(ctx)
	case killServer:
		if err := server.Kill(); err != nil {
			return err
		}
		return server.Start(ctx)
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
		return s.pause(ctx, s.visibility/4, s.visibility*3/2)
	case refuseLinks:
		proxy.Refuse()
		defer proxy.Resume()
		return s.pause(ctx, 100*time.Millisecond, time.Second)
	case loseReplies:
		// A send, a commit as each database client spells it, and three arbitrary requests. The
		// markers include the protocols' framing bytes, so that READ COMMITTED does not match.
		return loseRepliesOf(ctx, proxy, marker, "COMMIT\x00", "\x03COMMIT", "commit\x00", "", "", "")
	case fillDisk:
		return s.fillDisk(ctx, s.rng.Uint64N(64<<10))
	case lowDisk:
		return s.fillDisk(ctx, 24<<20) // below the 32 MiB at which writes are refused
	}
	return fmt.Errorf("unknown fault %q", f)
}

func (s *supervisor) killWorker(ctx context.Context) error {
	// Kill the workers in rotation, starting with the first.
	slot := s.caused[killWorker] % len(s.workers)
	if err := s.replace(slot); err != nil || !s.cancelsAndReleases || s.rng.IntN(3) > 0 {
		return err
	}
	// Kill the new worker too, while it opens and repairs the store.
	if err := s.pause(ctx, 0, 200*time.Millisecond); err != nil {
		return err
	}
	return s.replace(slot)
}

func (s *supervisor) replace(slot int) error {
	if err := s.workers[slot].kill(); err != nil {
		return err
	}
	return s.startWorker(slot)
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
	err = errors.Join(s.pause(ctx, 100*time.Millisecond, 400*time.Millisecond), old.Kill())
	s.store.proxy.Retarget(standby.Addr())
	return errors.Join(err, standby.Promote(ctx), old.Close())
}

// switchOver moves the address to a new primary. The old one stays up and
// read-only, with its connections open, until the workers have recovered.
func (s *supervisor) switchOver(ctx context.Context) (err error) {
	old := s.store.server
	replica, err := old.StartReplica(ctx)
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
	if err := old.SwitchOver(ctx, replica); err != nil {
		return err
	}
	// Until the address moves, new connections reach the old primary too.
	if err := s.pause(ctx, 0, 500*time.Millisecond); err != nil {
		return err
	}
	s.store.proxy.Retarget(replica.Addr())
	return s.awaitNoFailures(ctx)
}

// silence stops all data on the open connections, while new ones work.
func (s *supervisor) silence(ctx context.Context) error {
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
	s.workers[slot].tell(s.nextHold())
	err := s.awaitWorker(ctx, slot, "a transaction to take its rows", func(*workerProcess) bool { return s.lastHold.Load() != nil })
	if err != nil {
		return err
	}
	if err := s.pause(ctx, s.visibility/2, s.visibility*3/2); err != nil {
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
	for {
		// A transaction takes no key, since other senders would wait for it.
		o.Batch = s.ledger.nextBatch()
		if b := s.workload.batch(o.Batch); b.messages[0].Key == "" && (b.queue == o.Queue || b.queue == "" && o.Queue == directQueue) {
			return o
		}
	}
}

func (s *supervisor) pauseQueues(ctx context.Context) error {
	slot := s.caused[pauseQueues] % len(s.workers)
	s.workers[slot].resumed.Store(false)
	s.workers[slot].tell(order{Verb: pauseBriefly})
	return s.awaitWorker(ctx, slot, "the queues to be resumed", func(h *workerProcess) bool { return h.resumed.Load() })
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
func loseRepliesOf(ctx context.Context, proxy *testserver.Proxy, requests ...string) error {
	for lost := 0; len(requests) > 0 || lost == 0; {
		request := ""
		if len(requests) > 0 {
			request, requests = requests[0], requests[1:]
		}
		select {
		case <-proxy.LoseReply(request):
			lost++
		case <-time.After(300 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *supervisor) fillDisk(ctx context.Context, spare uint64) error {
	alsoKill := s.rng.IntN(4) == 0
	if err := s.setDiskFull(true, spare); err != nil {
		return err
	}
	err := s.pause(ctx, 500*time.Millisecond, 1200*time.Millisecond)
	if alsoKill {
		err = errors.Join(err, s.ignoreKnownCrash(s.workers[0], s.workers[0].kill()))
	}
	if err = errors.Join(err, s.setDiskFull(false, 0)); err != nil || !alsoKill {
		return err
	}
	return s.startWorker(0)
}

// ignoreKnownCrash returns nil, and counts the crash, if a worker died of Badger's
// documented SIGBUS on a full disk. It returns any other error unchanged. The ledger
// still checks every promise after such a crash.
func (s *supervisor) ignoreKnownCrash(h *workerProcess, death error) error {
	if death == nil || !s.busErrorExpected || !busErrorInNewFile.Match(h.stderr.Bytes()) {
		return death
	}
	s.busErrors++
	return nil
}

func (s *supervisor) setDiskFull(full bool, spare uint64) error {
	verb := allowWrites
	switch {
	case s.store.mounted && full:
		return shrinkDisk(s.store.dir.Path, spare)
	case s.store.mounted:
		return restoreDisk(s.store.dir.Path)
	case full:
		verb = limitWrites
	}
	s.tellAll(verb)
	return nil
}

// busErrorInNewFile matches the crash that happens when Badger first writes to a file
// that it has just created, before the driver can preallocate the file.
var busErrorInNewFile = regexp.MustCompile(`(?s)\[signal SIGBUS.*(table\.CreateTable|logFile\)\.bootstrap)`)
