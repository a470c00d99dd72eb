package main

import (
	"fmt"

	"github.com/oneq-go/queue/bench/internal/contender"
)

// sqsRows compare the SQS API with goaws, on a short queue and on a backlog.
func sqsRows(scaled func(float64) int) []row {
	backlog := scaled(5000)
	on := func(store contender.Store, target float64) []row {
		ratios := []ratio{versus(contender.SQS(store), contender.GoAWS, target)}
		cycle := comparison{work: manyCallers.Cycle, least: 4 * manyCallers.Callers, ratios: ratios, noCeiling: true}
		drain := comparison{work: manyCallers.FillAndDrain(backlog), least: backlog, ratios: ratios, noCeiling: true}
		return []row{
			cycle.in(store, "sqs", "SQS API, 64 clients that each send, receive and delete one"),
			drain.in(store, "sqs-backlog", fmt.Sprintf("SQS API, 64 clients send %s, then receive and delete them", count(backlog))),
		}
	}
	return append(on(contender.Memory, 1.5), on(contender.Postgres, 0.7)...)
}
