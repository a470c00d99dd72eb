package sqsapi

import (
	"context"
	"encoding/xml"
	"errors"
)

const maxBatch = 10

type batchResult struct {
	Successful []batchSuccess
	Failed     []batchFailure `xml:"BatchResultErrorEntry"`
}

type batchSuccess struct {
	// XMLName differs by action.
	XMLName xml.Name `json:"-"`
	ID      string   `json:"Id" xml:"Id"`
	sendResult
}

type batchFailure struct {
	ID            string `json:"Id" xml:"Id"`
	SenderFault   bool
	Code, Message string
}

// batchQueue returns the queue of a batch, once the batch's length and IDs are found valid.
func (h *Handler) batchQueue(ctx context.Context, req *request) (*sqsQueue, error) {
	q, err := h.recentQueue(ctx, req)
	switch n := len(req.Entries); {
	case err != nil:
		return nil, err
	case n == 0:
		return nil, emptyBatch.with("There should be at least one %sRequestEntry in the request.", req.action)
	case n > maxBatch:
		return nil, tooManyEntries.with("Maximum number of entries per request are %d. You have sent %d.", maxBatch, n)
	}
	seen := map[string]bool{}
	for _, e := range req.Entries {
		if !isShortID(e.ID) {
			return nil, invalidBatchID.with("A batch entry id can only contain alphanumeric characters, hyphens and underscores. It can be at most 80 letters long.")
		}
		if seen[e.ID] {
			return nil, batchIDsNotDistinct.with("Id %s repeated.", e.ID)
		}
		seen[e.ID] = true
	}
	return q, nil
}

// outcome is what became of one entry. Its error is the sender's fault.
type outcome struct {
	sent sendResult
	err  error
}

func batchResultOf(req *request, outcomes []outcome) batchResult {
	res := batchResult{Successful: []batchSuccess{}, Failed: []batchFailure{}}
	for i, o := range outcomes {
		id := req.Entries[i].ID
		if refusal, refused := errors.AsType[*apiError](o.err); refused {
			res.Failed = append(res.Failed, batchFailure{id, true, refusal.code, refusal.message})
		} else {
			res.Successful = append(res.Successful, batchSuccess{xml.Name{Local: req.action + "ResultEntry"}, id, o.sent})
		}
	}
	return res
}
