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
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/internal/buffer"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func init() { driver.Register("badger", Open) }

// Open returns a driver on the directory that a badger: URL names, which it
// makes if need be. It refuses another program's Badger database unless the
// URL gives a prefix.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	path, opts, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s, err := openStore(ctx, badgerOptions(path), opts.Prefix != "")
	if err != nil {
		return nil, err
	}
	d, err := datastore.New(ctx, s, opts)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%q: %w", s.dir.path, err), s.Close())
	}
	return &owner{Driver: d, store: s}, nil
}

func parseURL(url string) (path string, opts datastore.Options, err error) {
	u := urlopt.Parse(url)
	path = u.Path()
	u.Text("prefix", &opts.Prefix)
	u.Bool("buffered", &opts.Buffered)
	opts.BufferSize = optional(u, "buffer_size", u.Int)
	opts.IdleWriteTime = optional(u, "idle_write_time", u.Duration)
	opts.CloseTimeout = optional(u, "close_timeout", u.Duration)
	u.Int("dedup_cache_size", &opts.DedupCacheSize)
	if err := u.Done(); err != nil {
		return "", opts, err
	}
	_, err = buffer.Configure(opts.Buffered, opts.BufferSize, opts.IdleWriteTime, opts.CloseTimeout, opts.DedupCacheSize)
	return path, opts, err
}

// optional takes an option whose zero differs from its absence.
func optional[T int | time.Duration](u *urlopt.URL, key string, take func(string, *T)) *T {
	given := u.Has(key)
	var v T
	if take(key, &v); !given {
		return nil
	}
	return &v
}

// owner is a driver that closes its store.
type owner struct {
	driver.Driver
	store *store
}

func (o *owner) Close() error {
	return errors.Join(o.Driver.Close(), o.store.Close())
}

// Examine implements [doctor.Examiner].
func (o *owner) Examine(ctx context.Context) ([]doctor.Finding, error) {
	findings, err := o.Driver.(doctor.Examiner).Examine(ctx)
	opened := doctor.Finding{Severity: doctor.OK, Area: doctor.Connection, Detail: fmt.Sprintf("the Badger database in %q is open", o.store.dir.path)}
	return append([]doctor.Finding{opened}, findings...), err
}

// Unwrap lets [datastore.ImportDSQueue] find its driver.
func (o *owner) Unwrap() driver.Driver { return o.Driver }
