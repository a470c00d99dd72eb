package dashboard

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/oneq-go/queue"
)

// route is a page or a change. Its name is the last part of the path, and all else is in the
// query. So relative links work from every page, and no proxy meets an encoded slash.
type route struct {
	// needs, unless it is empty, is the action to authorise on the queue that the request names.
	needs Action
	serve func(*request) error
}

var pageRoutes = map[string]route{
	"":          {"", (*request).queuesPage},
	"schedules": {"", (*request).schedulesPage},
	"topics":    {"", (*request).topicsPage},
	"create":    {"", (*request).createPage},
	"counts":    {View, (*request).countsPage},
	"settings":  {View, (*request).settingsPage},
	"messages":  {ViewMessages, (*request).messagesPage},
	"message":   {ViewMessages, (*request).messagePage},
	"body":      {ViewMessages, (*request).downloadBody},
	"failures":  {ViewMessages, (*request).failuresPage},
	"groups":    {ViewMessages, (*request).groupsPage},
	"confirm":   {ViewMessages, (*request).confirmPage},
	"send":      {Send, (*request).sendPage},
	"purge":     {Purge, (*request).purgePage},
	"drop":      {Drop, (*request).dropPage},
}

// changeRoutes take POST. The two that serve several queues or actions authorise them themselves.
var changeRoutes = map[string]route{
	"create":   {"", (*request).create},
	"apply":    {ViewMessages, (*request).apply},
	"send":     {Send, (*request).send},
	"pause":    {Pause, (*request).pause},
	"resume":   {Pause, (*request).resume},
	"settings": {Configure, (*request).configure},
	"purge":    {Purge, (*request).purge},
	"drop":     {Drop, (*request).drop},
}

const (
	maxQueryBytes = 8 << 10
	maxFormBytes  = 64 << 10
	// maxJobBytes fits maxScan IDs from packIDs, however far apart they are.
	maxJobBytes = 256 << 10
	// maxSendBytes fits a body of 1 MiB, each byte of which a form may encode as three.
	maxSendBytes = 4 << 20
)

// request is one HTTP request, and what is known about it so far.
type request struct {
	*Handler
	w    http.ResponseWriter
	r    *http.Request
	form url.Values
	// queue is set once a route that needs an action is authorised.
	queue *queue.Queue
	// names are those of all queues, sorted, whether the viewer may see them or not.
	names []string
	frame frame
}

// ServeHTTP serves a page, an asset or a change.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSecurityHeaders(w.Header())
	if err := h.admit(r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	if full, err := url.ParseRequestURI(r.RequestURI); err == nil && r.URL.Path == "" && !strings.HasSuffix(full.Path, "/") {
		// StripPrefix took the whole path. Relative links need the slash.
		redirect(w, "./"+url.PathEscape(path.Base(full.Path))+"/")
		return
	}
	_, name := path.Split(r.URL.Path)
	if serveAsset(w, r, name) {
		return
	}
	req := &request{Handler: h, w: w, r: r, frame: frame{Label: h.opts.Label, ReadOnly: h.opts.ReadOnly}}
	if err := req.dispatch(name); err != nil {
		req.fail(err)
	}
}

func (r *request) dispatch(name string) error {
	routes := pageRoutes
	switch r.r.Method {
	case http.MethodGet, http.MethodHead:
	case http.MethodPost:
		if r.opts.ReadOnly {
			return errReadOnly
		}
		routes = changeRoutes
	default:
		r.w.Header().Set("Allow", "GET, HEAD, POST")
		return refuse(http.StatusMethodNotAllowed, "The dashboard takes only GET and POST.")
	}
	route, found := routes[name]
	if !found {
		return refuse(http.StatusNotFound, "There is no such page.")
	}
	if err := r.parseForm(name); err != nil {
		return err
	}
	if route.needs != "" {
		if err := r.openQueue(route.needs); err != nil {
			return err
		}
	}
	return route.serve(r)
}

func (r *request) parseForm(route string) error {
	if len(r.r.URL.RawQuery) > maxQueryBytes {
		return refuse(http.StatusRequestURITooLong, "The address is over the limit of 8 KiB.")
	}
	limit := int64(maxFormBytes)
	switch route {
	case "send":
		limit = maxSendBytes
	case "apply":
		limit = maxJobBytes
	}
	r.r.Body = http.MaxBytesReader(r.w, r.r.Body, limit)
	err := r.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "The form is over the limit of %s.", byteSize(int(limit)))
	} else if err != nil {
		return refuse(http.StatusBadRequest, "The request is malformed: %v.", err)
	}
	r.form = r.r.Form
	return nil
}

// openQueue authorises an action on the queue that the request names.
func (r *request) openQueue(action Action) error {
	name := r.form.Get("queue")
	if err := r.require(action, name); err != nil {
		return err
	}
	if err := r.listQueues(); err != nil {
		return err
	}
	// Only the listed spelling was authorised. A store may also answer to others, as in another case.
	if !r.exists(name) {
		return refuse(http.StatusNotFound, "There is no queue %.100q.", name)
	}
	r.queue = r.client.Queue(name)
	return nil
}

func (r *request) listQueues() (err error) {
	r.names, err = use(r, r.reads.names.get(r.r.Context(), struct{}{}))
	return err
}

func (r *request) exists(name string) bool {
	_, found := slices.BinarySearch(r.names, name)
	return found
}

// redirect leaves the location relative. http.Redirect would resolve it against a path from
// which a proxy may have removed the prefix.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

// link returns the relative URL of a route, given the names and values of its parameters in turn.
func link(route string, pairs ...string) string { return linkWith(route, nil, pairs...) }

// linkWith is link with some parameters to start from. An empty value leaves its parameter out.
func linkWith(route string, base url.Values, pairs ...string) string {
	query := url.Values{}
	for name, values := range base {
		if len(values) > 0 && values[0] != "" {
			query[name] = values
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		if query.Set(pair[0], pair[1]); pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return strings.TrimSuffix("./"+route+"?"+query.Encode(), "?")
}
