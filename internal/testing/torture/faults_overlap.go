package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A faultPair is two faults at once: the second happens while the first lasts.
type faultPair struct{ first, second fault }

func (p faultPair) String() string { return string(p.first + "+" + p.second) }

// secondFaults lists, for each fault that lasts, those that may happen meanwhile. None of
// them waits for the workers to recover, which the first fault may prevent.
var secondFaults = []struct {
	first   fault
	seconds []fault
}{
	{freezeWorker, []fault{killWorker, killServer, restartServer, cutLinks, refuseLinks, fillDisk, lowDisk, powerCut}},
	{pauseQueues, []fault{killWorker, killServer, cutLinks, refuseLinks, freezeWorker, fillDisk, powerCut}},
	{killServer, []fault{killWorker, freezeWorker}},
	{stallLinks, []fault{killWorker, killServer, restartServer}},
	{refuseLinks, []fault{killWorker, killServer}},
	{dropPackets, []fault{killWorker, killServer, restartServer, freezeWorker, cutLinks}},
	{fillDisk, []fault{powerCut}},
	{lowDisk, []fault{powerCut}},
	{deploy, []fault{killWorker, killServer, cutLinks, freezeWorker}},
}

// pairsOf returns the pairs that can be made of the kinds.
func pairsOf(kinds []fault) []faultPair {
	var pairs []faultPair
	for _, row := range secondFaults {
		for _, second := range row.seconds {
			if slices.Contains(kinds, row.first) && slices.Contains(kinds, second) {
				pairs = append(pairs, faultPair{row.first, second})
			}
		}
	}
	return pairs
}

// overlap causes two of the run's other kinds of fault at once.
func (s *supervisor) overlap(ctx context.Context) error {
	pairs := pairsOf(s.kinds)
	pair := pairs[s.rng.IntN(len(pairs))]
	s.expectBusError(pair.first, pair.second)
	s.overlapping, s.second = true, pair.second
	defer func() { s.overlapping = false }()
	err := s.injectFault(ctx, pair.first)
	if err == nil && s.second != "" {
		err = errors.New("the first fault ended without the second")
	}
	if err != nil {
		return fmt.Errorf("%v: %w", pair, err)
	}
	s.overlaps[pair.String()]++
	return nil
}

// injectSecond causes the second fault of a pair, if one is due.
func (s *supervisor) injectSecond(ctx context.Context) error {
	second := s.second
	if second == "" {
		return nil
	}
	s.second = ""
	return s.injectFault(ctx, second)
}

// last lets a fault last for a random time between least and most, with calls that begin
// meanwhile. The second fault of a pair comes in the middle.
func (s *supervisor) last(ctx context.Context, least, most time.Duration) error {
	s.sendMore()
	if err := s.pause(ctx, least/2, most/2); err != nil {
		return err
	}
	if s.second != "" {
		s.sendMore()
	}
	return errors.Join(s.injectSecond(ctx), s.pause(ctx, least/2, most/2))
}
