package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestAProgramDoesNotOutliveAKilledConsume(t *testing.T) {
	t.Parallel()
	j := startJob(t, "", "")
	j.signalOneq(syscall.SIGKILL)
	storetest.Eventually(t, "the program's end", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", j.program))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
	_ = j.consumer.Wait()
	if got := messageState(t, j.dir); got != "counted" {
		t.Errorf("the message is %q, but a crash counts as an attempt", got)
	}
}
