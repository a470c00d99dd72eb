// Command install gets the database servers that the tests need, where it can
// do so without sudo, and otherwise says what to install.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

func main() {
	all := flag.Bool("all", false, "install every supported version, not only those that the environment chooses")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := testserver.Install(ctx, *all, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
