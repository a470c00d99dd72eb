package sqsapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/oneq-go/queue"
)

// receiptHandle is a receipt, and the ID by which to tell whether a stale one's message is still there.
type receiptHandle struct {
	receipt queue.Receipt
	id      int64
}

func (r receiptHandle) String() string { return r.receipt.String() + "-" + strconv.FormatInt(r.id, 10) }

func parseReceiptHandle(text string) (receiptHandle, error) {
	if text == "" {
		return receiptHandle{}, missing("ReceiptHandle")
	}
	receiptText, idText, _ := strings.Cut(text, "-")
	receipt, receiptErr := queue.ParseReceipt(receiptText)
	id, idErr := strconv.ParseInt(idText, 10, 64)
	if receiptErr != nil || idErr != nil {
		return receiptHandle{}, invalidReceipt.with(`The input receipt handle "%.200s" is not a valid receipt handle.`, text)
	}
	return receiptHandle{receipt, id}, nil
}

// staleIn parts the error of a settling call into the stale receipts and any other failure.
func staleIn(err error) ([]queue.Receipt, error) {
	if stale, ok := errors.AsType[*queue.StaleError](err); ok {
		return stale.Receipts, nil
	}
	return nil, err
}

type settleFunc func(context.Context, *sqsQueue, []entry) ([]outcome, error)

func (h *Handler) settleOne(ctx context.Context, req *request, settle settleFunc) error {
	q, err := h.recentQueue(ctx, req)
	if err != nil {
		return err
	}
	outcomes, err := settle(ctx, q, []entry{req.entry})
	if err != nil {
		return err
	}
	return outcomes[0].err
}

func (h *Handler) settleBatch(ctx context.Context, req *request, settle settleFunc) (result, error) {
	q, err := h.batchQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	outcomes, err := settle(ctx, q, req.Entries)
	return batchResultOf(req, outcomes), err
}

func (h *Handler) deleteMessage(ctx context.Context, req *request) (result, error) {
	return nil, h.settleOne(ctx, req, deleteEntries)
}

func (h *Handler) deleteMessageBatch(ctx context.Context, req *request) (result, error) {
	return h.settleBatch(ctx, req, deleteEntries)
}

func (h *Handler) changeMessageVisibility(ctx context.Context, req *request) (result, error) {
	if req.VisibilityTimeout == "" {
		return nil, missing("VisibilityTimeout")
	}
	return nil, h.settleOne(ctx, req, changeVisibility)
}

func (h *Handler) changeMessageVisibilityBatch(ctx context.Context, req *request) (result, error) {
	return h.settleBatch(ctx, req, changeVisibility)
}

// deleteEntries succeeds for a stale receipt, as SQS does, unless a FIFO queue has given the message to another receiver.
func deleteEntries(ctx context.Context, q *sqsQueue, entries []entry) ([]outcome, error) {
	outcomes, handles := make([]outcome, len(entries)), make([]receiptHandle, len(entries))
	var receipts []queue.Receipt
	for i := range entries {
		if handles[i], outcomes[i].err = parseReceiptHandle(entries[i].ReceiptHandle); outcomes[i].err == nil {
			receipts = append(receipts, handles[i].receipt)
		}
	}
	stale, err := staleIn(q.Delete(ctx, receipts...))
	if err != nil || !q.fifo {
		return outcomes, err
	}
	for i, handle := range handles {
		if !slices.Contains(stale, handle.receipt) {
			continue
		}
		if m, err := q.Get(ctx, handle.id); err == nil && m.State != queue.Archived {
			outcomes[i].err = invalid("ReceiptHandle", entries[i].ReceiptHandle, "The receipt handle has expired")
		} else if err != nil && !errors.Is(err, queue.ErrNoMessage) {
			return nil, err
		}
	}
	return outcomes, nil
}

func changeVisibility(ctx context.Context, q *sqsQueue, entries []entry) ([]outcome, error) {
	outcomes, receipts := make([]outcome, len(entries)), make([]queue.Receipt, len(entries))
	byTimeout := map[int][]queue.Receipt{}
	for i := range entries {
		handle, handleErr := parseReceiptHandle(entries[i].ReceiptHandle)
		timeout, timeoutErr := entries[i].VisibilityTimeout.within("VisibilityTimeout", 0, maxVisibility, q.visibility)
		if outcomes[i].err = cmp.Or(handleErr, timeoutErr); outcomes[i].err == nil {
			receipts[i], byTimeout[timeout] = handle.receipt, append(byTimeout[timeout], handle.receipt)
		}
	}
	for timeout, sameTimeout := range byTimeout {
		stale, err := staleIn(q.SetVisibility(ctx, seconds(timeout), sameTimeout...))
		if err != nil {
			return nil, err
		}
		for i, receipt := range receipts {
			if slices.Contains(stale, receipt) {
				outcomes[i].err = invalid("ReceiptHandle", entries[i].ReceiptHandle, "Message does not exist or is not available for visibility timeout change")
			}
		}
	}
	return outcomes, nil
}
