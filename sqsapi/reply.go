package sqsapi

import (
	"encoding/json"
	"encoding/xml"
	"net/http"
	"strconv"
)

// result is a struct whose tags give its form in both protocols, unless it is [selfEncoding].
type result any

const xmlNamespace = ` xmlns="http://queue.amazonaws.com/doc/2012-11-05/"`

func (b *buffer) addJSON(v result) error {
	e := json.NewEncoder(b)
	e.SetEscapeHTML(false)
	return e.Encode(v)
}

func writeResult(w http.ResponseWriter, req *request, res result) {
	writeReply(w, req, http.StatusOK, func(b *buffer) (err error) {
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
	writeReply(w, req, e.status, func(b *buffer) error {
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

func writeReply(w http.ResponseWriter, req *request, status int, encode func(*buffer) error) {
	b := newBuffer()
	defer b.release()
	if err := encode(b); err != nil {
		http.Error(w, "cannot encode the reply: "+err.Error(), http.StatusInternalServerError)
		return
	}
	contentType := "text/xml"
	if req.isJSON {
		contentType = "application/x-amz-json-1.0"
	}
	// The values share one allocation.
	header, values := w.Header(), []string{contentType, strconv.Itoa(b.Len()), req.id}
	header["Content-Type"], header["Content-Length"], header["X-Amzn-Requestid"] = values[0:1:1], values[1:2:2], values[2:]
	w.WriteHeader(status)
	// A write fails only if the client has left. Messages that it did not get come back by themselves.
	_, _ = w.Write(b.Bytes())
}
