package render

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/cloudinit"
	"example.com/bootsmith/internal/nodeconfig/ignition"
	"example.com/bootsmith/internal/nodespec"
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

func (r *Renderer) encoder(spec nodespec.Spec) (encoder, error) {
	node, shared := spec.Node, spec.Shared
	return r.encoders.Get(shared.Key, func() (encoder, error) {
		var e encoder
		extend, err := r.bases.Get(nodespec.Class(node), func() (encoderFactory, error) { return r.baseOf(node) })
		if err == nil {
			e, err = extend(shared.Plan, shared.UsersPaths, r.patches(node))
		}
		if err != nil && nodespec.UsesIgnition(node) {
			const fix = "Look for files, units and Butane patches that contradict each other."
			return nil, cluster.Problems{r.topology.ProblemAt(err.Error(), fix, "patches")}
		}
		return e, err
	})
}

// patches lists the user's patches, after the one that encrypts the root.
func (r *Renderer) patches(node cluster.Node) (patches []json.RawMessage) {
	if root := r.describer.EncryptedRoot(node); root != nil {
		patches = append(patches, ignition.EncryptRoot(*root))
	}
	return append(patches, r.describer.FormatPatches(node)...)
}

// A base is an encoderFactory, with about the number of bytes that it holds.
type base struct {
	extend encoderFactory
	size   int
}

// knownBases outlives a Renderer, because one command may render many times, as each pass of a rotation does.
// Its keys cover all that goes into a base.
var knownBases = cache.Cache[base]{Size: func(b base) int { return b.size }}

func (r *Renderer) baseOf(node cluster.Node) (encoderFactory, error) {
	common, patches, err := r.describer.Common(node)
	if err != nil {
		return nil, err
	}
	// Unlike JSON, gob keeps bytes that are not UTF-8 apart.
	var input strings.Builder
	encoder := gob.NewEncoder(&input)
	if err := errors.Join(encoder.Encode(node.OS), encoder.Encode(common), encoder.Encode(patches)); err != nil {
		return nil, err
	}
	known, err := knownBases.Get(input.String(), func() (base, error) {
		extend, err := newBase(node, common, patches)
		return base{extend, 3 * input.Len()}, err // the input, and its longer translation
	})
	return known.extend, err
}

func newBase(node cluster.Node, common nodefiles.Plan, patches []json.RawMessage) (encoderFactory, error) {
	if nodespec.UsesIgnition(node) {
		b, err := ignition.NewBase(profile.OSes()[node.OS], profile.Layouts()[node.OS], common, patches)
		return func(p nodefiles.Plan, _ map[string]bool, patches []json.RawMessage) (encoder, error) {
			return b.Encoder(p, patches)
		}, err
	}
	b, err := cloudinit.NewBase(profile.Layouts()[node.OS], common)
	return func(p nodefiles.Plan, usersPaths map[string]bool, patches []json.RawMessage) (encoder, error) {
		return b.Encoder(p, usersPaths, patches)
	}, err
}
