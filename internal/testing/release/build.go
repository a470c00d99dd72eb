package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// last is the commit of the latest release. Its source comes from git's history.
const last = "f583c41"

// Available returns an error unless the last release can be built from the working directory.
func Available(ctx context.Context) error {
	if _, err := command(ctx, ".", "git", "cat-file", "-e", last+"^{commit}"); err != nil {
		return fmt.Errorf("it needs a checkout with the commit %s in its history", last)
	}
	return nil
}

// Build builds a command of the last release, such as "./cmd/oneq", and returns its path.
// The program stays in the user's cache for later calls, since its source never changes.
func Build(ctx context.Context, pkg string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir, name := filepath.Join(cache, "oneq", "release-"+last), filepath.Base(pkg)
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	program := filepath.Join(dir, name)
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(dir, "source-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	if err := extract(ctx, source); err != nil {
		return "", err
	}
	// Rename it afterwards, so that no other process runs half a program.
	built := filepath.Join(source, "built")
	if _, err := command(ctx, source, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", built, pkg); err != nil {
		return "", err
	}
	return program, os.Rename(built, program)
}

// extract writes the last release's source into an empty directory.
func extract(ctx context.Context, dir string) error {
	top, err := command(ctx, ".", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	archive := filepath.Join(dir, "release.tar")
	if _, err := command(ctx, top, "git", "archive", "--output", archive, last); err != nil {
		return err
	}
	_, err = command(ctx, dir, "tar", "-xf", archive)
	return err
}

func command(ctx context.Context, dir string, args ...string) (output string, err error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
