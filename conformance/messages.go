package conformance

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

func plain(bodies ...string) []queue.Outgoing {
	return each(bodies, func(b string) queue.Outgoing { return queue.Outgoing{Body: []byte(b)} })
}

func delayed(body string, d time.Duration) queue.Outgoing {
	return queue.Outgoing{Body: []byte(body), Delay: d}
}

func withPriority(body string, p queue.Priority) queue.Outgoing {
	return queue.Outgoing{Body: []byte(body), Priority: p}
}

// fullMessage returns a message with a binary body, headers and a priority.
func fullMessage(label string) queue.Outgoing {
	return queue.Outgoing{
		Body:     []byte("\x00\xff" + label),
		Headers:  map[string]string{"Label": label, "empty": ""},
		Priority: queue.High,
	}
}

func numbered(prefix string, n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprint(prefix, i)
	}
	return bodies
}

func each[From, To any](from []From, fn func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = fn(v)
	}
	return to
}

func bodies(msgs []queue.Message) []string {
	return each(msgs, func(m queue.Message) string { return string(m.Body) })
}

func ids(msgs []queue.Message) []int64 {
	return each(msgs, func(m queue.Message) int64 { return m.ID })
}

func receipts(msgs []queue.Message) []queue.Receipt {
	return each(msgs, func(m queue.Message) queue.Receipt { return m.Receipt })
}

// fullHeaders returns headers of the maximum size, made of characters that grow when
// they are escaped.
func fullHeaders() map[string]string {
	return map[string]string{"k": strings.Repeat("\x01", maxHeaders-1)}
}

// randomBytes returns bytes that no store can compress.
func randomBytes(n int) []byte {
	data := make([]byte, n)
	// ChaCha8's Read never fails.
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}
