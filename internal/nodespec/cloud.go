package nodespec

import (
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/profile"
)

// addCloud adds the scripts that block pods from the metadata service and that accept load balancer addresses.
func (d *Describer) addCloud(p *nodefiles.Plan, node cluster.Node) {
	t := d.topology
	platform := profile.Platforms()[t.Platform]
	if !node.Has(cluster.RoleControlPlane) && !node.Has(cluster.RoleWorker) {
		return
	}
	v4, v6 := t.PodRanges()
	blocked := slices.DeleteFunc(slices.Clone(platform.MetadataAddresses), func(address string) bool {
		return map[bool]string{false: v4, true: v6}[strings.Contains(address, ":")] == ""
	})
	if len(blocked) > 0 && !t.Cloud.PodMetadataAccess {
		addScript(p, "metadata")
		// Before the kubelet at every boot, so that no pod ever runs without the rules.
		p.Add(nodefiles.UnitDir+"kubelet.service.d/30-bootsmith.conf", 0o644,
			"[Service]\nExecStartPre=/bin/sh "+EtcDir+"metadata.sh "+strings.Join(blocked, " ")+"\n")
	}
	if platform.ForwardsAddresses && profile.OSes()[node.OS].LacksCloudAgent {
		addScript(p, "routes")
		p.Units = append(p.Units, unit("bootsmith-routes.service"), enabledUnit("bootsmith-routes.timer"))
	}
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
