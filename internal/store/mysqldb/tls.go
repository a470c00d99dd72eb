package mysqldb

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"os"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/internal/store/urlopt"
	"github.com/oneq-go/queue/internal/store/urlopt/tlsopt"
)

// tlsOptions holds a URL's TLS options, in the spellings of all supported tools, except
// go-sql-driver's own option tls.
type tlsOptions struct {
	mode                   tlsopt.Mode
	ca, cert, key          string
	minVersion, maxVersion uint16
}

func takeTLS(u *urlopt.URL) tlsOptions {
	const verify = "write ssl-mode=VERIFY_IDENTITY&ssl-ca=FILE"
	o := tlsOptions{mode: max(
		tlsopt.TakeMode(u, "DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY", "ssl-mode", "ssl_mode", "sslmode", "sslMode", "SslMode"),
		// Tools differ in what ssl=true verifies, so choose the strictest meaning: the
		// certificate and the host name.
		tlsopt.TakeSSL(u, tlsopt.VerifyFull, verify),
		tlsopt.TakeAccept(u),
		tlsopt.TakeSwitch(u, tlsopt.Require, tlsopt.Disable, "useSSL", "useSsl"),
		tlsopt.TakeSwitch(u, tlsopt.Disable, tlsopt.Prefer, "ssl_disabled"),
		tlsopt.TakeSwitch(u, tlsopt.Require, tlsopt.Unset, "requireSSL"),
		tlsopt.TakeSwitch(u, tlsopt.VerifyCA, tlsopt.Unset, "verifyServerCertificate", "ssl_verify_cert"),
		tlsopt.TakeSwitch(u, tlsopt.VerifyFull, tlsopt.Unset, "ssl_verify_identity", "ssl_check_hostname", "ssl-verify-server-cert"),
	)}
	u.Alias("ssl-key", "ssl_key", "sslkey")
	if !u.Has("ssl-key") {
		// In Prisma's URLs, sslcert is the CA certificate.
		u.Alias("ssl-ca", "sslcert")
	}
	u.Alias("ssl-ca", "ssl_ca", "sslca", "sslrootcert", "serverSslCert")
	u.Alias("ssl-cert", "ssl_cert", "sslcert")
	u.Text("ssl-ca", &o.ca)
	u.Text("ssl-cert", &o.cert)
	u.Text("ssl-key", &o.key)
	u.Alias("tls-version", "tls-versions", "tls_version", "tlsVersions", "enabledTLSProtocols")
	o.minVersion, o.maxVersion = tlsopt.TakeVersions(u, "tls-version")

	u.Refuse("put the authorities in one PEM file, and "+verify, "ssl-capath", "ssl_capath", "sslcapath", "trustCertificateKeyStoreUrl", "trustStore")
	u.Refuse("convert the key store to PEM, and write ssl-cert=FILE&ssl-key=FILE", "sslidentity", "clientCertificateKeyStoreUrl", "keyStore")
	u.Refuse("revocation lists are not checked, so remove it only if you can do without that check", "ssl-crl", "ssl_crl", "ssl-crlpath", "ssl_crlpath")
	u.Refuse("restrict the ciphers on the server, and remove it", "ssl-cipher", "ssl_cipher", "sslcipher", "tls-ciphersuites")
	return o
}

// apply configures TLS in cfg, with the strictest mode that any of the URL's options asks for.
func (o tlsOptions) apply(cfg *mysql.Config) error {
	if o == (tlsOptions{}) {
		return nil
	}
	own, builtIn := map[string]tlsopt.Mode{
		"": tlsopt.Unset, "false": tlsopt.Disable, "preferred": tlsopt.Prefer, "skip-verify": tlsopt.Require, "true": tlsopt.VerifyFull,
	}[cfg.TLSConfig]
	if !builtIn {
		return invalidURL("URL option tls names a registered configuration, which the URL's other TLS options cannot change: remove one or the other")
	}
	mode := max(o.mode, own)
	switch {
	case o.ca != "":
		mode = max(mode, tlsopt.VerifyCA)
	case o.cert+o.key != "":
		mode = max(mode, tlsopt.Require)
	case mode == tlsopt.Disable:
		return nil
	}

	config := &tls.Config{MinVersion: o.minVersion, MaxVersion: o.maxVersion, InsecureSkipVerify: mode < tlsopt.VerifyFull}
	// Proxies route by the TLS server name, so send it even if it is not verified.
	if config.ServerName, _, _ = net.SplitHostPort(cfg.Addr); cfg.Net == "unix" {
		config.ServerName = "localhost"
	}
	if err := o.loadFiles(config); err != nil {
		return err
	}
	if mode == tlsopt.VerifyCA {
		config.VerifyConnection = verifyChain(config.RootCAs)
	}
	cfg.TLS, cfg.TLSConfig, cfg.AllowFallbackToPlaintext = config, "", mode < tlsopt.Require
	return nil
}

func (o tlsOptions) loadFiles(config *tls.Config) error {
	if o.ca != "" && o.ca != "system" {
		pem, err := os.ReadFile(o.ca)
		if err != nil {
			return invalidURL("cannot read the file of URL option ssl-ca: %v", withoutPath(err))
		}
		// Windows editors add a byte order mark, which would hide the first certificate.
		pem = bytes.TrimPrefix(pem, []byte("\uFEFF"))
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return invalidURL("the file of URL option ssl-ca has no certificate in PEM form")
		}
	}
	if (o.cert == "") != (o.key == "") {
		return invalidURL("URL options ssl-cert and ssl-key go together: for the certificate of the server's authority, write ssl-ca=FILE")
	}
	if o.cert != "" {
		pair, err := tls.LoadX509KeyPair(o.cert, o.key)
		if err != nil {
			return invalidURL("cannot load the files of URL options ssl-cert and ssl-key: %v", withoutPath(err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// withoutPath removes the file's path from an error. Some tools accept the key itself in place
// of its path, so the option's value may be a secret.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// verifyChain checks that one of roots signed the server's certificate, but does not check the
// host name. crypto/tls can only check both or neither.
func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}
