package urlopt

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// credentials matches USER:PASSWORD@ at the start of a path. The password may hold any character.
var credentials = regexp.MustCompile(`(?s)^[^/\\:?]*:.*@`)

// Path returns the file path of scheme:PATH or scheme:///PATH, which may be empty.
func (u *URL) Path() string {
	_, raw, _ := strings.Cut(u.base, ":")
	if rest, ok := strings.CutPrefix(raw, "//"); ok {
		if rest != "" && rest[0] != '/' {
			u.Failf("the URL names a host where a path belongs: write SCHEME:relative/path or SCHEME:///absolute/path")
			return ""
		}
		raw = rest
	}
	path, err := url.PathUnescape(raw)
	switch {
	case credentials.MatchString(strings.TrimLeft(raw, "/")+"?"+u.query) && !startsOnDisk(path):
		// Refuse it, or the password would appear in error messages and in a file's name.
		u.Failf("the URL has USER:PASSWORD@ where a path belongs: this store is local and takes neither. If that is a file's name, write ./ before it, or its : as %%3A")
	case err != nil:
		u.Failf("the URL's path has a %% that two hex digits do not follow: write %%25 for a percent sign")
	case strings.ContainsRune(path, 0):
		u.Failf("the URL's path has a NUL")
	default:
		return path
	}
	return ""
}

// startsOnDisk reports whether a path's first element is a Windows drive, or exists.
func startsOnDisk(path string) bool {
	relative := strings.TrimLeft(path, "/")
	if filepath.VolumeName(relative) != "" {
		return true
	}
	first, _, _ := strings.Cut(relative, "/")
	_, err := os.Lstat(path[:len(path)-len(relative)] + first)
	return err == nil
}
