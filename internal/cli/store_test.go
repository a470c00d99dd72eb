package cli

import (
	"testing"
	"testing/synctest"
)

func TestAStoreThatNeverClosesDoesNotHoldUpTheExit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		hang := make(chan struct{})
		defer close(hang)
		failOn(s, func(closeRequest) error {
			<-hang
			return nil
		})
		s.run("send", "q", "x").prints("sent message 1 to q").notes("did not close")
	})
}

func TestFindingNothingSaysWhereItLooked(t *testing.T) {
	s := newStore(t)
	where := " in " + s.url + " (from --url)"
	s.run("list").notes("there are no queues" + where)
	s.run("subscriptions").notes("there are no subscriptions" + where)
	s.start("peek", "q").exits(exitFailed).notes("looked" + where)
}

func TestAStoresNameHasNoPassword(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://ada:pw@db:1/app?sslmode=require": "postgres://db:1/app",
		"postgres://db/app?password=pw":              "postgres://db/app",
		"postgres://db/app?password=p@w":             "the postgres store",
		"mysql://ada:p@/w@tcp(db)/app":               "mysql://tcp(db)/app",
		"mysql://ada:p@?w@tcp(db)/app":               "the mysql store",
	} {
		if got := (&app{url: url}).storeName(); got != want {
			t.Errorf("%s is called %q, want %q", url, got, want)
		}
	}
}

func TestANegativeDelayMeansNow(t *testing.T) {
	s := newStore(t)
	s.run("send", "q", "x", "--delay", "-1h")
	s.receipts(1)
}
