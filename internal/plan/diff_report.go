package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodespec"
)

// A Report is what a render would change. It is also the output of `diff --json`.
type Report struct {
	// Differs is true if anything differs, or cannot be compared.
	Differs bool `json:"differs"`
	// Running is true if the cluster is recorded as running. Its cluster-wide objects then exist, and no config
	// creates them again.
	Running bool `json:"running"`
	// Nodes has every node, and then every pool, by name.
	Nodes   []NodeDiff      `json:"nodes"`
	Cluster []ClusterChange `json:"cluster"`
}

// A ClusterChange is a change to objects that only the first control plane creates.
type ClusterChange struct {
	Component string `json:"component"`
	// Advice says how a running cluster gets the change.
	Advice string `json:"advice"`
}

// NewReport sums up the nodes' differences.
func NewReport(nodes []NodeDiff, running bool) Report {
	r := Report{Running: running, Nodes: append([]NodeDiff{}, nodes...), Cluster: []ClusterChange{}}
	rank := map[bool]int{true: 1}
	slices.SortFunc(r.Nodes, func(a, b NodeDiff) int { return cmp.Or(rank[a.Pool]-rank[b.Pool], strings.Compare(a.Name, b.Name)) })
	r.Differs = slices.ContainsFunc(nodes, func(n NodeDiff) bool { return n.Kind != Same || n.Out == OutBehind })
	for _, component := range nodespec.Components {
		if slices.ContainsFunc(nodes, func(n NodeDiff) bool { return slices.Contains(n.components, component) }) {
			r.Cluster = append(r.Cluster, ClusterChange{component, "run `bootsmith apply`"})
		}
	}
	return r
}

// Text formats the report for people. outDir is the output directory, and renderCommand is the command that renders into it.
func (r Report) Text(outDir, renderCommand string) string {
	var text strings.Builder
	group := func(heading string, names []string, advice ...string) {
		if len(names) > 0 {
			fmt.Fprintf(&text, "%s: %s\n", heading, strings.Join(names, ", "))
			for _, line := range advice {
				fmt.Fprintf(&text, "  %s\n", line)
			}
		}
	}
	missing := r.names(func(n NodeDiff) bool { return n.Kind == Same && n.Out == OutMissing })
	if !r.Differs && len(missing) == 0 {
		return fmt.Sprintf("A render would change nothing in %s.\n", outDir)
	} else if len(r.with(Same)) == len(r.Nodes) {
		text.WriteString("No config has changed since the last render.\n")
	}
	text.WriteString(r.changesText())

	group("New, to be provisioned", slices.Sorted(slices.Values(r.with(Added))))
	group("No longer listed, to be retired with `bootsmith remove`", r.names(func(n NodeDiff) bool { return n.Kind == Removed && !n.Pool }))
	group("Pools no longer listed, to be retired with `bootsmith revoke`", r.names(func(n NodeDiff) bool { return n.Kind == Removed && n.Pool }))
	group("Retired, but still listed", r.with(Retired), "A render gives each new keys, for a new machine. If one is gone for good, delete it from cluster.yaml.")
	var verdicts []string
	for _, node := range r.Nodes {
		if verdict := node.Text(); node.Kind == Reprovision && !slices.Contains(verdicts, verdict) {
			verdicts = append(verdicts, verdict)
			group("Running machines need this change", r.names(func(n NodeDiff) bool { return n.Kind == Reprovision && n.Text() == verdict }),
				"With `bootsmith apply`, each "+verdict+".")
		}
	}
	group("Changed only for their next first boot, so running machines need nothing", r.with(NextBoot))
	group("Changed only in how the config reaches them, so running machines need nothing", r.with(Delivery),
		"Render, and then update what new machines boot from: the user data, the published configs or the export.")

	var components []string
	for _, change := range r.Cluster {
		components = append(components, change.Component)
	}
	group("Applied once per cluster, so reprovisioning a node does not deliver it", components, "A running cluster gets it from `bootsmith apply`.")

	getLines := fmt.Sprintf("To see the lines, render the earlier cluster.yaml first: check out the one that was last rendered, run `%s`, return to this one and run diff again.", renderCommand)
	group("Changed since the last render", r.with(Changed),
		outDir+" does not have the configs of that render, so diff cannot show the lines, or tell whether running machines need the change.", getLines)
	group("Cannot tell whether these changed", r.with(Incomparable),
		outDir+" does not have their configs, and the state has no digest of their last render.", getLines)
	group(outDir+" is behind the state, as when a colleague has rendered since", r.names(func(n NodeDiff) bool { return n.Out == OutBehind }),
		fmt.Sprintf("Do not boot from these files. `%s` brings them up to date.", renderCommand))
	if len(missing) > 0 {
		fmt.Fprintf(&text, "%s lacks %d of the unchanged configs; `%s` writes them.\n"+
			"  Only their digests were compared.\n",
			outDir, len(missing), renderCommand)
	}
	return text.String()
}

func (r Report) with(kind Kind) []string {
	return r.names(func(n NodeDiff) bool { return n.Kind == kind })
}

func (r Report) names(selects func(NodeDiff) bool) (names []string) {
	for _, node := range r.Nodes {
		if selects(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

// changesText groups the nodes by their changes, so that a change to all workers is said once.
func (r Report) changesText() string {
	var blocks []string
	nodes := map[string][]string{}
	for _, node := range r.Nodes {
		if block := explain.Text(node.Changes, math.MaxInt); block != "" {
			if nodes[block] == nil {
				blocks = append(blocks, block)
			}
			nodes[block] = append(nodes[block], node.Name)
		}
	}
	var text strings.Builder
	for _, block := range blocks {
		fmt.Fprintf(&text, "%s:\n%s\n", strings.Join(nodes[block], ", "), block)
	}
	return text.String()
}
