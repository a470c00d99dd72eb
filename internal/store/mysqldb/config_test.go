package mysqldb

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/oneq-go/queue/driver"
)

func TestEverySpellingOfTLSGetsAtLeastWhatItAsksFor(t *testing.T) {
	for want, spellings := range map[string][]string{
		"off":      {"", "ssl-mode=DISABLED", "useSSL=false", "ssl=false", "sslmode=disable", "ssl_disabled=True"},
		"optional": {"ssl-mode=PREFERRED", "tls=preferred", "sslMode=preferred&useSSL=false"},
		"required": {
			"ssl-mode=REQUIRED", "ssl_mode=required", "sslmode=require", "sslMode=trust", "useSSL=true&requireSSL=false", "sslaccept=accept_invalid_certs",
			`ssl={"rejectUnauthorized":false}`, "ssl-mode=REQUIRED&tls=false", "ssl-mode=REQUIRED&tls=preferred", "ssl-mode=REQUIRED&allowFallbackToPlaintext=true",
		},
		"chain": {"ssl-mode=VERIFY_CA", "useSSL=true&verifyServerCertificate=true", "ssl_verify_cert=true", "ssl-ca=system"},
		"host h": {
			"ssl-mode=VERIFY_IDENTITY", "sslMode=verify-full", "sslaccept=strict", `ssl={"rejectUnauthorized":true}`, "ssl=true", "tls=true",
			"tls=true&ssl-mode=REQUIRED", "tls=true&useSSL=false", "ssl_verify_identity=true&enabledTLSProtocols=TLSv1.2,TLSv1.3",
		},
	} {
		for _, options := range spellings {
			c, err := Parse("mysql://u:p@h/d?"+options, nil)
			if err != nil {
				t.Errorf("%s: %v", options, err)
				continue
			}
			got := "required"
			switch {
			case c.TLS == nil:
				got = "off"
			case c.AllowFallbackToPlaintext:
				got = "optional"
			case !c.TLS.InsecureSkipVerify:
				got = "host " + c.TLS.ServerName
			case c.TLS.VerifyConnection != nil:
				got = "chain"
			}
			if got != want || len(c.Params) > 0 {
				t.Errorf("%s gave %q and the variables %v, want %q", options, got, c.Params, want)
			}
		}
	}
}

func TestOtherToolsURLsAreUnderstood(t *testing.T) {
	for url, want := range map[string]string{
		"mysql://u:p@h/d?reconnect=true&encoding=utf8mb4&pool=5\n":                             "u p h:3306 d 5 0s map[]",
		"mysql://u:p@h/d?connection_limit=2&connect_timeout=3&pool_timeout=9":                  "u p h:3306 d 2 3s map[]",
		"mysql://h:7/d?user=u%40srv&password=p%26&serverTimezone=UTC&connectTimeout=1500":      "u@srv p& h:7 d 16 1.5s map[]",
		"mysql://u:p@/d?unix_socket=/cloudsql/a:b:c&charset=utf8mb4&wait_timeout=60":           "u p /cloudsql/a:b:c d 16 0s map[wait_timeout:60]",
		"mysql://u@srv:p@tcp(h:3306)/d?allowNativePasswords=true&allowPublicKeyRetrieval=true": "u@srv p h:3306 d 16 0s map[]",
	} {
		c, err := Parse(url, nil)
		if err != nil {
			t.Errorf("%q: %v", url, err)
		} else if got := fmt.Sprintf("%s %s %s %s %d %v %v", c.User, c.Passwd, c.Addr, c.DBName, c.PoolSize, c.Timeout, c.Params); got != want {
			t.Errorf("%q gave %q, want %q", url, got, want)
		}
	}
}

func TestWhatCannotWorkIsRefusedWithAdvice(t *testing.T) {
	for rest, advice := range map[string]string{
		"h/d?ssl-mode=ALWAYS":                  "VERIFY_IDENTITY",
		"h/d?ssl=Amazon+RDS":                   "ssl-ca=FILE",
		"h/d?tls=rds":                          "ssl-ca=FILE",
		"h/d?ssl-ca=absent.pem":                "cannot read",
		"h/d?sslcert=config.go":                "ssl-ca has no certificate",
		"h/d?ssl-cert=me.pem":                  "go together",
		"h/d?ssl-crl=revoked.pem":              "revocation",
		"h/d?trustCertificateKeyStoreUrl=file": "PEM",
		"h/d?timeout=5000":                     "such as 5s",
		"h/d?useFancyMode=true":                `"useFancyMode" (the URL takes`,
		"a,b/d":                                "several hosts",
	} {
		if _, err := Parse("mysql://u:p@"+rest, nil); !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), advice) {
			t.Errorf("%s: got %v, want an ErrInvalid with %q", rest, err, advice)
		}
	}
}
