package plan

import (
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodespec"
)

// Of one change, no more lines than this are shown.
const maxLines = 40

// Text formats the plan for people. What it takes away comes first.
func (p Plan) Text() string {
	var text strings.Builder
	section := func(heading, body string) {
		if body != "" {
			text.WriteString(heading + ":\n" + body)
		}
	}
	if p.Unseen != nil {
		fmt.Fprintf(&text, "The last apply was by %s. This checkout has not seen it, so this plan may revert it.\n", p.Unseen)
	}
	section("Deleted, uninstalled or downgraded", p.objectsText(true)+p.lossesText())
	section("Could break workloads", p.cautionsText())
	if len(p.Certify) > 0 {
		fmt.Fprintf(&text, "First, the kubelets of %s restart, to get serving certificates that the API server accepts.\n", words.Some(p.Certify))
	}
	text.WriteString(p.nodesText())
	section("Cluster-wide", p.versionText()+p.objectsText(false))
	for _, uncompared := range p.Uncompared {
		fmt.Fprintf(&text, "No cluster-wide object is changed, as %s\n", uncompared)
	}
	for _, kept := range p.Kept {
		fmt.Fprintln(&text, kept)
	}
	if p.Backup != "" {
		fmt.Fprintf(&text, "A backup is taken first: %s.\n", p.Backup)
	}
	if p.IsEmpty() {
		text.WriteString("Nothing to do.\n")
	}
	return text.String()
}

func (p Plan) versionText() string {
	if p.Version == nil {
		return ""
	}
	return fmt.Sprintf("  kube-proxy, CoreDNS and kubeadm's stored config: as Kubernetes %s and cluster.yaml have them\n", p.Version.To)
}

const needsPrune = "; may hold data, so needs --prune"

func (p Plan) objectsText(removals bool) string {
	var changes []explain.Change
	for _, c := range p.Objects {
		if c.Removes() != removals {
			continue
		}
		summary := string(c.Action)
		if c.Release != "" {
			summary += ", by the release " + c.Release
		}
		if c.HoldsData {
			summary += needsPrune
		}
		if c.Problem != "" {
			summary += "; this would fail"
		}
		change := explain.NewChange(c.String(), summary)
		change.Lines = c.Details
		changes = append(changes, change)
	}
	return explain.Text(changes, maxLines)
}

// lossesText lists what the changes to the nodes take away.
func (p Plan) lossesText() string {
	var changes []explain.Change
	var downgraded []string
	for _, n := range p.Nodes {
		for _, disk := range n.Erases {
			changes = append(changes, explain.NewChange("The disk "+disk+" of "+n.Name, "erase"+needsPrune))
		}
		if len(n.EmptyDirs) > 0 {
			changes = append(changes, explain.NewChange("emptyDir volumes on "+n.Name, "the drain discards those of "+words.Some(n.EmptyDirs)))
		}
		if p.Version != nil && n.Cost != Unchanged && n.Live.Version != "" && kube.CompareVersions(kube.Release(n.Live.Version), p.Version.To) > 0 {
			downgraded = append(downgraded, n.Name)
		}
	}
	if len(downgraded) > 0 {
		changes = append(changes, explain.NewChange("Kubernetes on "+words.Some(downgraded), "downgrade to "+p.Version.To))
	}
	return explain.Text(changes, maxLines)
}

// nodesText shows once what several nodes have in common.
func (p Plan) nodesText() string {
	var texts []string
	names := map[string][]string{}
	for _, node := range p.Nodes {
		text := node.Text()
		if node.Modified {
			text += "; modified by hand"
		}
		text += "\n" + explain.Text(node.Changes, maxLines)
		if names[text] = append(names[text], node.Name); len(names[text]) == 1 {
			texts = append(texts, text)
		}
	}
	var all strings.Builder
	for _, text := range texts {
		all.WriteString(words.Some(names[text]) + ": " + text)
	}
	return all.String()
}

// Done says the action in the past tense.
func (a Action) Done() string {
	if a == Disown {
		return "the manifest's fields removed"
	}
	return strings.TrimSuffix(string(a), "e") + "ed"
}

// ComponentName returns what a message calls a cluster-wide component.
func ComponentName(component string) string {
	switch {
	case component == nodespec.CNI:
		return "the CNI"
	case component == nodespec.CoreDNS:
		return "CoreDNS"
	case component == AllComponents:
		return "the add-ons, manifests and charts"
	case slices.Contains([]string{nodespec.Manifests, nodespec.Charts, nodespec.StoredKubeadm, nodespec.StoredKubelet}, component):
		return "the " + component
	}
	return component
}

func (u Uncompared) String() string {
	return ComponentName(u.Component) + " cannot be compared with the cluster: " + explain.Printable(u.Reason)
}
