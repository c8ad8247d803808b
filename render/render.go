// Package render turns a cluster and its keys into each node's first-boot
// config. It reads no clock, no file and no random number, so the same input
// always gives the same bytes.
package render

import (
	"errors"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/lifecycle"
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
	topology *topology.Topology
	state    *pki.State
	// These cache the parts that many nodes share.
	bases     cache[encoderFactory]
	encoders  cache[encoder]
	documents cache[string]
}

// New returns a Renderer. Call state.Update and c.ReadSecrets for this cluster first. If a download has no pinned
// digest, the error is a cluster.Problems.
func New(c *cluster.Cluster, state *pki.State) (*Renderer, error) {
	if problems := download.Unpinned(c); len(problems) > 0 {
		return nil, problems
	}
	if err := c.ReadSecrets(func(cluster.Secret) (string, error) { return "", errors.New("ReadSecrets was not called") }); err != nil {
		return nil, err
	}
	r := &Renderer{topology: lifecycle.Of(state).Topology(c), state: state}
	r.encoders.size, r.documents.size = encoder.Size, func(text string) int { return len(text) }
	return r, nil
}

// Node renders one of the cluster's nodes, or a pool from Configured. If the cause of an
// error is in cluster.yaml, such as user data over the cloud's limit, it is a cluster.Problems.
func (r *Renderer) Node(node cluster.Node) (Config, error) {
	credentials, err := r.state.Credentials(node)
	if err != nil {
		return Config{}, err
	}
	config, err := r.renderConfig(node, credentials, whole)
	if err == nil && !r.fits(config) {
		if node.Has(cluster.RoleControlPlane) {
			omitLeafCertificates(&credentials, node)
		}
		config, err = r.renderConfig(node, credentials, minified)
	}
	if err != nil {
		return Config{}, err
	}
	if !r.fits(config) {
		return Config{}, r.userDataTooLarge(config, node)
	}
	if err := r.addNetboot(&config, node, credentials.Generation); err != nil {
		return Config{}, err
	}
	return config, nil
}

func (r *Renderer) renderConfig(node cluster.Node, credentials pki.Credentials, f form) (Config, error) {
	own, err := r.ownFiles(node, credentials)
	if err != nil {
		return Config{}, err
	}
	e, err := r.encoder(node, own, f)
	if err != nil {
		return Config{}, err
	}
	config := Config{File: node.Name + ".yaml", Pool: node.Pool, NotAfter: credentials.NotAfter}
	if usesIgnition(node) {
		config.File = node.Name + ".ign"
	}
	hostname := node.Name
	if node.Pool {
		hostname = ""
	}
	if config.Data, err = e.Encode(hostname, own); err != nil {
		return Config{}, err
	}
	err = r.addUserData(&config, node)
	return config, err
}
