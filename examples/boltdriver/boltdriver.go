// Package boltdriver keeps oneq's queues in a bbolt file. Importing it
// registers URLs of the form bolt:PATH.
package boltdriver

import (
	bolt "go.etcd.io/bbolt"

	"github.com/oneq-go/queue/driver"
)

type store struct {
	driver.Base
	db *bolt.DB
	// writer is a lock that is taken before bbolt's own write lock. Waiting for bbolt's
	// lock cannot be cancelled by a context, but waiting for this channel can.
	writer chan struct{}
}

func (*store) Features() driver.Features {
	return driver.Features{Move: true, Records: true, Notes: true, Keys: true, Groups: true, PeekExact: true, CountArchive: true}
}

func (s *store) Close() error { return s.db.Close() }
