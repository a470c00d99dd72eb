package storetest

import (
	"testing"

	_ "github.com/oneq-go/queue/drivers/memory"
)

func TestMemoryMakesTheRoundTrip(t *testing.T) { RoundTrip(t, Open(t, "memory:")) }
