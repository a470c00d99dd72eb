package dashboard

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

const pageLength = 50

// messageRow is what a list keeps of a message.
type messageRow struct {
	ID                    int64
	State                 queue.State
	ReadCount             int
	EnqueuedAt, VisibleAt time.Time
	Preview, Error, Group string
	Dead                  bool
}

func rowOf(m *queue.Message) messageRow {
	row := messageRow{
		ID: m.ID, State: m.State, ReadCount: m.ReadCount, EnqueuedAt: m.EnqueuedAt, VisibleAt: m.VisibleAt,
		Preview: preview(m.Body), Error: cut(m.LastError, previewLength), Group: m.Group, Dead: m.Failure != nil,
	}
	if row.Dead {
		row.ReadCount = m.Failure.Attempts
	}
	return row
}

type messageList struct {
	position
	Rows []messageRow
}

func (s *reads) loadMessages(ctx context.Context, key search, _ messageList) (list messageList, err error) {
	q, most := s.client.Queue(key.Queue), pageLength
	through := int64(math.MaxInt64)
	if key.Newest {
		if _, through, err = idRange(ctx, q, key.State == queue.Archived); err != nil {
			return list, err
		}
		// IDs have gaps, so look through a wider range, and keep the last of what it holds.
		most = 20 * pageLength
		key.After = max(0, through-int64(most))
	}
	list.position, err = key.scan(ctx, q, most, through, func(m *queue.Message) { list.Rows = append(list.Rows, rowOf(m)) })
	list.Rows = list.Rows[max(0, len(list.Rows)-pageLength):]
	return list, err
}

func (r *request) messagesPage() error {
	s, err := r.search()
	if err != nil {
		return err
	}
	r.header("Messages", "messages", s)
	res := r.reads.pages.get(r.r.Context(), s)
	page := struct {
		*frame
		messageList
		Search search
		ReadAt time.Time
		Verbs  []verb
	}{frame: &r.frame, Search: s, ReadAt: res.At}
	if page.messageList, err = use(r, res); errors.Is(err, queue.ErrInvalid) {
		// Keep the form, so that the selector can be corrected.
		r.frame.Problem = err.Error()
		r.render(http.StatusBadRequest, "messages", page)
		return nil
	} else if err != nil {
		return err
	}
	// A list that moved could not be selected from. An empty one may fill in, if looking is cheap.
	if len(page.Rows) == 0 && page.Done && page.Scanned <= pageLength {
		r.frame.Refresh = refreshAll
	}
	dead := r.frame.Queue.Source != ""
	for _, row := range page.Rows {
		dead = dead || row.Dead
	}
	page.Verbs = r.verbsFor(s.Queue, s.State, dead)
	return r.show("messages", page)
}

func (r *request) message() (queue.Message, error) {
	id, err := parseCount("The ID", strings.TrimPrefix(strings.TrimSpace(r.form.Get("id")), "#"))
	if err != nil {
		return queue.Message{}, err
	}
	var m queue.Message
	if id > 0 {
		m, err = use(r, r.reads.messages.get(r.r.Context(), messageKey{r.queue.Name(), id}))
	}
	if id == 0 || errors.Is(err, queue.ErrNoMessage) {
		err = refuse(http.StatusNotFound, "Message %d is neither in the queue nor in its archive. It may have been handled, or have become a dead letter with a new ID.", id)
	}
	return m, err
}

func (r *request) messagePage() error {
	m, err := r.message()
	if err != nil {
		return err
	}
	part, err := parseCount("part", r.form.Get("part"))
	if err != nil {
		return err
	}
	r.header(fmt.Sprint("Message ", m.ID), "message", search{})
	return r.show("message", struct {
		*frame
		Message queue.Message
		Body    shownBody
		Verbs   []verb
		// ShowOrigin says that the viewer may see the queue that a dead letter came from.
		ShowOrigin bool
	}{
		&r.frame, m, showBody(m.Body, part), r.verbsFor(r.queue.Name(), m.State, m.Failure != nil || r.frame.Queue.Source != ""),
		m.Failure != nil && r.may(View, m.Failure.Queue),
	})
}

// downloadBody sends a body as a file that no browser renders.
func (r *request) downloadBody() error {
	m, err := r.message()
	if err != nil {
		return err
	}
	r.w.Header().Set("Content-Type", "application/octet-stream")
	r.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="message-%d.bin"`, m.ID))
	_, _ = r.w.Write(m.Body) // It fails only if the viewer has left.
	return nil
}
