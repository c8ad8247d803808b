package render

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/nodeconfig/netconfig"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/nodespec"
)

// addNetboot sets the config's NetworkConfig and Boot, which are delivered separately from its Data.
func (r *Renderer) addNetboot(config *Config, node cluster.Node, generation int) (err error) {
	var network string
	if len(node.Interfaces) > 0 && !nodespec.UsesIgnition(node) {
		if network, err = netconfig.CloudInit(node); err != nil {
			return err
		}
		config.NetworkConfig = []byte(network)
	}
	if node.MAC == "" || nodespec.UsesIgnition(node) && !r.topology.NetworkBoots(node) {
		return nil
	}
	m := pxe.Describe(r.topology.Cluster, node)
	m.Cluster, m.Generation, m.NetworkConfig = r.clusterID, generation, network
	m.Config, m.ConfigSHA256 = config.File, fmt.Sprintf("%x", sha256.Sum256(config.Data))
	config.Boot, err = json.Marshal(m)
	return err
}
