package render

import (
	"encoding/json"
	"fmt"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/cloudinit"
	"example.com/bootsmith/internal/nodeconfig/ignition"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/spec/profile"
)

// An encoder holds what some nodes share, and adds each node's own files.
type encoder interface {
	Encode(hostname string, own []nodefiles.File) ([]byte, error)
	Size() int
}

// An encoderFactory returns an encoder for a plan, the paths in it that the user gave, and its patches. It has
// already translated everything that a class of nodes shares, which is slow, so it translates only what is new.
type encoderFactory func(p nodefiles.Plan, usersPaths map[string]bool, patches []json.RawMessage) (encoder, error)

// nodeClass returns a cache key. Nodes with the same key have the same shared plan, apart from entries that select them by name or group.
func (r *Renderer) nodeClass(node cluster.Node, f form) string {
	return fmt.Sprint(node.OS, node.Roles, node.Pool, node.Binaries, f)
}

// patchesNaming returns the indexes of the patches that select the node by name and for which matters returns true.
func (r *Renderer) patchesNaming(node cluster.Node, matters func(*cluster.Patch) bool) []int {
	return slices.DeleteFunc(r.topology.Naming(node).Patches, func(i int) bool { return !matters(&r.topology.Patches[i]) })
}

func (r *Renderer) encoder(node cluster.Node, own []nodefiles.File, f form) (encoder, error) {
	named := r.topology.Naming(node)
	patches := r.patchesNaming(node, func(p *cluster.Patch) bool { return p.Butane != nil || p.CloudInit != nil || p.Containerd != nil })
	key := fmt.Sprint(r.nodeClass(node, f), named.Files, named.Units, named.Disks, patches, r.traitsKey(node))
	for _, file := range pxe.NetworkFiles(node) {
		key += file.Path // it may collide with the user's
	}
	return r.encoders.get(key, func() (encoder, error) { return r.newEncoder(node, own, f) })
}

func (r *Renderer) newEncoder(node cluster.Node, own []nodefiles.File, f form) (encoder, error) {
	system, err := r.systemPlan(node, f)
	if err != nil {
		return nil, err
	}
	shared, claims := r.withExtras(system, own, node)
	allClaims := slices.Concat(claims, r.patchClaims(node))
	if problems := r.findCollisions(node, allClaims); len(problems) > 0 {
		return nil, problems
	}
	shared.Files = append(shared.Files, r.inventory(node, shared, own, allClaims))
	var e encoder
	extend, err := r.bases.get(r.nodeClass(node, f), func() (encoderFactory, error) { return r.newBase(node, f) })
	if err == nil {
		e, err = extend(shared, usersPaths(claims), r.formatPatches(node))
	}
	if err != nil && usesIgnition(node) {
		return nil, cluster.Problems{r.topology.ProblemAt(err.Error(), "Look for files, units and Butane patches that contradict each other.", "patches")}
	}
	return e, err
}

func (r *Renderer) newBase(node cluster.Node, f form) (encoderFactory, error) {
	node.Name, node.Group = "", "" // so that it gets only what its roles select
	system, err := r.systemPlan(node, f)
	if err != nil {
		return nil, err
	}
	common, _ := r.withExtras(system, nil, node)
	if usesIgnition(node) {
		b, err := ignition.NewBase(profile.OSes()[node.OS], profile.Layouts()[node.OS], common, r.formatPatches(node))
		return func(p nodefiles.Plan, _ map[string]bool, patches []json.RawMessage) (encoder, error) {
			return b.Encoder(p, patches)
		}, err
	}
	b, err := cloudinit.NewBase(profile.Layouts()[node.OS], common)
	return func(p nodefiles.Plan, usersPaths map[string]bool, patches []json.RawMessage) (encoder, error) {
		return b.Encoder(p, usersPaths, patches)
	}, err
}

// formatPatches lists the node's Butane or cloud-init patches, whichever it reads.
func (r *Renderer) formatPatches(node cluster.Node) []json.RawMessage {
	if usesIgnition(node) {
		return r.topology.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.Butane })
	}
	return r.topology.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.CloudInit })
}

func usesIgnition(node cluster.Node) bool { return profile.OSes()[node.OS].Butane != nil }
