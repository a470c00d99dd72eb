package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/internal/testserver"
)

type fault string

const (
	killWorker     fault = "kill-worker"
	killServer     fault = "kill-server"
	restartServer  fault = "restart-server"
	promoteStandby fault = "promote-standby"
	cutLinks       fault = "cut"
	stallLinks     fault = "stall"
	refuseLinks    fault = "outage"
	loseReplies    fault = "lose-replies"
	fillDisk       fault = "fill-disk"
	lowDisk        fault = "low-disk"
)

func faultsOf(d driverSpec) []fault {
	kinds := []fault{killWorker}
	if d.server != "" {
		kinds = append(kinds, killServer, restartServer, cutLinks, stallLinks, refuseLinks, loseReplies)
	} else if canLimitFiles {
		kinds = append(kinds, fillDisk)
		if d.mapsFiles {
			kinds = append(kinds, lowDisk)
		}
	}
	if d.server == testserver.Postgres {
		kinds = append(kinds, promoteStandby)
	}
	return kinds
}

// cause brings a fault about, and returns once it has passed.
func (s *supervisor) cause(ctx context.Context, f fault) error {
	server, proxy := s.store.server, s.store.proxy
	s.busErrorExcused = f == fillDisk && s.driver.mapsFiles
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
	case cutLinks:
		proxy.Cut()
		return nil
	case stallLinks:
		// Some stalls outlast a lease, and half end with the held data lost.
		proxy.Stall()
		defer proxy.Resume()
		if s.dice.IntN(2) == 0 {
			defer proxy.Cut()
		}
		return s.pause(ctx, s.visibility/4, s.visibility*3/2)
	case refuseLinks:
		proxy.Refuse()
		defer proxy.Resume()
		return s.pause(ctx, 100*time.Millisecond, time.Second)
	case loseReplies:
		return s.loseReplies(ctx)
	case fillDisk:
		return s.fillDisk(ctx, s.dice.Uint64N(64<<10))
	case lowDisk:
		return s.fillDisk(ctx, 24<<20) // below the 32 MiB at which writes are refused
	}
	return fmt.Errorf("unknown fault %q", f)
}

func (s *supervisor) killWorker(ctx context.Context) error {
	// Workers take turns, so that the first kill is the first worker's.
	slot := s.caused[killWorker] % len(s.workers)
	if err := s.replace(slot); err != nil || !s.unruly || s.dice.IntN(3) > 0 {
		return err
	}
	// Again, while the new one opens the store and repairs it.
	if err := s.pause(ctx, 0, 200*time.Millisecond); err != nil {
		return err
	}
	return s.replace(slot)
}

func (s *supervisor) replace(slot int) error {
	if err := s.workers[slot].kill(); err != nil {
		return err
	}
	return s.hire(slot)
}

// promoteStandby fails over under load. The proxy plays the address that follows
// the primary, and clients meet the standby while it is still read-only.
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

// loseReplies cuts connections between a request and its reply: that of a send,
// of a commit in each client's spelling, and of whatever comes next.
func (s *supervisor) loseReplies(ctx context.Context) error {
	// Not every driver makes each of these requests, so none is awaited for long.
	// The protocols' framing keeps READ COMMITTED from passing for a commit.
	requests := []string{marker, "COMMIT\x00", "\x03COMMIT", "commit\x00", "", "", ""}
	for lost := 0; len(requests) > 0 || lost == 0; {
		request := ""
		if len(requests) > 0 {
			request, requests = requests[0], requests[1:]
		}
		select {
		case <-s.store.proxy.LoseReply(request):
			lost++
		case <-time.After(300 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *supervisor) fillDisk(ctx context.Context, spare uint64) error {
	alsoKill := s.dice.IntN(4) == 0
	if err := s.setDiskFull(true, spare); err != nil {
		return err
	}
	err := s.pause(ctx, 500*time.Millisecond, 1200*time.Millisecond)
	if alsoKill {
		err = errors.Join(err, s.excuse(s.workers[0], s.workers[0].kill()))
	}
	if err = errors.Join(err, s.setDiskFull(false, 0)); err != nil || !alsoKill {
		return err
	}
	return s.hire(0)
}

// excuse counts and drops the error of the one death that is a documented limit
// of a driver. The ledger holds it to every other promise.
func (s *supervisor) excuse(h *hand, death error) error {
	if death == nil || !s.busErrorExcused || !bytes.Contains(h.stderr.Bytes(), []byte("[signal SIGBUS")) {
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
	for _, h := range s.workers {
		h.tell(order{Verb: verb})
	}
	return nil
}
