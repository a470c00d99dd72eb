package jsonb

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
	"testing"
)

var stringOrGap = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|([,:]) `)

// decodeAsDocumented follows docs/reference/stored-formats.md and shares no code with the driver,
// so that the encoder and the decoder cannot leave the format together.
func decodeAsDocumented(t *testing.T, message, headersJSON []byte) []byte {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%.200s with %.200s: %v", message, headersJSON, err)
		}
	}
	var headers map[string]string
	if headersJSON != nil {
		check(json.Unmarshal(headersJSON, &headers))
	}
	compact := stringOrGap.ReplaceAll(message, []byte("$1$2"))
	form, patch, found := strings.Cut(headers["oneq-body"], fmt.Sprintf(":%x:", crc32.ChecksumIEEE(compact)))
	if !found {
		return message
	}
	if form != "json" {
		var text string
		check(json.Unmarshal(message, &text))
		if form == "text" {
			return []byte(text)
		}
		body, err := base64.StdEncoding.DecodeString(text)
		check(err)
		return body
	}
	var body []byte
	for taken := 0; patch != ""; {
		var from, count, size int
		numbers, rest, _ := strings.Cut(patch, ":")
		_, err := fmt.Sscanf(numbers, "%d,%d,%d", &from, &count, &size)
		check(err)
		if taken += count; taken > len(compact) {
			return message
		}
		body, patch = append(append(body, compact[from:from+count]...), rest[:size]...), rest[size:]
	}
	return body
}
