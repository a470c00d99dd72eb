package contender

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/oneq-go/queue/bench/internal/workload"
)

// Metered is oneq as a [workload.CPUMeter], under the name of its store. The names of the
// server's processes must start with program, and this process must have started them.
func Metered(store Store, program string) Contender {
	c := extend(Oneq{Store: store}.As(store.Name), func(q *OneqQueue) workload.Queue { return meteredQueue{q, program} })
	c.Needs = func(ctx context.Context) error {
		if _, err := store.Version(ctx); err != nil {
			return err
		}
		_, err := meteredQueue{program: program}.CPU()
		return err
	}
	return c
}

type meteredQueue struct {
	*OneqQueue
	program string
}

// ticksPerSecond is the unit of the times in /proc, which Linux fixes.
const ticksPerSecond = 100

func (q meteredQueue) CPU() (workload.CPU, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return workload.CPU{}, fmt.Errorf("CPU time needs Linux's /proc: %w", err)
	}
	var cpu workload.CPU
	children := map[int][]procfs.ProcStat{}
	for _, process := range processes {
		stat, err := process.Stat()
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) { // it has just ended
			continue
		}
		if err != nil {
			return cpu, err
		}
		children[stat.PPID] = append(children[stat.PPID], stat)
		if stat.PID == os.Getpid() {
			cpu.Client = stat.CPUTime()
		}
	}
	found := false
	for todo := children[os.Getpid()]; len(todo) > 0; todo = append(todo[1:], children[todo[0].PID]...) {
		if stat := todo[0]; strings.HasPrefix(stat.Comm, q.program) {
			// The time of a backend that has ended moves to its parent's count for children.
			cpu.Server += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
			found = true
		}
	}
	if !found {
		return cpu, fmt.Errorf("CPU time needs a throwaway %s server, not one that a variable names", q.program)
	}
	return cpu, nil
}
