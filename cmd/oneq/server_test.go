package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func withOptions(url, options string) string {
	if strings.Contains(url, "?") {
		return url + "&" + options
	}
	return url + "?" + options
}

func TestOtherToolsPostgresOptionsWork(t *testing.T) {
	t.Parallel()
	for _, url := range []string{
		withOptions(testserver.PgBouncerURL(t), "pgbouncer=true&connection_limit=1&schema=public"),
		withOptions(testserver.PostgresURL(t), "keepalives=1&keepalives_idle=30&gssencmode=disable&schema=public"),
	} {
		for _, url := range []string{url, "jeus+" + url} {
			expect(t, oneq(t, t.TempDir(), "send", "q", "hello", "--url", url), 0, "sent")
			expect(t, oneq(t, t.TempDir(), "read", "q", "--url", url), 0, "hello")
		}
	}
}

// writeCertificate writes NAME.pem and NAME.key, a certificate that is its own authority.
func writeCertificate(t *testing.T, dir, name string, addresses ...net.IP) {
	key := storetest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	cert := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: addresses, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	for suffix, block := range map[string]*pem.Block{
		".pem": {Type: "CERTIFICATE", Bytes: storetest.Must(x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key))(t)},
		".key": {Type: "PRIVATE KEY", Bytes: storetest.Must(x509.MarshalPKCS8PrivateKey(key))(t)},
	} {
		storetest.OK(t, os.WriteFile(filepath.Join(dir, name+suffix), pem.EncodeToMemory(block), 0o644))
	}
}

func TestMySQLsSSLModesCheckWhatTheyPromise(t *testing.T) {
	t.Parallel()
	// The server may run as another user, who cannot enter t.TempDir.
	dir := storetest.Must(os.MkdirTemp("", "oneq-tls"))(t)
	t.Cleanup(func() { os.RemoveAll(dir) })
	storetest.OK(t, os.Chmod(dir, 0o755))
	// The certificate is for another address than the server's.
	writeCertificate(t, dir, "server", net.IPv4(127, 0, 0, 2))
	writeCertificate(t, dir, "client")
	server := testserver.New(t, testserver.MySQL, testserver.Config{Settings: map[string]string{
		"ssl_cert": filepath.Join(dir, "server.pem"), "ssl_key": filepath.Join(dir, "server.key"), "ssl_ca": filepath.Join(dir, "client.pem"),
	}})
	admin := server.Database(t)
	for user, demand := range map[string]string{"encrypted": "SSL", "certified": "X509"} {
		storetest.OK(t, testserver.Exec(t.Context(), admin, "CREATE USER "+user+" IDENTIFIED BY 'pw' REQUIRE "+demand, "GRANT ALL ON *.* TO "+user))
	}
	_, address, _ := strings.Cut(admin, "@")
	for _, tc := range []struct{ user, options, failure string }{
		{"encrypted", "ssl-mode=REQUIRED", ""},
		{"encrypted", "ssl-mode=PREFERRED", ""},
		{"encrypted", "ssl-mode=DISABLED", "denied"},
		{"encrypted", "ssl-mode=VERIFY_CA&ssl-ca=server.pem", ""},
		{"encrypted", "ssl-mode=VERIFY_CA&ssl-ca=client.pem", "unknown authority"},
		{"encrypted", "ssl-mode=REQUIRED&ssl-ca=client.pem", "unknown authority"},
		{"encrypted", "ssl-mode=VERIFY_IDENTITY&ssl-ca=server.pem", "valid for 127.0.0.2"},
		{"certified", "ssl-mode=REQUIRED", "denied"},
		{"certified", "ssl-cert=client.pem&ssl-key=client.key", ""},
	} {
		cmd := oneq(t, dir, "send", "q", "x", "--url", withOptions("mysql://"+tc.user+":pw@"+address, tc.options))
		if tc.failure == "" {
			expect(t, cmd, 0, "sent")
		} else {
			expect(t, cmd, 1, tc.failure)
		}
	}
}

func TestTimesThatRFC3339CannotSpellAreShown(t *testing.T) {
	t.Parallel()
	dir, url := t.TempDir(), testserver.PostgresURL(t)
	for _, body := range []string{"far", "endless"} {
		expect(t, oneq(t, dir, "send", "q", body, "--url", url), 0, "sent")
	}
	storetest.OK(t, testserver.Exec(t.Context(), url,
		"UPDATE pgmq.q_q SET vt = '12000-01-01', enqueued_at = '0500-01-01 BC' WHERE msg_id = 1",
		"UPDATE pgmq.q_q SET vt = 'infinity', enqueued_at = '-infinity' WHERE msg_id = 2",
		"UPDATE pgmq.meta SET created_at = '12000-01-01'"))
	expect(t, oneq(t, dir, "peek", "q", "--json", "--url", url), 0, `"visible_at":"9999-`)
	expect(t, oneq(t, dir, "peek", "q", "--url", url), 0, "endless")
	expect(t, oneq(t, dir, "list", "--json", "--url", url), 0, `"created_at":"9999-`)
	expect(t, oneq(t, dir, "metrics", "--json", "--url", url), 0, `"delayed":2`)
	if seen, _ := outcome(t, dir, "metrics", "--url", url); !strings.HasPrefix(seen, "exit status 0") || strings.Contains(seen, " -2") {
		t.Errorf("got %s", seen)
	}
}

func TestDoctorSaysThatAMongoDBServerIsStandalone(t *testing.T) {
	t.Parallel()
	server := storetest.Must(testserver.StartMongo(t.Context(), testserver.MongoProcess{}))(t)
	defer func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	}()
	expect(t, oneq(t, t.TempDir(), "doctor", "--url", "mongodb://"+server.Addr()+"/app"), 1, "remedy: the server answers, but oneq cannot use it")
}
