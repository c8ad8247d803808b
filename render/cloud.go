package render

import (
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/profile"
)

// addCloud adds what the platform's metadata service and load balancers call for.
func (r *Renderer) addCloud(p *plan.Plan, node cluster.Node) {
	t := r.topology
	platform := profile.Platforms()[t.Platform]
	if !node.Has(cluster.RoleControlPlane) && !node.Has(cluster.RoleWorker) {
		return
	}
	v4, v6 := t.PodRanges()
	blocked := slices.DeleteFunc(slices.Clone(platform.MetadataAddresses), func(address string) bool {
		return map[bool]string{false: v4, true: v6}[strings.Contains(address, ":")] == ""
	})
	if len(blocked) > 0 && !t.Cloud.PodMetadataAccess {
		p.Add(etcDir+"metadata.sh", 0o644, template("scripts/metadata.sh"))
		// Before the kubelet at every boot, so that no pod ever runs without the rules.
		p.Add(plan.UnitDir+"kubelet.service.d/30-bootsmith.conf", 0o644,
			"[Service]\nExecStartPre=/bin/sh "+etcDir+"metadata.sh "+strings.Join(blocked, " ")+"\n")
	}
	if platform.ForwardsAddresses && profile.OSes()[node.OS].LacksCloudAgent {
		p.Add(etcDir+"routes.sh", 0o644, template("scripts/routes.sh"))
		p.Units = append(p.Units, unit("bootsmith-routes.service"), enabledUnit("bootsmith-routes.timer"))
	}
}

// setNaming tells name.sh where a machine of a pool learns its name.
func (r *Renderer) setNaming(env *environment) {
	source := profile.Platforms()[r.topology.Platform].MachineName
	env.set("NAME_URL", source.URL)
	env.set("NAME_HEADER", source.Header)
	env.set("NAME_TOKEN_URL", source.TokenURL)
	env.set("NAME_FIRST_LABEL", strconv.FormatBool(source.FirstLabel))
	env.set("NAME_OPTIONAL", strconv.FormatBool(source.Optional))
}
