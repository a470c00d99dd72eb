package dashboard

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	previewLength = 160
	// A page shows a body in parts of these sizes. JSON is formatted if it fits one part.
	textPart, hexPart = 1 << 20, 64 << 10
	// maxColored is the largest JSON to colour, since each token becomes an element.
	maxColored = 64 << 10
	// maxIndent keeps deeply nested JSON from growing by the square of its size.
	maxIndent = 16
)

func isText(body []byte) bool {
	return utf8.Valid(body) && !bytes.ContainsFunc(body, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// preview returns the start of a body, on one line.
func preview(body []byte) string {
	if !isText(body) {
		return fmt.Sprintf("binary, %s: % .16x", byteSize(len(body)), body)
	}
	start := string(body[:min(len(body), 16*previewLength)])
	return cut(strings.Join(strings.Fields(start), " "), previewLength)
}

// shownBody is one part of a body.
type shownBody struct {
	Format string
	Tokens []token
	// Part counts from 1 to Parts.
	Part, Parts int64
}

// token is some text, and the class that colours it.
type token struct{ Class, Text string }

// Previous returns the number of the part before.
func (b shownBody) Previous() int64 { return b.Part - 1 }

// Next returns the number of the part after.
func (b shownBody) Next() int64 { return b.Part + 1 }

func showBody(body []byte, part int64) shownBody {
	text := isText(body)
	if text && len(body) <= textPart && json.Valid(body) {
		return shownBody{"JSON", formatJSON(body), 1, 1}
	}
	size := int64(hexPart)
	if text {
		size = textPart
	}
	parts := max(1, (int64(len(body))+size-1)/size)
	part = min(max(1, part), parts)
	edge := func(n int64) int {
		at := min(int(n*size), len(body))
		for text && at < len(body) && !utf8.RuneStart(body[at]) {
			at++
		}
		return at
	}
	from, to := edge(part-1), edge(part)
	if text {
		return shownBody{"Text", []token{{Text: string(body[from:to])}}, part, parts}
	}
	var dump strings.Builder
	for line := range strings.Lines(hex.Dump(body[from:to])) {
		// Dump numbers its lines from zero in every part.
		fmt.Fprintf(&dump, "%08x%s", from, line[8:])
		from += 16
	}
	return shownBody{"Binary", []token{{Text: dump.String()}}, part, parts}
}

var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s"{}\[\],:]+`)

// formatJSON indents valid JSON. Numbers, escapes and the order of keys stay as they were sent.
func formatJSON(body []byte) (tokens []token) {
	var plain strings.Builder
	depth := 0
	newline := func() { plain.WriteString("\n" + strings.Repeat("  ", min(depth, maxIndent))) }
	words := jsonToken.FindAllString(string(body), -1)
	for i, word := range words {
		class := "literal"
		switch {
		case word == "{" || word == "[":
			depth++
			fallthrough
		case word == ",":
			plain.WriteString(word)
			newline()
			continue
		case word == "}" || word == "]":
			depth--
			newline()
			class = ""
		case word == ":":
			word, class = ": ", ""
		case i+1 < len(words) && words[i+1] == ":":
			class = "key"
		case word[0] == '"':
			class = "string"
		}
		if class == "" || len(body) > maxColored {
			plain.WriteString(word)
			continue
		}
		tokens = append(tokens, token{Text: plain.String()}, token{class, word})
		plain.Reset()
	}
	return append(tokens, token{Text: plain.String()})
}
