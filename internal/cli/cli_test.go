package cli

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/oneq-go/queue/driver"
)

func TestWrongUsageExitsWithTwoAndNamesTheCause(t *testing.T) {
	s := newStore(t)
	s.fill("q", "kept")
	for line, cause := range map[string]string{
		"sned q x":                                     "Did you mean this?",
		"help sned":                                    "unknown command",
		"send":                                         "too few arguments: oneq send QUEUE [BODY]",
		"send q a b":                                   "too many arguments",
		"send q x --bogus":                             "unknown flag: --bogus",
		"send q x --lines":                             "takes no BODY",
		"send q x --priority urgent":                   `priority "urgent" is none of`,
		"send q x --delay 5":                           "missing unit",
		"send q x --delay 90000h":                      "10 years",
		"send q x -H novalue":                          "KEY=VALUE",
		"send q x -H a=1 -H a=2":                       `header "a" is given twice`,
		"send q x -H oneq-a=1":                         "reserved",
		"send q --lines -H oneq-a=1":                   "reserved",
		"send Bad-Name x":                              "1 to 47 of a-z",
		"send Bad-Name --lines":                        "1 to 47 of a-z",
		"create Bad":                                   "1 to 47 of a-z",
		"read q --max 0":                               "--max must be more than zero",
		"read q --max 10001":                           "--max is at most 10000",
		"read q --visibility 0":                        "--visibility must be more than zero",
		"read q --wait -1s":                            "negative",
		"peek q --after -1":                            "negative",
		"delete q":                                     "too few arguments",
		"delete q r1garbled":                           "receipt 1 of 1",
		"set-visibility q soon r1x":                    `"soon" is not a duration`,
		"send q x --ttl -1s":                           "TTL -1s is negative",
		"send q x --key=":                              "--key is empty",
		"send q x --replace":                           "needs a key",
		"send q x --key k --replace --key-window 1h":   "both a window and Replace",
		"send q --lines --key k":                       "--lines takes no --key",
		"send q x --group " + strings.Repeat("g", 257): "over the limit of 256",
		"peek q --state stuck":                         `state "stuck" is none of`,
		"peek q --selector a=":                         "selector",
		"get q x":                                      `"x" is not a message ID`,
		"cancel q 1 0":                                 `"0" is not a message ID`,
		"reschedule q soon 1":                          `"soon" is not a duration`,
		"settings q --rate 100":                        "COUNT/PERIOD",
		"settings q --rate=-5/1s":                      "count -5 is negative",
		"settings q --rate 0/1s":                       "pause the queue",
		"settings q --group-concurrency 10001":         "from 0 to 10000",
		"prune q":                                      "older-than",
		"schedule q n nightly x":                       `cron line "nightly"`,
		"schedule q n @daily x --zone Mars":            `time zone "Mars" is unknown`,
		"schedule q a/b @daily x":                      "a schedule's name",
		"consume q --timeout -1s -- true":              "timeout -1s is negative",
		"migrate Bad":                                  "1 to 47 of a-z",
		"migrate --grant app":                          "no roles",
		"migrate --sql":                                "only a SQL store",
		"drop q":                                       "add --yes",
		"purge q":                                      "add --yes",
		"metrics --watch --listen :0":                  "none of the others",
		"metrics --listen 9464":                        "HOST:PORT",
		"metrics --watch --interval 0":                 "--interval must be more than zero",
		"metrics --interval 5s":                        "--interval needs --watch",
		"consume q cat":                                "then --",
		"consume q --":                                 "then --",
		"consume q --concurrency 0 -- x":               "--concurrency must be more than zero",
		"move q":                                       "--to URL",
		"move --to MEMORY:":                            "would lose every message",
		"move --to " + s.url:                           "the store that the queues are in",
		"move --to " + s.url + "?again":                "same store",
		"subscribe t q --selector a=":                  "selector",
		"publish Bad x":                                "1 to 47 of a-z",
		"bench --size 9000000":                         "--size is at most",
		"list --url=":                                  "--url is empty",
		"list --url nonsense":                          "must start with a scheme",
		"list --url redis://x":                         "unknown URL scheme",
	} {
		s.pipe(strings.NewReader("x"), strings.Fields(line)...).exits(exitUsage).prints().notes(cause)
	}
	s.wantBodies("q", "kept")
}

