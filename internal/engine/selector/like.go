package selector

import "unicode/utf8"

const noEscape rune = -1

// states is a set of positions in a pattern: bit n says that its first n
// characters, not counting %, have matched.
type states [(maxLength + 64) / 64]uint64

func (s *states) add(n int) { s[n/64] |= 1 << (n % 64) }

func (s *states) has(n int) bool { return s[n/64]>>(n%64)&1 != 0 }

// pattern is a LIKE pattern compiled to a nondeterministic automaton, whose set of
// states is a bit set. It never backtracks, so matching takes time linear in the
// length of the value.
type pattern struct {
	// ascii and other hold, for each literal character, the states that it leads into.
	// wildcard holds the states that any character leads into, which come from _.
	ascii    [utf8.RuneSelf]states
	other    map[rune]states
	wildcard states
	// loops holds the states that stay active on any character, which come from %.
	loops states
	final int
}

// compilePattern compiles a LIKE pattern. It reports false if the escape character is
// not followed by _, % or itself.
func compilePattern(source string, escape rune) (*pattern, bool) {
	p := &pattern{other: map[rune]states{}}
	escaped := false
	for _, r := range source {
		switch {
		case escaped:
			if r != '_' && r != '%' && r != escape {
				return p, false
			}
			escaped = false
			p.addLiteral(r)
		case r == escape:
			escaped = true
		case r == '%':
			p.loops.add(p.final)
		case r == '_':
			p.final++
			p.wildcard.add(p.final)
		default:
			p.addLiteral(r)
		}
	}
	return p, !escaped
}

func (p *pattern) addLiteral(r rune) {
	p.final++
	if r < utf8.RuneSelf {
		p.ascii[r].add(p.final)
		return
	}
	s := p.other[r]
	s.add(p.final)
	p.other[r] = s
}

func (p *pattern) match(text string) bool {
	now := states{1}
	words, openEnded := p.final/64+1, p.loops.has(p.final)
	for _, r := range text {
		if openEnded && now.has(p.final) {
			return true
		}
		var literal states
		if r < utf8.RuneSelf {
			literal = p.ascii[r]
		} else {
			literal = p.other[r]
		}
		var carry, alive uint64
		for i, was := range now[:words] {
			now[i] = (was<<1|carry)&(literal[i]|p.wildcard[i]) | was&p.loops[i]
			carry = was >> 63
			alive |= now[i]
		}
		if alive == 0 {
			return false
		}
	}
	return now.has(p.final)
}
