package dashboard

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/oneq-go/queue"
)

// refusal is an error whose text is for the viewer.
type refusal struct {
	status int
	text   string
}

func (e *refusal) Error() string { return e.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// errLoading says that the first read of something has not ended yet.
var errLoading = refuse(http.StatusAccepted, "The store has not answered yet. This page will fill in when it does.")

// errNoAnswer replaces errLoading once the read has taken long, or if other reads are failing.
var errNoAnswer = refuse(http.StatusServiceUnavailable, "The store is not answering.")

// explain returns the status and the text to show for an error. The text of a store's failure
// may name hosts and users, so that goes only to the log.
func explain(err error) (status int, text string) {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status, r.text
	}
	switch {
	case errors.Is(err, queue.ErrInvalid):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, queue.ErrTooLarge):
		return http.StatusRequestEntityTooLarge, err.Error()
	case errors.Is(err, queue.ErrNoQueue), errors.Is(err, queue.ErrNoMessage):
		return http.StatusNotFound, err.Error()
	case errors.Is(err, queue.ErrNeedsMigration):
		return http.StatusConflict, "This needs tables that the store lacks, and that the dashboard's role may not add. Run oneq migrate."
	case errors.Is(err, errors.ErrUnsupported):
		return http.StatusNotImplemented, err.Error()
	}
	return http.StatusServiceUnavailable, "The store failed or did not answer. The server's log has the cause."
}

// isOutage reports whether an error is a failure of the store, and not its answer.
func isOutage(err error) bool {
	if err == nil {
		return false
	}
	status, _ := explain(err)
	return status == http.StatusServiceUnavailable
}

// fail shows an error as the whole page.
func (r *request) fail(err error) {
	status, text := explain(err)
	page := struct {
		*frame
		Text, Back string
		Loading    bool
	}{frame: &r.frame, Text: text, Back: "./", Loading: errors.Is(err, errLoading)}
	r.frame.Title, r.frame.Stale, r.frame.Refresh, r.frame.Queue = http.StatusText(status), false, "", nil
	switch {
	case (page.Loading || errors.Is(err, errNoAnswer)) && r.r.Method == http.MethodPost:
		status, page.Loading = http.StatusServiceUnavailable, false
		r.frame.Title, page.Text = "The store is unavailable", "The store has not answered, and nothing was changed."
	case page.Loading:
		r.frame.Title, r.frame.Refresh = "Loading", refreshAll
	case isOutage(err) && r.r.Method == http.MethodPost:
		r.frame.Title, page.Text = "The store is unavailable", text+" The change may or may not have been made."
	case isOutage(err):
		r.frame.Title, r.frame.Refresh, page.Text = "The store is unavailable", refreshAll, text+" This page will try again by itself."
	}
	if r.queue != nil {
		page.Back = r.queueLink(r.queue.Name())
	}
	r.render(status, "error", page)
}
