package pgcheck

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/oneq-go/queue/internal/store/doctor"
)

// setting is a row of pg_settings. A time is in milliseconds.
type setting struct{ Value, Source string }

func isOff(s setting) bool { return s.Value == "off" }

func below(least time.Duration) func(setting) bool {
	return func(s setting) bool {
		ms, _ := strconv.ParseInt(s.Value, 10, 64)
		return ms > 0 && ms < least.Milliseconds()
	}
}

// rules describe the setting values that the drivers accept but that are risky.
var rules = []struct {
	name     string
	applies  func(setting) bool
	severity doctor.Severity
	effect   string
	// better is the value that the remedy sets.
	better string
}{
	{"fsync", isOff, doctor.Problem, "a power cut can lose accepted messages and corrupt the database", "on"},
	{"full_page_writes", isOff, doctor.Warning, "a power cut can corrupt the database, unless the file system never tears a page", "on"},
	{"synchronous_commit", isOff, doctor.Problem, "a crash of the server loses the messages accepted last", "on"},
	{"autovacuum", isOff, doctor.Problem, "every message leaves dead rows, and reads slow down until they stall", "on"},
	{"track_counts", isOff, doctor.Problem, "autovacuum does not see the dead rows, and reads slow down until they stall", "on"},
	{"zero_damaged_pages", func(s setting) bool { return s.Value == "on" }, doctor.Problem, "messages on a damaged page vanish without an error", "off"},
	{"statement_timeout", below(time.Second), doctor.Warning, "large batches, and Metrics of a long backlog, may be cancelled", "30s"},
	{"transaction_timeout", below(time.Second), doctor.Warning, "large batches may lose their connection", "30s"},
	{"lock_timeout", below(100 * time.Millisecond), doctor.Warning, "calls may fail while a queue is created, purged or dropped", "5s"},
	{"idle_in_transaction_session_timeout", below(time.Second), doctor.Warning, "a busy client may lose its connection between two statements", "1min"},
	{"idle_session_timeout", below(time.Minute), doctor.Warning, "the server keeps closing pooled connections, and a call that meets one may fail", "0"},
}

const settingsSQL = `
	SELECT json_build_object(
		'Role', quote_ident(session_user), 'Database', quote_ident(current_database()),
		'Standby', pg_is_in_recovery(),
		'Settings', (SELECT json_object_agg(name, json_build_object('Value', setting, 'Source', source))
		             FROM pg_settings WHERE vartype IN ('bool', 'integer', 'enum')),
		'OldSnapshots', ARRAY(SELECT pid FROM pg_stat_activity
		                      WHERE datname = current_database() AND backend_type = 'client backend'
		                        AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)
		                        AND xact_start < now() - interval '10 minutes' ORDER BY xact_start),
		'Prepared', ARRAY(SELECT quote_literal(gid) FROM pg_prepared_xacts
		                  WHERE database = current_database() AND prepared < now() - interval '10 minutes'))::text`

type settings struct {
	Role, Database string
	Standby        bool
	Settings       map[string]setting
	OldSnapshots   []int64
	Prepared       []string
}

// remedy returns the advice to change a setting at the level where it was set, because a
// more specific level overrides a more general one.
func (s settings) remedy(name, value string) string {
	set := fmt.Sprintf(" SET %s = '%s'", name, value)
	switch s.Settings[name].Source {
	case "client", "session":
		return fmt.Sprintf("set %s to %s in the URL or the pool's configuration", name, value)
	case "command line":
		return fmt.Sprintf("restart the server with -c %s=%s", name, value)
	case "database":
		return "ALTER DATABASE " + s.Database + set
	case "user":
		return "ALTER ROLE " + s.Role + set
	case "database user":
		return "ALTER ROLE " + s.Role + " IN DATABASE " + s.Database + set
	}
	return "ALTER SYSTEM" + set + "; SELECT pg_reload_conf()"
}

// ExamineSettings returns at least one finding of the area [doctor.Settings].
func ExamineSettings(ctx context.Context, query Query) ([]doctor.Finding, error) {
	var s settings
	if err := queryJSON(ctx, query, &s, settingsSQL); err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	var findings []doctor.Finding
	add := func(severity doctor.Severity, detail, remedy string) {
		findings = append(findings, doctor.Finding{Severity: severity, Area: doctor.Settings, Detail: detail, Remedy: remedy})
	}
	const readOnly = "default_transaction_read_only"
	if s.Standby {
		add(doctor.Problem, "the server is a standby: nothing can be sent, read or settled", standbyRemedy)
	} else if s.Settings[readOnly].Value == "on" {
		add(doctor.Problem, readOnly+" is on: nothing can be sent, read or settled", s.remedy(readOnly, "off"))
	}
	for _, rule := range rules {
		if found, ok := s.Settings[rule.name]; ok && rule.applies(found) {
			if _, err := strconv.Atoi(found.Value); err == nil {
				found.Value += " ms"
			}
			add(rule.severity, fmt.Sprintf("%s is %s: %s", rule.name, found.Value, rule.effect), s.remedy(rule.name, rule.better))
		}
	}
	const pinned = " for over ten minutes: dead rows cannot be removed, and reads slow down"
	for _, pid := range s.OldSnapshots {
		add(doctor.Warning, fmt.Sprintf("process %d has had a transaction open%s", pid, pinned), fmt.Sprintf("SELECT pg_terminate_backend(%d)", pid))
	}
	for _, id := range s.Prepared {
		add(doctor.Warning, "transaction "+id+" has been prepared"+pinned, "COMMIT PREPARED "+id+", or ROLLBACK PREPARED "+id)
	}
	return doctor.OrOK(findings, doctor.Settings, "the server takes writes, makes commits durable and runs autovacuum"), nil
}

// ExamineClock compares the server's clock with this machine's.
func ExamineClock(ctx context.Context, query Query) (doctor.Finding, error) {
	return doctor.CheckClock(func() (time.Time, error) {
		var text string
		err := query(ctx, "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::int8::text").Scan(&text)
		ms, parseErr := strconv.ParseInt(text, 10, 64)
		return time.UnixMilli(ms), cmp.Or(err, parseErr)
	})
}
