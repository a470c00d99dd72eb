// Package sqsname maps the names that SQS clients give their queues to those in the store, and back.
// It also finds the dead-letter queue that a queue's redrive policy names.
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
	stem := stemOf(name)
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("_sqs%x", sum[:6])
	return stem[:min(len(stem), limits.Name-len(suffix))] + suffix
}

var underscores = strings.NewReplacer("-", "_", ".", "_")

func stemOf(name string) string { return underscores.Replace(strings.ToLower(name)) }

// Resembles reports whether a search for a text should find a stored name by its SQS name. It asks no store.
func Resembles(stored, text string) bool {
	return MayBeMapped(stored) && (strings.Contains(stored, stemOf(text)) || Stored(text) == stored)
}

// Of returns a queue's SQS name if that differs from its name in the store, and otherwise an
// empty string. It asks the store only about a name that [Stored] could have made.
func Of(ctx context.Context, q *queue.Queue) (string, error) {
	if !MayBeMapped(q.Name()) {
		return "", nil
	}
	metadata, err := q.Metadata(ctx)
	return In(metadata, q.Name()), err
}

// MayBeMapped reports whether a name in the store looks like one that [Stored] made from another.
func MayBeMapped(stored string) bool { return mappedSuffix.MatchString(stored) }

// In is [Of] for a caller that has the queue's metadata.
func In(metadata map[string]string, stored string) string {
	if name := metadata[MetadataKey]; Valid(name) && name != stored && Stored(name) == stored {
		return name
	}
	return ""
}

// InARN returns the SQS name in a queue's ARN, whatever the region and the account are.
func InARN(arn string) (name string, ok bool) {
	parts := strings.SplitN(arn, ":", 6)
	if len(parts) != 6 || parts[0] != "arn" || parts[2] != "sqs" {
		return "", false
	}
	return parts[5], Valid(parts[5])
}
