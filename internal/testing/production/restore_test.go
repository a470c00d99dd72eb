package production

import (
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestAMySQLStoreThatLostATableDoesNotLookEmptyToACommandThatOnlyLooks(t *testing.T) {
	t.Parallel()
	url := testserver.MySQLURL(t)
	storetest.Must(storetest.Open(t, url).Create(t.Context(), "jobs"))(t)
	storetest.OK(t, testserver.Exec(t.Context(), url, "DROP TABLE oneq_archive"))
	c := storetest.Must(queue.Open(opening.ExistingOnly(t.Context()), url))(t)
	defer c.Close()
	if queues := storetest.Must(c.List(t.Context()))(t); len(queues) != 1 {
		t.Errorf("List gave %v, want the queue jobs", queues)
	}
}
