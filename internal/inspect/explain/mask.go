package explain

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const masked = "(masked)"

var (
	// What follows a word that suggests a secret, to the end of the line.
	namedSecret = regexp.MustCompile(`(?im)((?:passw(?:or)?d|passphrase|pass\b|pwd|secret|token|credential|bearer|psk|auth(?:orization)?\b|(?:\b|_|api|access)key\b)[\w-]*["']?(?:[ \t]*[:=][ \t]*|[ \t]+))\S.*$`)
	// The same as a YAML item with a name and a value.
	namedItem  = regexp.MustCompile(`(?im)(name: .*(?:passw|secret|token|credential|key).*\n\s*value: ).*$`)
	urlLogin   = regexp.MustCompile(`(://)[^\s/]+@`)
	urlQuery   = regexp.MustCompile(`(://[^\s?]+\?)[^\s"']+`)
	longWord   = regexp.MustCompile(`[A-Za-z0-9+_-]{24,}={0,2}`)
	randomPart = regexp.MustCompile(`[A-Za-z0-9+]{12,}`)
	// A recovery key is all letters, so nothing else takes it for random.
	recoveryKey = regexp.MustCompile(`[b-v]{8}(-[b-v]{8}){7}`)
	digest      = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// Mask hides what looks like a secret in text that is otherwise shown.
func Mask(text string) string {
	text = recoveryKey.ReplaceAllString(text, masked)
	text = namedItem.ReplaceAllString(text, "$1"+masked)
	for _, pattern := range []*regexp.Regexp{namedSecret, urlQuery} {
		text = pattern.ReplaceAllString(text, "${1}"+masked)
	}
	return longWord.ReplaceAllStringFunc(urlLogin.ReplaceAllString(text, "${1}"+masked+"@"), func(word string) string {
		switch {
		case digest.MatchString(word):
			return word[:8] + "..."
		case slices.ContainsFunc(randomPart.FindAllString(word, -1), func(part string) bool { return strings.ContainsAny(part, "0123456789") }):
			return masked
		}
		return word
	})
}

// Printable replaces unprintable characters with spaces, so that a user's text cannot control the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
