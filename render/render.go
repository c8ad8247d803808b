// Package render turns a cluster and its keys into each node's first-boot
// config. It reads no clock, no file and no random number, so the same input
// always gives the same bytes.
package render

import (
	"errors"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// A Config is what one node boots from. All of it is secret.
type Config struct {
	// File is the config's usual name: NAME.ign for Ignition, NAME.yaml for cloud-init.
	File string
	// Data is the whole config.
	Data []byte
	// UserData is what to hand to the cloud, before its API's own base64. It is nil on other platforms.
	UserData []byte
	// PublishAs is set if UserData is a pointer. It is the file name under userData.pointer at which Data must be published.
	PublishAs string
	// Withdrawn is set once a control plane or etcd member has joined. Its machine needs Data no more, so stop publishing it.
	Withdrawn bool
	// NotAfter is when the config expires. A machine cannot boot from it after that.
	NotAfter time.Time
	// Pool is true for a pool's config, which any number of machines may boot from.
	Pool bool
	// NetworkConfig is the network-config for cloud-init's datasource, if the node has interfaces. It is not secret.
	NetworkConfig []byte
	// Boot describes the node to a boot server, if the node has a MAC address. It is not secret, and its format may change.
	Boot []byte
}

// A Renderer renders the nodes of one cluster. It is safe for concurrent use.
type Renderer struct {
	describer *nodespec.Describer
	topology  *topology.Topology
	record    *lifecycle.Record
	clusterID string
	// These cache the parts that many nodes share.
	bases    cache.Cache[encoderFactory]
	encoders cache.Cache[encoder]
}

// New returns a Renderer. Call state.Update and c.ReadSecrets for this cluster first. If a download has no pinned
// digest, the error is a cluster.Problems.
func New(c *cluster.Cluster, state *pki.State) (*Renderer, error) {
	describer, err := nodespec.NewDescriber(c, state)
	if err != nil {
		return nil, err
	}
	record := lifecycle.Of(state)
	r := &Renderer{describer: describer, topology: describer.Topology(), record: record, clusterID: record.ID()}
	r.encoders.Size = encoder.Size
	return r, nil
}

// Node renders one of the cluster's nodes, or a pool from Configured. If the cause of an error is in cluster.yaml,
// it is a cluster.Problems. If the user data is over the cloud's limit, or would show the cluster's keys to whoever may
// view the machine, the error comes with a Config that lacks it.
func (r *Renderer) Node(node cluster.Node) (Config, error) {
	spec, err := r.describer.Spec(node)
	if err != nil {
		return Config{}, err
	}
	whole, err := r.encode(spec)
	if err != nil {
		return Config{}, err
	}
	smallest := whole
	if !r.fits(whole) && node.Has(cluster.RoleControlPlane) {
		// Keys hardly compress.
		if spec, err = spec.WithoutLeaves(); err != nil {
			return Config{}, err
		}
		if smallest, err = r.encode(spec); err != nil {
			return Config{}, err
		}
	}
	switch {
	case r.exposesKeys(node):
		err = r.userDataExposesKeys()
	case !r.fits(smallest):
		err = r.userDataTooLarge(smallest, node)
	default:
		return smallest, nil
	}
	whole.UserData, whole.PublishAs = nil, ""
	return whole, err
}

func (r *Renderer) encode(spec nodespec.Spec) (Config, error) {
	e, err := r.encoder(spec)
	if err != nil {
		return Config{}, err
	}
	node := spec.Node
	config := Config{File: node.Name + ".yaml", Pool: node.Pool, NotAfter: spec.NotAfter, Withdrawn: r.record.Joined(node.Name)}
	if nodespec.UsesIgnition(node) {
		config.File = node.Name + ".ign"
	}
	hostname := node.Name
	if node.Pool {
		hostname = ""
	}
	if config.Data, err = e.Encode(hostname, spec.Own); err != nil {
		return Config{}, err
	}
	err = errors.Join(r.addUserData(&config, node), r.addNetboot(&config, node, spec.Generation))
	return config, err
}
