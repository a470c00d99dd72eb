package dashboard

import (
	"github.com/oneq-go/queue"
)

func (r *request) schedulesPage() error {
	r.frame.Title, r.frame.Section, r.frame.Refresh = "Schedules", "schedules", refreshAll
	all, err := use(r, r.reads.schedules.get(r.r.Context(), struct{}{}))
	if err != nil {
		return err
	}
	type row struct {
		queueSchedule
		Link, Preview string
	}
	page := struct {
		*frame
		Rows []row
	}{frame: &r.frame}
	for _, s := range all {
		if !r.may(View, s.Queue) {
			continue
		}
		one := row{queueSchedule: s, Link: r.queueLink(s.Queue)}
		if r.may(ViewMessages, s.Queue) {
			one.Preview = string(s.Message.Body)
		}
		page.Rows = append(page.Rows, one)
	}
	return r.show("schedules", page)
}

func (r *request) topicsPage() error {
	r.frame.Title, r.frame.Section, r.frame.Refresh = "Topics", "topics", refreshAll
	all, err := use(r, r.reads.subscriptions.get(r.r.Context(), struct{}{}))
	if err != nil {
		return err
	}
	type row struct {
		queue.Subscription
		Link string
	}
	page := struct {
		*frame
		Topics map[string][]row
	}{&r.frame, map[string][]row{}}
	for _, s := range all {
		if r.may(View, s.Queue) {
			page.Topics[s.Topic] = append(page.Topics[s.Topic], row{s, r.queueLink(s.Queue)})
		}
	}
	return r.show("topics", page)
}
