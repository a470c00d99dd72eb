package dashboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

// stepLength is the most messages that one request changes.
const stepLength = 500

// job is a verb applied to some IDs, or to all that match a search. The browser asks for one step
// after another and carries the job's state in a form. So closing the page stops the job, and any
// copy of the dashboard behind a load balancer can take the next step.
type job struct {
	Verb verb
	// IDs is empty for a job on all that match.
	IDs    []int64
	Search search
	// First and Through are the lowest and highest IDs at the time of confirmation. Later messages
	// are left alone, or a redriven message that fails again could keep the job going for ever.
	First, Through int64
	// Only, unless it is empty, holds the matches that the confirmation counted. Others that have
	// come to match since then are left alone.
	Only []int64
	// Token tells the job from others in a jobMemory.
	Token string
	// Created is when the queue was created and Asked when the confirmation was shown, in microseconds.
	Created, Asked   int64
	Changed, Skipped int64
	delay            time.Duration
}

func (r *request) job() (j job, err error) {
	var found bool
	if j.Verb, found = verbNamed(r.form.Get("verb")); !found {
		return j, refuse(http.StatusBadRequest, "There is no action %.40q.", r.form.Get("verb"))
	}
	if err := r.require(j.Verb.needs, r.queue.Name()); err != nil {
		return j, err
	}
	if j.Search, err = r.search(); err != nil {
		return j, err
	}
	j.Token = strings.Clone(cut(r.form.Get("job"), 64))
	for name, field := range map[string]*int64{
		"first": &j.First, "through": &j.Through, "created": &j.Created, "asked": &j.Asked, "changed": &j.Changed, "skipped": &j.Skipped,
	} {
		if *field, err = parseCount(name, r.form.Get(name)); err != nil {
			return j, err
		}
	}
	if r.form.Has("all") {
		if (j.Search.State == queue.Archived) != (j.Verb.needs == Resend) {
			return j, refuse(http.StatusBadRequest, "Resend is the one action for archived messages, and is for no others.")
		}
		j.Only, err = unpackIDs(r.form.Get("only"))
		return j, err
	}
	if n := len(r.form["id"]); n == 0 || n > stepLength {
		return j, refuse(http.StatusBadRequest, "Select from 1 to %d messages, or all that match.", stepLength)
	}
	for _, text := range r.form["id"] {
		id, err := parseCount("An ID", text)
		if err != nil {
			return j, err
		}
		j.IDs = append(j.IDs, id)
	}
	j.IDs = slices.Compact(slices.Sorted(slices.Values(j.IDs)))
	return j, nil
}

// Fields returns the hidden fields of the form that takes the job's next step.
func (j job) Fields() url.Values {
	fields := j.Search.Params()
	fields.Set("verb", j.Verb.Name)
	fields.Set("job", j.Token)
	fields.Set("created", itoa(j.Created))
	fields.Set("asked", itoa(j.Asked))
	if len(j.Only) > 0 {
		fields.Set("only", packIDs(j.Only))
	}
	for _, id := range j.IDs {
		fields.Add("id", itoa(id))
	}
	if j.IDs == nil {
		for name, n := range map[string]int64{"all": 1, "first": j.First, "through": j.Through, "after": j.Search.After, "changed": j.Changed, "skipped": j.Skipped} {
			fields.Set(name, itoa(n))
		}
	}
	if j.delay > 0 {
		fields.Set("delay", durationText(j.delay))
	}
	return fields
}

// Percent is how much of its range of IDs the job has passed.
func (j job) Percent() int {
	return int(100 * min(1, float64(max(0, j.Search.After-j.First+1))/float64(max(1, j.Through-j.First+1))))
}

// extent is what a job on all that match would reach.
type extent struct {
	position
	first, last int64
	matches     []int64
}

