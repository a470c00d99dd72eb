//go:build install

package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	modules "golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const version = "v0.0.1"

const program = `package main

import (
	"context"
	"fmt"
	"log"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	ctx := context.Background()
	c := must(queue.Open(ctx, "sqlite:program.db"))
	defer c.Close()
	q := must(c.Create(ctx, "jobs"))
	must(q.Send(ctx, queue.Outgoing{Body: []byte("from the program")}))
	fmt.Printf("%s", must(q.Read(ctx, queue.ReadOptions{}))[0].Body)
}
`

// TestInstall uses the last commit as a stranger would. Its dependencies come
// from the local module cache, and all that it writes goes to a cache of its own.
func TestInstall(t *testing.T) {
	run(t, root, nil, "go", "mod", "download")
	downloads := "file://" + filepath.ToSlash(strings.TrimSpace(run(t, root, nil, "go", "env", "GOMODCACHE"))) + "/cache/download"
	repo := filepath.Join(t.TempDir(), "queue")
	run(t, root, nil, "git", "clone", "--quiet", ".", repo)
	run(t, repo, nil, "git", "tag", "--force", version)

	t.Run("from a module zip", func(t *testing.T) {
		proxy := t.TempDir()
		publish(t, repo, filepath.Join(proxy, module, "@v"))
		use(t, "GOPROXY=file://"+filepath.ToSlash(proxy)+","+downloads)
	})
	t.Run("from a git URL", func(t *testing.T) {
		use(t, "GOPROXY="+downloads, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+filepath.ToSlash(repo)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	})
}

// publish lays out one version as a module proxy does.
func publish(t *testing.T, repo, dir string) {
	ok(t, os.MkdirAll(dir, 0o755))
	mod, err := os.ReadFile(filepath.Join(repo, "go.mod"))
	ok(t, err)
	for name, text := range map[string]string{"list": version, version + ".info": `{"Version":"` + version + `"}`, version + ".mod": string(mod)} {
		ok(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	f, err := os.Create(filepath.Join(dir, version+".zip"))
	ok(t, err)
	ok(t, zip.CreateFromDir(f, modules.Version{Path: module, Version: version}, repo))
	ok(t, f.Close())
}

func use(t *testing.T, env ...string) {
	dir := t.TempDir()
	env = append(env, "GOMODCACHE="+t.TempDir(), "GOBIN="+dir, "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOWORK=off", "CGO_ENABLED=0", "ONEQ_URL=")
	ok(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(program), 0o644))
	run(t, dir, env, "go", "mod", "init", "example.com/program")
	run(t, dir, env, "go", "get", module+"@"+version, module+"/drivers/jeus/sqlite@"+version)
	if got := run(t, dir, env, "go", "run", "."); got != "from the program" {
		t.Errorf("the program printed %q", got)
	}
	run(t, dir, env, "go", "install", module+"/cmd/oneq@"+version)
	oneq := filepath.Join(dir, "oneq")
	run(t, dir, env, oneq, "send", "jobs", "from the command")
	if got := run(t, dir, env, oneq, "read", "jobs"); !strings.Contains(got, "from the command") {
		t.Errorf("oneq read printed %q", got)
	}
	if got := run(t, dir, env, oneq, "--version"); !strings.Contains(got, version) {
		t.Errorf("oneq --version printed %q", got)
	}
}

func TestItBuildsEverywhereWithoutCgo(t *testing.T) {
	for _, target := range [][2]string{{"linux", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}} {
		run(t, root, []string{"CGO_ENABLED=0", "GOOS=" + target[0], "GOARCH=" + target[1]},
			"go", "build", "-trimpath", "./cmd/...", "./conformance", "./queueotel", "./examples/...")
	}
}
