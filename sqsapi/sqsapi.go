// Package sqsapi serves the Amazon SQS API over any store, so that programs in any language can
// share its queues with Go programs.
//
//	h := sqsapi.New(client, sqsapi.Options{Keys: map[string]string{"worker": secret}})
//	defer h.Close()
//	err := http.ListenAndServeTLS(":9324", "cert.pem", "key.pem", h)
//
// It has all 23 actions, in the JSON and the Query protocol. All state is in the store, so any
// number of handlers can serve it, and a receipt handle from one works on another. Policies and
// encryption settings are stored and returned, and are not enforced. The project's
// docs/guide/other-languages.md lists every difference from Amazon's service.
package sqsapi

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/lru"
)

// Options shape a [Handler]. The zero value serves the programs on this machine, and refuses all others.
type Options struct {
	// Keys are the secret access keys, by access key ID. If there are any, every request must be
	// signed with one, by Signature Version 4, and may then do anything. If there are none, only
	// clients on a loopback address are served, so set them if a proxy on this machine forwards
	// the requests of others.
	Keys map[string]string
	// Hosts are the names, besides localhost and IP addresses, that a request may be addressed to
	// when there are no Keys.
	Hosts []string
	// Account and Region appear in queue URLs and ARNs. They default to 000000000000 and us-east-1.
	Account, Region string
	// Logger gets the store's failures, which clients see without their details. Nil means [slog.Default].
	Logger *slog.Logger
}

// Handler serves the SQS API, at the root of its host.
type Handler struct {
	client *queue.Client
	opts   Options

	queues cache[*sqsQueue]
	counts cache[queue.Metrics]
	// names has SQS names by stored name. The one is a hash of the other, so no entry gets outdated.
	names lru.Cache[string, string]

	// open ends when Close is called. mu orders that with the start of a goroutine in background.
	open       context.Context
	close      context.CancelFunc
	mu         sync.Mutex
	background sync.WaitGroup
}

// New returns a handler for the client's store. Until [Handler.Close], it looks in the background
// for message move tasks whose server has stopped, and continues them.
func New(c *queue.Client, opts Options) *Handler {
	opts.Keys, opts.Hosts = maps.Clone(opts.Keys), slices.Clone(opts.Hosts)
	opts.Account, opts.Region = cmp.Or(opts.Account, "000000000000"), cmp.Or(opts.Region, "us-east-1")
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	h := &Handler{client: c, opts: opts}
	h.open, h.close = context.WithCancel(context.Background())
	h.inBackground(h.findAbandonedTasks)
	return h
}

// Close ends long polls with an empty result, and leaves this handler's message move tasks to
// other handlers. Call it before [http.Server.Shutdown], which would wait for the polls. Other
// requests are still served, and the client stays open.
func (h *Handler) Close() {
	h.mu.Lock()
	h.close()
	h.mu.Unlock()
	h.background.Wait()
}

func (h *Handler) inBackground(work func(context.Context)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open.Err() == nil {
		h.background.Go(func() { work(h.open) })
	}
}

// An action returns a struct to encode as JSON or XML, or nil if it has no result.
type action func(*Handler, context.Context, *request) (result, error)

// actions is set by init, because AddPermission, which is among them, looks names up in it.
var actions map[string]action

func init() {
	actions = map[string]action{
		"AddPermission":                (*Handler).addPermission,
		"CancelMessageMoveTask":        (*Handler).cancelMessageMoveTask,
		"ChangeMessageVisibility":      (*Handler).changeMessageVisibility,
		"ChangeMessageVisibilityBatch": (*Handler).changeMessageVisibilityBatch,
		"CreateQueue":                  (*Handler).createQueue,
		"DeleteMessage":                (*Handler).deleteMessage,
		"DeleteMessageBatch":           (*Handler).deleteMessageBatch,
		"DeleteQueue":                  (*Handler).deleteQueue,
		"GetQueueAttributes":           (*Handler).getQueueAttributes,
		"GetQueueUrl":                  (*Handler).getQueueURL,
		"ListDeadLetterSourceQueues":   (*Handler).listDeadLetterSourceQueues,
		"ListMessageMoveTasks":         (*Handler).listMessageMoveTasks,
		"ListQueueTags":                (*Handler).listQueueTags,
		"ListQueues":                   (*Handler).listQueues,
		"PurgeQueue":                   (*Handler).purgeQueue,
		"ReceiveMessage":               (*Handler).receiveMessage,
		"RemovePermission":             (*Handler).removePermission,
		"SendMessage":                  (*Handler).sendMessage,
		"SendMessageBatch":             (*Handler).sendMessageBatch,
		"SetQueueAttributes":           (*Handler).setQueueAttributes,
		"StartMessageMoveTask":         (*Handler).startMessageMoveTask,
		"TagQueue":                     (*Handler).tagQueue,
		"UntagQueue":                   (*Handler).untagQueue,
	}
}

// ServeHTTP answers one request, in the protocol that it came in.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req := &request{http: r, isJSON: usesJSON(r), id: randomUUID()}
	res, err := h.serve(w, req)
	if err != nil {
		writeError(w, req, h.explain(req, err))
		return
	}
	writeResult(w, req, res)
}

// accept checks who sent a request, and parses it.
func (h *Handler) accept(w http.ResponseWriter, req *request) error {
	// Refuse what the headers alone can tell, before reading the body.
	signed, err := h.admit(req.http)
	if err != nil {
		return err
	}
	body := newBuffer()
	defer body.release()
	if err := readBody(w, req.http, body); err != nil {
		return err
	}
	if signed != nil {
		if err := signed.verify(req.http, body.Bytes(), h.opts.Keys[signed.keyID]); err != nil {
			return err
		}
		req.sender = signed.keyID
	}
	return req.parse(body.Bytes())
}

func (h *Handler) serve(w http.ResponseWriter, req *request) (result, error) {
	if err := h.accept(w, req); err != nil {
		return nil, err
	}
	switch act, known := actions[req.action]; {
	case known:
		return act(h, req.http.Context(), req)
	case req.action == "":
		return nil, missingAction.with("The request must contain the parameter Action, or the header X-Amz-Target.")
	}
	return nil, invalidAction.with("The action %.80s is not valid for this endpoint.", req.action)
}
