package main

import (
	"context"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/report"
)

func mongodbRows(scaled func(float64) int) []row {
	store := contender.MongoDB
	oneq := oneqOn(store)
	sharded := contender.Oneq{Store: store, Create: []queue.CreateOption{queue.Shards(8)}}.As("Shards(8)")
	processes := comparison{work: manyCallers.ConsumeInProcesses(8), least: scaled(1e4), noCeiling: true}
	processes.ratios = []ratio{versus(sharded, oneq.Named("one part"), 4)}
	return []row{
		sending(manyCallers, versus(oneq, contender.FindAndModify, 8)).in(store, "send", singleSends),
		taking(manyCallers, versus(oneq, contender.FindAndModify, 10)).in(store, "read", singleReads),
		processes.in(store, "shards", "Consume in 8 processes, 64 workers each"),
		cpuRow(),
	}
}

// cpuRow measures the CPU time of a message's whole life on MongoDB and on Postgres.
func cpuRow() row {
	mongodb, postgres := contender.Metered(contender.MongoDB, "mongo"), contender.Metered(contender.Postgres, "postgres")
	c := sending(manyCallers, versus(mongodb, postgres, 0))
	c.work, c.noCeiling = manyCallers.SendAndTake, true
	measured := c.in(contender.MongoDB, "cpu", "send, read and delete singly, 64 goroutines")
	compare := measured.run
	measured.run = func(ctx context.Context, r *runner, result *report.Row) error {
		if err := compare(ctx, r, result); err != nil {
			return err
		}
		var totals []float64
		for _, side := range result.Sides {
			run := side.Median()
			total := run.ServerCPU + run.ClientCPU
			totals = append(totals, total)
			result.Figures = append(result.Figures,
				report.Figure{Name: side.Name + ": server's CPU µs a message", Value: run.ServerCPU * 1e6},
				report.Figure{Name: side.Name + ": client's CPU µs a message", Value: run.ClientCPU * 1e6},
				report.Figure{Name: side.Name + ": total CPU µs a message", Value: total * 1e6})
		}
		// A very short run can fall between two ticks of the CPU clock.
		if len(totals) == 2 && totals[1] > 0 {
			result.Figures = append(result.Figures, report.Figure{Name: "total CPU, mongodb / postgres", Value: totals[0] / totals[1]})
		}
		return nil
	}
	return measured
}
