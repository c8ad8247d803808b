package nodespec

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/profile"
)

// addCloud adds the scripts that block pods from the metadata service and that accept load balancer addresses.
func (d *Describer) addCloud(p *nodefiles.Plan, node cluster.Node) {
	platform := profile.Platforms()[d.topology.Platform]
	if node.OnlyRunsEtcd() {
		return
	}
	// Where pods are let through, the script removes the rules of an earlier config.
	if len(d.metadataAddresses(node)) > 0 {
		addScript(p, "metadata")
	}
	if d.blocksMetadata(node) {
		// Before the kubelet at every boot, so that no pod ever runs without the rules.
		p.Add(nodefiles.UnitDir+"kubelet.service.d/30-bootsmith.conf", 0o644,
			"[Service]\nExecStartPre=/bin/sh "+EtcDir+"metadata.sh "+strings.Join(d.forwardedMetadataAddresses(node), " ")+"\n")
	}
	if platform.ForwardsAddresses && profile.OSes()[node.OS].LacksCloudAgent {
		addScript(p, "routes")
		p.Units = append(p.Units, unit("bootsmith-routes.service"), enabledUnit("bootsmith-routes.timer"))
	}
}

// metadataAddresses returns those at which the node's pods could read its config.
func (d *Describer) metadataAddresses(node cluster.Node) []string {
	if node.OnlyRunsEtcd() {
		return nil
	}
	return profile.Platforms()[d.topology.Platform].MetadataAddresses
}

func (d *Describer) blocksMetadata(node cluster.Node) bool {
	return len(d.metadataAddresses(node)) > 0 && !d.topology.Cloud.PodMetadataAccess
}

// forwardedMetadataAddresses leaves out IPv6 unless pods have it, as the kernel may then lack it too.
func (d *Describer) forwardedMetadataAddresses(node cluster.Node) []string {
	_, podsV6 := d.topology.PodRanges()
	return slices.DeleteFunc(slices.Clone(d.metadataAddresses(node)), func(address string) bool {
		return podsV6 == "" && strings.Contains(address, ":")
	})
}

// setMetadataBlock tells metadata.sh of the pods on the host's network, which have every address family of the host.
func (d *Describer) setMetadataBlock(env *nodefiles.Environment, node cluster.Node) {
	addresses := d.metadataAddresses(node)
	if len(addresses) == 0 {
		return
	}
	env.Set("METADATA_ADDRESSES", addresses...)
	if d.blocksMetadata(node) {
		env.Set("POD_CGROUP", d.podCgroup(node))
	} else {
		env.Set("POD_CGROUP")
	}
}

// podCgroup returns the path of the slice in which the kubelet puts every pod.
func (d *Describer) podCgroup(node cluster.Node) string {
	var kubelet struct {
		CgroupRoot string `json:"cgroupRoot"`
	}
	for _, patch := range d.topology.PatchesFor(node, func(p cluster.Patch) json.RawMessage { return p.Kubelet }) {
		_ = json.Unmarshal(patch, &kubelet) // it fits its schema
	}
	// In systemd, a slice's name begins with its parent's and a dash. So the kubelet replaces any other dash.
	var names, folders []string
	for name := range strings.FieldsFuncSeq(kubelet.CgroupRoot+"/kubepods", func(r rune) bool { return r == '/' }) {
		names = append(names, strings.ReplaceAll(name, "-", "_"))
		folders = append(folders, strings.Join(names, "-")+".slice")
	}
	return strings.Join(folders, "/")
}

// setPoolNameSource tells name.sh where a machine of a pool learns its name.
func (d *Describer) setPoolNameSource(env *nodefiles.Environment) {
	source := profile.Platforms()[d.topology.Platform].MachineName
	env.Set("NAME_URL", source.URL)
	env.Set("NAME_HEADER", source.Header)
	env.Set("NAME_TOKEN_URL", source.TokenURL)
	env.Set("NAME_FIRST_LABEL", strconv.FormatBool(source.FirstLabel))
	env.Set("NAME_OPTIONAL", strconv.FormatBool(source.Optional))
	if d.topology.Cloud.ExternalProvider && len(source.ProviderID) > 0 {
		env.Set("PROVIDER_ID", source.ProviderID...)
	}
}
