package throttle_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/drivers/datastore/internal/throttle"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestEachMessageIsLoggedOnceAMinuteWithTheNumberOmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			log throttle.Log
			out storetest.Log
		)
		for range 61 {
			log.Warn(out.Logger(), "lasting", errors.New("cause"))
			time.Sleep(time.Second)
		}
		log.Warn(out.Logger(), "other", errors.New("cause"))
		if strings.Count(out.String(), "lasting") != 2 || !out.Has("omitted=59") || !out.Has("other") {
			t.Fatal(out.String())
		}
	})
}
