// Package assets reads the scripts and units of the top-level templates directory as nodes get them.
package assets

import (
	"regexp"

	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/templates"
)

// Comments are stripped because they would not fit in EC2's user data.
var comments = regexp.MustCompile(`(?m)^ *#( .*)?\n`)

// Stripping the comments for each node would take longer than the rest of its config.
var stripped cache.Cache[string]

// Read returns an embedded file without its comments.
func Read(name string) string {
	text, err := stripped.Get(name, func() (string, error) {
		data, err := templates.FS.ReadFile(name)
		return comments.ReplaceAllString(string(data), ""), err
	})
	if err != nil {
		panic(err) // it is part of the program
	}
	return text
}
