package strictyaml

import "regexp"

var (
	// A password that nobody has escaped may hold spaces, slashes and @ itself.
	loginInValue = regexp.MustCompile(`(?s)(://).*@`)
	// Proxies are also written with no scheme, as in user:password@host.
	loginInWord = regexp.MustCompile(`([^\s"/:@]*://)\S*@|[^\s"/:@]+:\S*@`)
)

// HideLogins removes the user and password from each URL in a message.
func HideLogins(message string) string { return loginInWord.ReplaceAllString(message, "$1...@") }

var (
	loginInURL = regexp.MustCompile(`://[^\s"/]*@`)
	// A redirect's target may have no scheme. The punctuation after a URL stays.
	queryInURL = regexp.MustCompile(`(/[^\s"?]*)\?[^\s"]*[^\s":;,]`)
)

// HideTokens removes the login and the query from each URL in a message, and leaves an image's digest.
func HideTokens(message string) string {
	return queryInURL.ReplaceAllString(loginInURL.ReplaceAllString(message, "://...@"), "$1?...")
}

// hideLoginInValue is like HideLogins, for a single value in which the password may contain spaces.
func hideLoginInValue(value string) string {
	return HideLogins(loginInValue.ReplaceAllString(value, "$1...@"))
}
