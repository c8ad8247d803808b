package explain

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// A Change is one difference between two configs of a node.
type Change struct {
	// Subject is a file's path, a unit's name, or another part of the config.
	Subject string `json:"subject"`
	Summary string `json:"summary"`
	// Secret means that the content is withheld.
	Secret bool `json:"secret"`
	// Lines are the removed and added lines, masked, each after "- " or "+ ".
	Lines []string `json:"lines"`
}

func NewChange(subject, summary string) Change {
	return Change{Subject: Printable(subject), Summary: Printable(summary), Lines: []string{}}
}

// AddLine adds a line that holds no secret.
func (c *Change) AddLine(line string) { c.Lines = append(c.Lines, Printable(line)) }

// Compare lists the differences between two configs of a node.
func Compare(before, after unpack.Machine) (changes []Change) {
	for _, path := range sortedKeys(before.Files, after.Files) {
		// The inventory only repeats the other changes.
		if path != nodefiles.InventoryPath && before.File(path) != after.File(path) {
			changes = append(changes, CompareFile(before.File(path), after.File(path)))
		}
	}
	for _, unit := range sortedKeys(before.Units, after.Units) {
		if was, is := before.Units[unit], after.Units[unit]; was != is {
			changes = append(changes, NewChange(unit, cmp.Or(is, "left alone")+", was "+cmp.Or(was, "left alone")))
		}
	}
	for _, key := range sortedKeys(before.Other, after.Other) {
		if before.Other[key] != after.Other[key] {
			change := NewChange(key, "changed (not shown, as it may be secret)")
			change.Secret = true
			changes = append(changes, change)
		}
	}
	return changes
}

// CompareFile describes how a file changes, with its secrets masked. A file that does not exist is the zero File.
func CompareFile(before, after nodefiles.File) Change {
	change := NewChange(cmp.Or(after.Path, before.Path), "changed")
	change.Secret = isPrivate(before) || isPrivate(after)
	switch {
	case after.Path == "":
		change.Summary = "removed"
		return change
	case before.Path == "":
		change.Summary = "new"
	case before.Mode != after.Mode:
		change.Summary = fmt.Sprintf("mode %04o, was %04o", uint32(after.Mode), uint32(before.Mode))
	}
	if change.Secret {
		change.Summary += " (secret, not shown)"
		return change
	}
	change.Lines = append(change.Lines, changedLines(displayText(before), displayText(after))...)
	if len(change.Lines) == 0 && before.Content != after.Content {
		change.Summary += " (only in what is masked)"
	}
	return change
}

func sortedKeys(a, b map[string]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))))))
}

var (
	timeLine     = regexp.MustCompile(`(?m)^(VALID_FROM|VALID_UNTIL|FOUND_UNTIL)="[1-9]\d*"$`)
	snapshotLine = regexp.MustCompile(`(?m)^SNAPSHOT_URL=.*`)
)

// displayText returns a file as diff shows it: with secrets masked, certificates summarized and timestamps as dates.
func displayText(file nodefiles.File) string {
	if certificate := kube.FirstCertificate(file.Content); certificate != nil {
		return fmt.Sprintf("%s\nuntil %s\n", describeCertificate(certificate), date(certificate.NotAfter))
	} else if file.Path != unpack.NodeEnv {
		return maskFile(file.Content)
	}
	text := timeLine.ReplaceAllStringFunc(file.Content, func(line string) string {
		name, value, _ := strings.Cut(line, "=")
		seconds, _ := strconv.ParseInt(strings.Trim(value, `"`), 10, 64) // it has only digits
		return name + "=" + date(time.Unix(seconds, 0))
	})
	text = snapshotLine.ReplaceAllString(text, `SNAPSHOT_URL="`+masked+`"`)
	// A line for each download.
	return maskFile(urlEnd.ReplaceAllString(text, "$1\n  "))
}

// maskFile is Mask for whole files, of which a plan shows the same ones for node after node.
var maskFile = cache.Memoize(Mask)

var urlEnd = regexp.MustCompile(`(://\S+) `)

func changedLines(before, after string) (lines []string) {
	for line := range strings.Lines(string(diff.Diff("", []byte(before), "", []byte(after)))) {
		if header := line == "--- \n" || line == "+++ \n"; !header && (line[0] == '+' || line[0] == '-') {
			lines = append(lines, line[:1]+" "+Printable(strings.TrimSuffix(line[1:], "\n")))
		}
	}
	return lines
}

// Text formats changes for people, with at most this many lines of each.
func Text(changes []Change, maxLines int) string {
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintf(&text, "  %s: %s\n", change.Subject, change.Summary)
		for _, line := range words.First(maxLines, change.Lines) {
			fmt.Fprintf(&text, "    %s\n", line)
		}
	}
	return text.String()
}
