package selector

import (
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var sample = Message{
	Priority:  driver.High,
	Timestamp: time.UnixMilli(1_700_000_000_123),
	Headers: map[string]string{
		"n": "10", "padded": "010", "one": "1.0", "unit": "1", "zero": "0", "big": "9007199254740993",
		"max": "9223372036854775807", "min": "-9223372036854775808", "yes": "TRUE", "no": "false",
		"s": "abc", "empty": "", "quote": "it's", "rate": "50%_off", "path": `a\b`, "lines": "a\nb",
		"größe": "日本語", "$_€1": "x", "ın": "x", "folded": "falſe", "JMSType": "order",
	},
}

func mustParse(t testing.TB, text string) *Selector {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return s
}

// outcome tells FALSE from UNKNOWN by whether the negation selects.
func outcome(t testing.TB, text string, m Message) string {
	t.Helper()
	switch {
	case mustParse(t, text).Match(m):
		return "TRUE"
	case mustParse(t, "NOT("+text+")").Match(m):
		return "FALSE"
	}
	return "UNKNOWN"
}

var outcomes = map[string]struct{ TRUE, FALSE, UNKNOWN []string }{
	"literals": {
		TRUE: []string{
			"TRUE", "tRuE", "quote = 'it''s'", "empty = ''", `path = 'a\b'`, "n = 0xA", "n = 012", "n = 0b1010", "n = 10L",
			"n = 1_0", "n = 10.", "n = 1E1", "n = .1e+2", "n = 100e-1", "n = 10f", "n = 010.0D", "n = 0x1.4p3", "0xE+1 = 15",
			"min = -9223372036854775808", "n = +10", "n\t=\f10\r\n",
		},
		FALSE: []string{"FALSE", "n = 010"},
	},
	"names": {
		TRUE:    []string{"größe = '日本語'", "$_€1 = 'x'", "ın = 'x'", "JMSType = 'order'", "JMSMessageID IS NULL"},
		UNKNOWN: []string{"N = 10"},
	},
	"precedence": {
		TRUE: []string{
			"2 + 3 * 4 = 14", "(2 + 3) * 4 = 20", "10 - 3 - 2 = 5", "100 / 10 / 5 = 2", "-n * -2 = 20", "- -n = 10", "n-1 = 9",
			"TRUE OR TRUE AND FALSE", "NOT n = 11", "NOT NOT TRUE", "n > 1 = TRUE", "n BETWEEN 1 AND 20 AND yes",
		},
		FALSE: []string{"NOT FALSE AND FALSE", "(TRUE OR TRUE) AND FALSE"},
	},
	"arithmetic": {
		TRUE:  []string{"n / 4 = 2", "-n / 4 = -2", "n / 4.0 = 2.5", "one / 2 = .5", "max - 1 + 1 = max", "max + min = -1", "max + 1.0 > 0"},
		FALSE: []string{"s + 1 > 0", "s + 1 <> 0", "-s < 0", "s / 0 = 1"},
		UNKNOWN: []string{
			"n / zero = 1", "n / 0.0 > 1", "max + 1 < 0", "min - 1 > 0", "max * 2 = -2", "min / -1 < 0", "-min < 0", "min * min = 0",
			"1e308 * 10 > 0", "absent + 1 = 1", "absent + s = 1",
		},
	},
	"numbers and text": {
		TRUE: []string{
			"padded = 10", "one = 1", "one <> '1'", "one <> unit", "one >= unit", "n > 9", "n <= 10", "n < 10.5", "n <> 11",
			"big > 9007199254740992", "'a' = 'a'", "'a' <> 'A'", "+one = unit",
		},
		FALSE: []string{
			"one = '1'", "one = unit", "big = 9007199254740992", "s = 'ABC'", "s = 'abc '", "s = 1", "s <> 1", "s < n", "s >= s",
			"empty = 0", "1 = '1'", "1 <> '1'", "TRUE = 1", "TRUE <> 1", "'true' = TRUE", "n < 10", "n > 10",
		},
		UNKNOWN: []string{"absent = 1", "absent <> 'a'", "absent = absent", "s > absent"},
	},
	"booleans": {
		TRUE:    []string{"yes", "(yes)", "NOT no", "yes = TRUE", "FALSE = no", "yes <> FALSE", "yes = (n = 10)"},
		FALSE:   []string{"no", "s", "unit", "s = FALSE", "s <> FALSE", "folded = FALSE", "yes = 'true'"},
		UNKNOWN: []string{"absent", "absent = TRUE"},
	},
	"three-valued logic": {
		TRUE:    []string{"absent OR TRUE", "TRUE OR absent", "FALSE OR TRUE", "TRUE AND TRUE"},
		FALSE:   []string{"absent AND FALSE", "FALSE AND absent", "TRUE AND FALSE", "FALSE OR FALSE"},
		UNKNOWN: []string{"absent AND TRUE", "TRUE AND absent", "absent OR FALSE", "FALSE OR absent", "absent OR absent", "NOT absent"},
	},
	"BETWEEN": {
		TRUE:    []string{"n BETWEEN 10 AND 10", "n + 1 between unit and 2 * 6", "n NOT BETWEEN 11 AND 12", "n NOT BETWEEN absent AND 9"},
		FALSE:   []string{"n BETWEEN 12 AND 1", "n NOT BETWEEN 10 AND 10", "s BETWEEN 1 AND 2", "s NOT BETWEEN 1 AND 2", "n BETWEEN 11 AND absent"},
		UNKNOWN: []string{"absent BETWEEN 1 AND 2", "absent NOT BETWEEN 1 AND 2", "n BETWEEN 1 AND absent"},
	},
	"IN": {
		TRUE:    []string{"s IN ('abc')", "s in ('x', 'abc')", "s NOT IN ('ABC')"},
		FALSE:   []string{"padded IN ('10')", "s NOT IN ('x', 'abc')"},
		UNKNOWN: []string{"absent IN ('a')", "absent NOT IN ('a')"},
	},
	"LIKE": {
		TRUE: []string{
			"s LIKE 'abc'", "s LIKE 'a_c'", "s LIKE '%a%%c%'", "empty LIKE '%'", "empty LIKE ''", "größe LIKE '_本_'", "lines LIKE 'a_b'",
			"rate LIKE '50!%!_%' ESCAPE '!'", `path LIKE 'a\b'`, `path LIKE 'a\\b' ESCAPE '\'`, "rate LIKE '50%%_off' ESCAPE '%'", "s NOT LIKE 'b%'",
		},
		FALSE:   []string{"s LIKE 'ab'", "s LIKE 'bc'", "s LIKE 'ABC'", "s LIKE 'a.c'", "s LIKE 'abc_'", "empty LIKE '_'", "s LIKE 'aé_c' ESCAPE 'é'"},
		UNKNOWN: []string{"absent LIKE '%'", "absent NOT LIKE '%'"},
	},
	"IS NULL": {
		TRUE:  []string{"absent IS NULL", "empty is not null"},
		FALSE: []string{"empty IS NULL", "absent IS NOT NULL", "JMSPriority IS NULL"},
	},
	"fields of the message": {
		TRUE:  []string{"JMSPriority = 7", "JMSTimestamp = 1700000000123", "JMSPriority < n", "JMSPriority NOT IN ('7')"},
		FALSE: []string{"JMSPriority = '7'", "JMSPriority LIKE '%'", "JMSPriority"},
	},
}

func TestSelectorsHaveTheirOutcomes(t *testing.T) {
	for name, cases := range outcomes {
		t.Run(name, func(t *testing.T) {
			for want, texts := range map[string][]string{"TRUE": cases.TRUE, "FALSE": cases.FALSE, "UNKNOWN": cases.UNKNOWN} {
				for _, text := range texts {
					if got := outcome(t, text, sample); got != want {
						t.Errorf("%s is %s, want %s", text, got, want)
					}
				}
			}
		})
	}
}

func TestBlankSelectsEverything(t *testing.T) {
	for _, text := range []string{"", " \t\f\r\n"} {
		if !mustParse(t, text).Match(Message{}) {
			t.Errorf("%q did not select", text)
		}
	}
}

func TestPrioritiesMapOntoThoseOfJMS(t *testing.T) {
	for priority, number := range map[driver.Priority]string{
		driver.Lowest: "0", driver.Low: "2", driver.Normal: "4", driver.High: "7", driver.Critical: "9",
	} {
		if !mustParse(t, "JMSPriority = "+number).Match(Message{Priority: priority}) {
			t.Errorf("%v is not %s", priority, number)
		}
	}
}

func TestHeadersHideTheFieldsOfTheMessage(t *testing.T) {
	m := Message{Headers: map[string]string{"JMSPriority": "1", "JMSTimestamp": "soon"}}
	if !mustParse(t, "JMSPriority = 1 AND JMSTimestamp = 'soon'").Match(m) {
		t.Error("the headers were not used")
	}
}

func TestOnlyDecimalHeadersAreNumbers(t *testing.T) {
	number := mustParse(t, "x >= 0 OR x < 0")
	for want, texts := range map[bool][]string{
		true:  {"0", "-1", "+1", "1.", ".5", "-1.5E-3", "1e+3", "9223372036854775808", "1e-999", strings.Repeat("0", 999)},
		false: {"", " 1", "1 ", "-", ".", "e1", "1e", "1e+", "--1", "1.2.3", "0x10", "0x1p1", "1_0", "1L", "NaN", "Inf", "1e999", "١"},
	} {
		for _, text := range texts {
			if got := number.Match(Message{Headers: map[string]string{"x": text}}); got != want {
				t.Errorf("%q is a number: %t, want %t", text, got, want)
			}
		}
	}
}

var refusals = map[string]string{
	"a =":                      `4: expected a header name, a literal or "(", found the end`,
	"AND = 1":                  `1: expected a header name, a literal or "(", found "AND"`,
	"a == 1":                   `4: expected a header name`,
	"é = 1 b":                  `7: expected an operator or the end, found "b"`,
	"(a = 1":                   `7: expected ")", found the end`,
	"a != 1":                   `3: expected <> or NOT`,
	`a = "x"`:                  `5: expected a string in single quotes`,
	"a = 'x''":                 `5: expected a closing quote`,
	"a % 2 = 0":                `3: expected a header name, a literal or an operator, found "%"`,
	"a.b = 1":                  `2: expected a header name, a literal or an operator, found "."`,
	"a = \x1b":                 `5: expected a header name, a literal or an operator, found "\x1b"`,
	"f(a)":                     `2: expected an operator or the end`,
	"a = NULL":                 `5: expected a value, found NULL`,
	"a IS 1":                   `6: expected "NULL"`,
	"a NOT 1":                  `7: expected BETWEEN, IN or LIKE`,
	"a BETWEEN 1 OR 2":         `13: expected "AND"`,
	"a BETWEEN 'a' AND 'b'":    `11: expected a number, found a string`,
	"'a' < 'b'":                `1: expected a number, found a string`,
	"a > TRUE":                 `5: expected a number, found a condition`,
	"a + 'b' = 'c'":            `5: expected a number, found a string`,
	"a + 1":                    `1: expected a condition, found a number`,
	"a AND 'b'":                `7: expected a condition, found a string`,
	"a IN ()":                  `7: expected a string in single quotes`,
	"a IN ('a', 1)":            `12: expected a string in single quotes, found "1"`,
	"'a' IN ('a')":             `1: expected a header name, found a string`,
	"a + 1 IS NULL":            `1: expected a header name, found a number`,
	"a LIKE b":                 `8: expected a string in single quotes`,
	"a LIKE 'x' ESCAPE ''":     `19: expected one character`,
	"a LIKE 'x' ESCAPE '!!'":   `19: expected one character`,
	"a LIKE 'x!' ESCAPE '!'":   `8: expected _, % or "!" after each "!"`,
	"a LIKE '!x' ESCAPE '!'":   `8: expected _, % or "!" after each "!"`,
	"a = 9223372036854775808":  `5: expected an integer of 64 bits`,
	"a = 09":                   `5: expected an integer of 64 bits (octal`,
	"a = 1e999":                `5: expected a number`,
	"a = 12abc":                `5: expected a number`,
	"a = 0o7":                  `5: expected a number`,
	"a = 1_":                   `5: expected a number`,
	"a = '\x00'":               `6: expected text, found NUL`,
	"a = '\xff'":               `6: expected UTF-8, found the byte 0xff`,
	strings.Repeat("(", 255):   `256: expected a header name`,
	strings.Repeat("é", 256):   `256: expected the end, as a selector has at most 255 characters`,
	strings.Repeat(" ", 1<<10): `256: expected the end`,
}

func TestErrorsSayWhereAndWhatWasExpected(t *testing.T) {
	for text, want := range refusals {
		s, err := Parse(text)
		if s != nil || err == nil || !strings.HasPrefix(err.Error(), "selector: at character "+want) {
			t.Errorf("Parse(%q) = %v, want an error at character %s", text, err, want)
		}
	}
}

func TestLimitCountsCharactersNotBytes(t *testing.T) {
	name := strings.Repeat("é", maxLength)
	if !mustParse(t, name).Match(Message{Headers: map[string]string{name: "true"}}) {
		t.Error("the longest name did not select")
	}
}

func TestMatchIsSafeForConcurrentUse(t *testing.T) {
	s := mustParse(t, "größe LIKE '%本_' AND n BETWEEN 1 AND 20 AND JMSPriority > 4")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 100 {
				if !s.Match(sample) || s.Match(Message{}) {
					t.Error("wrong outcome")
				}
			}
		})
	}
	wg.Wait()
}

func TestMatchDoesNotAllocate(t *testing.T) {
	s := mustParse(t, "größe LIKE '%本_' AND n * one > 1 AND NOT s > 1 AND yes AND s IN ('abc') AND JMSPriority > 4")
	if allocs := testing.AllocsPerRun(100, func() { s.Match(sample) }); allocs != 0 {
		t.Errorf("%v allocations, want 0", allocs)
	}
}

func BenchmarkMatch(b *testing.B) {
	long := Message{Headers: map[string]string{"a": strings.Repeat("a", 64<<10), "d": strings.Repeat("0", 64<<10)}}
	for _, c := range []struct {
		name, text string
		message    Message
	}{
		{"typical", "JMSType = 'order' AND n > 5", sample},
		{"64KiB/wildcards", "a LIKE '" + strings.Repeat("%a", 120) + "b'", long},
		{"64KiB/numbers", strings.Repeat("d+", 120) + "d > 0", long},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := mustParse(b, c.text)
			b.ReportAllocs()
			for b.Loop() {
				s.Match(c.message)
			}
		})
	}
}
