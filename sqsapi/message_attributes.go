package sqsapi

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxAttributes, maxAttributeName = 10, 256

type messageAttribute struct {
	DataType    string
	StringValue string `json:",omitempty"`
	BinaryValue []byte `json:",omitempty"`
	// The lists are in AWS's model, and AWS refuses them.
	StringListValues []string `json:",omitempty"`
	BinaryListValues []string `json:",omitempty"`
}

// baseType is the data type without the sender's own suffix, such as the ".png" of "Binary.png".
func (a messageAttribute) baseType() string {
	base, _, _ := strings.Cut(a.DataType, ".")
	return base
}

func (a messageAttribute) isBinary() bool { return a.baseType() == "Binary" }

func (a messageAttribute) check(name string) error {
	refuse := func(fault string) error {
		return invalidValue.with("Message (user) attribute '%.256s' %s.", name, fault)
	}
	switch base := a.baseType(); {
	case !isAttributeName(name):
		return refuse("has an invalid name. A name has up to 256 alphanumeric characters, hyphens, underscores and single periods within it, and does not start with AWS. or Amazon")
	case base != "String" && base != "Number" && base != "Binary", len(a.DataType) > maxAttributeName, !isText(a.DataType):
		return refuse("has an invalid type. You must use only the following supported type prefixes: Binary, Number, String")
	case len(a.StringListValues)+len(a.BinaryListValues) > 0:
		return unsupported.with("Message attribute list values are not supported.")
	case a.isBinary() && len(a.BinaryValue) == 0, !a.isBinary() && a.StringValue == "":
		return refuse("must contain a non-empty value of type '" + base + "'")
	case a.StringValue != "" && len(a.BinaryValue) > 0:
		return refuse("must have a single value")
	case !isText(a.StringValue):
		return refuse("has an invalid binary character in its value")
	case base == "Number" && !isNumber(a.StringValue):
		return refuse("must be a number of up to 38 digits, between 10^-128 and 10^126 in size")
	}
	return nil
}

func isAttributeName(name string) bool {
	first, _, dotted := strings.Cut(name, ".")
	return name != "" && utf8.RuneCountInString(name) <= maxAttributeName &&
		first != "" && !strings.HasSuffix(name, ".") && !strings.Contains(name, "..") &&
		(!dotted || !strings.EqualFold(first, "aws") && !strings.EqualFold(first, "amazon")) &&
		!strings.ContainsFunc(name, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
		})
}

var decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,4})?$`)

func isNumber(text string) bool {
	match := decimal.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	digits := strings.Trim(strings.Replace(match[1], ".", "", 1), "0")
	size, err := strconv.ParseFloat(strings.TrimLeft(text, "+-"), 64)
	return digits == "" || err == nil && len(digits) <= 38 && size >= 1e-128 && size <= 1e126
}

// messageAttributes is an object in JSON. In XML each entry is an element with a Name and a Value.
type messageAttributes map[string]messageAttribute

func (m messageAttributes) check() error {
	if len(m) > maxAttributes {
		return invalidValue.with("Number of message attributes [%d] exceeds the allowed maximum [%d].", len(m), maxAttributes)
	}
	for name, a := range m {
		if err := a.check(name); err != nil {
			return err
		}
	}
	return nil
}

// size is what the attributes count toward a message's size.
func (m messageAttributes) size() (n int) {
	for name, a := range m {
		n += len(name) + len(a.DataType) + len(a.StringValue) + len(a.BinaryValue)
	}
	return n
}

// digest is the MD5 that SDKs compute too. It is empty if there are no attributes, since SDKs refuse a digest of none.
func (m messageAttributes) digest() string {
	if len(m) == 0 {
		return ""
	}
	var b []byte
	add := func(field string) { b = append(binary.BigEndian.AppendUint32(b, uint32(len(field))), field...) }
	for _, name := range sortedKeys(m) {
		a := m[name]
		add(name)
		add(a.DataType)
		if a.isBinary() {
			b = append(b, 2)
			add(string(a.BinaryValue))
		} else {
			b = append(b, 1)
			add(a.StringValue)
		}
	}
	return md5Hex(b)
}

// isAskedFor reports whether a receive's MessageAttributeNames select the attribute.
func isAskedFor(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, ".*")
		return pattern == name || pattern == "All" || pattern == "*" || wild && strings.HasPrefix(name, prefix)
	})
}
