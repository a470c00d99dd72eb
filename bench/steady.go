package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/report"
	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/internal/testing/footprint"
)

var durableStores = []contender.Store{
	contender.Postgres, contender.MySQL, contender.SQLite, contender.JEUSPostgres, contender.JEUSMySQL, contender.Badger, contender.MongoDB,
}

const (
	// steadyPeriods is the number of periods in a steady run. Each lasts a minute at the
	// default duration.
	steadyPeriods = 10
	// maxPeakGrowth is how much a peak may grow from the first half of a run to the second.
	maxPeakGrowth = 1.25
)

func steadyRows() (rows []row) {
	for _, store := range durableStores {
		rows = append(rows, soloRow(contender.Oneq{Store: store}, "steady/"+store.Name, "64 senders and 64 workers together, half in groups", steady))
	}
	return rows
}

// solo is a measurement of oneq alone, with no peer. Its field oneq is the session's
// queue, as a concrete type.
type solo struct {
	*runner
	*workload.Session
	oneq   *contender.OneqQueue
	result *report.Row
}

func soloRow(oneq contender.Oneq, name, title string, measure func(context.Context, solo) error) row {
	return row{name: name, title: title, store: oneq.Store, run: func(ctx context.Context, r *runner, result *report.Row) error {
		return r.inNewSession(ctx, oneq.As("oneq"), func(s *workload.Session) error {
			q, err := workload.As[*contender.OneqQueue](s.Queue)
			if err != nil {
				return err
			}
			return measure(ctx, solo{r, s, q, result})
		})
	}}
}

func steady(ctx context.Context, s solo) error {
	var heaps, disks []int64
	start := time.Now()
	load := workload.Steady{Callers: manyCallers.Callers, Periods: steadyPeriods, Period: s.duration / steadyPeriods, Groups: true}
	err := load.Run(ctx, s.Session, func(rate float64) error {
		heap := footprint.Heap()
		disk, err := s.oneq.DiskUse(ctx)
		heaps, disks = append(heaps, heap), append(disks, disk)
		s.result.Periods = append(s.result.Periods, report.Period{Seconds: time.Since(start).Seconds(), Rate: rate, Heap: heap, Disk: disk})
		return err
	})
	if err != nil {
		return err
	}
	periods := s.result.Periods
	if periods[0].Rate == 0 {
		return errors.New("nothing arrived in the first period: raise -duration")
	}
	s.result.Figures = []report.Figure{
		{Name: "rate, last period / first", Value: periods[steadyPeriods-1].Rate / periods[0].Rate, AtLeast: 0.9},
		peakGrowth("heap", heaps),
		peakGrowth("disk", disks),
	}
	return nil
}

// peakGrowth compares the peak of the second half of sizes with the peak of the first
// half. It uses peaks because vacuum and compaction make even a steady size rise and
// fall.
func peakGrowth(what string, sizes []int64) report.Figure {
	half := len(sizes) / 2
	growth := float64(slices.Max(sizes[half:])) / float64(max(1, slices.Max(sizes[:half])))
	return report.Figure{Name: "peak " + what + ", second half / first", Value: growth, AtMost: maxPeakGrowth}
}
