package testserver

import (
	"errors"
	"fmt"
	neturl "net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// RunScript pipes a script into psql or mysql, on the database of a URL. The client stops at the
// first statement that fails, and the error has its output.
func RunScript(tb testing.TB, kind Kind, url, script string) error {
	tb.Helper()
	address, err := neturl.Parse(url)
	if err != nil {
		return errors.New("testserver: the URL is not valid")
	}
	name, args := "psql", []string{"--no-psqlrc", "--set=ON_ERROR_STOP=1", url}
	if kind == MySQL {
		name, args = "mysql", []string{"--no-defaults", "--host=" + address.Hostname(), "--port=" + address.Port(),
			"--user=" + address.User.Username(), strings.TrimPrefix(address.Path, "/")}
	}
	cmd := exec.CommandContext(tb.Context(), clientPath(kind, name), args...)
	password, _ := address.User.Password()
	cmd.Env, cmd.Stdin = append(os.Environ(), "MYSQL_PWD="+password), strings.NewReader(script)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}

// clientPath prefers the client that is installed beside the server to one on PATH.
func clientPath(kind Kind, name string) string {
	candidates, _ := candidatesFor(kind, "")
	for _, p := range candidates {
		if server := p.path(); server != "" {
			if path := filepath.Join(filepath.Dir(server), name); exists(path) {
				return path
			}
			break
		}
	}
	return name
}
