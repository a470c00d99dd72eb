package sqsapi

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/xml"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// result is a struct whose tags give its form in both protocols.
type result any

const xmlNamespace = ` xmlns="http://queue.amazonaws.com/doc/2012-11-05/"`

// replyBuffer holds a reply until it is whole. An xml.Encoder uses the bufio.Writer that it is
// given, and would otherwise allocate one.
type replyBuffer struct {
	bytes.Buffer
	buffered *bufio.Writer
}

var replyBuffers = sync.Pool{New: func() any {
	b := new(replyBuffer)
	b.buffered = bufio.NewWriter(&b.Buffer)
	return b
}}

func (b *replyBuffer) add(texts ...string) {
	for _, text := range texts {
		b.WriteString(text)
	}
}

func (b *replyBuffer) addXML(name string, v result) error {
	return xml.NewEncoder(b.buffered).EncodeElement(v, element(name))
}

func (b *replyBuffer) addJSON(v result) error {
	e := json.NewEncoder(b)
	e.SetEscapeHTML(false)
	return e.Encode(v)
}

func element(name string) xml.StartElement { return xml.StartElement{Name: xml.Name{Local: name}} }

func writeResult(w http.ResponseWriter, req *request, res result) {
	writeReply(w, req, http.StatusOK, func(b *replyBuffer) (err error) {
		switch {
		case req.isJSON && res == nil:
			b.add("{}")
		case req.isJSON:
			err = b.addJSON(res)
		default:
			b.add(xml.Header, "<", req.action, "Response", xmlNamespace, ">")
			if res != nil {
				err = b.addXML(req.action+"Result", res)
			}
			b.add("<ResponseMetadata><RequestId>", req.id, "</RequestId></ResponseMetadata></", req.action, "Response>")
		}
		return err
	})
}

func writeError(w http.ResponseWriter, req *request, e *apiError) {
	fault := "Sender"
	if e.status >= http.StatusInternalServerError {
		fault = "Receiver"
	}
	writeReply(w, req, e.status, func(b *replyBuffer) error {
		if req.isJSON {
			// SDKs that have moved to JSON take the code that their callers know from this header.
			w.Header().Set("X-Amzn-Query-Error", e.code+";"+fault)
			return b.addJSON(map[string]string{"__type": "com.amazonaws.sqs#" + e.shape, "message": e.message})
		}
		b.add(xml.Header, "<ErrorResponse", xmlNamespace, ">")
		err := b.addXML("Error", struct{ Type, Code, Message, Detail string }{Type: fault, Code: e.code, Message: e.message})
		b.add("<RequestId>", req.id, "</RequestId></ErrorResponse>")
		return err
	})
}

func writeReply(w http.ResponseWriter, req *request, status int, encode func(*replyBuffer) error) {
	b := replyBuffers.Get().(*replyBuffer)
	if err := encode(b); err != nil {
		http.Error(w, "cannot encode the reply: "+err.Error(), http.StatusInternalServerError)
		return
	}
	contentType := "text/xml"
	if req.isJSON {
		contentType = "application/x-amz-json-1.0"
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(b.Len()))
	w.Header().Set("X-Amzn-Requestid", req.id)
	w.WriteHeader(status)
	// A write fails only if the client has left. Messages that it did not get come back by themselves.
	_, _ = w.Write(b.Bytes())
	if b.Cap() <= 64<<10 {
		b.Reset()
		replyBuffers.Put(b)
	}
}

// attributeMap is an object in JSON. In XML each entry is an element with a Name and a Value.
type attributeMap map[string]string

func (m attributeMap) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	return encodeEntries(e, start, m, func(name, value string) result { return struct{ Name, Value string }{name, value} })
}

func encodeEntries[V any](e *xml.Encoder, start xml.StartElement, m map[string]V, entry func(string, V) result) error {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if err := e.EncodeElement(entry(key, m[key]), start); err != nil {
			return err
		}
	}
	return nil
}
