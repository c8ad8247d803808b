// Package s3url reads URLs of the form s3://BUCKET/PATH.
package s3url

import (
	"errors"
	"path"
	"regexp"
	"strings"
)

const scheme = "s3://"

// Is reports whether text is meant as such a URL.
func Is(text string) bool { return strings.HasPrefix(strings.ToLower(text), scheme) }

// A Location is a bucket, and a path in it that may be "".
type Location struct{ Bucket, Path string }

var (
	bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	// These characters mean the same to every store and tool.
	plainPath = regexp.MustCompile(`^(/\w[\w.=-]*)*$`)
)

func Parse(text string) (Location, error) {
	if !Is(text) {
		return Location{}, errors.New("it does not start with " + scheme)
	}
	rest := strings.TrimRight(text[len(scheme):], "/")
	name, folder, _ := strings.Cut(rest, "/")
	if !bucketName.MatchString(name) {
		return Location{}, errors.New("a bucket's name has 3 to 63 lower-case letters, digits, dots and dashes")
	}
	if !plainPath.MatchString(rest[len(name):]) {
		return Location{}, errors.New("each part of its path must start with a letter or a digit, and have only those and . _ = -")
	}
	return Location{name, folder}, nil
}

func (l Location) String() string { return scheme + path.Join(l.Bucket, l.Path) }
