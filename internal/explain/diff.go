package explain

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/unpack"
)

// A Change is how a node's config differs from its last.
type Change struct {
	Lines []string
	// Provision means that a running machine differs from the new config, and not only in how it would boot.
	Provision bool
}

// Compare decodes the difference between two configs of a node.
func Compare(before, after unpack.Machine) (c Change) {
	for _, file := range keys(before.Files, after.Files) {
		old, had := before.Files[file]
		text, has := after.Files[file]
		if had == has && old == text && before.Modes[file] == after.Modes[file] {
			continue
		}
		c.Provision = c.Provision || lasting(before, file) != lasting(after, file)
		heading := printable(file)
		switch {
		case !has:
			c.Lines = append(c.Lines, heading+": removed")
			continue
		case !had:
			heading += ": new"
		case before.Modes[file] != after.Modes[file]:
			heading += fmt.Sprintf(": mode %04o, was %04o", uint32(after.Modes[file]), uint32(before.Modes[file]))
		default:
			heading += ": changed"
		}
		if had && isPrivate(before, file) || isPrivate(after, file) {
			c.Lines = append(c.Lines, heading+" (secret, not shown)")
		} else if lines := changedLines(shown(before, file), shown(after, file)); len(lines) == 0 && old != text {
			c.Lines = append(c.Lines, heading+" (only in what is masked)")
		} else {
			c.Lines = append(append(c.Lines, heading), lines...)
		}
	}
	for _, unit := range keys(before.Units, after.Units) {
		if was, is := before.Units[unit], after.Units[unit]; was != is {
			c.Lines, c.Provision = append(c.Lines, fmt.Sprintf("%s: %s, was %s", printable(unit), cmp.Or(is, "left alone"), cmp.Or(was, "left alone"))), true
		}
	}
	for _, key := range keys(before.Other, after.Other) {
		if before.Other[key] != after.Other[key] {
			c.Lines, c.Provision = append(c.Lines, printable(key)+": changed (not shown, as it may be secret)"), true
		}
	}
	return c
}

func keys(a, b map[string]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))))))
}

var timeSetting = regexp.MustCompile(`(?m)^(VALID_FROM|VALID_UNTIL|FOUND_UNTIL)="[1-9]\d*"$`)

// shown is a file as people would read it.
func shown(m unpack.Machine, file string) string {
	text := m.Files[file]
	if certificate := m.Certificate(file); certificate != nil {
		return fmt.Sprintf("%s\nuntil %s\n", identity(certificate), date(certificate.NotAfter))
	} else if file != unpack.NodeEnv {
		return mask(text)
	}
	text = timeSetting.ReplaceAllStringFunc(text, func(line string) string {
		name, _, _ := strings.Cut(line, "=")
		return name + "=" + date(m.Time(name))
	})
	if url := m.Setting("SNAPSHOT_URL"); url != "" {
		text = strings.Replace(text, url, masked, 1)
	}
	// A line for each download.
	return mask(urlEnd.ReplaceAllString(text, "$1\n  "))
}

var urlEnd = regexp.MustCompile(`(://\S+) `)

func changedLines(before, after string) (lines []string) {
	for line := range strings.Lines(string(diff.Diff("", []byte(before), "", []byte(after)))) {
		if header := line == "--- \n" || line == "+++ \n"; !header && (line[0] == '+' || line[0] == '-') {
			lines = append(lines, "  "+line[:1]+" "+printable(strings.TrimSuffix(line[1:], "\n")))
		}
	}
	return lines
}

var (
	// What only a first boot uses, or a running node learns from its cluster.
	bootSetting = regexp.MustCompile(`(?m)^(VALID_\w+|FOUND\w+|SNAPSHOT_\w+|ETCD_MEMBERS|API_ENDPOINTS|API_TARGETS="@live).*\n`)
	bootYAML    = regexp.MustCompile(`--initial-cluster-token=.*|\n  certSANs:(\n +- .*)+`)
	bootFiles   = []string{"restore.sh", "etcd-restore.yaml", "revocations.yaml"}
)

// lasting is the part of a file that still matters once the machine runs.
func lasting(m unpack.Machine, file string) string {
	text, held := m.Files[file]
	name, isOwn := strings.CutPrefix(file, "/etc/bootsmith/")
	switch certificate := m.Certificate(file); {
	case !held, isOwn && slices.Contains(bootFiles, name):
		return ""
	case strings.HasPrefix(file, kube.PKIDir) && certificate != nil && !certificate.IsCA:
		text = identity(certificate)
	case strings.HasPrefix(file, kube.PKIDir) && strings.HasSuffix(file, ".key") && m.Files[strings.TrimSuffix(file, ".key")+".crt"] != "":
		text = "" // its certificate tells
	case file == unpack.NodeEnv:
		text = bootSetting.ReplaceAllString(text, "")
	case isOwn:
		text = bootYAML.ReplaceAllString(text, "")
	}
	return fmt.Sprint(m.Modes[file], text)
}
