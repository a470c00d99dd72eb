//go:build clients

package sdktest

import (
	"context"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/sqsapi"
)

// python is Debian's, which sees Debian's packages.
const python = "/usr/bin/python3"

func newEndpoint(t *testing.T) string {
	endpoint, _ := serveInProcess(t, "sqlite:"+filepath.Join(t.TempDir(), "queues.db"))
	return endpoint
}

func command(t *testing.T, endpoint string, argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = "testdata"
	cmd.Env = append(os.Environ(), "SQS_ENDPOINT="+endpoint, "PYTHONDONTWRITEBYTECODE=1", "PATH=/usr/bin:"+os.Getenv("PATH"), "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
	return cmd
}

func prints(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
		t.Fatalf("%.60q: error %v, want %q in:\n%s", cmd.Args, err, want, out)
	}
}

func TestClientBoto3(t *testing.T) {
	t.Parallel()
	prints(t, command(t, newEndpoint(t), python, "boto3_check.py"), "all passed")
}

func TestClientCelery(t *testing.T) {
	t.Parallel()
	endpoint := newEndpoint(t)
	prints(t, command(t, endpoint, python, "-c", "import tasks\nfor n in range(10): tasks.square.delay(n)\nprint('sent')"), "sent")
	_, output := start(t, command(t, endpoint, python, "-m", "celery", "-A", "tasks", "worker", "--concurrency=2", "--loglevel=INFO"))
	storetest.Eventually(t, "each task succeeds, one of them after a retry", func() bool { return strings.Count(output(), "succeeded in") == 10 })
	if !strings.Contains(output(), "retry: Retry in") || !strings.Contains(output(), ": 81\n") {
		t.Error("a retry or a result is missing")
	}
	q := caller{sdk: jsonSDK(t, endpoint, keyID, secret), t: t, url: "test-celery"}
	storetest.Eventually(t, "the worker deletes its messages", func() bool {
		counts := q.attributes()
		return counts["ApproximateNumberOfMessages"] == "0" && counts["ApproximateNumberOfMessagesNotVisible"] == "0"
	})
}

func TestClientSQSConsumer(t *testing.T) {
	t.Parallel()
	prints(t, command(t, newEndpoint(t), "node", "consumer_check.mjs"), "all passed")
}

func TestClientSnippetsInTheGuide(t *testing.T) {
	t.Parallel()
	const shownEndpoint = "http://127.0.0.1:9324"
	guide := string(storetest.Must(os.ReadFile("../../docs/guide/other-languages.md"))(t))
	for heading, interpreter := range map[string][]string{
		"Python": {python, "-c"}, "Node": {"node", "--input-type=module", "-e"}, "The AWS CLI": {"sh", "-ec"},
	} {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			snippet := regexp.MustCompile("(?s)\n## " + heading + "\n.*?```\\w+\n(.*?)```").FindStringSubmatch(guide)
			if snippet == nil || !strings.Contains(snippet[1], shownEndpoint) {
				t.Fatal("the guide has no snippet that names the endpoint")
			}
			// The snippets have made-up keys, as for a server that has none.
			endpoint := serveUnsigned(t)
			prints(t, command(t, endpoint, append(interpreter, strings.ReplaceAll(snippet[1], shownEndpoint, endpoint))...), "hello")
		})
	}
}

func serveUnsigned(t *testing.T) string {
	h := sqsapi.New(storetest.Open(t, "memory:"), sqsapi.Options{})
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	t.Cleanup(h.Close)
	return s.URL
}
