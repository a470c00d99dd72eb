// Command oneq sends, reads, measures and moves messages on any of oneq's
// stores. Run "oneq help" for its commands; docs/reference/cli.md is the manual.
package main

import (
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Schedules name zones, and a container may have no zone database.

	_ "github.com/oneq-go/queue/drivers/all"
	"github.com/oneq-go/queue/internal/cli"
)

func main() {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	// Notify would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	os.Exit(cli.Run(cli.Process{
		Args:    os.Args[1:],
		Stdin:   os.Stdin,
		Stdout:  os.Stdout,
		Stderr:  os.Stderr,
		Signals: signals,
	}))
}
