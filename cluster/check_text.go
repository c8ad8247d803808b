package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"example.com/bootsmith/internal/base/strictyaml"
)

const namedFileFix = "Give the path of a file, relative to cluster.yaml."

// loadText fills in Content from File, and reports whether there is content to check.
func (c *checker) loadText(here strictyaml.Path, text *Text) bool {
	switch {
	case c.document.Refused(here.At("content")) || c.document.Refused(here.At("file")):
		return false
	case (text.Content == "") == (text.File == ""):
		c.fail(here, here.String()+" needs one of content and file", "Give the text as content, or name a file beside cluster.yaml.")
		return false
	case text.File == "":
		return true
	case c.tooMuchText:
		return false
	}
	content, ok := c.readNamedFile(here.At("file"), text.File, namedFileFix)
	text.Content = content
	return ok
}

// readNamedFile reads a file that cluster.yaml names. All entries that name it share one copy.
func (c *checker) readNamedFile(here strictyaml.Path, name, fix string) (string, bool) {
	path := c.pathOf(name)
	if text, read := c.namedFiles[path]; read {
		return text, true
	}
	var data []byte
	_, err := fileSize(path)
	if err == nil {
		data, err = readFile(path)
	}
	if err != nil {
		// Show the name as written. Joining paths turned a URL's // into /, which would stop its credentials from being hidden.
		if mayContainCredentials(name) {
			path = name
		}
		c.fail(here, fmt.Sprintf("cannot read %s: %v", quote(path), withoutPath(err)), fix)
		return "", false
	}
	c.namedFiles[path] = string(data)
	return c.namedFiles[path], true
}

func (c *checker) pathOf(name string) string {
	path := filepath.FromSlash(name)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.file), path)
}

// fileSize returns a file's size. It fails for a file that is too large or is not a regular file.
func fileSize(path string) (int64, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular(): // opening a pipe would wait for ever
		return 0, errors.New("not a regular file")
	case info.Size() > strictyaml.MaxFileBytes:
		return 0, errTooLarge
	default:
		return info.Size(), nil
	}
}
