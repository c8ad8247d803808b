package nodespec

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// A Describer makes the Specs of one cluster's nodes. It is safe for concurrent use.
type Describer struct {
	topology *topology.Topology
	state    *pki.State
	// These cache the parts that many nodes share.
	shared    cache.Cache[*Shared]
	documents cache.Cache[kubeadm.Document]
	downloads cache.Cache[[]Download]
	texts     cache.Cache[string]
}

// NewDescriber returns a Describer. Call state.Update and c.ReadSecrets first.
func NewDescriber(c *cluster.Cluster, state *pki.State) (*Describer, error) {
	if problems := download.Unpinned(c); len(problems) > 0 {
		return nil, problems
	}
	unread := func(cluster.Secret) (string, error) { return "", errors.New("ReadSecrets was not called") }
	if err := c.ReadSecrets(unread); err != nil {
		return nil, err
	}
	d := &Describer{topology: lifecycle.Of(state).Topology(c), state: state}
	d.shared.Size = func(shared *Shared) int { return nodefiles.EncodedSize(shared.Files) }
	d.documents.Size = func(document kubeadm.Document) int { return 4 * len(document.Text) } // with its fields
	d.texts.Size = func(text string) int { return len(text) }
	return d, nil
}

// Topology returns the cluster's topology, with what only the state knows.
func (d *Describer) Topology() *topology.Topology { return d.topology }

// Spec describes a node or a pool. If the cause of an error is in cluster.yaml, it is a cluster.Problems.
func (d *Describer) Spec(node cluster.Node) (Spec, error) { return d.describe(node, false) }

// WithoutLeaves returns the Spec of the same control plane, which leaves it to kubeadm to issue the leaf certificates.
func (s Spec) WithoutLeaves() (Spec, error) { return s.describer.describe(s.Node, true) }

func (d *Describer) describe(node cluster.Node, withoutLeaves bool) (Spec, error) {
	credentials, err := d.state.Credentials(node)
	if err != nil {
		return Spec{}, err
	}
	if withoutLeaves {
		omitLeafCertificates(&credentials, node)
	}
	spec := Spec{Node: node, Topology: d.topology, NotAfter: credentials.NotAfter, describer: d}
	if spec.Settings, err = d.settings(node); err != nil {
		return Spec{}, err
	}
	spec.Generation, spec.IssuesLeaves = credentials.Generation, withoutLeaves
	if spec.Own, err = d.ownFiles(node, spec.Settings, credentials); err != nil {
		return Spec{}, err
	}
	spec.Shared, err = d.sharedPart(node, spec.Own)
	return spec, err
}

// Class returns a key that is the same for nodes that differ only in the entries that select them by name or group.
func Class(node cluster.Node) string {
	return fmt.Sprint(node.OS, node.Roles, node.Pool, node.Binaries)
}

// Common returns the files, units and patches that every node of this node's Class has.
func (d *Describer) Common(node cluster.Node) (nodefiles.Plan, []json.RawMessage, error) {
	node.Name, node.Group = "", "" // so that it gets only what its roles select
	system, err := d.systemPlan(node)
	common, _ := d.withExtras(system, nil, node)
	return common, d.FormatPatches(node), err
}

func (d *Describer) sharedPart(node cluster.Node, own []nodefiles.File) (*Shared, error) {
	named := d.topology.Naming(node)
	patches := d.patchesNaming(node, func(p *cluster.Patch) bool {
		return p.Butane != nil || p.CloudInit != nil || p.Containerd != nil
	})
	key := fmt.Sprint(Class(node), named.Files, named.Units, named.Disks, patches, d.traitsKey(node))
	for _, file := range pxe.NetworkFiles(node) {
		key += file.Path // it may collide with the user's
	}
	return d.shared.Get(key, func() (*Shared, error) {
		system, err := d.systemPlan(node)
		if err != nil {
			return nil, err
		}
		plan, claims := d.withExtras(system, own, node)
		allClaims := slices.Concat(claims, d.patchClaims(node))
		if problems := d.findCollisions(node, allClaims); len(problems) > 0 {
			return nil, problems
		}
		inventory := d.inventory(node, plan, own, allClaims)
		plan.Add(nodefiles.InventoryPath, 0o600, inventory.String())
		return &Shared{key, plan, inventory, usersPaths(claims), d.firstBootPaths(node)}, nil
	})
}

func (d *Describer) firstBootPaths(node cluster.Node) map[string]bool {
	paths := map[string]bool{}
	for _, file := range pxe.NetworkFiles(node) {
		paths[file.Path] = true
	}
	for _, claim := range d.patchClaims(node) {
		paths[claim.path] = true
	}
	for _, config := range d.FormatPatches(node) {
		for _, name := range patch.UnitsOfButane(config) {
			// A patch may only enable one of bootsmith's own units, which is enabled anyway.
			paths[nodefiles.UnitDir+name] = !ownUnitFile.MatchString(nodefiles.UnitDir + name)
		}
	}
	return paths
}

// patchesNaming returns the indexes of the patches that select the node by name and for which matters returns true.
func (d *Describer) patchesNaming(node cluster.Node, matters func(*cluster.Patch) bool) []int {
	return slices.DeleteFunc(d.topology.Naming(node).Patches, func(i int) bool { return !matters(&d.topology.Patches[i]) })
}

// FormatPatches lists the node's Butane or cloud-init patches, whichever it reads.
func (d *Describer) FormatPatches(node cluster.Node) []json.RawMessage {
	if UsesIgnition(node) {
		return d.topology.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.Butane })
	}
	return d.topology.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.CloudInit })
}

// UsesIgnition reports whether the node reads Ignition, and not cloud-init.
func UsesIgnition(node cluster.Node) bool { return profile.OSes()[node.OS].Butane != nil }
