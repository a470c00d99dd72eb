package selector

import (
	"cmp"
	"math"
	"strings"

	"github.com/oneq-go/queue/driver"
)

// evaluator computes an expression for a message. The message is passed by value, so
// that it does not escape to the heap.
type evaluator func(Message) value

// jmsPriority maps oneq's five priorities to JMS's range of 0 to 9, whose default is 4.
var jmsPriority = map[driver.Priority]int64{
	driver.Lowest: 0, driver.Low: 2, driver.Normal: 4, driver.High: 7, driver.Critical: 9,
}

func constant(v value) evaluator {
	return func(Message) value { return v }
}

func lookUp(name string) evaluator {
	return func(m Message) value {
		if text, ok := m.Headers[name]; ok {
			return value{kind: kindHeader, text: text}
		}
		switch name {
		case "JMSPriority":
			return integer(jmsPriority[m.Priority])
		case "JMSTimestamp":
			return integer(m.Timestamp.UnixMilli())
		}
		return unknown
	}
}

func not(x evaluator) evaluator {
	return func(m Message) value {
		v := x(m)
		if v.kind == kindNull {
			return unknown
		}
		return boolean(!v.truth)
	}
}

func and(x, y evaluator) evaluator { return logical(false, x, y) }

func or(x, y evaluator) evaluator { return logical(true, x, y) }

// logical implements three-valued AND (decisive is false) and OR (decisive is true).
// The result is decisive if either operand is. Otherwise it is UNKNOWN if either
// operand is UNKNOWN.
func logical(decisive bool, x, y evaluator) evaluator {
	return func(m Message) value {
		a := x(m)
		if a.is(decisive) {
			return a
		}
		if b := y(m); b.kind == kindNull || b.truth == decisive {
			return b
		}
		return a
	}
}

func isNull(x evaluator) evaluator {
	return func(m Message) value { return boolean(x(m).kind == kindNull) }
}

func testText(x evaluator, test func(string) bool) evaluator {
	return func(m Message) value {
		v := x(m)
		if v.kind == kindNull {
			return unknown
		}
		return boolean(v.isText() && test(v.text))
	}
}

func compare(op string, x, y evaluator) evaluator {
	less, equal, greater := strings.Contains(op, "<"), strings.Contains(op, "="), strings.Contains(op, ">")
	return func(m Message) value {
		a, b := x(m), y(m)
		if a.kind == kindNull || b.kind == kindNull {
			return unknown
		}
		sign, sameType := order(a, b)
		return boolean(sameType && (sign < 0 && less || sign == 0 && equal || sign > 0 && greater))
	}
}

// order compares two values, converting a header's text to the type of the other
// value. sameType is false if they cannot be compared.
func order(a, b value) (sign int, sameType bool) {
	switch {
	case a.isText() && b.isText():
		return strings.Compare(a.text, b.text), true
	case a.kind == kindBoolean || b.kind == kindBoolean:
		a, b = a.asBoolean(), b.asBoolean()
		if a.truth != b.truth {
			sign = 1
		}
		return sign, a.kind == b.kind
	}
	a, b = a.asNumber(), b.asNumber()
	if a.kind == kindInteger && b.kind == kindInteger {
		return cmp.Compare(a.whole, b.whole), true
	}
	return cmp.Compare(a.real, b.real), a.kind != kindMismatch && b.kind != kindMismatch
}

func calculate(op byte, x, y evaluator) evaluator {
	return func(m Message) value {
		a, b := x(m), y(m)
		switch {
		case a.kind == kindNull || b.kind == kindNull:
			return unknown
		case a.kind == kindMismatch || b.kind == kindMismatch:
			return mismatch
		case op == '/' && b.real == 0:
			return unknown
		case a.kind == kindFloating || b.kind == kindFloating:
			return floating(apply(op, a.real, b.real))
		}
		result := apply(op, a.whole, b.whole)
		// Detect integer overflow by comparing with the floating-point result. An overflow
		// is off by at least 2^64, far more than any rounding error.
		if math.Abs(float64(result)-apply(op, a.real, b.real)) > 1<<62 {
			return unknown
		}
		return integer(result)
	}
}

func apply[T int64 | float64](op byte, a, b T) T {
	switch op {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	default:
		return a / b
	}
}
