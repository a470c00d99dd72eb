package main

import (
	"context"
	"fmt"
)

func Example() {
	fmt.Println(run(context.Background(), nil))
	// Output:
	// memory: put out the fire, answer mail, file the report, tidy up
	// badger: put out the fire, answer mail, file the report, tidy up
	// sqlite: put out the fire, answer mail, file the report, tidy up
	// <nil>
}
