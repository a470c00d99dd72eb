// Package sqsname maps the names that SQS clients give their queues to those in the store, and back.
package sqsname

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

// MetadataKey is where a queue's metadata has its SQS name.
const MetadataKey = "sqs.name"

const (
	longest    = 80
	fifoSuffix = ".fifo"
)

var (
	validStem    = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	mappedSuffix = regexp.MustCompile(`_sqs[0-9a-f]{12}$`)
)

// Valid reports whether SQS allows the name.
func Valid(name string) bool {
	return len(name) <= longest && validStem.MatchString(strings.TrimSuffix(name, fifoSuffix))
}

// FIFO reports whether the name is that of a FIFO queue.
func FIFO(name string) bool { return strings.HasSuffix(name, fifoSuffix) }

// Stored returns the name in the store for a valid SQS name. A portable name stays as it is.
// Any other becomes a readable stem and a hash.
func Stored(name string) string {
	if limits.Portable(name) {
		return name
	}
	stem := strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToLower(name))
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("_sqs%x", sum[:6])
	return stem[:min(len(stem), limits.Name-len(suffix))] + suffix
}

// Of returns a queue's SQS name if that differs from its name in the store, and otherwise an
// empty string. It asks the store only about a name that [Stored] could have made.
func Of(ctx context.Context, q *queue.Queue) (string, error) {
	if !mappedSuffix.MatchString(q.Name()) {
		return "", nil
	}
	metadata, err := q.Metadata(ctx)
	if name := metadata[MetadataKey]; Valid(name) && name != q.Name() && Stored(name) == q.Name() {
		return name, nil
	}
	return "", err
}
