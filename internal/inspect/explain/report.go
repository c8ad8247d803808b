package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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

// NewReport sums up the nodes' differences.
func NewReport(nodes []NodeDiff, running bool) Report {
	r := Report{Running: running, Nodes: append([]NodeDiff{}, nodes...), Cluster: []ClusterChange{}}
	rank := map[bool]int{true: 1}
	slices.SortFunc(r.Nodes, func(a, b NodeDiff) int { return cmp.Or(rank[a.Pool]-rank[b.Pool], strings.Compare(a.Name, b.Name)) })
	r.Differs = slices.ContainsFunc(nodes, func(n NodeDiff) bool { return n.Verdict != Unchanged || n.Out == OutBehind })
	for _, component := range clusterComponents {
		if slices.ContainsFunc(nodes, func(n NodeDiff) bool { return slices.Contains(n.components, component.Component) }) {
			r.Cluster = append(r.Cluster, component.ClusterChange)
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
	missing := r.names(func(n NodeDiff) bool { return n.Verdict == Unchanged && n.Out == OutMissing })
	if !r.Differs && len(missing) == 0 {
		return fmt.Sprintf("A render would change nothing in %s.\n", outDir)
	} else if len(r.with(Unchanged)) == len(r.Nodes) {
		text.WriteString("No config has changed since the last render.\n")
	}
	text.WriteString(r.changesText())

	group("New, to be provisioned", slices.Sorted(slices.Values(r.with(New))))
	group("No longer listed, to be retired with `bootsmith remove`", r.names(func(n NodeDiff) bool { return n.Verdict == Removed && !n.Pool }))
	group("Pools no longer listed, to be retired with `bootsmith revoke`", r.names(func(n NodeDiff) bool { return n.Verdict == Removed && n.Pool }))
	group("Retired, but still listed", r.with(Retired), "A render gives each new keys, for a new machine. If one is gone for good, delete it from cluster.yaml.")
	group("Running machines need this change", r.with(Reprovision),
		"`bootsmith apply` makes most changes in place, and `bootsmith apply --dry-run` shows which. For the others, reprovision the machine.")
	group("Changed only for their next first boot, so running machines need nothing", r.with(NextBoot))
	group("Changed only in how the config reaches them, so running machines need nothing", r.with(Delivery),
		"Render, and then update what new machines boot from: the user data, the published configs or the export.")

	var components, advice []string
	for _, change := range r.Cluster {
		components, advice = append(components, change.Component), append(advice, change.Component+": "+change.Advice+".")
	}
	if r.Running {
		group("Applied once per cluster, so reprovisioning a node does not deliver it; apply it with kubectl", components,
			append(advice, "Or `bootsmith apply` does all of this.")...)
	} else {
		group("Applied when the cluster is bootstrapped", components,
			"The cluster is not recorded as running. If it is running, reprovisioning does not deliver this change: apply it with kubectl.")
	}

	getLines := fmt.Sprintf("To see the lines, render the earlier cluster.yaml first: check out the one that was last rendered, run `%s`, return to this one and run diff again.", renderCommand)
	group("Changed since the last render", r.with(Changed),
		outDir+" does not have the configs of that render, so diff cannot show the lines, or tell whether running machines need the change.", getLines)
	group("Cannot tell whether these changed", r.with(Unknown),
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

func (r Report) with(verdict Verdict) []string {
	return r.names(func(n NodeDiff) bool { return n.Verdict == verdict })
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
		var lines strings.Builder
		for _, change := range node.Changes {
			fmt.Fprintf(&lines, "  %s: %s\n", change.Subject, change.Summary)
			for _, line := range change.Lines {
				fmt.Fprintf(&lines, "    %s\n", line)
			}
		}
		if block := lines.String(); block != "" {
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
