package mongodb

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
)

func TestURLsOfProvidersAndOtherClientsAreTaken(t *testing.T) {
	c, err := parseURL("mongodb://ada:p%40ss@a:1,b:2/app?replicaSet=rs&w=0&retryWrites=true&readPreference=secondary&socketTimeoutMS=5&heartbeatFrequencyMS=7000&authSource=admin\n")
	if err != nil {
		t.Fatal(err)
	}
	o := c.client
	if c.database != "app" || len(o.Hosts) != 2 || o.Auth.Password != "p@ss" || o.Auth.AuthSource != "admin" || *o.HeartbeatInterval != 7*time.Second {
		t.Errorf("got the database %q and %+v", c.database, o)
	}
	if o.WriteConcern != nil || o.ReadPreference != nil {
		t.Errorf("the URL set the write concern %v and the read preference %v", o.WriteConcern, o.ReadPreference)
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for url, want := range map[string]string{
		"mongodb:app":                                               "want mongodb://",
		"mongodb://ada:secret@db":                                   "no database",
		"mongodb://ada:secret@db/a.b":                               "database's name",
		"mongodb://ada:secret@db/app?replicaSett=rs":                `"replicaSett"`,
		"mongodb://ada:secret@db/app?maxPoolSize=many":              "maxPoolSize",
		"mongodb://ada:secret@db:port/app":                          "hosts and ports",
		"mongodb://ada:secret/app":                                  "hosts and ports",
		"mongodb://ada:secret/secret@db/app":                        "percent-encode",
		"mongodb://ada:secret@secret@db/app":                        "percent-encode",
		"mongodb://ada:secret?secret@db/app":                        "percent-encode",
		"mongodb://ada:secret/secret?secret=secret@db/app":          "percent-encode",
		"mongodb://ada:secret/secret?appName=secret@db/app":         "percent-encode",
		"mongodb://ada:%secret@db/app":                              "percent-encode",
		"mongodb://ada:secret:secret@db/app":                        "percent-encode",
		"mongodb://db/app?tlsCertificateKeyFilePassword=a&secret=b": "percent-encode",
	} {
		_, err := parseURL(url)
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "%se") {
			t.Errorf("%s: got %v, want an ErrInvalid with %q", url, err, want)
		}
	}
}
