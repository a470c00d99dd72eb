package selector

import (
	"slices"
	"unicode/utf8"
)

// class is an expression's type, as far as it is known at parse time.
type class uint8

const (
	classCondition class = iota
	classNumber
	classString
	classHeader // a header name, converted to the type that its context needs
)

func (c class) String() string {
	return [...]string{"a condition", "a number", "a string", "a header name"}[c]
}

type expression struct {
	class class
	pos   int
	eval  evaluator
}

// parser is a recursive-descent parser with one method for each level of precedence,
// lowest first. After an error it skips to the end token, so the methods return
// without checking for errors themselves.
type parser struct {
	tokens []token
	err    error
}

func parse(tokens []token) (evaluator, error) {
	p := parser{tokens: tokens}
	e := p.disjunction()
	if p.tokens[0].kind != tokenEnd {
		p.expected("an operator or the end")
	}
	condition := p.as(classCondition, e)
	return condition, p.err
}

func (p *parser) disjunction() expression {
	e := p.conjunction()
	for p.accept("OR") != "" {
		e = expression{classCondition, e.pos, or(p.as(classCondition, e), p.as(classCondition, p.conjunction()))}
	}
	return e
}

func (p *parser) conjunction() expression {
	e := p.negation()
	for p.accept("AND") != "" {
		e = expression{classCondition, e.pos, and(p.as(classCondition, e), p.as(classCondition, p.negation()))}
	}
	return e
}

func (p *parser) negation() expression {
	pos := p.tokens[0].pos
	if p.accept("NOT") != "" {
		return expression{classCondition, pos, not(p.as(classCondition, p.negation()))}
	}
	e := p.sum()
	for test := p.predicate(e); test != nil; test = p.predicate(e) {
		e = expression{classCondition, pos, test}
	}
	return e
}

// predicate parses the test that follows left, and returns nil if none does.
func (p *parser) predicate(left expression) evaluator {
	switch op := p.accept("=", "<>", "<", "<=", ">", ">=", "IS"); op {
	case "=", "<>":
		return compare(op, left.eval, p.sum().eval)
	case "<", "<=", ">", ">=":
		return compare(op, p.as(classNumber, left), p.as(classNumber, p.sum()))
	case "IS":
		test := isNull(p.as(classHeader, left))
		if p.accept("NOT") != "" {
			test = not(test)
		}
		p.expect("NULL")
		return test
	}

	negated := p.accept("NOT") != ""
	var test evaluator
	switch p.accept("BETWEEN", "IN", "LIKE") {
	case "BETWEEN":
		return p.between(p.as(classNumber, left), negated)
	case "IN":
		test = p.in(p.as(classHeader, left))
	case "LIKE":
		test = p.like(p.as(classHeader, left))
	default:
		if negated {
			p.expected("BETWEEN, IN or LIKE")
		}
		return nil
	}
	if negated {
		return not(test)
	}
	return test
}

// between parses the bounds of BETWEEN. It handles negated itself, because NOT BETWEEN
// is not the negation of BETWEEN: both are FALSE for a header that is not a number.
func (p *parser) between(x evaluator, negated bool) evaluator {
	low := p.as(classNumber, p.sum())
	p.expect("AND")
	high := p.as(classNumber, p.sum())
	if negated {
		return or(compare("<", x, low), compare(">", x, high))
	}
	return and(compare(">=", x, low), compare("<=", x, high))
}

func (p *parser) in(x evaluator) evaluator {
	p.expect("(")
	list := []string{p.stringLiteral().text}
	for p.accept(",") != "" {
		list = append(list, p.stringLiteral().text)
	}
	p.expect(")")
	return testText(x, func(s string) bool { return slices.Contains(list, s) })
}

func (p *parser) like(x evaluator) evaluator {
	source := p.stringLiteral()
	escape := noEscape
	if p.accept("ESCAPE") != "" {
		t := p.stringLiteral()
		if utf8.RuneCountInString(t.text) != 1 {
			p.fail(errorAt(t.pos, "expected one character to escape with, found %v", t))
		}
		escape, _ = utf8.DecodeRuneInString(t.text)
	}
	pattern, ok := compilePattern(source.text, escape)
	if !ok {
		p.fail(errorAt(source.pos, "expected _, %% or %[1]q after each %[1]q in the pattern", string(escape)))
	}
	return testText(x, pattern.match)
}

func (p *parser) sum() expression { return p.arithmetic(p.product, "+", "-") }

func (p *parser) product() expression { return p.arithmetic(p.signed, "*", "/") }

func (p *parser) arithmetic(operand func() expression, ops ...string) expression {
	e := operand()
	for op := p.accept(ops...); op != ""; op = p.accept(ops...) {
		e = expression{classNumber, e.pos, calculate(op[0], p.as(classNumber, e), p.as(classNumber, operand()))}
	}
	return e
}

func (p *parser) signed() expression {
	pos := p.tokens[0].pos
	sign := p.accept("+", "-")
	switch {
	case p.tokens[0].kind == tokenNumber:
		v, err := numberLiteral(sign, p.next())
		if err != nil {
			p.fail(err)
		}
		return expression{classNumber, pos, constant(v)}
	case sign != "":
		return expression{classNumber, pos, calculate(sign[0], constant(integer(0)), p.as(classNumber, p.signed()))}
	}
	return p.primary()
}

func (p *parser) primary() expression {
	t := p.tokens[0]
	switch {
	case t.kind == tokenName:
		return expression{classHeader, t.pos, lookUp(p.next().text)}
	case t.kind == tokenString:
		return expression{classString, t.pos, constant(value{kind: kindString, text: p.next().text})}
	case p.accept("TRUE", "FALSE") != "":
		return expression{classCondition, t.pos, constant(boolean(t.text == "TRUE"))}
	case p.accept("(") != "":
		e := p.disjunction()
		p.expect(")")
		return expression{e.class, t.pos, e.eval}
	case t.text == "NULL":
		p.fail(errorAt(t.pos, "expected a value, found NULL: test for an absent header with IS NULL"))
	}
	p.expected(`a header name, a literal or "("`)
	return expression{}
}

// as checks that e has the class want, and returns its evaluator. A header name is
// converted to that class.
func (p *parser) as(want class, e expression) evaluator {
	switch {
	case e.class == want:
	case e.class != classHeader:
		p.fail(errorAt(e.pos, "expected %v, found %v", want, e.class))
	case want == classNumber:
		return func(m Message) value { return e.eval(m).asNumber() }
	case want == classCondition:
		return compare("=", e.eval, constant(boolean(true)))
	}
	return e.eval
}

func (p *parser) stringLiteral() token {
	if p.tokens[0].kind != tokenString {
		p.expected("a string in single quotes")
		return token{}
	}
	return p.next()
}

// accept consumes and returns the next token if it is one of the symbols.
func (p *parser) accept(symbols ...string) string {
	if t := p.tokens[0]; t.kind != tokenSymbol || !slices.Contains(symbols, t.text) {
		return ""
	}
	return p.next().text
}

func (p *parser) expect(symbol string) {
	if p.accept(symbol) == "" {
		p.expected(`"` + symbol + `"`)
	}
}

func (p *parser) next() token {
	t := p.tokens[0]
	p.tokens = p.tokens[1:]
	return t
}

func (p *parser) expected(what string) {
	p.fail(errorAt(p.tokens[0].pos, "expected %s, found %v", what, p.tokens[0]))
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.tokens = p.tokens[len(p.tokens)-1:]
}
