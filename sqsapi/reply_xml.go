package sqsapi

import (
	"encoding/base64"
	"encoding/xml"
	"maps"
	"slices"
	"strings"
)

// selfEncoding is a result that writes the content of its XML element itself. Those of a send and
// of a receive do, since encoding/xml would take a fifth of the handler's time for them.
type selfEncoding interface{ encodeXML(*buffer) }

func (b *buffer) addXML(name string, v result) error {
	self, ok := v.(selfEncoding)
	if !ok {
		return xml.NewEncoder(b).EncodeElement(v, xml.StartElement{Name: xml.Name{Local: name}})
	}
	b.add("<", name, ">")
	self.encodeXML(b)
	b.add("</", name, ">")
	return nil
}

// A parser would turn a bare carriage return into a line feed.
var xmlEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#xD;")

// addElement writes an element that holds text.
func (b *buffer) addElement(name, text string) {
	b.add("<", name, ">")
	// A write to a buffer cannot fail.
	if isText(text) {
		_, _ = xmlEscapes.WriteString(b, text)
	} else {
		_ = xml.EscapeText(b, []byte(text)) // It replaces the characters that XML cannot hold.
	}
	b.add("</", name, ">")
}

// addOptional is addElement, except that it writes nothing for empty text.
func (b *buffer) addOptional(name, text string) {
	if text != "" {
		b.addElement(name, text)
	}
}

func (r *sendResult) encodeXML(b *buffer) {
	b.addOptional("MessageId", r.MessageID)
	b.addOptional("MD5OfMessageBody", r.MD5OfMessageBody)
	b.addOptional("MD5OfMessageAttributes", r.MD5OfMessageAttributes)
	b.addOptional("MD5OfMessageSystemAttributes", r.MD5OfMessageSystemAttributes)
	b.addOptional("SequenceNumber", r.SequenceNumber)
}

func (r *receiveResult) encodeXML(b *buffer) {
	for i := range r.Messages {
		m := &r.Messages[i]
		b.add("<Message>")
		b.addElement("MessageId", m.MessageID)
		b.addElement("ReceiptHandle", m.ReceiptHandle)
		b.addElement("MD5OfBody", m.MD5OfBody)
		b.addElement("Body", m.Body)
		for _, name := range sortedKeys(m.Attributes) {
			b.add("<Attribute>")
			b.addElement("Name", name)
			b.addElement("Value", m.Attributes[name])
			b.add("</Attribute>")
		}
		b.addOptional("MD5OfMessageAttributes", m.MD5OfMessageAttributes)
		m.MessageAttributes.encodeXML(b)
		b.add("</Message>")
	}
}

func (m messageAttributes) encodeXML(b *buffer) {
	for _, name := range sortedKeys(m) {
		a := m[name]
		b.add("<MessageAttribute>")
		b.addElement("Name", name)
		b.add("<Value>")
		b.addOptional("StringValue", a.StringValue)
		b.addOptional("BinaryValue", base64.StdEncoding.EncodeToString(a.BinaryValue))
		b.addElement("DataType", a.DataType)
		b.add("</Value></MessageAttribute>")
	}
}

// attributeMap is an object in JSON. In XML each entry is an element with a Name and a Value.
type attributeMap map[string]string

func (m attributeMap) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	return encodeEntries(e, start, m, func(name, value string) result { return struct{ Name, Value string }{name, value} })
}

func encodeEntries(e *xml.Encoder, start xml.StartElement, m map[string]string, entry func(key, value string) result) error {
	for _, key := range sortedKeys(m) {
		if err := e.EncodeElement(entry(key, m[key]), start); err != nil {
			return err
		}
	}
	return nil
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
