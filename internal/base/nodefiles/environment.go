package nodefiles

import (
	"regexp"
	"strings"
)

// An Environment is a file for systemd's EnvironmentFile=.
type Environment struct{ strings.Builder }

var environmentEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")

// Set writes a variable, joining its values with spaces. cluster.Load allows no spaces within these values.
func (e *Environment) Set(name string, values ...string) {
	e.WriteString(name + `="` + environmentEscapes.Replace(strings.Join(values, " ")) + "\"\n")
}

// SetFlag writes a variable that is empty unless the flag is set.
func (e *Environment) SetFlag(name string, set bool) {
	if set {
		e.Set(name, "true")
	} else {
		e.Set(name)
	}
}

// Brackets are for IPv6 hosts. Anything else can be written with % escapes.
var plainURL = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9]*://[A-Za-z0-9%._~:/?@!$&*+,;=\[\]-]+$`)

// IsPlainURL reports whether text is a URL that can be one of a variable's values.
func IsPlainURL(text string) bool { return plainURL.MatchString(text) }
