package explain

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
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

func newChange(subject, summary string) Change {
	return Change{Subject: printable(subject), Summary: summary, Lines: []string{}}
}

// compare returns the differences between two configs of a node. reprovision is true if any of them affects a
// running machine, and not only a first boot.
func compare(before, after unpack.Machine) (changes []Change, reprovision bool) {
	for _, file := range sortedKeys(before.Files, after.Files) {
		old, had := before.Files[file]
		// The inventory only repeats the other changes.
		if text, has := after.Files[file]; file != nodefiles.InventoryPath && (had != has || old != text || before.Modes[file] != after.Modes[file]) {
			changes = append(changes, CompareFile(before, after, file))
			reprovision = reprovision || runtimeContent(before, file) != runtimeContent(after, file)
		}
	}
	for _, unit := range sortedKeys(before.Units, after.Units) {
		if was, is := before.Units[unit], after.Units[unit]; was != is {
			changes, reprovision = append(changes, newChange(unit, cmp.Or(is, "left alone")+", was "+cmp.Or(was, "left alone"))), true
		}
	}
	for _, key := range sortedKeys(before.Other, after.Other) {
		if before.Other[key] != after.Other[key] {
			change := newChange(key, "changed (not shown, as it may be secret)")
			change.Secret = true
			changes, reprovision = append(changes, change), true
		}
	}
	return changes, reprovision
}

// CompareFile describes how a file differs between two machines, with its secrets masked.
func CompareFile(before, after unpack.Machine, file string) Change {
	old, had := before.Files[file]
	text, has := after.Files[file]
	change := newChange(file, "changed")
	change.Secret = had && isPrivate(before, file) || has && isPrivate(after, file)
	switch {
	case !has:
		change.Summary = "removed"
		return change
	case !had:
		change.Summary = "new"
	case before.Modes[file] != after.Modes[file]:
		change.Summary = fmt.Sprintf("mode %04o, was %04o", uint32(after.Modes[file]), uint32(before.Modes[file]))
	}
	if change.Secret {
		change.Summary += " (secret, not shown)"
		return change
	}
	change.Lines = append(change.Lines, changedLines(displayText(before, file), displayText(after, file))...)
	if len(change.Lines) == 0 && old != text {
		change.Summary += " (only in what is masked)"
	}
	return change
}

func sortedKeys(a, b map[string]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))))))
}

var timeSetting = regexp.MustCompile(`(?m)^(VALID_FROM|VALID_UNTIL|FOUND_UNTIL)="[1-9]\d*"$`)

// displayText returns a file as diff shows it: with secrets masked, certificates summarized and timestamps as dates.
func displayText(m unpack.Machine, file string) string {
	text := m.Files[file]
	if certificate := m.Certificate(file); certificate != nil {
		return fmt.Sprintf("%s\nuntil %s\n", describeCertificate(certificate), date(certificate.NotAfter))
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
			lines = append(lines, line[:1]+" "+printable(strings.TrimSuffix(line[1:], "\n")))
		}
	}
	return lines
}

var (
	// These match what only a first boot uses, or what a running node learns from its cluster.
	bootSetting = regexp.MustCompile(`(?m)^(ADDONS|HELM|VALID_\w+|FOUND\w+|SNAPSHOT_\w+|ETCD_MEMBERS|API_ENDPOINTS|API_TARGETS="@live).*\n`)
	bootYAML    = regexp.MustCompile(`--initial-cluster-token=.*|\n  certSANs:(\n +- .*)+`)
	bootFiles   = []string{"charts.sh", "founders.sh", "restore.sh", "etcd-restore.yaml", "revocations.yaml"}
)

// runtimeContent returns the part of a file that affects a running machine. A change to that part must be applied to the machine.
func runtimeContent(m unpack.Machine, file string) string {
	text, held := m.Files[file]
	name, isOwn := strings.CutPrefix(file, "/etc/bootsmith/")
	switch certificate := m.Certificate(file); {
	case !held, isOwn && slices.Contains(bootFiles, name), isAppliedOnce(file):
		return ""
	case file == kubeadmConfig:
		text = bootYAML.ReplaceAllString(splitKubeadm(text).node, "")
	case strings.HasPrefix(file, kube.PKIDir) && certificate != nil && !certificate.IsCA:
		text = describeCertificate(certificate)
	case strings.HasPrefix(file, kube.PKIDir) && strings.HasSuffix(file, ".key") && m.Files[strings.TrimSuffix(file, ".key")+".crt"] != "":
		text = "" // a change that matters shows in the key's certificate
	case file == unpack.NodeEnv:
		text = bootSetting.ReplaceAllString(text, "")
	case isOwn:
		text = bootYAML.ReplaceAllString(text, "")
	}
	return fmt.Sprint(m.Modes[file], text)
}
