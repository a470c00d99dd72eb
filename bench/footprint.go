package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/report"
	"github.com/oneq-go/queue/internal/testing/footprint"
)

// footprintRows measure what a backlog, or an idle consumer, costs besides speed.
func footprintRows(store contender.Store, size int) []row {
	prefix, oneq := "growth/"+store.Name+"/", contender.Oneq{Store: store}
	sized := func(name, title string, measure func(context.Context, solo) error) row {
		return soloRow(oneq, fmt.Sprint(prefix, name, "/", size), title, measure)
	}
	rows := []row{idleRow(store, prefix+"idle")}
	switch store.Name {
	case contender.Memory.Name:
	case contender.Badger.Name:
		rows = append(rows,
			sized("open", "the driver's heap, and its time to open", reopen),
			sized("disk", "disk use over repeated fill and drain", refill))
	default:
		rows = append(rows, sized("heap", "the client's heap as the backlog grows", clientHeap))
	}
	return rows
}

func clientHeap(ctx context.Context, s solo) error {
	var heaps [2]int64
	for i := range heaps {
		// Load a small backlog first, so that the pool and the caches are warm for both measurements.
		if err := s.Load(ctx, []int{s.size/10 + 1, s.size}[i]); err != nil {
			return err
		}
		if _, err := s.oneq.Take(ctx, 1, s.Arrive); err != nil {
			return err
		}
		heaps[i] = footprint.Heap()
	}
	s.result.Figures = []report.Figure{{Name: "heap bytes for each further message", Value: float64(heaps[1]-heaps[0]) / float64(s.size), AtMost: 1}}
	return nil
}

func reopen(ctx context.Context, s solo) error {
	if err := s.Load(ctx, s.size); err != nil {
		return err
	}
	cost, err := s.oneq.DatastoreCost(ctx)
	s.result.Figures = []report.Figure{
		{Name: "heap bytes a message, without Badger's", Value: float64(cost.Heap) / float64(s.size), AtMost: 64},
		{Name: fmt.Sprintf("time to open (%v) / to list the keys", cost.Open.Round(time.Millisecond/10)), Value: cost.Open.Seconds() / cost.List.Seconds(), AtMost: 2},
	}
	return err
}

func refill(ctx context.Context, s solo) error {
	var disks []int64
	start := time.Now()
	for range 10 {
		began := time.Now()
		if err := fillAndDrain(ctx, s.Session, s.size); err != nil {
			return err
		}
		rate := float64(s.size) / time.Since(began).Seconds()
		disk, err := s.oneq.DiskUse(ctx)
		if err != nil {
			return err
		}
		disks = append(disks, disk)
		s.result.Periods = append(s.result.Periods, report.Period{Seconds: time.Since(start).Seconds(), Rate: rate, Heap: footprint.Heap(), Disk: disk})
	}
	s.result.Figures = []report.Figure{peakGrowth("disk", disks)}
	return nil
}

func idleRow(store contender.Store, name string) row {
	var reads atomic.Int64
	oneq := contender.Oneq{Store: store, Wrap: contender.CountReads(&reads)}
	return soloRow(oneq, name, "a consumer of 64 workers on an empty queue", func(ctx context.Context, s solo) error {
		idle := 5 * s.runTime
		waiting, cancel := context.WithTimeout(ctx, 2*idle)
		defer cancel()
		// Count only the second half of the time, after polling has backed off.
		defer time.AfterFunc(idle, func() { reads.Store(0) }).Stop()
		err := s.oneq.Consume(waiting, manyCallers.Callers, s.Arrive)
		s.result.Figures = []report.Figure{{Name: "reads of the store a second", Value: float64(reads.Load()) / idle.Seconds(), AtMost: 5}}
		return err
	})
}
