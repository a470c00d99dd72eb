package sdktest

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"
	_ "github.com/oneq-go/queue/drivers/memory"
	_ "github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/cli"
	"github.com/oneq-go/queue/internal/testing/child"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/sqsapi"
)

// asCommand makes the test binary run as the oneq command.
const asCommand = "ONEQ_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Run(cli.Process{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}))
	}
	// No client, here or in a child process, may find the developer's own account or look for one.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range (texts{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": keyID, "AWS_SECRET_ACCESS_KEY": secret, "AWS_DEFAULT_REGION": region,
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}) {
		_ = os.Setenv(name, value)
	}
	goleak.VerifyTestMain(testserver.Main(m))
}

// server is a handler on a store, on a loopback port.
type server struct {
	store   *queue.Client
	handler *sqsapi.Handler
	url     string
}

func serve(t *testing.T, store *queue.Client) server {
	h := sqsapi.New(store, sqsapi.Options{Keys: texts{keyID: secret}, Account: "123456789012", Region: region})
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	t.Cleanup(h.Close)
	return server{store, h, s.URL}
}

// everywhere runs a test in both protocols, each time on a new store of each kind.
func everywhere(t *testing.T, test func(*testing.T, caller, server)) {
	t.Parallel()
	for storeName, url := range map[string]func(*testing.T) string{
		"memory":   func(*testing.T) string { return "memory:" },
		"sqlite":   func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "queues.db") },
		"postgres": func(t *testing.T) string { return testserver.PostgresURL(t) },
	} {
		for protocolName, connect := range protocols {
			t.Run(storeName+"/"+protocolName, func(t *testing.T) {
				t.Parallel()
				s := serve(t, storetest.Open(t, url(t)))
				test(t, caller{sdk: connect(t, s.url, keyID, secret), t: t}, s)
			})
		}
	}
}

var servingNote = regexp.MustCompile(`serving the SQS API at (http://127\.0\.0\.1:\d+)/`)

// serveInProcess starts oneq serve --sqs in another process, and returns its endpoint.
func serveInProcess(t *testing.T, storeURL string) (string, *child.Process) {
	cmd := exec.Command(storetest.Must(os.Executable())(t), "serve", "--listen", "127.0.0.1:0", "--sqs", "127.0.0.1:0")
	cmd.Env = append(os.Environ(), asCommand+"=1", "ONEQ_URL="+storeURL, "ONEQ_SQS_KEYS=other:key,"+keyID+":"+secret)
	process, output := start(t, cmd)
	storetest.Eventually(t, "the server starts", func() bool { return servingNote.MatchString(output()) })
	return servingNote.FindStringSubmatch(output())[1], process
}

// start runs a process until the test ends, and shows its output if the test has failed.
func start(t *testing.T, cmd *exec.Cmd) (_ *child.Process, output func() string) {
	log := storetest.Must(os.Create(filepath.Join(t.TempDir(), "output")))(t)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	process := storetest.Must(child.Start(cmd, syscall.SIGKILL))(t)
	output = func() string { return string(storetest.Must(os.ReadFile(log.Name()))(t)) }
	t.Cleanup(func() {
		storetest.OK(t, process.KillTree())
		if t.Failed() {
			t.Logf("%s printed:\n%s", cmd.Args[1:], output())
		}
	})
	return process, output
}

const (
	invalidValue     = "InvalidParameterValue"
	invalidName      = "InvalidAttributeName"
	invalidAttribute = "InvalidAttributeValue"
	service          = "AWS.SimpleQueueService."
	noQueue          = service + "NonExistentQueue"
)
