// Package dashboard is a web page on which to watch and mend the queues of any store.
//
//	d := dashboard.New(client, dashboard.Options{
//		Hosts: []string{"admin.example.com"},
//		Authorize: func(r *http.Request, action dashboard.Action, queue string) bool {
//			return isOperator(r)
//		},
//	})
//	defer d.Close()
//	mux.Handle("/admin/queues/", d)
//
// Every link is relative, so it works under any prefix that ends in a slash, with or without
// [http.StripPrefix] or a proxy. Looking never changes a queue. All viewers share what is read
// from the store, and nothing is read while nobody looks.
package dashboard

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"

	"github.com/oneq-go/queue"
)

// Options shape a dashboard. The zero value lets clients on this machine do everything, and
// refuses all others.
type Options struct {
	// Authorize says whether a request may take an action on a queue. It is called many times
	// for one page, from many goroutines, so it must be quick. A queue that may not be viewed is
	// left out of every list. Nil allows only clients on a loopback address, so set it if a
	// proxy on this machine forwards the requests of others.
	Authorize func(r *http.Request, action Action, queue string) bool
	// ReadOnly refuses every change, whatever Authorize says.
	ReadOnly bool
	// Hosts are the names in the dashboard's URLs, such as "admin.example.com". A request for any
	// other name is refused. IP addresses and localhost need not be listed.
	Hosts []string
	// Label is shown on every page, to tell this store from others: "production", say.
	Label string
	// Logger gets a record of each change, and the store's failures. Nil means [slog.Default].
	Logger *slog.Logger
	// User, if set, names the person behind a request, for the record of a change.
	User func(r *http.Request) string
}

// Action is something that [Options.Authorize] may allow on a queue. Every action but Create also
// needs View, and one on chosen messages also needs ViewMessages. Later releases may add actions.
type Action string

// The actions. All but the first two are changes.
const (
	// View shows the queue's name, counts, settings, schedules and subscription.
	View Action = "view"
	// ViewMessages shows and searches bodies, headers, errors, keys and groups.
	ViewMessages Action = "view_messages"
	// Send adds a message.
	Send Action = "send"
	// Reschedule makes messages due now, which retries them, or later.
	Reschedule Action = "reschedule"
	// Cancel removes chosen messages.
	Cancel Action = "cancel"
	// Redrive is needed both on the dead-letter queue and on the queue that gets the messages.
	Redrive Action = "redrive"
	// Resend sends archived messages again.
	Resend Action = "resend"
	// Pause pauses and resumes the queue.
	Pause Action = "pause"
	// Configure changes the queue's other settings.
	Configure Action = "configure"
	// Create makes the queue. With an empty name, it decides whether to offer the form.
	Create Action = "create"
	// Purge removes all messages.
	Purge Action = "purge"
	// Drop removes the queue.
	Drop Action = "drop"
)

// Handler serves the dashboard.
type Handler struct {
	client  *queue.Client
	opts    Options
	origins http.CrossOriginProtection
	reads   *reads
	jobs    jobMemory
}

// New returns a dashboard of the client's store. It does no I/O.
func New(c *queue.Client, opts Options) *Handler {
	opts.Logger, opts.Hosts = cmp.Or(opts.Logger, slog.Default()), slices.Clone(opts.Hosts)
	return &Handler{client: c, opts: opts, reads: newReads(c, opts.Logger), jobs: newJobMemory()}
}

// Close cancels the counts and searches under way, for which [queue.Client.Close] would wait.
// It leaves the client open.
func (h *Handler) Close() { h.reads.loader.close() }
