package sqldb

import (
	"database/sql"
	"sync"
)

// raisedLimits holds the pools whose limits are raised now. Drivers may share a pool.
var raisedLimits = struct {
	sync.Mutex
	pools map[*sql.DB]*raisedLimit
}{pools: map[*sql.DB]*raisedLimit{}}

type raisedLimit struct {
	// limit is the pool's own, and set what it was last raised to.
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
		r.limit = stats.MaxOpenConnections // The pool's owner has set it.
	}
	if r.holders += holders; r.holders == 0 {
		delete(raisedLimits.pools, db)
	}
	if r.set = r.limit; r.limit == 0 {
		return
	}
	r.set += r.holders
	if holders > 0 {
		// Another caller may have taken the room that an earlier raise made.
		r.set = max(r.set, min(stats.OpenConnections+1, r.limit+2*maxUrgent))
	}
	db.SetMaxOpenConns(r.set)
}
