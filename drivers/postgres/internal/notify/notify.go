// Package notify wakes readers in other processes through PostgreSQL's LISTEN and
// NOTIFY, on the channels that pgmq uses. A [Notifier] announces new messages, and a
// [Listener] passes the announcements to waiting Reads. Notifications only cut
// latency: if one is lost, polling still finds the message.
package notify

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// timeout limits sending one round of notifications, and closing the listener's
	// connection. So it also limits how long either can delay the driver's Close.
	timeout = time.Second
	// maxChannel is the server's limit on the length of a channel name, in bytes.
	maxChannel = 63
)

// Owner is the driver for which a Notifier or Listener runs.
type Owner struct {
	// Life ends when the driver closes.
	Life context.Context
	// Background tracks the goroutines that the driver's Close waits for.
	Background *sync.WaitGroup
	Logger     *slog.Logger
}

// channels returns the channels on which pgmq announces a queue's inserts. Some versions
// of pgmq keep the case of the queue's name, and others make it lower case.
func channels(queue string) []string {
	names := slices.Compact([]string{"pgmq.q_" + strings.ToLower(queue) + ".INSERT", "pgmq.q_" + queue + ".INSERT"})
	return slices.DeleteFunc(names, func(name string) bool { return len(name) > maxChannel })
}
