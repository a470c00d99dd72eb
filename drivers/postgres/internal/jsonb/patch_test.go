package jsonb

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/oneq-go/queue/driver"
)

func TestThePatchOfCommonFormattingIsFarSmallerThanTheBody(t *testing.T) {
	long := strings.Repeat("words, and more: ", 20)
	value := map[string]any{"subject": long, "to": []string{long, "a<b"}, "about": map[string]any{"zone": 1e21, "remark": long}}
	compact, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	indented, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	conn := connect(t)
	for _, body := range [][]byte{compact, indented, []byte(string(compact) + "\n")} {
		out := driver.Outgoing{Body: body}
		var c encoder
		if c.encode(out, false); len(c.headers) > len(body)/4 {
			t.Errorf("%d bytes of body have %d of headers: %s", len(body), len(c.headers), c.headers)
		}
		roundTrip(t, conn, out)
	}
}

func TestABodyThatRepeatsAKeyManyTimesComesBack(t *testing.T) {
	const member = `"key":"a value that is worth a step"`
	roundTrip(t, connect(t), driver.Outgoing{Body: []byte("{" + strings.Repeat(member+",", 20) + member + "}")})
}

func TestAPatchThatDoesNotFitIsIgnored(t *testing.T) {
	const canonical = `[1,2]`
	if body, ok := applyPatch([]byte("0,3,1: 3,2,0:"), []byte(canonical)); !ok || string(body) != "[1, 2]" {
		t.Errorf("a good patch gave %q, %v", body, ok)
	}
	for _, patch := range []string{
		"", "0,5", "0,5,0", "0,5,0:x", "0,6,0:", "6,0,0:", "1,5,0:", "0,5,2:x", "-1,5,0:", ",5,0:",
		"0,99999999999999999999,0:", "0,5,0:0,1,0:", "0,0,0:",
	} {
		if body, ok := applyPatch([]byte(patch), []byte(canonical)); ok {
			t.Errorf("%q gave %q", patch, body)
		}
	}
}

// Stored rows outlive the code that wrote them.
func TestAPatchOfFormat1IsStillRead(t *testing.T) {
	const (
		body    = `{"subject":"Welcome, \"friend\": é","to":["ann@example.com", 1e1]}` + "\n"
		message = `{"to": ["ann@example.com", 10], "subject": "Welcome, \"friend\": é"}`
		headers = `{"oneq-body": "json:37af5dae:0,0,1:{29,35,1:,1,24,7: 1e1]}\n"}`
	)
	if got := new(Decoder).Decode(1, []byte(message), []byte(headers)); string(got.Body) != body {
		t.Errorf("got %q, want %q", got.Body, body)
	}
}
