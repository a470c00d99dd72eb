package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// outcome runs a command, and returns what a script would see of it, and its standard error.
func outcome(t *testing.T, dir string, args ...string) (seen, notes string) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := oneq(t, dir, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%v: %s", cmd.ProcessState, &stdout), stderr.String()
}

func TestAReadOnlyCommandCreatesNothing(t *testing.T) {
	t.Parallel()
	missing, empty := t.TempDir(), t.TempDir()
	expect(t, oneq(t, empty, "create", "q"), 0, "ready")
	expect(t, oneq(t, empty, "drop", "q", "-y"), 0, "dropped")
	for _, line := range []string{
		"list", "metrics", "metrics q", "metrics q --watch", "peek q", "subscriptions", "read q", "purge q -y", "drop q -y",
		"redrive q", "unsubscribe t q", "publish t x", "consume q -- " + os.Args[0], "move q --to sqlite:" + filepath.Join(empty, "to.db"),
	} {
		args := append([]string{"--json"}, strings.Fields(line)...)
		got, notes := outcome(t, missing, args...)
		if want, _ := outcome(t, empty, args...); got != want || !strings.Contains(notes, `oneq.db" (the default, as neither --url nor $ONEQ_URL`) {
			t.Errorf("oneq %s gave %q and the notes %q; an empty store gives %q", line, got, notes, want)
		}
	}
	expect(t, oneq(t, missing, "doctor"), 0, "there is no store in")
	expect(t, oneq(t, missing, "list", "--url=badger:data"), 0, "there is no store in")
	expect(t, oneq(t, missing, "__complete", "read", "--url=sqlite:other.db", ""), 0, ":4")
	if files, err := os.ReadDir(missing); err != nil || len(files) > 0 {
		t.Fatal(files, err)
	}
}

func TestReadOnlyCommandsCreateNoTableOnAServer(t *testing.T) {
	t.Parallel()
	postgres, mysql := testserver.PostgresURL(t), testserver.MySQLURL(t)
	for _, url := range []string{postgres, "jeus+" + postgres, mysql, "jeus+" + mysql} {
		expect(t, oneq(t, t.TempDir(), "metrics", "--url", url), 0, "(from --url)")
		expect(t, oneq(t, t.TempDir(), "doctor", "--url", url), 0, "(from --url)")
	}
	for url, ours := range map[string]string{postgres: "NOT IN ('pg_catalog', 'information_schema')", mysql: "= DATABASE()"} {
		var tables int
		storetest.OK(t, testserver.DB(t, url).QueryRow("SELECT count(*) FROM information_schema.tables WHERE table_schema "+ours).Scan(&tables))
		if tables > 0 {
			t.Errorf("%.5s has %d tables", url, tables)
		}
	}
}

func TestFriendicasJobsAreFoundBeforeOneqHasTables(t *testing.T) {
	t.Parallel()
	dir, database := t.TempDir(), testserver.MySQLURL(t)
	url := "--url=" + withOptions(database, "friendica=true")
	expect(t, oneq(t, dir, url, "send", "Expire", "[1]"), 0, "sent")
	var ours string
	storetest.OK(t, testserver.DB(t, database).QueryRow(
		"SELECT GROUP_CONCAT(table_name) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'oneq%'").Scan(&ours))
	storetest.OK(t, testserver.Exec(t.Context(), database, "DROP TABLE "+ours))
	expect(t, oneq(t, dir, url, "metrics", "--json"), 0, `"queue_name":"Expire","queue_length":1`)
}

func TestAWatchFindsAStoreThatIsCreatedLater(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	watch := oneq(t, dir, "metrics", "--watch", "--interval=50ms", "--json")
	await := launch(t, watch)
	await("there is no store in")
	expect(t, oneq(t, dir, "send", "q", "x"), 0, "sent")
	await(`"queue_length":1`)
	storetest.OK(t, watch.Process.Kill())
	_ = watch.Wait()
}

func TestNeitherCompletionNorALocalStoreShowsAPassword(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const url = "nope://ada:hunter2@db/app"
	for _, args := range [][]string{
		{"__complete", url, ""},
		{"__complete", "read", "--url", url, "--bogus", ""},
		{"--url=" + url, "__completeNoDesc", "read", "--max", url, ""},
		{"send", "q", "x", "--url=sqlite:ada:pw/hunter2@db"},
		{"send", "q", "x", "--url=badger:ada:hunter2@db"},
		{"doctor", "--url=sqlite:ada:pw?hunter2=x@db"},
	} {
		if seen, notes := outcome(t, dir, args...); strings.Contains(seen+notes, "hunter2") {
			t.Errorf("oneq %q printed %q and %q", args, seen, notes)
		}
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Fatal(files, err)
	}
}
