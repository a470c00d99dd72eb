package jsonb

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }
