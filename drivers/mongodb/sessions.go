package mongodb

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/internal/wait"
)

// The server keeps the locks of a dead client's transaction for a minute or more. So a client
// registers each session that is in use, and a client that meets a lock ends the sessions whose
// registrations are old. The server never aborts a transaction that has begun to commit for that.
const (
	// registerInterval is how often a session in use is registered again. The first renewal
	// in a transaction may come two intervals after the last.
	registerInterval = 1500 * time.Millisecond
	abandonedAfter   = 5 * time.Second
	// reapInterval is the least time between two searches for abandoned sessions.
	reapInterval = time.Second
	// maxIdleSessions bounds the pool after a burst of calls.
	maxIdleSessions = 256
)

// session is one of the driver's own.
type session struct {
	*mongo.Session
	registeredAt time.Time
}

func sessionID(s *mongo.Session) bson.Binary {
	subtype, data := s.ID().Lookup("id").Binary()
	return bson.Binary{Subtype: subtype, Data: data}
}

// sessionPool holds the driver's idle sessions. A registered session must not go back to the
// client's own pool, where a caller's transaction could get it and be taken for abandoned.
// To discard a session, do not put it back: the server forgets it in time.
type sessionPool struct {
	registry *mongo.Collection
	logger   *slog.Logger

	mu       sync.Mutex
	idle     []*session
	reapedAt time.Time
}

// get returns a session that is registered.
func (p *sessionPool) get(ctx context.Context) (*session, error) {
	s := p.takeIdle()
	if s == nil {
		started, err := p.registry.Database().Client().StartSession(options.Session().SetCausalConsistency(false))
		if err != nil {
			return nil, err
		}
		s = &session{Session: started}
	}
	if now := time.Now(); now.Sub(s.registeredAt) >= registerInterval {
		p.register(ctx, sessionID(s.Session))
		if ctx.Err() == nil {
			s.registeredAt = now
		}
	}
	return s, nil
}

func (p *sessionPool) takeIdle() *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return s
}

func (p *sessionPool) put(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) < maxIdleSessions {
		p.idle = append(p.idle, s)
	}
}

// register gives up soon, because the registry is on one shard, and the others must work without it.
func (p *sessionPool) register(ctx context.Context, id bson.Binary) {
	limited, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := p.registry.UpdateOne(limited, bson.M{"_id": id}, []bson.M{{"$set": bson.M{"seen": "$$NOW"}}}, options.UpdateOne().SetUpsert(true))
	// A timeout is an outage or an overload, which the call itself reports or outlasts.
	if err != nil && ctx.Err() == nil && !mongo.IsTimeout(err) {
		p.logger.WarnContext(ctx, "oneq: cannot register a session; if this process dies, its locks may last a minute", "error", err)
	}
}

// endAbandoned ends the sessions with old registrations, which aborts their transactions. Most
// are only idle, and stay usable.
func (p *sessionPool) endAbandoned(ctx context.Context) {
	p.mu.Lock()
	due := time.Since(p.reapedAt) >= reapInterval
	if due {
		p.reapedAt = time.Now()
	}
	p.mu.Unlock()
	if !due {
		return
	}
	limited, cancel := context.WithTimeout(ctx, abandonedAfter)
	defer cancel()
	if err := p.reap(limited); err != nil && ctx.Err() == nil {
		p.logger.WarnContext(ctx, "oneq: cannot end the sessions of dead clients; their locks may last a minute", "error", err)
	}
}

func (p *sessionPool) reap(ctx context.Context) error {
	type registration struct {
		ID bson.Binary `bson:"_id"`
	}
	isOld := bson.M{"$lt": bson.A{"$seen", bson.M{"$subtract": bson.A{"$$NOW", abandonedAfter.Milliseconds()}}}}
	old, err := find[registration](ctx, p.registry, bson.M{"$expr": isOld}, options.Find().SetLimit(10_000).SetBatchSize(wholeBatch))
	if err != nil || len(old) == 0 {
		return err
	}
	ids, sessions := make([]bson.Binary, len(old)), make([]bson.M, len(old))
	for i, r := range old {
		ids[i], sessions[i] = r.ID, bson.M{"id": r.ID}
	}
	// A user needs no privilege to end their own sessions, and this ends no other user's.
	if err := p.registry.Database().RunCommand(ctx, command("killSessions", sessions, nil)).Err(); err != nil {
		return err
	}
	_, err = p.registry.DeleteMany(ctx, bson.M{"_id": oneOf(ids), "$expr": isOld})
	return err
}

func (p *sessionPool) close(ctx context.Context) {
	if len(p.idle) == 0 {
		return
	}
	ids := make([]bson.Binary, len(p.idle))
	for i, s := range p.idle {
		ids[i] = sessionID(s.Session)
	}
	// After an error the sessions are discarded, and their registrations expire.
	if _, err := p.registry.DeleteMany(ctx, bson.M{"_id": oneOf(ids)}); err == nil {
		for _, s := range p.idle {
			s.EndSession(ctx)
		}
	}
}

// repeat calls work after each interval until stop is called. It starts no goroutine before the first call.
func repeat(ctx context.Context, interval time.Duration, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	timer := time.AfterFunc(interval, func() {
		defer close(done)
		for work(ctx); wait.For(ctx, interval) == nil; {
			work(ctx)
		}
	})
	return func() {
		cancel()
		if !timer.Stop() {
			<-done
		}
	}
}

// withoutSession hides a session that the caller's context carries, as it does inside
// WithTransaction. Only [Tx] makes a call join a transaction.
func withoutSession(ctx context.Context) context.Context {
	if mongo.SessionFromContext(ctx) == nil {
		return ctx
	}
	return mongo.NewSessionContext(ctx, nil)
}
