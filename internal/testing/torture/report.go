package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type violation struct {
	promise promise
	at      messageCopy
	detail  string
}

type violations []violation

// Error gives the first few examples for each promise.
func (all violations) Error() string {
	const examples = 3
	byPromise := map[promise]violations{}
	for _, v := range all {
		byPromise[v.promise] = append(byPromise[v.promise], v)
	}
	var lines []string
	for _, p := range slices.Sorted(maps.Keys(byPromise)) {
		broken := byPromise[p]
		lines = append(lines, fmt.Sprintf("broken %d time(s): %s", len(broken), p))
		for _, v := range broken[:min(examples, len(broken))] {
			lines = append(lines, fmt.Sprintf("\tmessage %v in queue %s: %.1500s", v.at.key, v.at.queue, v.detail))
		}
	}
	return strings.Join(lines, "\n")
}

// A result says how much a run did, whether or not it passed.
type result struct {
	scenario scenario
	tally
	caused   map[fault]int
	overlaps map[string]int
	// notRun has the reason for each kind of fault that this machine cannot cause.
	notRun                 map[fault]string
	duringSends, busErrors int
	smallDisk              bool

	slowestRecovery, took time.Duration
}

func (r result) String() string {
	var kinds []string
	for _, f := range slices.Sorted(maps.Keys(r.caused)) {
		kind := fmt.Sprintf("%d %s", r.caused[f], f)
		if (f == fillDisk || f == lowDisk) && !r.smallDisk {
			kind += " by a limit on file size"
		}
		kinds = append(kinds, kind)
	}
	summary := fmt.Sprintf("%s, seed %d, %v: %d messages acknowledged, %d deliveries (%d repeats), %d failed calls, %d faults (%s), %d of them during a send, slowest recovery %v",
		r.scenario.driver.name, r.scenario.seed, r.took.Round(time.Second),
		r.acknowledged, r.deliveries, r.redeliveries, r.failed, countFaults(r.caused), strings.Join(kinds, ", "), r.duringSends, r.slowestRecovery.Round(100*time.Millisecond))
	if r.scenario.features {
		summary += fmt.Sprintf("; %d keyed (%d more were duplicates), %d grouped, %d ticks, %d cancelled, %d snoozed, %d expired",
			r.keyed, r.duplicates, r.grouped, r.ticks, r.canceled, r.snoozed, r.expired)
	}
	if r.busErrors > 0 {
		summary += fmt.Sprintf("; a full disk killed %d worker(s) with SIGBUS, a known limit of this store", r.busErrors)
	}
	for _, f := range slices.Sorted(maps.Keys(r.notRun)) {
		summary += fmt.Sprintf("; NOT RUN: %s, as %s", f, r.notRun[f])
	}
	return summary
}
