package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/oneq-go/queue/internal/testing/child"
	"github.com/oneq-go/queue/internal/testing/release"
	"github.com/oneq-go/queue/internal/testing/torture/wrongclock"
)

// whyNot returns the reason why this machine cannot cause a fault, or nil if it can.
func whyNot(ctx context.Context, f fault) error {
	switch {
	case f == powerCut:
		return whyNoPowerCut()
	case f == dropPackets:
		return whyNoNetwork()
	case f == deploy:
		return release.Available(ctx)
	case f == wrongClock && !wrongclock.Supported:
		return errors.New("it needs Linux on amd64")
	case f == freezeWorker && !child.CanFreeze, (f == fillDisk || f == lowDisk) && !canLimitFiles:
		return errors.New("it needs Unix")
	}
	return nil
}

// possibleKinds splits the kinds into those that this machine can cause, and the others with their reasons.
func possibleKinds(ctx context.Context, kinds []fault) (possible []fault, notRun map[fault]string) {
	notRun = map[fault]string{}
	for _, f := range kinds {
		if err := whyNot(ctx, f); err != nil {
			notRun[f] = strings.ReplaceAll(err.Error(), "\n", ", and ")
		} else {
			possible = append(possible, f)
		}
	}
	if slices.Contains(possible, overlap) && len(pairsOf(possible)) == 0 {
		notRun[overlap] = "no two of the run's other faults go together"
		possible = slices.DeleteFunc(possible, func(f fault) bool { return f == overlap })
	}
	return possible, notRun
}

func whyMissing(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("it needs the program %s, which `make servers` installs", program)
		}
	}
	return nil
}
