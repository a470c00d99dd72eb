package throttle_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/throttle"
)

func TestEachMessageIsLoggedOnceAMinuteWithTheNumberOmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			log throttle.Log
			out storetest.Log
		)
		for range 61 {
			log.Warn(t.Context(), out.Logger(), "lasting", "error", errors.New("cause"))
			time.Sleep(time.Second)
		}
		log.Warn(t.Context(), out.Logger(), "other", "error", errors.New("cause"))
		if strings.Count(out.String(), "lasting") != 2 || !out.Has("omitted=59") || !out.Has("other") {
			t.Fatal(out.String())
		}
	})
}
