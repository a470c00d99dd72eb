package testserver_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestPromotedStandbyHasEveryCommit(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary := testserver.New(t, testserver.Postgres, testserver.Config{})
	standby, err := primary.StartReplica(ctx)
	must(t, err)
	defer func() { must(t, standby.Close()) }()
	must(t, testserver.Exec(ctx, primary.URL(), createTable, insertRow))
	if testserver.Exec(ctx, standby.URL(), "CREATE TABLE u (n int)") == nil {
		t.Error("the standby took a write")
	}
	must(t, primary.Kill())
	must(t, standby.Promote(ctx))
	must(t, testserver.Exec(ctx, standby.URL(), insertRow))
	wantValue(t, standby.URL(), countRows, "2")
}

func TestSwitchOverKeepsEveryCommitAndLeavesTheOldPrimaryReadOnly(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Postgres, testserver.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			primary := testserver.New(t, kind, testserver.Config{})
			url, err := primary.OrdinaryURL(ctx, primary.Database(t))
			must(t, err)
			must(t, testserver.Exec(ctx, url, createTable, insertRow))
			rows := 1
			// The second round copies a server that was itself a replica.
			for range 2 {
				replica := primary.Replica(t)
				replicaURL := strings.Replace(url, primary.Addr(), replica.Addr(), 1)
				wantReadOnly(t, testserver.Exec(ctx, replicaURL, insertRow))

				conn, err := testserver.DB(t, url).Conn(ctx)
				must(t, err)
				switched := make(chan error, 1)
				switchOver := sync.OnceFunc(func() { go func() { switched <- primary.SwitchOver(ctx, replica) }() })
				for {
					if _, err = conn.ExecContext(ctx, insertRow); err != nil {
						break
					}
					rows++
					switchOver()
				}
				wantReadOnly(t, err)
				must(t, <-switched)

				_, err = conn.ExecContext(ctx, insertRow)
				wantReadOnly(t, err)
				must(t, errors.Join(conn.PingContext(ctx), conn.Close()))
				must(t, testserver.Exec(ctx, replicaURL, insertRow))
				rows++
				wantValue(t, replicaURL, countRows, strconv.Itoa(rows))
				primary, url = replica, replicaURL
			}
		})
	}
}

func wantReadOnly(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Fatalf("got %v, want a write refused as read-only", err)
	}
}
