package render_test

import (
	"crypto/rand"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// renderer returns a function that renders one of the workers of a Fleet.
func renderer(t *testing.T, text string) func(worker int) render.Config {
	c, state := Load(t, text), &pki.State{}
	_, err := state.Update(c, today)
	require.NoError(t, err)
	r, err := render.New(c, state)
	require.NoError(t, err)
	return func(worker int) render.Config {
		config, err := r.Node(c.Nodes[2+worker])
		require.NoError(t, err)
		return config
	}
}

const (
	butaneFile    = "butane: {storage: {files: [{path: /etc/patched/a#, contents: {inline: a}}]}}"
	cloudInitFile = "cloudInit: {write_files: [{path: /etc/patched/a#, content: a}]}"
)

func TestPerNodeEntriesReuseTheSharedEncoding(t *testing.T) {
	for system, patch := range map[string]string{"fcos": butaneFile, "debian": cloudInitFile} {
		for _, entries := range []string{
			"- {nodes: [n0], path: /etc/a, content: a}\n- {nodes: [n1], path: /etc/a, content: b}\n",
			"units:\n" + Numbered(2, "- {nodes: [n#], name: a#.service}\n"),
			"patches:\n" + Numbered(2, "- {nodes: [n#], "+patch+"}\n"),
			"patches:\n" + Numbered(2, "- {nodes: [n#], containerd: {oom_score: #}, kubelet: {maxPods: 1#}, kubeadm: {join: {nodeRegistration: {ignorePreflightErrors: [a#]}}}}\n"),
		} {
			// Files that no earlier render has had, so that the first node pays for encoding them.
			common := Numbered(50, "- {path: /etc/common#, content: a"+rand.Text()+"}\n")
			node := renderer(t, on(system, "metal", Fleet(2))+"files:\n"+common+entries)
			first := Allocated(func() { node(0) })
			assert.Less(t, Allocated(func() { node(1) })/first, 0.6, "%s: %s", system, entries)
		}
	}
}

func TestRenderMemoryGrowsLinearlyWithEntries(t *testing.T) {
	for _, test := range []struct{ system, list, entry string }{
		{"fcos", "patches", butaneFile},
		{"debian", "patches", cloudInitFile},
		{"debian", "files", "path: /etc/a-folder-with-a-rather-long-name/#"},
	} {
		cost := func(count int) float64 {
			node := renderer(t, on(test.system, "metal", Fleet(1))+test.list+":\n"+Numbered(count, "- {"+test.entry+"}\n"))
			return Allocated(func() { node(0) })
		}
		assert.Less(t, cost(240)/cost(60), 5.0, test.entry)
	}
}

func TestRendererDoesNotKeepEveryNodesFiles(t *testing.T) {
	const nodes = 64
	text := Fleet(nodes) + "files:\n- {path: /etc/a, content: " + strings.Repeat("a", 1<<20) + "}\n" + Numbered(nodes, "- {nodes: [n#], path: /etc/b}\n")
	node := renderer(t, on("debian", "metal", text))
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := live()
	for i := range nodes {
		node(i)
	}
	assert.Less(t, live()-before, 32e6)
	runtime.KeepAlive(node)
}

func TestEachNodeGetsTheEntriesThatSelectIt(t *testing.T) {
	selectors := []string{"", "roles: [worker]", "roles: [etcd, control-plane]", "nodes: [n0, n0, cp1]", "nodes: [n1], roles: [worker]", "pools: [p], nodes: [n1]"}
	text := Fleet(2) + "pools: [{name: p}]\nfiles:\n"
	for i, selector := range selectors {
		text += "- {path: /etc/" + strings.Repeat("a", i+1) + ", content: a, " + selector + "}\n"
	}
	c, decoded := Load(t, text), machines(t, text)
	for _, node := range c.Configured() {
		for _, file := range c.Files {
			_, got := decoded[node.Name].Files[file.Path]
			assert.Equal(t, file.Selects(node), got, "%s on %s", file.Path, node.Name)
		}
	}
}

func TestPerNodeUnitInstanceIsCheckedAgainstSharedTemplateUnit(t *testing.T) {
	_, err := tryRender(Load(t, Pair+`units: [{name: a@.service, content: "[Service]\nExecStart=/bin/true"}, {name: a@1.service, nodes: [w1]}]`), &pki.State{})
	var found cluster.Problems
	require.ErrorAs(t, err, &found)
	assert.Contains(t, found.Error(), "a@1.service")
}
