package pgdb_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// describe spells out a configuration, with a space around each fact.
func describe(config *pgxpool.Config) string {
	c := config.ConnConfig
	security := "verified"
	switch {
	case c.TLSConfig == nil:
		security = "off"
	case len(c.Fallbacks) > 0 && c.Fallbacks[0].TLSConfig == nil:
		security = "optional"
	case c.TLSConfig.InsecureSkipVerify:
		security = "required"
	}
	text := fmt.Sprintf(" %s:%s@%s:%d/%s tls=%s pool=%d exec=%t timeout=%v writable=%t ",
		c.User, c.Password, c.Host, c.Port, c.Database, security, config.MaxConns, c.DefaultQueryExecMode.String() == "exec", c.ConnectTimeout, c.ValidateConnect != nil)
	for key, value := range c.RuntimeParams {
		text += key + "=" + value + " "
	}
	return text
}

func TestOtherToolsURLsAreUnderstood(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	for url, facts := range map[string]string{
		"u.ref:p@h:6543/d?pgbouncer=true&connection_limit=3&pool_timeout=0&schema=public":    "u.ref:p@h:6543/d|exec=true|pool=3",
		"u:p@h/d?sslmode=require&supa=base-pooler.x&workaround=supabase-pooler.vercel":       "tls=required|exec=false",
		"u:p@h/d?pgbouncer=true&default_query_exec_mode=simple_protocol":                     "exec=false",
		"u:p@h/d?schema=Tenant&sslaccept=strict":                                             `search_path="Tenant"|tls=verified`,
		"u:p@h/d?sslmode=require&channel_binding=require&options=endpoint=ep-1":              "options=endpoint=ep-1|tls=required",
		"u:p@h/d?options=-c work_mem=1MB":                                                    "options=-c work_mem=1MB",
		"u:p@h/d?keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3":   "timeout=10s",
		"u:p@h/d?keepalives=0&gssencmode=disable&sslcompression=0&load_balance_hosts=random": "tls=optional",
		"u:p@h/d?fallback_application_name=a&requiressl=1":                                   "application_name=a|tls=required",
		"u:p@h/d?fallback_application_name=a&application_name=b@c:1":                         "application_name=b@c:1",
		"u:p@/d?hostaddr=127.0.0.9":                                                          "u:p@127.0.0.9:5432/d",
		"/?host=h&port=7&dbname=d&user=u&password=p%20q":                                     "u:p q@h:7/d",
		"h:7/d?user=u@srv&password=cA==&ssl=true&ApplicationName=a&currentSchema=s":          "u@srv:cA==@h:7/d|tls=required|application_name=a|search_path=s",
		"h?user=u&password=p@q&dbname=d":                                                     "u:p@q@h:5432/d",
		"u:p@h/d?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory":                "tls=required",
		"u:p@h/d?ssl=true&sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory":               "tls=verified",
		"u:p@h/d?targetServerType=primary&prepareThreshold=0&connectTimeout=3":               "writable=true|exec=true|timeout=3s",
		"u:p@h/d?pool=5&encoding=unicode&prepared_statements=false":                          "pool=5|exec=true",
		"u:p@h/d?sslmode=no-verify":                                                          "tls=required",
		"u:p@h/d?ssl=require":                                                                "tls=required",
		"u:p@h/d?sslmode=Require\r\n":                                                        "tls=required",
		"u:p@h/d?sslmode=verify-full&ssl=true":                                               "tls=verified",
		"u:p@h/d?sslmode=prefer&ssl=true":                                                    "tls=required",
		"u:p@h/d?sslmode=require&ssl=false":                                                  "tls=required",
		"u:p@h/d?ssl=true&sslmode=disable":                                                   "tls=off",
	} {
		config, err := pgdb.ParseURL("postgres://" + url)
		if err != nil {
			t.Errorf("%q: %v", url, err)
			continue
		}
		for fact := range strings.SplitSeq(facts, "|") {
			if got := describe(config); !strings.Contains(got, " "+fact+" ") {
				t.Errorf("%q gave%s, want %s", url, got, fact)
			}
		}
	}
}

func TestHostAddrIsDialledAndTheHostIsVerified(t *testing.T) {
	config, err := pgdb.ParseURL("postgres://h/d?hostaddr=127.0.0.9&sslmode=verify-full&ssl_min_protocol_version=TLSv1.3")
	if err != nil {
		t.Fatal(err)
	}
	c := config.ConnConfig
	addrs, err := c.LookupFunc(t.Context(), c.Host)
	if err != nil || fmt.Sprint(addrs) != "[127.0.0.9]" || c.TLSConfig.ServerName != "h" || c.TLSConfig.MinVersion != tls.VersionTLS13 {
		t.Errorf("got %v, %v and %+v", addrs, err, c.TLSConfig)
	}
}

func TestProtectionThatCannotBeGivenIsRefusedWithAdvice(t *testing.T) {
	for options, advice := range map[string]string{
		"gssencmode=require":           "sslmode=verify-full",
		"sslcrl=revoked.pem":           "revocation",
		"requirepeer=postgres":         "not checked",
		"sslidentity=me.p12":           "sslcert=FILE&sslkey=FILE",
		"sslcert=ca.pem":               "sslrootcert=FILE",
		"sslfactory=com.example.Own":   "sslrootcert=FILE",
		"ssl=maybe":                    "sslmode=verify-full",
		"ssl_min_protocol_version=new": "TLSv1.2",
		"hostaddr=10.0.0.1,10.0.0.2":   "postgres://A,B/",
		"keepalives=often":             "whole number",
		"targetServerType=secondary":   "primary",
	} {
		if _, err := pgdb.ParseURL("postgres://h/d?" + options); !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), advice) {
			t.Errorf("%s: got %v, want an ErrInvalid with %q", options, err, advice)
		}
	}
}
