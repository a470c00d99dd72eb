package sqldb

import (
	"database/sql"
	"sync"
)

// raisedLimits holds the pools whose connection limit is currently raised. It is global
// because several drivers may share one pool.
var raisedLimits = struct {
	sync.Mutex
	pools map[*sql.DB]*raisedLimit
}{pools: map[*sql.DB]*raisedLimit{}}

type raisedLimit struct {
	// limit is the limit that the pool's owner set, and set is the value that changeLimit last
	// set.
	limit, set int
	holders    int
}

func raiseLimit(db *sql.DB) (restore func()) {
	changeLimit(db, 1)
	return func() { changeLimit(db, -1) }
}

func changeLimit(db *sql.DB, holders int) {
	raisedLimits.Lock()
	defer raisedLimits.Unlock()
	r, stats := raisedLimits.pools[db], db.Stats()
	if r == nil {
		r = &raisedLimit{}
		raisedLimits.pools[db] = r
	}
	if stats.MaxOpenConnections != r.set {
		r.limit = stats.MaxOpenConnections // The pool's owner has changed the limit.
	}
	if r.holders += holders; r.holders == 0 {
		delete(raisedLimits.pools, db)
	}
	if r.set = r.limit; r.limit == 0 {
		return
	}
	r.set += r.holders
	if holders > 0 {
		// An ordinary call may have taken the connection that an earlier raise allowed, so
		// allow one more than are open now.
		r.set = max(r.set, min(stats.OpenConnections+1, r.limit+2*maxUrgent))
	}
	db.SetMaxOpenConns(r.set)
}
