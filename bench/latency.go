package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/report"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// peakRounds is the most rounds that measure the peaks, which only set the rates to offer.
const peakRounds = 3

func latencyRows() []row {
	on := func(name, title string, delay time.Duration) row {
		return row{name: "latency/postgres/" + name, title: "from Send to the handler, " + title, store: contender.Postgres,
			run: func(ctx context.Context, r *runner, result *report.Row) error {
				return r.latency(ctx, delay, result)
			}}
	}
	return []row{on("loopback", "on loopback", 0), on("1ms", "with 1 ms added to each round trip", time.Millisecond)}
}

// offer is a contender at one rate, with the latencies of each of its runs.
type offer struct {
	contender.Contender
	share string
	rate  float64
	runs  [][]time.Duration
}

func (r *runner) latency(ctx context.Context, delay time.Duration, result *report.Row) (err error) {
	if result.Figures, err = roundTrips(ctx, delay); err != nil {
		return err
	}
	store := contender.Postgres.Delayed(delay)
	contenders := []contender.Contender{contender.OneqApart(store), contender.RiverApart(store)}
	if r.alone {
		contenders = contenders[:1]
	}
	peaks, err := r.peaks(ctx, contenders)
	if err != nil {
		return err
	}
	for i, c := range contenders {
		result.Figures = append(result.Figures, report.Figure{Name: c.Name + "'s peak, messages/s", Value: peaks[i]})
	}
	offers := offersFor(contenders, peaks)
	err = inTurns(r.runs, offers, func(o *offer) error {
		return r.inNewSession(ctx, o.Contender, func(s *workload.Session) error {
			load := workload.OpenLoop{Rate: o.rate, WarmUp: r.runTime / 2, Length: r.runTime, Workers: manyCallers.Callers}
			latencies, err := load.Run(ctx, s)
			o.runs = append(o.runs, latencies)
			return err
		})
	})
	for _, o := range offers {
		result.Loads = append(result.Loads, report.NewLoad(o.Name, o.share, o.rate, o.runs))
	}
	return err
}

func roundTrips(ctx context.Context, delay time.Duration) ([]report.Figure, error) {
	direct, err := contender.Postgres.RoundTrip(ctx)
	figures := []report.Figure{{Name: "round trip on loopback, µs", Value: direct.Seconds() * 1e6}}
	if err != nil || delay == 0 {
		return figures, err
	}
	delayed, err := contender.Postgres.Delayed(delay).RoundTrip(ctx)
	return append(figures, report.Figure{Name: "round trip through the proxy, µs", Value: delayed.Seconds() * 1e6}), err
}

// peaks returns each contender's median rate from its senders to its handlers.
func (r *runner) peaks(ctx context.Context, contenders []contender.Contender) (peaks []float64, err error) {
	runs := map[string][]report.Run{}
	err = inTurns(min(r.runs, peakRounds), contenders, func(c contender.Contender) error {
		return r.inNewSession(ctx, c, func(s *workload.Session) error {
			// The first period is the warm-up.
			var last report.Run
			err := workload.Steady{Callers: manyCallers.Callers, Periods: 2, Period: r.runTime}.Run(ctx, s, func(rate float64) error {
				last.Rate = rate
				return nil
			})
			if err == nil && last.Rate == 0 {
				return errors.New("nothing arrived while the peak was measured: raise -time")
			}
			runs[c.Name] = append(runs[c.Name], last)
			return err
		})
	})
	for _, c := range contenders {
		peaks = append(peaks, report.Side{Runs: runs[c.Name]}.Median().Rate)
	}
	return peaks, err
}

// offersFor gives every contender a tenth and half of the lowest peak, and gives the first
// contender the same shares of its own peak too.
func offersFor(contenders []contender.Contender, peaks []float64) (offers []*offer) {
	add := func(peak int, to []contender.Contender) {
		for _, share := range []float64{0.1, 0.5} {
			for _, c := range to {
				name := fmt.Sprintf("%g of %s's peak", share, contenders[peak].Name)
				offers = append(offers, &offer{Contender: c, share: name, rate: share * peaks[peak]})
			}
		}
	}
	slowest := slices.Index(peaks, slices.Min(peaks))
	add(slowest, contenders)
	if slowest != 0 {
		add(0, contenders[:1])
	}
	return offers
}
