package testserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

// galeraProviders are where packages put Galera's library. Debian's mariadb-server depends on it.
var galeraProviders = []string{
	"/usr/lib/galera/libgalera_smm.so", "/usr/lib64/galera/libgalera_smm.so", "/usr/lib64/galera-4/libgalera_smm.so",
	"/opt/homebrew/opt/mariadb/lib/libgalera_smm.so",
}

// Galera starts a cluster of private MariaDB nodes on loopback, and removes them when
// the test ends. All nodes have the same administrator account.
func Galera(tb testing.TB, size int) []*Server {
	tb.Helper()
	var nodes []*Server
	first := ""
	for range size {
		node, addr, err := startGaleraNode(context.Background(), nodes, first)
		closeLater(tb, node, err)
		if nodes = append(nodes, node); first == "" {
			first = addr
		}
	}
	return nodes
}

// startGaleraNode joins the node at the address join, or starts a cluster if that
// is empty. It returns the address at which others can join.
func startGaleraNode(ctx context.Context, others []*Server, join string) (_ *Server, addr string, _ error) {
	i := slices.IndexFunc(galeraProviders, exists)
	if i < 0 {
		return nil, "", errors.New("testserver: Galera is not installed: sudo apt-get install galera-4")
	}
	group, groupErr := freePort()
	transfer, transferErr := freePort()
	if err := errors.Join(groupErr, transferErr); err != nil {
		return nil, "", err
	}
	s, err := newServer(MySQL, mariadb)
	if err != nil {
		return nil, "", err
	}
	if len(others) > 0 {
		s.password = others[0].password
	}
	addr = fmt.Sprintf("127.0.0.1:%d", group)
	for name, value := range map[string]string{
		"wsrep_on": "ON", "wsrep_provider": galeraProviders[i], "wsrep_cluster_address": "gcomm://" + join, "wsrep_node_address": addr,
		"wsrep_provider_options": fmt.Sprintf("gmcast.listen_addr=tcp://%s; ist.recv_addr=127.0.0.1:%d; ist.recv_bind=127.0.0.1:%[2]d; gcache.size=16M", addr, transfer),
		// Transfer state with mysqldump. The other methods start a daemon that may listen
		// on every interface.
		"wsrep_sst_method": "mysqldump", "wsrep_sst_auth": adminUser + ":" + s.password,
		"binlog_format": "ROW", "innodb_autoinc_lock_mode": "2",
		// Do not sync each commit. In a cluster, the copies on the other nodes make it durable.
		"innodb_flush_log_at_trx_commit": "2",
	} {
		s.Set(name, value)
	}
	if _, err := s.firstStart(ctx, s.initMySQL(ctx)); err != nil {
		return nil, "", err
	}
	if err := s.awaitSynced(ctx); err != nil {
		return nil, "", errors.Join(fmt.Errorf("testserver: join the cluster: %w; the log ends:\n%s", err, s.logEnd()), s.Close())
	}
	return s, addr, nil
}

// awaitSynced waits until a node has the cluster's data.
func (s *Server) awaitSynced(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	db, err := OpenDB(s.URL())
	if err != nil {
		return err
	}
	defer db.Close()
	for {
		// The state transfer replaces the user accounts, so a query may fail until it is done.
		var state string
		err := db.QueryRowContext(ctx, `SHOW STATUS LIKE 'wsrep_local_state_comment'`).Scan(new(string), &state)
		if state == "Synced" {
			return nil
		}
		if stopped := wait.For(ctx, 100*time.Millisecond); stopped != nil {
			return errors.Join(stopped, err)
		}
	}
}
