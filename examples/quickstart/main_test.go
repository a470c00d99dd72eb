package main

import (
	"context"
	"fmt"
)

func Example() {
	fmt.Println(run(context.Background(), ""))
	// Output:
	// sent "welcome, Ada" with a delay of 0s
	// sent "how was your first day?" with a delay of 24h0m0s
	// read "welcome, Ada", read count 1, hidden for 1s
	// doing nothing with it, as a worker that crashed would, until its lease lapses
	// read "welcome, Ada", read count 2, hidden for 1m0s
	// the first receipt is stale now, and changes nothing
	// archived it with the second
	// metrics: length 1 (visible 0, delayed 1, in flight 0), total 2
	// <nil>
}
