package component

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
)

// A Severity says what becomes of a node that gets a setting.
type Severity int

const (
	Fatal    Severity = iota // a component does not start, or the cluster does not form
	Mistaken                 // the setting does not do what was meant, but a cluster may be running with it
	Doubtful                 // it is probably not what was meant
)

type Finding struct {
	Severity Severity
	// Name is what overrules the finding, as COMPONENT:SETTING.
	Name         string
	At           strictyaml.Path
	Message, Fix string
	// Versioned is set if the finding comes from the table of this Kubernetes version.
	Versioned bool
}

// A Checker checks settings against one Kubernetes version. Its messages quote no free-form value, which may be secret.
type Checker struct {
	// Minor is the Kubernetes minor version.
	Minor  int
	Report func(Finding)
}

type subject struct {
	Checker
	name string
}

var quote = strictyaml.Quote

func (c Checker) table() *Table { return TableFor(c.Minor) }

func (s subject) report(severity Severity, setting string, at strictyaml.Path, message, fix string) {
	s.Report(Finding{Severity: severity, Name: s.name + ":" + setting, At: at, Message: message, Fix: fix})
}

func (s subject) reportFromTable(severity Severity, setting string, at strictyaml.Path, message, fix string) {
	if s.Minor > NewestMinor {
		severity, fix = Doubtful, fmt.Sprintf("%s This bootsmith knows the settings of Kubernetes only up to 1.%d.", fix, NewestMinor)
	}
	s.Report(Finding{Severity: severity, Name: s.name + ":" + setting, At: at, Message: message, Fix: fix, Versioned: true})
}

// versioned names the component with its version, as in "kubelet 1.36".
func (s subject) versioned() string {
	if s.name == Etcd {
		return "etcd " + s.table().Etcd[:strings.LastIndex(s.table().Etcd, ".")]
	}
	return fmt.Sprintf("%s 1.%d", s.name, min(s.Minor, NewestMinor))
}

// requireListed reports a name that this version's table does not list, and returns whether it is listed.
func (s subject) requireListed(severity Severity, what, name string, at strictyaml.Path, list func(*Table) []string) bool {
	known := list(s.table())
	if slices.Contains(known, name) {
		return true
	}
	fix := s.otherVersionFix(func(t *Table) bool { return slices.Contains(list(t), name) })
	if meant := strictyaml.Nearest(name, known); meant != "" && fix == "" {
		fix = fmt.Sprintf("Did you mean %q? If not, remove it.", meant)
	}
	s.reportFromTable(severity, name, at, fmt.Sprintf("%s has no %s %s", s.versioned(), what, quote(name)),
		cmp.Or(fix, "Remove it."))
	return false
}

// otherVersionFix says which Kubernetes version removed or added something. It returns "" if no table has it.
func (c Checker) otherVersionFix(has func(*Table) bool) string {
	for minor := min(c.Minor, NewestMinor) - 1; minor >= kube.OldestMinor; minor-- {
		if has(TableFor(minor)) {
			return fmt.Sprintf("It was removed in Kubernetes 1.%d. Remove it, or replace it as that version's release notes say.", minor+1)
		}
	}
	for minor := c.Minor + 1; minor <= NewestMinor; minor++ {
		if has(TableFor(minor)) {
			return fmt.Sprintf("It needs Kubernetes 1.%d. Remove it, or raise kubernetes.version.", minor)
		}
	}
	return ""
}

// requireOneOf reports a word that is not among the space-separated choices.
func (s subject) requireOneOf(setting, shown, word, choices string, at strictyaml.Path) {
	known := strings.Fields(choices)
	if slices.Contains(known, word) {
		return
	}
	fix := cmp.Or(strictyaml.Suggest(word, known), "Use one of "+strings.Join(known, ", ")+".")
	s.report(Fatal, setting, at, fmt.Sprintf("%s does not accept %s for %s", s.name, quote(word), shown), fix)
}
