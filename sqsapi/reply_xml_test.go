package sqsapi

import (
	"encoding/xml"
	"net/url"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestAnXMLParserGetsTheTextThatWasSent(t *testing.T) {
	const text = "<a b=\"c\">&amp;'\r\n\t]]> é\U0001F600 "
	h := newHandler(t, memory.New(), Options{})
	send := url.Values{
		"Action": {"SendMessage"}, "MessageBody": {text}, "MessageAttribute.1.Name": {"n"},
		"MessageAttribute.1.Value.DataType": {"String"}, "MessageAttribute.1.Value.StringValue": {text},
	}
	answers(t, h, post("/q", "", send.Encode()), 200, "<MD5OfMessageAttributes>")
	// A Go program may choose a group that XML cannot hold.
	storetest.Must(h.client.Queue("q").Send(t.Context(), queue.Outgoing{Body: []byte("x"), Group: "<\x01>"}))(t)

	var got struct {
		Messages []struct {
			Body      string
			Attribute string `xml:"MessageAttribute>Value>StringValue"`
			Group     string `xml:"Attribute>Value"`
		} `xml:"ReceiveMessageResult>Message"`
	}
	reply := answers(t, h, post("/q", "", "Action=ReceiveMessage&MaxNumberOfMessages=2&MessageAttributeName=All&AttributeName=MessageGroupId"), 200, "")
	storetest.OK(t, xml.Unmarshal([]byte(reply), &got))
	if m := got.Messages; len(m) != 2 || m[0].Body != text || m[0].Attribute != text || m[1].Group != "<\uFFFD>" {
		t.Errorf("got %q", m)
	}
}
