package nodespec

import (
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/nodeconfig/containerd"
	"example.com/bootsmith/internal/spec/profile"
)

// systemPlan returns the files and units that bootsmith gives every node of this node's class.
func (d *Describer) systemPlan(node cluster.Node) (nodefiles.Plan, error) {
	t, os, traits := d.topology, profile.OSes()[node.OS], d.hostTraits(node)
	p := nodefiles.Plan{SSHKeys: t.SSHKeys}
	p.Add("/etc/modules-load.d/bootsmith.conf", 0o644, assets.Read("config/modules.conf"))
	sysctls := assets.Read("config/sysctl.conf")
	if _, v6 := t.PodRanges(); v6 != "" {
		sysctls += assets.Read("config/sysctl-ipv6.conf")
	}
	if traits.kubeletSysctls {
		sysctls += assets.Read("config/sysctl-kubelet.conf")
	}
	// After 99-sysctl.conf, where hardened images turn forwarding off.
	p.Add("/etc/sysctl.d/99-zz-bootsmith.conf", 0o644, sysctls)
	addTrust(&p, os, t.TrustedCAs)
	addTimeServers(&p, os, t.NTP)
	d.addEncryption(&p, node)
	d.addDisks(&p, node)
	if err := d.addContainerd(&p, node); err != nil {
		return nodefiles.Plan{}, err
	}
	kubelet := assets.Read("units/kubelet.conf")
	if traits.swap {
		kubelet = strings.Replace(kubelet, "ExecStartPre=-/usr/bin/env swapoff -a\n", "", 1)
	}
	p.Add(nodefiles.UnitDir+"kubelet.service.d/20-bootsmith.conf", 0o644, kubelet)
	// As a file, because Ignition would let everyone read a unit, and the CIS benchmark wants this one private.
	p.Add(nodefiles.UnitDir+"kubelet.service", 0o600, assets.Read("units/kubelet.service"))
	p.Units = append(p.Units, nodefiles.Unit{Name: "kubelet.service", Enabled: true})
	if t.Hardening == cluster.HardeningCIS && node.Has(cluster.RoleEtcd) {
		p.Add(nodefiles.UnitDir+"kubelet.service.d/25-bootsmith.conf", 0o644, assets.Read("units/kubelet-etcd-user.conf"))
	}
	d.addCloud(&p, node)
	d.addBootstrap(&p, node)
	return p, nil
}

func unit(name string) nodefiles.Unit {
	return nodefiles.Unit{Name: name, Content: assets.Read("units/" + name)}
}

func enabledUnit(name string) nodefiles.Unit {
	u := unit(name)
	u.Enabled = true
	return u
}

func addTrust(p *nodefiles.Plan, os profile.OS, authorities []cluster.Text) {
	var bundle strings.Builder
	for _, ca := range authorities {
		bundle.WriteString(ca.Content)
	}
	// Debian indexes, and so curl finds, only files with one certificate each.
	count := 0
	for certificate := range strings.SplitAfterSeq(bundle.String(), "-----END CERTIFICATE-----\n") {
		if count++; certificate != "" {
			p.Add(strings.Replace(os.Trust.File, "*", fmt.Sprint(count), 1), 0o644, certificate)
		}
	}
}

// timeFormats has the text before the servers, and the line for each.
var timeFormats = map[string]struct{ head, server string }{
	"timesyncd": {"[Time]\nNTP=\n", "NTP=%s\n"},
	"chrony":    {"driftfile /var/lib/chrony/drift\nmakestep 1.0 3\nrtcsync\n", "server %s iburst\n"},
	// Otherwise chrony trusts no plain server while it lacks an answer from the image's NTS pools.
	"chrony-drop-in": {"authselectmode ignore\n", "server %s iburst prefer\n"},
	"ntpd":           {"driftfile /var/lib/ntp/ntp.drift\nrestrict default nomodify noquery limited kod\nrestrict 127.0.0.1\nrestrict ::1\n", "server %s iburst\n"},
}

func timeConfig(daemon profile.TimeDaemon, servers []string) string {
	format := timeFormats[daemon.Format]
	text := format.head
	for _, server := range servers {
		text += fmt.Sprintf(format.server, server)
	}
	return text
}

func addTimeServers(p *nodefiles.Plan, os profile.OS, servers []string) {
	for _, daemon := range os.NTP {
		if len(servers) > 0 && !daemon.Replaceable {
			p.Add(daemon.File, 0o644, timeConfig(daemon, servers))
		}
	}
}

func usesImagesContainerd(node cluster.Node) bool {
	return profile.OSes()[node.OS].HasContainerd || node.Binaries == "preinstalled"
}

func (d *Describer) addContainerd(p *nodefiles.Plan, node cluster.Node) error {
	t := d.topology
	config, err := containerd.Config(t.Kubernetes.Version, t.Registries, t.ContainerdPatches(node))
	p.Files = slices.Concat(p.Files, []nodefiles.File{config}, containerd.Hosts(t.Mirrors.Registries, len(t.Lock.Images) > 0))
	addImagePins(p, t.Cluster)
	service := enabledUnit("containerd.service")
	if usesImagesContainerd(node) {
		service.Content = ""
	}
	p.Units = append(p.Units, service)
	if t.Proxy.HTTP != "" {
		p.Add(nodefiles.UnitDir+"containerd.service.d/20-bootsmith-proxy.conf", 0o644, assets.Read("units/containerd-proxy.conf"))
	}
	return err
}

func (d *Describer) addBootstrap(p *nodefiles.Plan, node cluster.Node) {
	for _, name := range d.scriptNames(node) {
		addScript(p, name)
	}
	if node.Has(cluster.RoleControlPlane) {
		p.Units = append(p.Units, enabledUnit("bootsmith-renew.service"))
	}
	p.Units = append(p.Units,
		unit("bootsmith-status@.service"),
		enabledUnit("bootsmith-status.socket"),
		enabledUnit("bootsmith-watch.service"),
		enabledUnit("bootsmith.service"),
	)
}