func (s *reads) loadExtent(ctx context.Context, key search, _ extent) (e extent, err error) {
	q := s.client.Queue(key.Queue)
	if e.first, e.last, err = idRange(ctx, q, key.State == queue.Archived); err == nil {
		e.position, err = key.scan(ctx, q, maxScan, e.last, func(m *queue.Message) { e.matches = append(e.matches, m.ID) })
	}
	return e, err
}

func (r *request) confirmPage() error {
	j, err := r.job()
	if err != nil {
		return err
	}
	return r.confirmForm(j, nil)
}

func (r *request) confirmForm(j job, problem error) error {
	j.Search.After, j.Search.Newest, j.Changed, j.Skipped = 0, false, 0, 0
	j.Token, j.Only = rand.Text(), nil
	if err := r.noteQueue(&j); err != nil {
		return err
	}
	r.header("Confirm", "confirm", search{})
	page := struct {
		*frame
		job
		Matches int64
		// Exact says that Matches is all of them, and not those among the first Scanned.
		Exact   bool
		Scanned int64
	}{frame: &r.frame, job: j, Matches: int64(len(j.IDs)), Exact: true}
	if j.IDs == nil {
		e, err := use(r, r.reads.extents.get(r.r.Context(), j.Search))
		if err != nil {
			return err
		}
		page.First, page.Through, page.Matches, page.Exact, page.Scanned = e.first, e.last, int64(len(e.matches)), e.Done, e.Scanned
		if e.Done {
			if page.Only = e.matches; len(e.matches) == 0 {
				page.Through = 0
			}
		}
	}
	return r.showForm("confirm", page, problem)
}

// apply takes one step of a job, and shows how far the job is.
func (r *request) apply() error {
	j, err := r.job()
	if err != nil {
		return err
	}
	if j.delay, err = parseDuration("The delay", r.form.Get("delay")); err != nil {
		return r.confirmForm(j, err)
	}
	done, err := r.jobs.advance(&j, func() (bool, error) { return r.step(&j) })
	if errors.Is(err, errNewQueue) {
		return err
	}
	if done {
		return r.finish(nil, linkWith("messages", j.Search.Params(), "done", j.Verb.Name, "n", itoa(j.Changed), "skipped", itoa(j.Skipped)))
	}
	r.header(j.Verb.Label, "confirm", search{})
	return r.showForm("progress", struct {
		*frame
		job
	}{&r.frame, j}, err)
}

func (r *request) step(j *job) (done bool, err error) {
	err = r.change(j.Verb.Name, r.queue.Name(), func(ctx context.Context) ([]slog.Attr, error) {
		targets, pos, err := r.targets(ctx, *j)
		var n int64
		if err == nil && len(targets) > 0 {
			if err = r.checkQueue(ctx, *j); err == nil {
				n, err = j.Verb.apply(r, ctx, targets, j.delay)
			}
		}
		if j.Changed += n; err == nil {
			j.Skipped += int64(len(targets)) - n
			j.Search.After, done = pos.Next, pos.Done
		}
		return []slog.Attr{slog.Int64("changed", n), slog.Any("ids", idsOf(targets))}, err
	})
	return done, err
}

// targets returns the messages of a job's next step.
func (r *request) targets(ctx context.Context, j job) (targets []target, pos position, err error) {
	if j.IDs == nil {
		pos, err = j.Search.scan(ctx, r.queue, stepLength, j.Through, func(m *queue.Message) {
			if _, counted := slices.BinarySearch(j.Only, m.ID); counted || len(j.Only) == 0 {
				targets = append(targets, targetOf(m))
			}
		})
		return targets, pos, err
	}
	for _, id := range j.IDs {
		t := target{id: id}
		if j.Verb.needs == Redrive {
			m, err := r.queue.Get(ctx, id)
			if err != nil && !errors.Is(err, queue.ErrNoMessage) {
				return nil, pos, err
			}
			t = cmp.Or(targetOf(&m), t)
		}
		targets = append(targets, t)
	}
	return targets, position{Done: true}, nil
}
