package plan

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/nodespec"
)

const (
	procSys = "/proc/sys/"
	// originalSysctls has a line PATH=VALUE for each sysctl as it was before a switch first set it. The last line for
	// a path counts, and one with no value withdraws the others.
	originalSysctls = nodespec.VarDir + "sysctls"
)

// sysctls holds values by their paths in /proc/sys, which may be globs.
type sysctls map[string]string

func isSysctlFile(file string) bool {
	return path.Dir(file) == "/etc/sysctl.d" && path.Ext(file) == ".conf"
}

var (
	sysctlLine    = regexp.MustCompile(`(?m)^[ \t]*-?[ \t]*(\w[^\s=]*)[ \t]*=(.*)$`)
	swapSeparator = strings.NewReplacer(".", "/", "/", ".")
)

// read takes the assignments of a file, in the format of sysctl.d(5).
func (s sysctls) read(text string) {
	for _, match := range sysctlLine.FindAllStringSubmatch(text, -1) {
		key := match[1]
		if i := strings.IndexAny(key, "./"); i >= 0 && key[i] == '.' {
			key = swapSeparator.Replace(key)
		}
		if file := path.Join(procSys, key); strings.HasPrefix(file, procSys) {
			s[file] = strings.TrimSpace(match[2])
		}
	}
}

func sysctlName(file string) string { return swapSeparator.Replace(strings.TrimPrefix(file, procSys)) }

// irreversibleSysctl matches those that writing the old value does not undo: the kernel refuses it, has zeroed a
// counterpart, or has passed the value on to interfaces.
var irreversibleSysctl = regexp.MustCompile(`^/proc/sys/(kernel/(modules|kexec_load|unprivileged_bpf)_disabled|` +
	`vm/(dirty_(background_)?bytes|overcommit_kbytes)|net/ipv[46]/(conf|neigh)/default/.*)$`)

// zeroedBy maps a sysctl to the one that the kernel sets to 0 when it is written.
var zeroedBy = map[string]string{
	procSys + "vm/dirty_bytes":            procSys + "vm/dirty_ratio",
	procSys + "vm/dirty_background_bytes": procSys + "vm/dirty_background_ratio",
	procSys + "vm/overcommit_kbytes":      procSys + "vm/overcommit_ratio",
}

// A sysctlChange is what a difference means for the running kernel. Its lists are of sorted paths.
type sysctlChange struct {
	// touched may get another value, and added were in none of the node's files.
	touched, added []string
	// The sysctls that are no longer set are either restored, or stuck until a reboot.
	restored sysctls
	stuck    []string
}

func (c *Comparison) sysctlChange(d difference) (change sysctlChange) {
	if !slices.ContainsFunc(d.paths(), isSysctlFile) {
		return change
	}
	had, want := sysctls{}, sysctls{}
	for _, file := range slices.Sorted(maps.Keys(c.text)) {
		if isSysctlFile(file) && (c.want.Has(file) || slices.Contains(d.drop, file)) {
			had.read(c.text[file])
		}
	}
	for file := range c.want {
		if isSysctlFile(file) {
			want.read(c.want[file].Content)
		}
	}
	hadPaths, wantPaths := slices.Sorted(maps.Keys(had)), slices.Sorted(maps.Keys(want))
	change.added = without(wantPaths, hadPaths)
	change.touched = slices.Concat(hadPaths, change.added)
	for _, file := range wantPaths {
		if counterpart := zeroedBy[file]; counterpart != "" {
			change.touched = append(change.touched, counterpart)
		}
	}

	kubelets, originals := sysctls{}, c.originalSysctls()
	kubelets.read(assets.Read("config/sysctl-kubelet.conf"))
	change.restored = sysctls{}
	for _, file := range without(hadPaths, wantPaths) {
		original, isKnown := originals[file]
		switch own, kubeletSetsIt := kubelets[file]; {
		case kubeletSetsIt && own == had[file]: // a fresh boot has this value too
		case isKnown && !irreversibleSysctl.MatchString(file):
			change.restored[file] = original
		default:
			change.stuck = append(change.stuck, file)
		}
	}
	return change
}

func (c *Comparison) originalSysctls() sysctls {
	originals := sysctls{}
	for line := range strings.SplitSeq(c.text[originalSysctls], "\n") {
		if file, value, hasValue := strings.Cut(line, "="); hasValue {
			originals[file] = value
		} else {
			delete(originals, file)
		}
	}
	return originals
}

// rebootReason returns "" if no reboot is needed.
func (s sysctlChange) rebootReason() string {
	if len(s.stuck) == 0 {
		return ""
	}
	return "the sysctl " + sysctlName(s.stuck[0]) + " is no longer set, and only a reboot is sure to undo it"
}

func (s sysctlChange) describe() (changes []explain.Change) {
	for file, value := range s.restored {
		changes = append(changes, explain.NewChange("sysctl "+sysctlName(file), "put back to "+value))
	}
	return changes
}

// setSysctls sets what sysctls.sh reads.
func (c *Comparison) setSysctls(env *nodefiles.Environment, d difference) {
	change := c.sysctlChange(d)
	env.Set("SYSCTLS_TO_SAVE", change.touched...)
	// A sysctl that was deleted from a file by hand still has bootsmith's value.
	if c.isModified(d) {
		change.added = nil
	}
	env.Set("SYSCTLS_TO_RECORD", change.added...)
	var lines []string
	for _, file := range slices.Sorted(maps.Keys(change.restored)) {
		lines = append(lines, file+"="+change.restored[file])
	}
	env.Set("SYSCTLS_TO_RESTORE", strings.Join(lines, "\n"))
}
