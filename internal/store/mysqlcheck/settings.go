package mysqlcheck

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// settingRule describes a harmful setting. The SQL condition bad is true if the server has
// that setting.
type settingRule struct {
	bad, detail, remedy string
	severity            doctor.Severity
}

// requiredSettings are the rules that Inspect enforces. A driver cannot keep its contract if
// one is violated.
var requiredSettings = []settingRule{
	{
		bad:    "@@autocommit = 0",
		detail: "the pool's sessions have autocommit off",
		remedy: "add autocommit=1 to its DSN",
	}, {
		bad:    "@@completion_type <> 'NO_CHAIN'",
		detail: "the sessions have a completion_type with which each COMMIT closes the connection, or opens a transaction that nothing commits",
		remedy: "add completion_type=0 to the URL or DSN",
	}, {
		bad:    "@@sql_select_limit < 1000000",
		detail: "the sessions have a sql_select_limit, with which a Publish would miss subscribers and good receipts would seem stale",
		remedy: "add sql_select_limit=18446744073709551615 to the URL or DSN",
	}, {
		bad:    "@@sql_big_selects = 0 AND @@max_join_size < 1000000",
		detail: "the sessions have a max_join_size, with which a longer queue could not be read",
		remedy: "add sql_big_selects=1 to the URL or DSN",
	}, {
		bad:    "@@log_bin AND @@sql_log_bin AND @@binlog_format = 'STATEMENT'",
		detail: "binlog_format is STATEMENT, which cannot log the READ COMMITTED transactions that read messages",
		remedy: "run SET GLOBAL binlog_format = 'ROW', and put it in the server's configuration",
	}, {
		bad:    "ABS(TIMESTAMPDIFF(SECOND, NOW(), SYSDATE())) > 60",
		detail: "the sessions have a fixed timestamp, with which no delay or lease would end",
		remedy: "take SET timestamp out of init_connect, the URL or the DSN",
	},
}

// riskySettings returns the rules that only "oneq doctor" reports. A driver still opens if one
// is violated, but may lose durability or speed.
func (s Server) riskySettings() []settingRule {
	const persist = ", and put it in the server's configuration"
	rules := []settingRule{
		{
			bad: "@@innodb_flush_log_at_trx_commit IN (0, 2)", severity: doctor.Problem,
			detail: "innodb_flush_log_at_trx_commit is not 1, so a crash or power failure can lose the last second of acknowledged messages",
			remedy: "run SET GLOBAL innodb_flush_log_at_trx_commit = 1" + persist,
		}, {
			bad: "@@log_bin AND @@sync_binlog <> 1", severity: doctor.Problem,
			detail: "the binary log is on and sync_binlog is not 1, so a power failure can lose acknowledged messages",
			remedy: "run SET GLOBAL sync_binlog = 1" + persist,
		}, {
			bad: "@@log_bin AND @@sql_log_bin = 0", severity: doctor.Problem,
			detail: "the sessions have sql_log_bin off, so no message reaches a replica",
			remedy: "take sql_log_bin out of init_connect, the URL or the DSN",
		}, {
			bad: "@@sql_big_selects = 0 AND @@max_join_size BETWEEN 1000000 AND 4000000000", severity: doctor.Problem,
			detail: "the sessions have a max_join_size, and a queue that grows longer cannot be read",
			remedy: "add sql_big_selects=1 to the URL or DSN",
		}, {
			bad: "@@innodb_deadlock_detect = 0", severity: doctor.Warning,
			detail: "innodb_deadlock_detect is off, so a deadlock stalls its calls for innodb_lock_wait_timeout and is not retried",
			remedy: "run SET GLOBAL innodb_deadlock_detect = ON" + persist,
		}, {
			bad: "@@max_allowed_packet < 16777216", severity: doctor.Warning,
			detail: "max_allowed_packet is below 16 MiB, so Send may refuse a large message, and one that was stored under a higher value may be unreadable",
			remedy: "run SET GLOBAL max_allowed_packet = 67108864" + persist,
		},
	}
	if !s.MariaDB {
		rules = append(rules, settingRule{
			bad: "@@range_optimizer_max_mem_size BETWEEN 1 AND 1048575", severity: doctor.Warning,
			detail: "range_optimizer_max_mem_size is below 1 MiB, so a large batch may scan the whole table and wait for unrelated rows",
			remedy: "add range_optimizer_max_mem_size=8388608 to the URL or DSN",
		})
	}
	return rules
}

