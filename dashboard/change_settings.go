package dashboard

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

// shownPrefix marks the hidden fields that hold the settings as the form first showed them.
const shownPrefix = "shown_"

func (r *request) settingsPage() error {
	res := r.reads.settings.get(r.r.Context(), r.queue.Name())
	s, err := use(r, res)
	if err != nil {
		return err
	}
	form := url.Values{}
	for name, value := range settingsText(s) {
		form.Set(name, value)
		form.Set(shownPrefix+name, value)
	}
	return r.settingsForm(form, nil)
}

func (r *request) settingsForm(form url.Values, err error) error {
	r.header("Settings", "settings", search{})
	return r.showForm("settings", struct {
		formPage
		Metadata map[string]string
	}{formPage{&r.frame, form}, r.reads.metadata.get(r.r.Context(), r.queue.Name()).Value}, err)
}

func settingsText(s queue.Settings) map[string]string {
	text := map[string]string{"ttl": durationText(s.TTL), "archive_for": durationText(s.ArchiveFor), "rate": "", "group_concurrency": ""}
	if s.Rate.Count > 0 {
		text["rate"] = strconv.Itoa(s.Rate.Count) + "/" + durationText(s.Rate.Per)
	}
	if s.GroupConcurrency > 0 {
		text["group_concurrency"] = strconv.Itoa(s.GroupConcurrency)
	}
	return text
}

func parseSettings(form url.Values, prefix string) (queue.Settings, error) {
	ttl, ttlErr := parseDuration("The time to live", form.Get(prefix+"ttl"))
	archiveFor, archiveErr := parseDuration("The time to keep the archive", form.Get(prefix+"archive_for"))
	rate, rateErr := parseRate(form.Get(prefix + "rate"))
	concurrency, concurrencyErr := parseCount("The group concurrency", form.Get(prefix+"group_concurrency"))
	s := queue.Settings{TTL: ttl, ArchiveFor: archiveFor, Rate: rate, GroupConcurrency: int(min(concurrency, math.MaxInt32))}
	return s, cmp.Or(ttlErr, archiveErr, rateErr, concurrencyErr)
}

func parseRate(text string) (rate queue.Rate, err error) {
	if strings.TrimSpace(text) == "" {
		return rate, nil
	}
	count, per, _ := strings.Cut(text, "/")
	if rate.Count, err = strconv.Atoi(strings.TrimSpace(count)); err == nil {
		rate.Per, err = parseDuration("", per)
	}
	if err != nil || rate.Count <= 0 || rate.Per == 0 {
		return rate, refuse(http.StatusBadRequest, "The rate limit must be a number and a duration such as 100/1s, not %.40q.", text)
	}
	return rate, nil
}

// configure stores only the fields that the viewer edited, so that it undoes nobody else's change.
func (r *request) configure() error {
	want, err := parseSettings(r.form, "")
	shown, shownErr := parseSettings(r.form, shownPrefix)
	if err = cmp.Or(err, shownErr); err != nil {
		return r.settingsForm(r.form, err)
	}
	err = r.change("configure", r.queue.Name(), func(ctx context.Context) ([]slog.Attr, error) {
		var before, after queue.Settings
		err := r.queue.Configure(ctx, func(s *queue.Settings) {
			before = *s
			setIfEdited(&s.TTL, shown.TTL, want.TTL)
			setIfEdited(&s.ArchiveFor, shown.ArchiveFor, want.ArchiveFor)
			setIfEdited(&s.Rate, shown.Rate, want.Rate)
			setIfEdited(&s.GroupConcurrency, shown.GroupConcurrency, want.GroupConcurrency)
			after = *s
		})
		return []slog.Attr{slog.Any("before", settingsText(before)), slog.Any("after", settingsText(after))}, err
	})
	if err != nil {
		return r.settingsForm(r.form, err)
	}
	return r.finish(nil, link("settings", "queue", r.queue.Name(), "done", "configure"))
}

func setIfEdited[T time.Duration | queue.Rate | int](field *T, shown, want T) {
	if want != shown {
		*field = want
	}
}
