package mongodb

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/internal/wait"
)

// announceInterval is the least time between a client's announcements, however much it sends.
const announceInterval = 50 * time.Millisecond

// wakeDoc is a document of oneq_wakes: the queues to which a client has added messages.
type wakeDoc struct {
	Sender int64    `bson:"sender"`
	Queues []string `bson:"queues"`
}

// wakeUps passes wake-ups between clients through a capped collection. A change stream would
// make the server look at every message once for each listening client.
type wakeUps struct {
	collection *mongo.Collection
	logger     *slog.Logger
	self       int64

	// stopping ends with close. writing ends once close has waited long enough for the last announcement.
	stopping, writing context.Context
	stop, stopWriting context.CancelFunc
	running           sync.WaitGroup

	mu                    sync.Mutex
	pending               map[string]bool
	listeners             map[string]map[*func()]bool
	announcing, listening bool
	// failing keeps a lasting failure to one line in the log.
	failing map[string]bool
}

func newWakeUps(collection *mongo.Collection, logger *slog.Logger) *wakeUps {
	w := &wakeUps{
		collection: collection, logger: logger, self: rand.Int64() | 1,
		pending: map[string]bool{}, listeners: map[string]map[*func()]bool{}, failing: map[string]bool{},
	}
	w.stopping, w.stop = context.WithCancel(context.Background())
	w.writing, w.stopWriting = context.WithCancel(context.Background())
	return w
}

// close makes the last announcement, unless ctx ends first.
func (w *wakeUps) close(ctx context.Context) {
	w.stop()
	defer w.stopWriting()
	defer context.AfterFunc(ctx, w.stopWriting)()
	w.running.Wait()
}

// announce wakes other clients' Reads of a queue. It does not wait for the server.
func (w *wakeUps) announce(queue string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending[queue] = true; !w.announcing {
		w.announcing = true
		w.running.Go(w.writePending)
	}
}

// announcePromotions wakes this client's Reads too, since the core does not know that settling
// one message has made another visible.
func (w *wakeUps) announcePromotions(queues []string) {
	for _, queue := range queues {
		w.announce(queue)
		w.wake(queue)
	}
}

func (w *wakeUps) writePending() {
	for {
		w.mu.Lock()
		queues := slices.Collect(maps.Keys(w.pending))
		clear(w.pending)
		w.announcing = len(queues) > 0
		w.mu.Unlock()
		if len(queues) == 0 {
			return
		}
		_, err := w.collection.InsertOne(w.writing, wakeDoc{Sender: w.self, Queues: queues})
		w.report("oneq: cannot wake other clients; they find new messages by polling", err)
		_ = wait.For(w.stopping, announceInterval) // After close, write what is left at once.
	}
}

func (w *wakeUps) report(failure string, err error) {
	w.mu.Lock()
	first := err != nil && !w.failing[failure]
	w.failing[failure] = err != nil
	w.mu.Unlock()
	if first && w.stopping.Err() == nil {
		w.logger.Warn(failure, "error", err)
	}
}

// listen calls wake whenever another client announces the queue, until stop is called.
func (w *wakeUps) listen(queue string, wake func()) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listeners[queue] == nil {
		w.listeners[queue] = map[*func()]bool{}
	}
	if w.listeners[queue][&wake] = true; !w.listening {
		w.listening = true
		w.running.Go(w.tailWhileWatched)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.listeners[queue], &wake); len(w.listeners[queue]) == 0 {
			delete(w.listeners, queue)
		}
	}
}

func (w *wakeUps) wake(queue string) {
	w.mu.Lock()
	wakes := slices.Collect(maps.Keys(w.listeners[queue]))
	w.mu.Unlock()
	for _, wake := range wakes {
		(*wake)()
	}
}

// watched reports whether anybody listens. If not, and leaving is set, the next listener starts
// a new goroutine.
func (w *wakeUps) watched(leaving bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if leaving {
		w.listening = len(w.listeners) > 0
	}
	return len(w.listeners) > 0
}

const cannotListen = "oneq: cannot listen for wake-ups; new messages are found by polling"

func (w *wakeUps) tailWhileWatched() {
	for w.watched(true) {
		w.report(cannotListen, w.tail())
		if wait.For(w.stopping, time.Second) != nil {
			return
		}
	}
}

func (w *wakeUps) tail() error {
	ctx := w.stopping
	cursor, err := w.collection.Find(ctx, bson.M{"sender": bson.M{"$ne": w.self}}, options.Find().SetCursorType(options.TailableAwait).SetBatchSize(wholeBatch))
	if err != nil {
		return err
	}
	defer cursor.Close(w.writing)
	// The first batch is the past. Each later one waits on the server for up to a second.
	for past := cursor.RemainingBatchLength(); cursor.Err() == nil && cursor.ID() != 0 && w.watched(false); past-- {
		if !cursor.TryNext(ctx) || past > 0 {
			continue
		}
		var doc wakeDoc
		if err := cursor.Decode(&doc); err != nil {
			return damaged(cursor.Current, err)
		}
		w.report(cannotListen, nil)
		for _, queue := range doc.Queues {
			w.wake(queue)
		}
	}
	return cursor.Err()
}
