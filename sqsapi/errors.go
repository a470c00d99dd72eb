package sqsapi

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/oneq-go/queue"
)

// errorKind is one of AWS's errors. The JSON protocol names it by its shape, and Query by its code.
type errorKind struct {
	shape, code string
	status      int
}

func kind(name string, status int) errorKind { return errorKind{name, name, status} }

func serviceKind(name string) errorKind {
	return errorKind{name, "AWS.SimpleQueueService." + name, http.StatusBadRequest}
}

var (
	accessDenied        = errorKind{"AccessDeniedException", "AccessDenied", http.StatusForbidden}
	incompleteSignature = kind("IncompleteSignature", http.StatusBadRequest)
	invalidClientToken  = kind("InvalidClientTokenId", http.StatusForbidden)
	missingToken        = kind("MissingAuthenticationToken", http.StatusForbidden)
	requestExpired      = kind("RequestExpired", http.StatusBadRequest)
	signatureMismatch   = kind("SignatureDoesNotMatch", http.StatusForbidden)

	invalidAction    = kind("InvalidAction", http.StatusBadRequest)
	malformedJSON    = errorKind{"SerializationException", "MalformedInput", http.StatusBadRequest}
	malformedQuery   = kind("MalformedQueryString", http.StatusBadRequest)
	methodNotAllowed = errorKind{invalidAction.shape, invalidAction.code, http.StatusMethodNotAllowed}
	missingAction    = errorKind{"UnknownOperationException", "MissingAction", http.StatusNotFound}
	requestTooLarge  = errorKind{invalidValue.shape, invalidValue.code, http.StatusRequestEntityTooLarge}

	batchIDsNotDistinct   = serviceKind("BatchEntryIdsNotDistinct")
	batchTooLong          = serviceKind("BatchRequestTooLong")
	emptyBatch            = serviceKind("EmptyBatchRequest")
	invalidAttributeName  = kind("InvalidAttributeName", http.StatusBadRequest)
	invalidAttributeValue = kind("InvalidAttributeValue", http.StatusBadRequest)
	invalidBatchID        = serviceKind("InvalidBatchEntryId")
	invalidContents       = kind("InvalidMessageContents", http.StatusBadRequest)
	invalidReceipt        = kind("ReceiptHandleIsInvalid", http.StatusBadRequest)
	invalidValue          = errorKind{"InvalidParameterValueException", "InvalidParameterValue", http.StatusBadRequest}
	missingParameter      = errorKind{"MissingRequiredParameterException", "MissingParameter", http.StatusBadRequest}
	overLimit             = kind("OverLimit", http.StatusForbidden)
	queueExists           = errorKind{"QueueNameExists", "QueueAlreadyExists", http.StatusBadRequest}
	queueMissing          = errorKind{"QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue", http.StatusBadRequest}
	resourceMissing       = kind("ResourceNotFoundException", http.StatusNotFound)
	tooManyEntries        = serviceKind("TooManyEntriesInBatchRequest")
	unsupported           = serviceKind("UnsupportedOperation")

	internalFailure = kind("InternalFailure", http.StatusInternalServerError)
	unavailable     = kind("ServiceUnavailable", http.StatusServiceUnavailable)
)

// apiError is an error that the client is shown.
type apiError struct {
	errorKind
	message string
}

func (e *apiError) Error() string { return e.code + ": " + e.message }

func (k errorKind) with(format string, args ...any) error {
	return &apiError{k, fmt.Sprintf(format, args...)}
}

func missing(parameter string) error {
	return missingParameter.with("The request must contain the parameter %s.", parameter)
}

func invalid(parameter, value, reason string) error {
	return invalidValue.with("Value %.200s for parameter %s is invalid. Reason: %s.", value, parameter, reason)
}

// explain turns any error into one for the client. A store's own errors may name hosts and
// users, so they go to the log.
func (h *Handler) explain(req *request, err error) *apiError {
	if shown, ok := errors.AsType[*apiError](err); ok {
		return shown
	}
	ctx := req.http.Context()
	switch {
	case errors.Is(err, queue.ErrNoQueue):
		return &apiError{queueMissing, "The specified queue does not exist."}
	case errors.Is(err, queue.ErrClosed), ctx.Err() != nil:
		return &apiError{unavailable, "The server is stopping."}
	}
	h.opts.Logger.ErrorContext(ctx, "oneq: an SQS request failed", "action", req.action, "request", req.id, "error", err)
	switch {
	case errors.Is(err, queue.ErrTooLarge):
		return &apiError{invalidValue, "The request is over a limit of the store. The server's log names it."}
	case errors.Is(err, queue.ErrInvalid):
		return &apiError{invalidValue, "The store refused the request. The server's log says why."}
	case errors.Is(err, queue.ErrNeedsMigration):
		return &apiError{unsupported, "The store lacks the tables for this request. Run oneq migrate."}
	case errors.Is(err, errors.ErrUnsupported):
		return &apiError{unsupported, "The store's driver cannot do this. The server's log says why."}
	}
	return &apiError{internalFailure, "The store failed. The server's log says why."}
}
