package mongodb

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// clientOptions are the URL options of MongoDB's client, which ignores a misspelt one.
var clientOptions = strings.Fields(`
	appname authmechanism authmechanismproperties authsource compressors connect connecttimeoutms directconnection
	enableoverloadretargeting heartbeatfrequencyms heartbeatintervalms loadbalanced localthresholdms maxadaptiveretries
	maxconnecting maxidletimems maxpoolsize minpoolsize replicaset retryreads retrywrites servermonitoringmode
	serverselectiontimeoutms srvmaxhosts srvservicename ssl sslcertificateauthorityfile sslclientcertificatekeyfile
	sslclientcertificatekeypassword sslinsecure timeoutms tls tlscafile tlscertificatefile tlscertificatekeyfile
	tlscertificatekeyfilepassword tlsdisablecertificaterevocationcheck tlsdisableocspendpointcheck tlsinsecure
	tlsprivatekeyfile zlibcompressionlevel zstdcompressionlevel`)

// ignoredOptions would weaken the driver's promises, or are for other languages' clients.
var ignoredOptions = strings.Fields(`
	w journal wtimeout wtimeoutms readconcernlevel readpreference readpreferencetags maxstaleness maxstalenessseconds
	sockettimeoutms waitqueuetimeoutms waitqueuemultiple serverselectiontryonce uuidrepresentation`)

type config struct {
	client   *options.ClientOptions
	database string
	// reachTimeout is how long Open waits for a primary.
	reachTimeout time.Duration
}

func parseURL(raw string) (config, error) {
	u := urlopt.Parse(raw)
	for _, key := range u.Keys() {
		switch lower := strings.ToLower(key); {
		case slices.Contains(ignoredOptions, lower):
			u.Ignore(key)
		case !slices.Contains(clientOptions, lower):
			return config{}, u.Unknown(key, "the driver takes the options of MongoDB's Go client")
		}
	}
	rest, err := u.Rest()
	if err != nil {
		return config{}, err
	}
	database, err := databaseOf(rest, u.Ambiguous())
	if err != nil {
		return config{}, err
	}
	// A frozen server is noticed after a heartbeat interval and a connect timeout, which by
	// default add up to 40 s. The URL overrides these values.
	client := options.Client().SetHeartbeatInterval(2 * time.Second).SetConnectTimeout(5 * time.Second).ApplyURI(rest)
	if err := client.Validate(); err != nil {
		return config{}, explain(u, err)
	}
	c := config{client: client, database: database, reachTimeout: 15 * time.Second}
	if limit := client.ServerSelectionTimeout; limit != nil && *limit > 0 {
		c.reachTimeout = *limit
	}
	return c, nil
}

// explain adds the cause to an error of MongoDB's client, which quotes no part of a URL.
func explain(u *urlopt.URL, err error) error {
	for _, key := range u.Keys() {
		value, _ := u.Value(key)
		alone := options.Client().ApplyURI("mongodb://host/?" + key + "=" + url.QueryEscape(value)).Validate()
		if alone != nil && strings.HasSuffix(alone.Error(), "invalid option") {
			return fmt.Errorf("%w: URL option %s has a value that MongoDB's client does not take", driver.ErrInvalid, key)
		}
	}
	return fmt.Errorf("%w: %w: check the hosts and ports, and %s", driver.ErrInvalid, err, urlopt.Encode)
}

// databaseOf returns the database's name. It refuses a URL in which a part of the password
// could pass for the host or the database.
func databaseOf(raw string, ambiguous bool) (string, error) {
	const form = "want mongodb://USER:PASSWORD@HOST:PORT/DATABASE"
	base, _, _ := strings.Cut(raw, "?")
	_, rest, found := strings.Cut(base, "://")
	authority, path, _ := strings.Cut(rest, "/")
	_, authorityErr := url.PathUnescape(authority)
	database, pathErr := url.PathUnescape(path)
	switch {
	case !found:
		return "", fmt.Errorf("%w: %s", driver.ErrInvalid, form)
	case authorityErr != nil || pathErr != nil || strings.Contains(path, "@") || ambiguous && !strings.Contains(authority, "@") && strings.Contains(authority, ":") || strings.Count(authority, "@") > 1:
		return "", fmt.Errorf("%w: the URL is malformed: %s", driver.ErrInvalid, urlopt.Encode)
	case database == "":
		return "", fmt.Errorf("%w: the URL names no database: %s, with ?authSource=admin if the user is defined there", driver.ErrInvalid, form)
	case len(database) > 63 || strings.ContainsAny(database, "/\\. \"$\x00"):
		return "", fmt.Errorf(`%w: a database's name has up to 63 bytes, and no space or any of /\."$`, driver.ErrInvalid)
	}
	return database, nil
}
