package jsonb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// notJSONB is JSON that jsonb cannot hold, or would expand too much.
var notJSONB = []string{
	`"\u0000"`, `{"\u0000":1}`, `"\ud800"`, `"\udc00\ud800"`, `"\ud800\u0041"`, "\"\xff\"",
	`1e131072`, `1e-16384`, `1e99999999999999999999`, `[` + strings.Repeat(`1e4000,`, 100) + `0]`,
	"1" + strings.Repeat("0", maxWholeDigits), "0." + strings.Repeat("1", maxScale+1),
	strings.Repeat("[", 9000) + strings.Repeat("]", 9000),
}

var isJSONB = []string{
	`null`, ` true `, `-0`, `-0.00`, `0e5`, `0.00e1`, `1E+2`, `1.50e1`, `-12.345e-7`, `1e400`, `0.001e3`, `""`,
	`"\/\b\f\n\r\t\u001f\u007f\u00e9\ud83d\ude00\ufffd\u2028"`, `{}`, `[ ]`, `{"bb":1,"a":{"z":[],"y":{}},"bb":2,"\u0061":3,"":0}`,
	"1" + strings.Repeat("0", maxWholeDigits-1), "0." + strings.Repeat("1", maxScale),
	strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth),
}

func TestOnlyWhatJSONBCanHoldIsTakenForJSON(t *testing.T) {
	var s canonicalizer
	for want, bodies := range map[bool][]string{true: isJSONB, false: notJSONB} {
		for _, body := range bodies {
			if _, got := s.canonicalize([]byte(body)); got != want {
				t.Errorf("%.60s: taken for JSON: %v", body, got)
			}
		}
	}
}

func connect(tb testing.TB) *pgx.Conn {
	conn, err := pgx.Connect(tb.Context(), testserver.PostgresURL(tb))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { conn.Close(tb.Context()) })
	return conn
}

// roundTrip passes a message through the server's jsonb. The server must accept it, return
// the predicted text, and store a JSON body as that JSON value.
func roundTrip(t *testing.T, conn *pgx.Conn, out driver.Outgoing) {
	t.Helper()
	var c encoder
	c.encode(out, false)
	message, headers := string(c.messages), string(c.headers)
	if strings.Contains(message+headers, "\n") {
		t.Fatalf("%.200q takes more than a line", out.Body)
	}
	original := message
	if _, isJSON := c.canonicalizer.canonicalize(out.Body); isJSON {
		original = string(out.Body)
		if !json.Valid(out.Body) {
			t.Fatalf("%.200q was taken for JSON", out.Body)
		}
	}
	var stored, storedHeaders, fromOriginal []byte
	err := conn.QueryRow(t.Context(), "SELECT $1::text::jsonb::text, nullif($2::text, '')::jsonb::text, $3::text::jsonb::text",
		message, headers, original).Scan(&stored, &storedHeaders, &fromOriginal)
	if err != nil {
		t.Fatalf("%.200q: %v", out.Body, err)
	}
	if want := appendWithSpacing(nil, []byte(message), " "); !bytes.Equal(stored, want) || !bytes.Equal(fromOriginal, want) {
		t.Fatalf("%.200q: predicted %.200s, but the server says %.200s", out.Body, message, fromOriginal)
	}
	if body := decodeAsDocumented(t, stored, storedHeaders); !bytes.Equal(body, out.Body) {
		t.Fatalf("by the manual, %.200s with %.200s is %.200q, not %.200q", stored, storedHeaders, body, out.Body)
	}
	got := new(Decoder).Decode(1, stored, storedHeaders)
	if !bytes.Equal(got.Body, out.Body) || !maps.Equal(got.Headers, out.Headers) || got.Priority != out.Priority {
		t.Fatalf("%.200q with %q came back as %.200q with %q", out.Body, out.Headers, got.Body, got.Headers)
	}
}

func FuzzBodyEncoding(f *testing.F) {
	for _, bodies := range [][]string{isJSONB, notJSONB, {"", "text", "\x00", `{"a":1,}`, `[1 2]`, `01`, `1.`, "1\x00", `"\`, "\ufeff{}"}} {
		for i, body := range bodies {
			f.Add([]byte(body), `a"b`+"\n", uint8(i))
		}
	}
	conn := connect(f)
	for _, patch := range []string{"0,3,1: 3,2,0:", "0,5,0:0,5,0:", "4,2,0:", "0,5,999999999:x", "0,5,"} {
		f.Add([]byte(`[1, 2]`), patch, uint8(0))
	}
	f.Fuzz(func(t *testing.T, body []byte, header string, priority uint8) {
		out := driver.Outgoing{Body: body, Priority: driver.Lowest + driver.Priority(priority%5)}
		if utf8.ValidString(header) && !strings.Contains(header, "\x00") {
			out.Headers = map[string]string{"k" + header: header, "oneq-failure": header}
		}
		roundTrip(t, conn, out)
		decodeDamaged(t, body, header)
	})
}

// decodeDamaged decodes arbitrary text as a row's headers, and as the rest of each form of
// body header. It uses correct checksums, which a fuzzer would never guess.
func decodeDamaged(t *testing.T, message []byte, text string) {
	t.Helper()
	all := [][]byte{[]byte(text), message}
	for _, form := range []string{jsonForm, textForm, base64Form} {
		prefix := appendPrefix(nil, form, appendWithSpacing(nil, message, ""))
		all = append(all, append(appendQuoted([]byte(`{"`+bodyHeader+`": `), append(prefix, text...)), '}'))
	}
	for _, headers := range all {
		if got := new(Decoder).Decode(1, message, headers); len(got.Body) > len(message)+len(headers) {
			t.Fatalf("%.200q with %.200q grew to %d bytes", message, headers, len(got.Body))
		}
	}
}

func TestRandomJSONHasTheCanonicalTextThatTheServerGives(t *testing.T) {
	conn := connect(t)
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		body := []byte(randomJSON(r, 4))
		if _, ok := new(canonicalizer).canonicalize(body); !ok {
			t.Fatalf("%s was not taken for JSON", body)
		}
		roundTrip(t, conn, driver.Outgoing{Body: body})
	}
}

func randomJSON(r *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	text := func() string {
		return `"` + pick("", "a", "b", `\u0061`, "é", `\n`) + pick("", "a", "a run worth copying: é, è", "a run worth copying: è, é", `\"`, `\\`, `\ud83d\ude00`, `\u0001`) + `"`
	}
	var parts []string
	switch kind := r.IntN(3 + 3*min(depth, 1)); kind {
	case 0:
		return pick("true", "false", "null", text(), text())
	case 1, 2:
		return pick("", "-") + pick("0", "7", "120") + pick("", ".0", ".05", ".500") +
			pick("", fmt.Sprint(pick("e", "E+", "e-", "e-0"), r.IntN(6)))
	case 3:
		for range r.IntN(4) {
			parts = append(parts, randomJSON(r, depth-1))
		}
		return "[" + strings.Join(parts, pick(",", " ,\n")) + "]"
	}
	for range r.IntN(6) {
		parts = append(parts, text()+pick(":", "\t: ")+randomJSON(r, depth-1))
	}
	return "{" + strings.Join(parts, pick(",", ", ")) + pick("}", " }")
}
