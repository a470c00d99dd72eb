package selector

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func TestLikeAgreesWithRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	asRegexp := strings.NewReplacer("!%", "%", "!_", "_", "!!", "!", "%", ".*", "_", ".")
	matches := 0
	const rounds = 2000
	for range rounds {
		// The value follows the pattern, but for a rare slip. Long patterns span several words of states.
		var pattern, text string
		length := pick(r, 0, 3, 8, 70, 140)
		for range length {
			part := pick(r, "a", "a", "b", "é", "%", "_", "!"+pick(r, "%", "_", "!"))
			pattern += part
			switch {
			case part == "%" || r.IntN(length) == 0:
				text += strings.Repeat(pick(r, "a", "b", "é"), r.IntN(3))
			case part == "_":
				text += pick(r, "a", "語", "\n")
			default:
				text += strings.TrimPrefix(part, "!")
			}
		}
		want := regexp.MustCompile("(?s)^" + asRegexp.Replace(pattern) + "$").MatchString(text)
		if got := mustParse(t, "x LIKE '"+pattern+"' ESCAPE '!'").Match(Message{Headers: map[string]string{"x": text}}); got != want {
			t.Fatalf("%q LIKE %q is %t, want %t", text, pattern, got, want)
		}
		if want {
			matches++
		}
	}
	if matches < rounds/10 || matches > rounds*9/10 {
		t.Errorf("%d of %d matched: the cases are one-sided", matches, rounds)
	}
}

func TestIntegerArithmeticIsExactOrUnknown(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	operand := func() int64 {
		return pick(r, 0, math.MaxInt64, math.MinInt64, 3037000500, int64(r.Uint64())>>r.IntN(64)) + r.Int64N(5) - 2
	}
	exact := map[string]func(z, x, y *big.Int) *big.Int{"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul, "/": (*big.Int).Quo}
	for range 5000 {
		a, b, op := operand(), operand(), pick(r, "+", "-", "*", "/")
		result, want := new(big.Int), "UNKNOWN"
		if (op != "/" || b != 0) && exact[op](result, big.NewInt(a), big.NewInt(b)).IsInt64() {
			want = "TRUE"
		}
		m := Message{Headers: map[string]string{"a": fmt.Sprint(a), "result": result.String()}}
		if got := outcome(t, fmt.Sprintf("a %s %d = result", op, b), m); got != want {
			t.Fatalf("%d %s %d = %v is %s, want %s", a, op, b, result, got, want)
		}
	}
}

// With the outcomes in this order, AND is the lesser, OR the greater and NOT the mirror image.
var kleene = []string{"FALSE", "UNKNOWN", "TRUE"}

// randomCondition returns a condition with only the parentheses that its place
// needs (0 is under OR, 1 under AND, 2 under NOT), and its index in kleene.
func randomCondition(r *rand.Rand, depth, place int) (string, int) {
	if depth == 0 {
		i := r.IntN(3)
		return pick(r, [][]string{{"no", "n<1", "s>1"}, {"x", "x=1", "1/0=1"}, {"yes", "n=10", "x IS NULL"}}[i]...), i
	}
	level := r.IntN(3)
	left, a := randomCondition(r, depth-1, level)
	right, b := randomCondition(r, r.IntN(depth), level)
	text := []string{left + " OR " + right, left + " AND " + right, "NOT " + left}[level]
	if level < place {
		text = "(" + text + ")"
	}
	return text, []int{max(a, b), min(a, b), 2 - a}[level]
}

func TestLogicFollowsKleene(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 3000 {
		text, want := randomCondition(r, 3, 0)
		if got := outcome(t, text, sample); got != kleene[want] {
			t.Fatalf("%s is %s, want %s", text, got, kleene[want])
		}
	}
}

func FuzzParseAndMatch(f *testing.F) {
	for _, cases := range outcomes {
		for _, text := range slices.Concat(cases.TRUE, cases.FALSE, cases.UNKNOWN) {
			f.Add(text, "10")
		}
	}
	for text := range refusals {
		f.Add(text, "")
	}
	f.Fuzz(func(t *testing.T, text, header string) {
		s, err := Parse(text)
		if err != nil {
			if message := err.Error(); !strings.Contains(message, "expected") || strings.ContainsAny(message, "\x00\x1b\n") {
				t.Fatalf("Parse(%q) gave the error %q", text, message)
			}
			return
		}
		m := Message{Headers: map[string]string{"n": header, "s": header}}
		selected := s.Match(m)
		if strings.TrimSpace(text) == "" || len(text) > maxLength-len("NOT NOT()") {
			return
		}
		if mustParse(t, "NOT NOT("+text+")").Match(m) != selected || selected && mustParse(t, "NOT("+text+")").Match(m) {
			t.Fatalf("%q disagrees with its negations on %q", text, header)
		}
	})
}
