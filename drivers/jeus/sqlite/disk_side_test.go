package sqlite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/smalldisk"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestKeyedGroupsThatFilledTheDiskDrainUnderARate(t *testing.T) {
	onDisk(t, 8*mib, func(_ *smalldisk.Disk, path string) {
		ctx, c := t.Context(), storetest.Open(t, "sqlite:"+path)
		q := must(c.Create(ctx, "jobs"))(t)
		sent := 0
		for batch := 100; batch > 0; {
			msgs := messages(batch, 1<<10)
			for i := range msgs {
				msgs[i].Key, msgs[i].Group = fmt.Sprintf("%0256d", sent+i), fmt.Sprintf("%0256d", (sent+i)%200)
			}
			if _, err := q.SendBatch(ctx, msgs); isRefusal(err) {
				batch /= 10
			} else {
				ok(t, err)
				sent += batch
			}
		}
		if sent < 400 {
			t.Fatalf("only %d messages fit", sent)
		}
		// Each Read now writes a record too.
		ok(t, q.Configure(ctx, func(s *queue.Settings) { s.Rate = queue.Rate{Count: 1_000_000, Per: time.Second} }))
		drainInEveryWay(t, c, sent)
	})
}

func TestAQueueOnAFullDiskCanBePausedForTheFirstTime(t *testing.T) {
	onDisk(t, 8*mib, func(_ *smalldisk.Disk, path string) {
		ctx := t.Context()
		q := must(storetest.Open(t, "sqlite:"+path).Create(ctx, "jobs"))(t)
		must(sendUntilRefused(ctx, q, 8<<10))(t)
		ok(t, q.Pause(ctx))
		if !must(q.Settings(ctx))(t).Paused {
			t.Error("the queue is not paused")
		}
	})
}
