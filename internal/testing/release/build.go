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

// Last is the commit of the latest release. Its source comes from git's history.
const Last = "f583c41"

// Available returns an error unless the last release can be built from the working directory.
func Available(ctx context.Context) error {
	if _, err := Command(ctx, ".", nil, "git", "cat-file", "-e", Last+"^{commit}"); err != nil {
		return fmt.Errorf("it needs a checkout with the commit %s in its history", Last)
	}
	return nil
}

// Build builds a command of the last release, such as "./cmd/oneq", and returns its path.
// The program stays in the user's cache for later calls, since its source never changes.
func Build(ctx context.Context, pkg string) (string, error) { return build(ctx, pkg, "") }

// build is Build for a caller that may have extracted the source already. If source is
// empty and the program is not in the cache, it extracts a copy of its own.
func build(ctx context.Context, pkg, source string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir, name := filepath.Join(cache, "oneq", "release-"+Last), filepath.Base(pkg)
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
	scratch, err := os.MkdirTemp(dir, "build-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if source == "" {
		source = scratch
		if err := Extract(ctx, source); err != nil {
			return "", err
		}
	}
	// Rename it afterwards, so that no other process runs half a program.
	built := filepath.Join(scratch, "built")
	if _, err := Command(ctx, source, nil, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", built, pkg); err != nil {
		return "", err
	}
	return program, os.Rename(built, program)
}

// Extract writes the last release's source into an empty directory.
func Extract(ctx context.Context, dir string) error {
	top, err := Command(ctx, ".", nil, "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	archive := filepath.Join(dir, "release.tar")
	if _, err := Command(ctx, top, nil, "git", "archive", "--output", archive, Last); err != nil {
		return err
	}
	_, err = Command(ctx, dir, nil, "tar", "-xf", archive)
	return err
}

// Command runs a program in dir with further environment variables, and returns its trimmed
// output. Its error has what the program wrote to standard error.
func Command(ctx context.Context, dir string, env []string, args ...string) (output string, err error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	if runtime.GOOS != "windows" {
		// An interrupt lets the program remove its scratch files.
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	}
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