// violated returns the rules whose condition is true.
func violated(ctx context.Context, db sqldb.Querier, rules []settingRule) (found []settingRule, err error) {
	conditions := make([]string, len(rules))
	for i, r := range rules {
		conditions[i] = "(" + r.bad + ")"
	}
	values, err := selectText(ctx, db, conditions...)
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	for i, value := range values {
		if isOn(value) {
			found = append(found, rules[i])
		}
	}
	return found, nil
}

// checkSettings returns an ErrInvalid that names every violated required setting, so that the
// user can fix them all at once.
func (Server) checkSettings(ctx context.Context, db sqldb.Querier) error {
	found, err := violated(ctx, db, requiredSettings)
	if len(found) == 0 {
		return err
	}
	reasons := make([]string, len(found))
	for i, r := range found {
		reasons[i] = r.detail + ": " + r.remedy
	}
	return fmt.Errorf("%w: %s", driver.ErrInvalid, strings.Join(reasons, "; "))
}

const oneNode = "send all of oneq's clients, and the transactions that they join, to one node at a time"

func (s Server) clusterRisk() string {
	return "the server is a node of a " + s.Cluster + " cluster, where locks and fresh reads hold within one node only: " +
		"clients on different nodes can find good receipts stale, publish without a new subscription, and send to a queue that is being dropped"
}

// Warn logs a warning if the server belongs to a cluster with several writable nodes.
func (s Server) Warn(ctx context.Context, logger *slog.Logger) {
	if s.Cluster != "" {
		logger.WarnContext(ctx, "oneq: "+s.clusterRisk(), "remedy", oneNode)
	}
}

// Examine returns the findings of "oneq doctor" on the connection, the current settings and
// the server's clock.
func (s Server) Examine(ctx context.Context, db sqldb.Querier) ([]doctor.Finding, error) {
	connection := doctor.Finding{
		Severity: doctor.OK, Area: doctor.Connection, Detail: fmt.Sprintf("database %q on server %q accepts writes", s.Database, s.Version),
	}
	reason, remedy, err := s.readOnly(ctx, db)
	if err != nil {
		return nil, err
	}
	if reason != "" {
		connection.Severity, connection.Detail, connection.Remedy = doctor.Problem, reason, remedy
	}
	findings := []doctor.Finding{connection}

	found, err := violated(ctx, db, slices.Concat(requiredSettings, s.riskySettings()))
	if err != nil {
		return findings, err
	}
	var settings []doctor.Finding
	for _, r := range found {
		settings = append(settings, doctor.Finding{Severity: cmp.Or(r.severity, doctor.Problem), Area: doctor.Settings, Detail: r.detail, Remedy: r.remedy})
	}
	if s.Cluster != "" {
		settings = append(settings, doctor.Finding{Severity: doctor.Warning, Area: doctor.Settings, Detail: s.clusterRisk(), Remedy: oneNode})
	}
	findings = append(findings, doctor.OrOK(settings, doctor.Settings, "commits are durable, and no setting breaks the contract")...)

	clock, err := doctor.CheckClock(func() (time.Time, error) {
		var micros int64
		err := db.QueryRowContext(ctx, `SELECT `+mysqltext.Micros(mysqltext.Now)+` LIMIT 1`).Scan(&micros)
		return time.UnixMicro(micros), err
	})
	if err != nil {
		return findings, err
	}
	return append(findings, clock), nil
}
