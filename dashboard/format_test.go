package dashboard

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func textOf(b shownBody) string {
	var text strings.Builder
	for _, t := range b.Tokens {
		text.WriteString(t.Text)
	}
	return text.String()
}

func TestJSONIsIndentedAndOtherwiseUnchanged(t *testing.T) {
	for _, body := range []string{`1`, `"a:b"`, `{"z":[1.50,12345678901234567890,{},[]],"a\"\\":{"[":"\u00e9,}", "z":null}}`} {
		var want bytes.Buffer
		if err := json.Indent(&want, []byte(body), "", "  "); err != nil {
			t.Fatal(err)
		}
		if got := textOf(showBody([]byte(body), 1)); got != want.String() {
			t.Errorf("got\n%s\nwant\n%s", got, &want)
		}
	}
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	if n := len(textOf(showBody([]byte(deep), 1))); n > 40*len(deep) {
		t.Errorf("%d bytes of JSON became %d", len(deep), n)
	}
}

func TestThePartsOfALargeBodyAddUpToIt(t *testing.T) {
	body := strings.Repeat("€", textPart/2)
	first, second := showBody([]byte(body), 1), showBody([]byte(body), 99)
	if second.Part != 2 || !utf8.ValidString(textOf(first)) || textOf(first)+textOf(second) != body {
		t.Error("the text is not shown whole")
	}
	if got := textOf(showBody(append(make([]byte, hexPart), 0xff), 2)); !strings.HasPrefix(got, "00010000  ff ") {
		t.Errorf("the second part is %q", got)
	}
}

func TestErrorsThatDifferOnlyInIDsShareAPattern(t *testing.T) {
	for text, want := range map[string]string{
		"order 17 not found":                            "order # not found",
		"GET /u/8f14e45fceea167a: 503\ngoroutine 7":     "GET /u/#: 503 … goroutine #",
		"Traceback:\n  File a\r\nKeyError: 7\n":         "Traceback: … KeyError: #",
		"job 123e4567-e89b-12d3-a456-426614174000 died": "job # died",
		"dial 192.0.2.7:5432 after 1.5s\r":              "dial #:# after #s",
		" \n ":                                          "(blank)",
	} {
		if got := errorPattern(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestDurationsSurviveTheForm(t *testing.T) {
	for text, d := range map[string]time.Duration{
		"": 0, "250ms": 250 * time.Millisecond, "10m": 10 * time.Minute, "1h": time.Hour, "1h10m": 70 * time.Minute,
		"1h0m10s": time.Hour + 10*time.Second, "7d": 7 * day, "1d1m0.5s": day + 60500*time.Millisecond,
	} {
		if got, err := parseDuration("", text); err != nil || got != d || durationText(d) != text {
			t.Errorf("%q gave %v (%v), and %v gave %q", text, got, err, d, durationText(d))
		}
	}
}
