package main

import (
	"context"
	"errors"
	"fmt"
)

// A direction says which packets of a link are dropped.
type direction struct{ toStore, toWorker bool }

// dropPackets drops the packets of one worker or of all, one way or both, at times for
// longer than a lease and than stall_timeout. No end is told, and TCP retransmits afterwards.
func (s *supervisor) dropPackets(ctx context.Context) error {
	slots := s.rng.Perm(len(s.workers))
	if s.rng.IntN(3) > 0 {
		slots = slots[:1]
	}
	drops := []direction{{true, true}, {true, true}, {toStore: true}, {toWorker: true}}[s.rng.IntN(4)]
	var err error
	for _, slot := range slots {
		err = errors.Join(err, s.store.network.drop(slot, drops))
	}
	since := now()
	if err == nil {
		err = s.last(ctx, s.visibility/4, s.visibility*3)
	}
	for _, slot := range slots {
		if s.workers[slot].calls.sentSince(since) {
			err = errors.Join(err, fmt.Errorf("worker %d sent a batch although its packets were dropped", slot))
		}
		err = errors.Join(err, s.store.network.drop(slot, direction{}))
	}
	return err
}
