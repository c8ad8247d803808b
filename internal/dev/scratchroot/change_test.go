//go:build linux

package scratchroot

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/live/wire"
)

const work = "/var/lib/bootsmith/apply"

type variables = map[string]string

// defaultPlan is the plan.env of a change to a worker that restarts nothing. It needs each variable that
// plan.Comparison.SwitchInput sets.
var defaultPlan = variables{
	"NODE":      "n1",
	"NODE_HOST": "192.0.2.11",

	"COMPONENTS":          "",
	"UNITS_TO_ENABLE":     "",
	"UNITS_TO_DISABLE":    "",
	"UNITS_TO_MASK":       "",
	"UNITS_TO_UNMASK":     "",
	"UNITS_TO_RESTART":    "",
	"UNITS_TO_START":      "",
	"ETCD_ONE_WAY":        "",
	"RELOAD":              "",
	"PREPARE":             "",
	"RESTART_KUBELET":     "",
	"RESTART_CONTAINERD":  "",
	"RESET_CHECKPOINTS":   "",
	"REISSUE_CERTIFICATE": "",
	"REKEY":               "",
	"RENEW":               "",
	"KUBELET_CERTIFICATE": "",
	"REBOOT":              "",

	"WATCH":          "0",
	"DEADLINE":       "60",
	"PROOF_DEADLINE": "15",
	"UNITS_TO_WATCH": "containerd.service kubelet.service",
	"CHECKS":         "net.ipv4.ip_forward",
	"POD_NETWORK":    "true",
	"MUST_BE_READY":  "true",
	"CHANGES_UNITS":  "",
	"MAY_REBOOT":     "",
}

// environmentFile writes the defaults, with some of them replaced.
func (r *root) environmentFile(defaults, overrides variables) string {
	values := maps.Clone(defaults)
	for name, value := range overrides {
		require.Contains(r.t, defaults, name)
		values[name] = value
	}
	var env nodefiles.Environment
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env.Set(name, values[name])
	}
	return env.String()
}

// A verdict is what the operator does when the node asks it to confirm a generation.
type verdict int

const (
	confirms verdict = iota
	rejects
	isGone
)

type change struct {
	// files has the new content of each path. An absent one is dropped.
	files map[string]string
	// plan has what differs from defaultPlan.
	plan         variables
	onNew, onOld verdict
}

// A trial is a change on its way through a node, with the operator who follows it.
type trial struct {
	*node
	change
	before map[string]string

	// helper is the run of "result.sh confirm" that waits for the switch to end.
	helper *process
	// confirmed lists the generations that the operator has confirmed.
	confirmed []string
	// told is what the last "result.sh confirm" has printed.
	told    string
	console string
}

// apply takes a change through start.sh and switch.sh, to its end.
func (n *node) apply(c change) *trial {
	tr := n.stage(c)
	tr.runToEnd()
	return tr
}

// stage runs start.sh.
func (n *node) stage(c change) *trial {
	tr := &trial{node: n, change: c}
	tr.before = tr.filesOnNode()
	var input []nodefiles.File
	add := func(path, content string) {
		input = append(input, nodefiles.File{Path: path, Mode: 0o600, Content: content})
	}
	// switch.sh joins these paths to "new" and "old", so there too they begin with the root.
	operations := ""
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		if c.files[path] == absent {
			operations += "drop " + n.path(path) + "\n"
			continue
		}
		operations += "put " + n.path(path) + "\n"
		add("new"+n.path(path), c.files[path])
	}
	add("operations", operations)
	add("plan.env", n.environmentFile(defaultPlan, c.plan))
	add("helper.json", "{}")
	for name, text := range wire.SwitchScripts() {
		add(name, n.rewrite(text))
	}

	n.write(work+"/downloaded", "") // as download.sh leaves it
	started := n.run(wire.Script("start"), wire.Archive(input))
	require.Zero(n.t, started.status, started.stderr)
	return tr
}

func (tr *trial) runToEnd() {
	tr.runUntil(func(call) bool { return false })
}

// runUntil has systemd run switch.sh, after each reboot too. If cutPower picks a command, that command never runs, the
// node boots again, and runUntil returns true.
func (tr *trial) runUntil(cutPower func(call) bool) bool {
	for tr.applyIsAsked && tr.read(unitDir+applyUnit) != absent && tr.read(work+"/state") != absent {
		require.Less(tr.t, tr.reboots(), 5, "the node keeps rebooting")
		tr.applyIsAsked = false
		script := tr.start(nil, tr.path(work+"/switch.sh"))
		isCut := script.runUntil(func(c call) bool {
			if c.name == "sleep" {
				tr.answerRequest()
			}
			return cutPower(c)
		})
		if isCut {
			script.kill()
			tr.killHelper()
			tr.boot()
			return true
		}
		ended := script.collect()
		require.Zero(tr.t, ended.status, ended.stderr)
		tr.console += ended.stdout + ended.stderr
		if tr.rebootIsDue {
			tr.killHelper()
			tr.boot()
		}
	}
	if tr.helper != nil {
		tr.told = strings.TrimSpace(tr.helper.wait().stdout)
	}
	return false
}

// answerRequest plays the operator, who watches the Node's annotation.
func (tr *trial) answerRequest() {
	request := strings.Fields(tr.annotation)
	if len(request) == 0 || request[0] != "confirm" || tr.read(work+"/waiting") != "confirmation" {
		return
	}
	generation, verdict := request[1], tr.onNew
	if generation == "old" {
		verdict = tr.onOld
	}
	switch verdict {
	case rejects:
		tr.annotation = "rejected"
	case confirms:
		tr.killHelper()
		tr.helper = tr.startScript(wire.Script("result"), nil, "confirm")
		tr.helper.runUntil(func(c call) bool { return c.name == "sleep" })
		tr.confirmed = append(tr.confirmed, generation)
	}
}

func (tr *trial) killHelper() {
	if tr.helper != nil {
		tr.helper.kill()
		tr.helper = nil
	}
}

// filesOnNode returns what is at the paths that the change touches.
func (tr *trial) filesOnNode() map[string]string {
	files := map[string]string{}
	for path := range tr.files {
		files[path] = tr.read(path)
	}
	return files
}

func (tr *trial) result() string { return tr.read("/var/lib/bootsmith/apply-result") }

func (tr *trial) assertKept() {
	tr.t.Helper()
	assert.Equal(tr.t, "applied", tr.result())
	assert.Equal(tr.t, tr.files, tr.filesOnNode())
	assert.Contains(tr.t, tr.confirmed, "new")
	tr.assertTidy()
}

// assertWentBack asserts that the node has its old files, and that its result begins with this text.
func (tr *trial) assertWentBack(result string) {
	tr.t.Helper()
	assert.Regexp(tr.t, "^"+regexp.QuoteMeta(result), tr.result())
	assert.Equal(tr.t, tr.before, tr.filesOnNode())
	tr.assertTidy()
}

func (tr *trial) assertTidy() {
	tr.t.Helper()
	assert.NoDirExists(tr.t, tr.path(work))
	assert.NoFileExists(tr.t, tr.path(unitDir+applyUnit))
	assert.False(tr.t, tr.unit(applyUnit).enabled)
	assert.Empty(tr.t, tr.annotation)
}