func TestAMissingQueueExitsWithOne(t *testing.T) {
	s := newStore(t)
	for _, line := range []string{"read q", "read q --wait 1ms", "peek q", "metrics q", "metrics q --watch", "purge q -y", "drop q -y", "redrive q", "move q --to " + newStore(t).url} {
		s.start(strings.Fields(line)...).exits(exitFailed).prints().notes("no such queue")
	}
}

func TestTheFlagNamesTheStoreBeforeTheEnvironment(t *testing.T) {
	byEnv, byFlag := newStore(t), newStore(t)
	t.Setenv(urlVariable, byEnv.url)
	start(t, nil, "send", "q", "env").exits(exitDone)
	byFlag.run("send", "q", "flag")
	byEnv.wantBodies("q", "env")
	byFlag.wantBodies("q", "flag")
}

func TestNoOutputShowsAPassword(t *testing.T) {
	s := newStore(t)
	for _, url := range []string{
		"nope://ada:hunter2@db/app",
		"nope://ada:a\"b c@/?hunter2@db:x/app",
		"nope://ada:hunter2" + strings.Repeat("long", 30) + "@db/app",
		"nope://db/app?user=ada&password=hunter2",
		"ada:hunter2@tcp(db)/app",
		"ada://hunter2@tcp(db)/app",
		"nope://ada:x://ada:hunter2@db/app",
		"nope://db:1/app?password=a@b&hunter2=c",
		"host=db password = 'a hunter2'",
		"Server=db;Pwd=hunter2;",
	} {
		t.Setenv(urlVariable, url)
		for _, line := range []string{
			"--help", "move --help", "list", "list --bogus", "URL", "help URL", "list -url=URL", "list --ulr=URL", "list --json=URL", "list URL", "completion URL",
			"list --url URL", "STORE move --to URL", "STORE move --to OTHER URL", "STORE read URL", "STORE create URL", "STORE delete q URL",
			"STORE read q --wait URL", "STORE set-visibility q URL r", "STORE send q x --priority URL", "STORE consume q -- URL", "STORE metrics --listen URL",
		} {
			args := strings.Fields(line)
			for i := range args {
				args[i] = strings.NewReplacer("URL", url, "STORE", "--url="+s.url, "OTHER", newStore(t).url).Replace(args[i])
			}
			c := start(t, nil, args...)
			<-c.status
			if text := c.stdout.String() + c.stderr.String(); text == "" || strings.Contains(text, "hunter") {
				t.Errorf("oneq %q printed %q", args, text)
			}
		}
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for _, cmd := range (&app{}).rootCommand().Commands() {
		if help := start(t, nil, cmd.Name(), "--help").exits(exitDone).stdout.String(); !strings.Contains(help, "Examples:") {
			t.Errorf("%s has no example", cmd.Name())
		}
	}
	start(t, nil, "--version").exits(exitDone).await("oneq version ")
	start(t, nil).exits(exitDone).await("Exit status")
}

func TestTheShellCompletesQueueNames(t *testing.T) {
	s := newStore(t)
	s.run("create", "emails")
	s.run("create", "jobs")
	start(t, nil, "__complete", "read", "--url", s.url, "e").exits(exitDone).prints("emails", ":4")
	start(t, nil, "__complete", "send", "--url", s.url, "emails", "").exits(exitDone).prints(":4")
	start(t, nil, "completion", "bash").exits(exitDone).await("__start_oneq")
}

func TestAChangeIsNotReportedIfTheStoreCannotClose(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a")
	receipt := s.receipts(1)[0]
	failOn(s, func(closeRequest) error { return errors.New("1 message was not written") })
	for _, line := range []string{"send q x", "send q --lines", "publish t x", "delete q " + receipt, "purge q -y", "create r", "drop r -y"} {
		s.pipe(strings.NewReader("x"), strings.Fields(line)...).exits(exitFailed).prints().notes("1 message was not written")
	}
}

func TestASecondSignalDoesNotWaitForAStoreThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		hang := make(chan struct{})
		defer close(hang)
		failOn(s, func(driver.SendRequest) error {
			<-hang
			return io.ErrClosedPipe
		})
		c := s.start("send", "q", "x")
		synctest.Wait()
		c.interrupt().interrupt().exits(exitFailed).notes("may or may not have been stored")
	})
}
