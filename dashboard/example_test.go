package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/dashboard"
	"github.com/oneq-go/queue/drivers/memory"
)

func Example() {
	c := queue.New(memory.New())
	defer c.Close()

	d := dashboard.New(c, dashboard.Options{
		Hosts: []string{"admin.example.com"},
		// Everybody may see the counts, and only operators may see messages or change anything.
		// This trusts a header, which suits a server that only your login proxy can reach.
		Authorize: func(r *http.Request, action dashboard.Action, _ string) bool {
			return action == dashboard.View || r.Header.Get("X-Role") == "operator"
		},
	})
	defer d.Close()
	mux := http.NewServeMux()
	mux.Handle("/admin/queues/", d)

	for _, page := range []string{"topics", "create"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "https://admin.example.com/admin/queues/"+page, nil))
		fmt.Println(page, w.Code)
	}
	// Output:
	// topics 200
	// create 403
}
