package cli

import (
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/oneq-go/queue/driver"
)

// withBacklog returns a store with an empty queue, and one with three messages
// visible, two delayed and one in flight.
func withBacklog(t *testing.T) *store {
	s := newStore(t)
	s.run("create", "empty")
	s.fill("q", "a", "b", "c", "d", "e")
	s.run("delete", "q", s.receipts(2)[0])
	s.pipe(strings.NewReader("f\ng"), "send", "q", "--lines", "--delay=1h").exits(exitDone)
	return s
}

func TestMetricsHaveEveryJSONField(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := withBacklog(t)
		time.Sleep(2 * time.Second)
		s.run("send", "q", "h")
		time.Sleep(500 * time.Millisecond)
		const empty = `{"queue_name":"empty","queue_length":0,"queue_visible_length":0,"delayed":0,"in_flight":0,"total_messages":0,` +
			`"newest_msg_age_sec":null,"oldest_msg_age_sec":null,"oldest_visible_age_sec":0,"scrape_time":"2000-01-01T00:00:02.5Z","retrying":0,"blocked":0,"oldest_blocked_age_sec":0,"paused":false}`
		const q = `{"queue_name":"q","queue_length":7,"queue_visible_length":4,"delayed":2,"in_flight":1,"total_messages":8,` +
			`"newest_msg_age_sec":0.5,"oldest_msg_age_sec":2.5,"oldest_visible_age_sec":2.5,"scrape_time":"2000-01-01T00:00:02.5Z","retrying":0,"blocked":0,"oldest_blocked_age_sec":0,"paused":false}`
		s.run("metrics", "--json").prints(empty, q)
		s.run("metrics", "q", "--json").prints(q)
		s.run("metrics").prints(
			"QUEUE  LENGTH  VISIBLE  DELAYED  IN FLIGHT  TOTAL  OLDEST  WAITING  RETRYING  BLOCKED",
			"empty       0        0        0          0      0       -       0s         0        0",
			"q           7        4        2          1      8    2.5s     2.5s         0        0")
	})
}

func TestWatchShowsRatesAndOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := withBacklog(t)
		asJSON := s.start("metrics", "q", "--watch", "--interval=2s", "--json")
		asTable := s.start("metrics", "q", "--watch", "--interval=2s")
		time.Sleep(time.Second)
		s.fill("q", "1", "2", "3", "4", "5", "6", "7", "8")
		s.run(append([]string{"delete", "q"}, s.receipts(2)...)...)
		failOn(s, func(driver.MetricsRequest) error { return errors.New("connection reset") })
		time.Sleep(2 * time.Second)
		s.fault.Store(nil)
		time.Sleep(2 * time.Second)

		frames := asJSON.interrupt().exits(exitDone).notes("connection reset").objects(2)
		if frames[0]["in_per_sec"] != nil || frames[1]["in_per_sec"] != 2.0 || frames[1]["out_per_sec"] != 0.5 || frames[1]["queue_length"] != 12.0 {
			t.Errorf("got %v", frames)
		}
		const heading = "QUEUE  VISIBLE  DELAYED  IN FLIGHT  WAITING  IN/S  OUT/S  LENGTH"
		asTable.interrupt().exits(exitDone).prints(
			heading, "q            3        2          1       0s     -      -  █",
			heading, "q            9        2          1       4s   2.0    0.5  ▅█")
	})
}

func TestASparklineKeepsTheLatestLengths(t *testing.T) {
	var records []watchRecord
	for length := range int64(100) {
		records = addRates(records, []metricsRecord{{Queue: "q", Length: max(length-92, 0)}})
	}
	if got, want := sparkline(records[0].lengths), strings.Repeat("▁", 13)+"▂▃▄▅▆▇█"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestListenServesPrometheus(t *testing.T) {
	s := withBacklog(t)
	c := s.start("metrics", "--listen", "127.0.0.1:0").await("/metrics\n")
	url := regexp.MustCompile(`http://\S+`).FindString(c.stderr.String())
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	scrape := func(want int) string {
		t.Helper()
		response, err := client.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != want {
			t.Fatalf("%s, %v: %s", response.Status, err, body)
		}
		return string(body)
	}

	failOn(s, func(driver.MetricsRequest) error { return errors.New("connection reset") })
	scrape(http.StatusServiceUnavailable)
	s.fault.Store(nil)
	s.run("create", "later")
	page := scrape(http.StatusOK)
	for _, want := range []string{
		`oneq_queue_messages{queue="q",state="visible"} 3`,
		`oneq_queue_messages{queue="q",state="delayed"} 2`,
		`oneq_queue_messages{queue="q",state="in_flight"} 1`,
		`oneq_queue_sent_messages_total{queue="q"} 7`,
		`oneq_queue_oldest_age_seconds{queue="q"} `,
		`oneq_queue_newest_age_seconds{queue="q"} `,
		`oneq_queue_oldest_visible_age_seconds{queue="later"} 0`,
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %s in\n%s", want, page)
		}
	}
	if strings.Contains(page, `oneq_queue_oldest_age_seconds{queue="empty"}`) {
		t.Error("an empty queue has an oldest message")
	}
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v, %v", problems, err)
	}
	c.interrupt().exits(exitDone).notes("connection reset")
}
