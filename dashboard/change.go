package dashboard

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

// changeTimeout leaves time to purge or drop a very large queue.
const changeTimeout = 10 * time.Minute

// change makes a change to a queue, and logs it with the details that do returns. The change
// goes on if the viewer leaves, because the outcome of a cancelled one is unknown.
func (r *request) change(what, name string, do func(context.Context) ([]slog.Attr, error)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.r.Context()), changeTimeout)
	defer cancel()
	details, err := do(ctx)
	r.reads.changed(name)

	attrs := []slog.Attr{slog.String("action", what), slog.String("queue", cut(name, 255)), slog.String("remote", r.r.RemoteAddr)}
	if r.opts.User != nil {
		attrs = append(attrs, slog.String("user", r.opts.User(r.r)))
	}
	if attrs = append(attrs, details...); err != nil {
		r.opts.Logger.LogAttrs(ctx, slog.LevelWarn, "oneq: a change from the dashboard failed", append(attrs, slog.Any("error", err))...)
	} else {
		r.opts.Logger.LogAttrs(ctx, slog.LevelInfo, "oneq: a change from the dashboard", attrs...)
	}
	return err
}

// finish redirects to a page that reports a change, unless the change failed.
func (r *request) finish(err error, location string) error {
	if err == nil {
		redirect(r.w, location)
	}
	return err
}

// formPage is a page with a form, and the values that the form shows.
type formPage struct {
	*frame
	Form url.Values
}

// showForm renders a form, with the error that its values caused, if any.
func (r *request) showForm(name string, data screen, err error) error {
	status := http.StatusOK
	if err != nil {
		if status, r.frame.Problem = explain(err); isOutage(err) {
			r.frame.Problem += " The change may or may not have been made."
		}
	}
	r.render(status, name, data)
	return nil
}

func (r *request) pause() error  { return r.setPaused("pause", r.queue.Pause) }
func (r *request) resume() error { return r.setPaused("resume", r.queue.Resume) }

func (r *request) setPaused(what string, do func(context.Context) error) error {
	err := r.change(what, r.queue.Name(), func(ctx context.Context) ([]slog.Attr, error) { return nil, do(ctx) })
	return r.finish(err, r.queueLink(r.queue.Name(), "done", what))
}

func (r *request) createPage() error {
	if err := r.require(Create, ""); err != nil {
		return err
	}
	return r.createForm(nil)
}

func (r *request) createForm(err error) error {
	r.frame.Title, r.frame.Section = "New queue", "queues"
	return r.showForm("create", formPage{&r.frame, r.r.PostForm}, err)
}

func (r *request) create() error {
	name := strings.TrimSpace(r.form.Get("queue"))
	if err := r.require(Create, name); err != nil {
		return err
	}
	err := r.change("create", name, func(ctx context.Context) ([]slog.Attr, error) {
		_, err := r.client.Create(ctx, name)
		return nil, err
	})
	if err != nil {
		return r.createForm(err)
	}
	r.reads.createdOrDropped(name)
	if !r.may(View, name) {
		return r.finish(nil, link("", "done", "create"))
	}
	return r.finish(nil, r.queueLink(name, "done", "create"))
}

func (r *request) purgePage() error { return r.destroyForm(Purge, nil) }
func (r *request) dropPage() error  { return r.destroyForm(Drop, nil) }

func (r *request) destroyForm(action Action, err error) error {
	r.header("Confirm", "settings", search{})
	return r.showForm("destroy", struct {
		*frame
		Action Action
	}{&r.frame, action}, err)
}

var errUnconfirmed = refuse(http.StatusBadRequest, "That is not the queue's name. Nothing was changed.")

func (r *request) purge() error {
	name := r.queue.Name()
	if r.form.Get("confirm") != name {
		return r.destroyForm(Purge, errUnconfirmed)
	}
	var n int64
	err := r.change("purge", name, func(ctx context.Context) (_ []slog.Attr, err error) {
		n, err = r.queue.Purge(ctx)
		return []slog.Attr{slog.Int64("changed", n)}, err
	})
	return r.finish(err, r.queueLink(name, "done", "purge", "n", itoa(n)))
}

func (r *request) drop() error {
	name := r.queue.Name()
	if r.form.Get("confirm") != name {
		return r.destroyForm(Drop, errUnconfirmed)
	}
	err := r.change("drop", name, func(ctx context.Context) ([]slog.Attr, error) { return nil, r.client.Drop(ctx, name) })
	r.reads.createdOrDropped(name)
	return r.finish(err, link("", "done", "drop"))
}

func (r *request) sendPage() error { return r.sendForm(nil) }

func (r *request) sendForm(err error) error {
	r.header("Send", "send", search{})
	return r.showForm("send", struct {
		formPage
		Priorities []queue.Priority
	}{formPage{&r.frame, r.r.PostForm}, []queue.Priority{queue.Critical, queue.High, queue.Normal, queue.Low, queue.Lowest}}, err)
}

func (r *request) send() error {
	msg, err := parseOutgoing(r.form)
	if err != nil {
		return r.sendForm(err)
	}
	var sent queue.Sent
	err = r.change("send", r.queue.Name(), func(ctx context.Context) ([]slog.Attr, error) {
		all, err := r.queue.SendKeyed(ctx, msg)
		if err != nil {
			return nil, err
		}
		sent = all[0]
		return []slog.Attr{slog.Int64("id", sent.ID), slog.Bool("duplicate", sent.Duplicate)}, nil
	})
	if err != nil {
		return r.sendForm(err)
	}
	done := "send"
	if sent.Duplicate {
		done = "duplicate"
	}
	return r.finish(nil, r.queueLink(r.queue.Name(), "done", done, "n", itoa(sent.ID)))
}

func parseOutgoing(form url.Values) (msg queue.Outgoing, err error) {
	// A browser sends each line break of a text area as CR LF.
	msg = queue.Outgoing{Body: []byte(strings.ReplaceAll(form.Get("body"), "\r\n", "\n")), Key: form.Get("key"), Group: form.Get("group"), Headers: map[string]string{}}
	for line := range strings.Lines(form.Get("headers")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		name, value, found := strings.Cut(line, ":")
		if _, repeated := msg.Headers[strings.TrimSpace(name)]; !found || repeated {
			return msg, refuse(http.StatusBadRequest, "Write each header once, as name: value, and not as %.40q.", line)
		}
		msg.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	if text := form.Get("priority"); text != "" {
		if err := msg.Priority.UnmarshalText([]byte(text)); err != nil {
			return msg, refuse(http.StatusBadRequest, "There is no priority %.40q.", text)
		}
	}
	if msg.Delay, err = parseDuration("The delay", form.Get("delay")); err != nil {
		return msg, err
	}
	msg.TTL, err = parseDuration("The time to live", form.Get("ttl"))
	return msg, err
}
