package importer

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// These stand for no value in any column. They are in the form that normalizeTitle gives.
	noValueWords = []string{
		"na", "none", "unknown", "unset", "unassigned", "undefined",
		"tbd", "tba", "tbc", "todo", "fixme", "changeme", "notset", "notassigned", "notapplicable", "notavailable", "notyet",
		"tobedetermined", "tobedefined", "tobeassigned", "tobeconfirmed",
	}
	// These could be a host's name.
	emptyWords = []string{"null", "nil", "nan", "empty", "blank", "missing", "pending"}
	// These could also be a label, but not an address, a disk or an architecture.
	automaticWords = []string{"auto", "automatic", "dynamic", "slaac", "static", "default", "any", "no", "reserved", "same"}

	spreadsheetError = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?])$`)
	// As in 10.0.0.x, xx:xx:xx:xx:xx:xx, 0.0.0.0 or 00:00:00:00:00:00.
	maskedAddress = regexp.MustCompile(`(?i)^([0-9.]*[x?*][0-9.x?*]*(/\d+)?|([0-9a-f?x]{2}[:-])+(xx|\?\?)|[0.:-]+)$`)
	// As in "DHCP" or "via DHCP (reserved)", but not dhcp-12.example.com.
	byDHCP = regexp.MustCompile(`(?i)^([a-z ]+ )?\(?dhcp(v?[46])?([ /(),][a-z ()]*)?$`)
)

func isPlaceholder(column, cell string) bool {
	if len(cell) > maxTitleBytes {
		return false
	}
	if !strings.ContainsFunc(cell, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) ||
		spreadsheetError.MatchString(cell) || strings.HasPrefix(cell, "<") && strings.HasSuffix(cell, ">") {
		return true
	}
	word := ""
	if !strings.ContainsFunc(cell, func(r rune) bool { return unicode.IsDigit(r) || r == '=' }) {
		word = normalizeTitle(strings.Trim(cell, "()"))
	}
	switch {
	case slices.Contains(noValueWords, word), column != "name" && slices.Contains(emptyWords, word):
		return true
	case column == "name" || column == "role" || column == "labels" || column == "taints":
		return false
	}
	isArch := column == "arch" // x64 and x86 look like masked numbers
	return slices.Contains(automaticWords, word) || byDHCP.MatchString(cell) || !isArch && maskedAddress.MatchString(cell)
}
