package postgres

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/notify"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/store/poll"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// Open connects to the server that a postgres:// URL names. Besides [Options],
// the URL takes pgx's parameters, such as sslmode and pool_max_conns.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	u := urlopt.Parse(url)
	options := takeOptions(u)
	stallTimeout := connwatch.TakeTimeout(u)
	url, err := u.Rest()
	if err = cmp.Or(err, connwatch.CheckTimeout(stallTimeout)); err != nil {
		return nil, err
	}
	config, err := pgdb.ParseURL(url)
	if err != nil {
		return nil, err
	}
	config.BeforeClose = limitCloseTime
	// The pool outlives ctx, and opens its minimum number of connections in the background.
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	server, err := inspect(ctx, pool)
	// A pooler may run each transaction on another connection, where a
	// statement prepared by name is unknown.
	unnamed := server.pooled && !u.Has("default_query_exec_mode")
	if err == nil && (unnamed || server.localDates) {
		pool.Close()
		config = config.Copy()
		if unnamed {
			config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
		}
		if server.localDates {
			params := config.ConnConfig.RuntimeParams
			maps.DeleteFunc(params, func(key, _ string) bool { return strings.EqualFold(key, "datestyle") })
			params["datestyle"] = "ISO"
		}
		if pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
			return nil, err
		}
	}
	var s *store
	if err == nil {
		s, err = newStore(pool, server, options, stallTimeout)
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.ownsPool = true
	return s, nil
}

func takeOptions(u *urlopt.URL) (options Options) {
	u.Bool("unlogged", &options.Unlogged)
	u.Bool("partitioned", &options.Partitioned)
	u.Bool("normalize_json", &options.NormalizeJSON)
	u.Bool("poll_only", &options.PollOnly)
	return options
}

// New returns a driver on the caller's pool, whose settings it leaves alone and
// which it does not close. It may open up to four more connections like the
// pool's: one to listen for wake-ups, two for polls, lease renewals and calls in
// transactions, and one to check on a connection that has gone silent.
func New(ctx context.Context, pool *pgxpool.Pool, options Options) (driver.Driver, error) {
	if pool == nil {
		return nil, fmt.Errorf("%w: the pool is nil", driver.ErrInvalid)
	}
	server, err := inspect(ctx, pool)
	if err != nil {
		return nil, err
	}
	mode := pool.Config().ConnConfig.DefaultQueryExecMode
	if server.localDates && (mode == pgx.QueryExecModeExec || mode == pgx.QueryExecModeSimpleProtocol) {
		return nil, fmt.Errorf("%w: the pool gets its results as text, in which times need datestyle=ISO", driver.ErrInvalid)
	}
	s, err := newStore(pool, server, options, connwatch.DefaultTimeout)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func newStore(pool *pgxpool.Pool, server server, options Options, stallTimeout time.Duration) (*store, error) {
	config := pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 2, 0, 0
	config.MaxConnIdleTime = time.Minute
	config.ConnConfig.OnNotification = nil
	config.ConnConfig.StatementCacheCapacity = min(config.ConnConfig.StatementCacheCapacity, pollStatements)
	spare, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	s := &store{options: options, server: server, pool: pool, spare: spare}
	s.watcher = connwatch.New(pools{pool, spare}, connwatch.Config{
		Server: pgcheck.Sessions, Timeout: stallTimeout, Logger: options.Logger,
		Multiplexed: server.pooled, Hosts: pgdb.Hosts(config.ConnConfig),
	})
	s.database.Set(server.database)
	s.blocked.retrying, s.blockedUrgent.retrying = make(chan struct{}, 1), make(chan struct{}, 1)
	s.side = s.newSideTables()
	s.poller = poll.New(options.Logger, s.dueQueues)
	s.life, s.end = context.WithCancel(context.Background())
	owner := notify.Owner{Life: s.life, Background: &s.background, Logger: options.Logger}
	s.notifier, s.listener = notify.NewNotifier(owner, s.sendNotifications), notify.NewListener(owner, s.listenerConn)
	return s, nil
}
