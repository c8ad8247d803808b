package strictyaml

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

const (
	maxShownRunes    = 100
	maxSearchedBytes = 4096
)

// Nearest returns the name that a misspelt word most likely means, or "" if none is close.
func Nearest(word string, names []string) string {
	if len(word) > maxShownRunes {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, name := range names {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(name))
		if distance < bestDistance && distance < len(name) {
			best, bestDistance = name, distance
		}
	}
	if best != "" || len(word) < 3 {
		return best
	}
	// A word with a part added or left out, as in localEtcd for local.
	for _, name := range names {
		lower := strings.ToLower(name)
		if len(name) >= 3 && (strings.HasPrefix(word, lower) || strings.HasSuffix(word, lower) || strings.HasPrefix(lower, word)) {
			return name
		}
	}
	return ""
}

// Suggest returns a fix that offers the Nearest name, or "" if none is close.
func Suggest(word string, names []string) string {
	if meant := Nearest(word, names); meant != "" {
		return "Did you mean " + Quote(meant) + "?"
	}
	return ""
}

// Quote formats a user's text for a message: quoted, escaped, truncated, and with URL credentials hidden.
func Quote(text string) string {
	if end := strings.LastIndexByte(text, '@') + 1; end > 0 {
		// Hide credentials before truncating, which could cut off the @. Only the start of the text is ever shown.
		text = hideLoginInValue(text[:min(end-1, maxSearchedBytes)]+"@") + text[end:]
	}
	if start, _, hasQuery := strings.Cut(text, "?"); hasQuery && strings.Contains(start, "://") {
		text = start + "?..."
	}
	if utf8.RuneCountInString(text) > maxShownRunes {
		return fmt.Sprintf("%.*q...", maxShownRunes, text)
	}
	return strconv.Quote(text)
}

// Printable returns text unchanged if it is safe to show, and Quote(text) otherwise.
func Printable(text string) string {
	if quoted := Quote(text); quoted != `"`+text+`"` {
		return quoted
	}
	return text
}
