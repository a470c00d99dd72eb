// Package badger keeps queues in a directory, through
// github.com/dgraph-io/badger/v4. Importing it registers badger: URLs:
//
//	badger:data
//	badger:///var/lib/queues?buffered=true&buffer_size=4096
//
// The options are prefix, buffered, buffer_size, idle_write_time,
// close_timeout and dedup_cache_size: see [datastore.Options]. One process at a
// time can have a directory open.
package badger

import (
	"errors"

	"github.com/oneq-go/queue/driver"
)

func init() { driver.Register("badger", Open) }

// ownedStoreDriver is the datastore driver together with the Badger store that Open opened
// for it. Close closes both.
type ownedStoreDriver struct {
	driver.Driver
	store *store
}

func (o *ownedStoreDriver) Close() error {
	return errors.Join(o.Driver.Close(), o.store.Close())
}

// Unwrap gives [datastore.ImportDSQueue] access to the underlying datastore driver.
func (o *ownedStoreDriver) Unwrap() driver.Driver { return o.Driver }
