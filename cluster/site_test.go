package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/agefile"
	. "example.com/bootsmith/internal/dev/testkit"
)

// inGroup adds a group g and its node w2.
func inGroup(group, node string) string {
	return Pair + "  - {name: w2, group: g, " + node + "}\ngroups:\n  - {name: g, " + group + "}\n"
}

const (
	sharedBond = "interfaces: [{bond: {mode: 802.3ad}, subnets: [10.0.0.0/24], gateways: [10.0.0.1], dns: [10.0.0.2]}]"
	twoMACs    = `macs: ["52:54:00:00:00:01", "52:54:00:00:00:02"]`
)

func TestNodeTakesItsGroupsSettingsUnlessItHasItsOwn(t *testing.T) {
	c := Load(t, inGroup(`os: flatcar, arch: arm64, disk: /dev/sda, labels: {a: group, b: group}, taints: ["a=group:NoSchedule", "b:NoExecute"],
      interfaces: [{bond: {mode: 802.3ad, hashPolicy: layer3+4}, mtu: 9000, subnets: [10.0.0.0/24], gateways: [10.0.0.1], dns: [10.0.0.2], vlans: [{id: 20, mtu: 8000}]}]`,
		`address: 10.0.0.22, arch: amd64, labels: {a: own}, taints: ["a=own:NoSchedule"], interfaces: [{vlans: [{id: 20, addresses: [10.20.0.22/24]}]}], `+twoMACs)+
		"  - {name: light, labels: {c: group}}\npools: [{name: p, group: LIGHT}]\n")
	node := c.Nodes[2]
	assert.Equal(t, []string{"flatcar", "amd64", "/dev/sda", "52:54:00:00:00:01"}, []string{node.OS, node.Arch, node.Disk, node.MAC})
	assert.Equal(t, map[string]string{"a": "own", "b": "group"}, node.Labels)
	assert.Equal(t, []string{"a=own:NoSchedule", "b:NoExecute"}, node.Taints)
	assert.Equal(t, []cluster.Interface{{
		Bond:  &cluster.Bond{MACs: []string{"52:54:00:00:00:01", "52:54:00:00:00:02"}, Mode: "802.3ad", HashPolicy: "layer3+4"},
		Link:  cluster.Link{Addresses: []string{"10.0.0.22/24"}, Gateways: []string{"10.0.0.1"}, DNS: []string{"10.0.0.2"}, MTU: 9000},
		VLANs: []cluster.VLAN{{ID: 20, Link: cluster.Link{Addresses: []string{"10.20.0.22/24"}, MTU: 8000}}},
	}}, node.Interfaces)
	assert.Empty(t, c.Groups[0].Interfaces[0].Bond.MACs, "one node's addresses never reach the group")

	pool := c.Configured()[3]
	assert.Equal(t, "group", pool.Labels["c"])
	assert.True(t, cluster.Selector{Groups: []string{"light"}}.Selects(pool))
	assert.False(t, cluster.Selector{Groups: []string{"light"}}.Selects(node))
}

func TestGroupAndRouteMistakes(t *testing.T) {
	route := func(text string) string {
		return withInterface("addresses: [10.0.0.22/24], gateways: [10.0.0.1], dns: [10.0.0.2], routes: [" + text + "]")
	}
	checkVerdicts(t, map[string]verdict{
		"a bond":               accepted(inGroup(sharedBond, "address: 10.0.0.22, "+twoMACs)),
		"misspelt group":       refused(Pair+"  - {name: w2, group: »gpus}\ngroups: [{name: gpu}]\n", `Did you mean "gpu"?`),
		"misspelt selector":    refused(Pair+"groups: [{name: gpu}]\nfiles: [{path: /etc/a, content: a, groups: [»gpus]}]\n", `no group is named "gpus"`),
		"repeated name":        refused(Pair+"groups: [{name: g}, {name: »G}]\n", "already used"),
		"the group's label":    refused(inGroup("labels: {a: »a b}", "address: 10.0.0.22"), "not a valid label value"),
		"the group's disk":     refused(inGroup("disk: »sda", "address: 10.0.0.22"), "not a device path"),
		"a shared address":     refused(inGroup("interfaces: [{»addresses: [10.0.0.22/24]}]", "mac: '52:54:00:00:00:01'"), "every node of the group would get this address"),
		"outside the subnet":   refused(inGroup(strings.Replace(sharedBond, "subnets: [", "subnets: [»", 1), "address: 10.9.0.22, "+twoMACs), "w2 has no address in 10.0.0.0/24"),
		"macs with no bond":    refused(inGroup("", "»"+twoMACs), "no bond that lacks members"),
		"a bad member":         refused(inGroup(sharedBond, `address: 10.0.0.22, macs: ["52:54:00:00:00:01", »x]`), "not a MAC address"),
		"a pool with a disk":   refused(Pair+"groups: [{name: g, disk: /dev/sda}]\npools: [{name: p, group: »g}]\n", "which a pool cannot have"),
		"hash with no LACP":    refused(withInterface("bond: {"+twoMACs+", hashPolicy: »layer3+4}"), "uses no hash policy"),
		"a route":              accepted(route("{to: 10.20.0.0/16, via: 10.0.0.254}")),
		"host bits":            refused(route("{to: »10.20.0.1/16, via: 10.0.0.254}"), "not a network's CIDR"),
		"a default route":      refused(route("{to: »0.0.0.0/0, via: 10.0.0.254}"), "under gateways"),
		"an unreachable via":   refused(route("{to: 10.20.0.0/16, via: »10.9.0.1}"), "not another address in this interface's static subnets"),
		"via the other family": refused(route(`{to: 10.20.0.0/16, via: »"fe80::1"}`), "not an IPv4 address"),
	})
}

func TestDiskMistakes(t *testing.T) {
	disks := func(text string) string { return installedOn("/dev/nvme0n1", Pair) + "disks: [" + text + "]\n" }
	checkVerdicts(t, map[string]verdict{
		"a data disk":           accepted(disks("{device: /dev/nvme0n10, path: /var/lib/longhorn, filesystem: XFS}")),
		"one device, two nodes": accepted(disks("{device: /dev/sdb, path: /var/lib/etcd, nodes: [cp1]}, {device: /dev/sdb, path: /var/lib/data, nodes: [w1]}")),
		"the install disk":      refused(disks("{device: »/dev/nvme0n1, path: /var/lib/data}"), "holds the OS of"),
		"its partition":         refused(disks("{device: »/dev/nvme0n1p4, path: /var/lib/data}"), "holds the OS of"),
		"a device twice":        refused(disks("{device: /dev/sdb, path: /var/a}, {device: »/dev/sdb, path: /var/b}"), "disks[0] has the device /dev/sdb too"),
		"a path twice":          refused(disks("{device: /dev/sdb, path: /var/a}, {device: /dev/sdc, path: »/var/a}"), "disks[0] has the path /var/a too"),
		"all of /var":           refused(disks("{device: /dev/sdb, path: »/var}"), "would hide files"),
		"a read-only parent":    refused(disks("{device: /dev/sdb, path: »/data}"), "read-only on fcos"),
		"a space":               refused(disks("{device: /dev/sdb, path: »/var/a b}"), "cannot be a mount point"),
		"options as one":        refused(disks(`{device: /dev/sdb, path: /var/a, options: [»"noatime ro"]}`), "not a mount option"),
		"a kept kubelet":        refused(disks("{device: /dev/sdb, path: /var/lib/kubelet, keep: »true}"), "kubelet certificate"),
		"over a file":           refused(disks("{device: /dev/sdb, path: »/var/a}")+"files: [{path: /var/a/b/c, content: a}]\n", "would hide it"),
		"beside a file":         accepted(disks("{device: /dev/sdb, path: /var/a, nodes: [w1]}") + "files: [{path: /var/a/b/c, content: a, nodes: [cp1]}]\n"),
	})
	c := Load(t, disks("{device: /dev/sdb, path: /var/lib/etcd}, {device: /dev/sdc, path: /var/lib/kubelet}"))
	assert.Equal(t, []bool{true, false}, []bool{*c.Disks[0].Keep, *c.Disks[1].Keep})
}

func TestChartMistakes(t *testing.T) {
	chart := func(text string) string { return Pair + "charts: [{name: app, " + text + "}]\n" }
	cilium := func(network, text string) string {
		return Pair + "network: {cni: cilium, " + network + "}\ncharts: [" + text + "]\n"
	}
	checkVerdicts(t, map[string]verdict{
		"an archive":          accepted(chart("url: 'https://example.com/app-1.0.0.tgz'")),
		"a repository":        accepted(chart("url: 'https://example.com/', version: v1.0.0+build")),
		"a range":             refused(chart("url: 'https://example.com', version: »^1.0"), "needs an exact version"),
		"a tag in the URL":    refused(chart("url: »'oci://example.com/app:1.0.0'"), "give the tag as version"),
		"a login in the URL":  refused(chart("url: »'https://me:hunter2@example.com/app.tgz'"), "cannot contain credentials"),
		"a short digest":      refused(chart("url: 'https://example.com/app.tgz', sha256: »abc"), "not a SHA-256 digest"),
		"a key with a comma":  refused(chart("url: 'https://example.com/app.tgz', secretValues: {»'a,b': {env: A}}"), "not a key of a chart's values"),
		"Helm 3":              refused(Pair+"versions: {helm: »3.19.0}\n", "Helm 4 or later"),
		"no kube-proxy":       refused(Pair+"network: {kubeProxy: »false}\n", "flannel does not replace kube-proxy"),
		"Cilium's values":     accepted(cilium("kubeProxy: false", "{name: cilium, values: {bpf: {masquerade: true}}}")),
		"Cilium's URL":        refused(cilium("", "»{name: cilium, url: 'https://example.com/cilium.tgz'}"), "with cni: cilium, this entry can only set"),
		"no replacement":      refused(cilium("kubeProxy: false", "{name: cilium, values: {kubeProxyReplacement: »false}}"), "no Service would work"),
		"around the firewall": refused(strings.Replace(cilium("", "{name: cilium, values: {»bpf: {hostLegacyRouting: false}}}"), "metal", "gce", 1), "metadata service"),
	})
}

func TestAddonMistakes(t *testing.T) {
	const addon = Pair + "addons: [metrics-server]\n"
	checkVerdicts(t, map[string]verdict{
		"its values":           accepted(addon + "charts: [{name: metrics-server, values: {replicas: 2}}]\n"),
		"a chart of one's own": accepted(Pair + "charts: [{name: metrics-server, url: 'https://example.com/a.tgz'}]\n"),
		"misspelt":             refused(Pair+"addons: [»metric-server]\n", "metrics-server"),
		"twice":                refused(Pair+"addons: [metrics-server, »metrics-server]\n", "is already used"),
		"its URL":              refused(addon+"charts: [»{name: metrics-server, url: 'https://example.com/a.tgz'}]\n", "versions.metricsServer"),
		"only its values":      refused(Pair+"charts: [»{name: metrics-server, values: {replicas: 2}}]\n", "addons: [metrics-server]"),
		"the image's version":  refused(addon+"versions: {metricsServer: »0.8.0}\n", "3.13.0 or later"),
	})
}

func TestChartValuesReadAsHelmReadsThem(t *testing.T) {
	text := Pair + "charts: [{name: app, url: 'https://example.com/app.tgz', valuesFile: values.yaml, values: {a: {own: 0.5, gone: null}, quoted: '1.10', list: [null, off]}}]\n"
	c, err := loadWithFile(t, text, "values.yaml", "\ufeffa:\r\n  own: 1\r\n  big: 9007199254740993\r\nmode: 0644\r\ndate: 2027-01-02\r\n")
	require.NoError(t, err)
	assert.Equal(t, `{"a":{"big":9007199254740993,"gone":null,"own":0.5},"date":"2027-01-02","list":[null,false],"mode":420,"quoted":"1.10"}`, string(c.Charts[0].Values))

	_, err = loadWithFile(t, text, "values.yaml", "# nothing\n")
	assert.NoError(t, err)
	_, err = loadWithFile(t, text, "values.yaml", "a: 1\na: 2\n")
	assert.ErrorContains(t, err, "values.yaml:2:1: the key \"a\" is already set")
}

func TestLoginAndAuditMistakes(t *testing.T) {
	const oidc = "oidc: {issuer: 'https://login.example.com', clientID: k}\n"
	registry := func(text string) string { return Pair + "registries: {" + text + "}\n" }
	checkVerdicts(t, map[string]verdict{
		"the defaults":        accepted(Pair + oidc + "audit: {}\n"),
		"plain http":          refused(Pair+"oidc: {issuer: »'http://login.example.com', clientID: k}\n", "not a usable URL"),
		"the discovery URL":   refused(Pair+"oidc: {issuer: »'https://login.example.com/.well-known/openid-configuration', clientID: k}\n", "Copy the issuer field"),
		"audit and its flag":  refused(withPatch("kubeadm: {cluster: {apiServer: {extraArgs: [{name: »audit-log-maxage, value: '1'}]}}}")+"audit: {}\n", "cannot be set together with audit"),
		"another audit flag":  accepted(withPatch("kubeadm: {cluster: {apiServer: {extraArgs: [{name: audit-log-compress, value: 'true'}]}}}") + "audit: {}\n"),
		"a bad policy":        refused(Pair+"audit: {»policy: {content: \"apiVersion: audit.k8s.io/v1\\nkind: Policy\\nrules: [{level: All}]\"}}\n", "not a valid audit policy"),
		"a registry's URL":    refused(registry("»'https://example.com': {username: a, password: hunter2}"), "not a registry's host"),
		"a value as env":      refused(registry("example.com: {username: a, password: {env: »$hunter2}}"), "not the name of an environment variable"),
		"a value as file":     refused(registry("example.com: {username: a, password: {file: »hunter2}}"), "cannot read the file of"),
		"no source":           refused(registry("example.com: {username: a, »password: {}}"), "needs one of file and env"),
		"two proxy logins":    refused(Pair+"proxy: {https: »'http://a:hunter2@proxy', username: a, password: {env: A}}\n", "Remove the login from the URL"),
		"a readable secret":   refused(Pair+"files: [{path: /etc/a, secret: {env: A}, mode: »'0644'}]\n", "every user of the node could read"),
		"secret and content":  refused(Pair+"files: [{path: /etc/a, content: a, secret: »hunter2}]\n", "also other content"),
		"a secret non-object": refused(Pair+"manifests: [{secret: »hunter2}]\n", "not a Kubernetes object"),
	})
	assert.NotNil(t, Load(t, Pair+"audit:\n").Audit, "the key alone turns the audit log on")
}

func TestReadSecretsDecryptsFilesAsPeopleSaveThem(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	armored, err := agefile.Text([]byte("hunter2\r\n"), []string{identity.Recipient().String()})
	require.NoError(t, err)
	text := Pair + "registries: {example.com: {username: a, password: {file: a.age}}}\nfiles: [{path: /etc/a, secret: {file: a.age}}]\nproxy: {https: 'http://proxy', username: a, password: {env: TEST_PROXY}}\n"
	c, err := loadWithFile(t, text, "a.age", "\ufeff"+strings.ReplaceAll(string(armored), "\n", "\r\n"))
	require.NoError(t, err, "Load needs no key")

	t.Setenv(agefile.IdentityVariable, "")
	err = c.ReadSecrets(cluster.Secret.Read)
	assert.ErrorContains(t, err, "cluster.yaml:9:41: cannot read registries.example.com.password: it is encrypted\n  Set BOOTSMITH_IDENTITY")
	assert.ErrorContains(t, err, "the environment variable TEST_PROXY is not set")

	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(key, []byte(identity.String()), 0o600))
	t.Setenv(agefile.IdentityVariable, key)
	for value, want := range map[string]string{"": "is empty", "hunter2\nhunter3": "more than one line"} {
		t.Setenv("TEST_PROXY", value)
		err = c.ReadSecrets(cluster.Secret.Read)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, fmt.Sprint(err), "hunter")
	}
	t.Setenv("TEST_PROXY", " spaced ")
	require.NoError(t, c.ReadSecrets(cluster.Secret.Read))
	assert.Equal(t, []string{"hunter2", "hunter2\r\n", " spaced "}, []string{c.Registries["example.com"].Password.Value, c.Files[0].Secret.Value, c.Proxy.Password.Value})
}

func TestDatacenterExampleIsShort(t *testing.T) {
	text := Read(t, "../examples/datacenter/cluster.yaml")
	c := Load(t, text)
	assert.Empty(t, c.Warnings)
	assert.Less(t, strings.Count(text, "\n"), 100)
	assert.Len(t, c.Nodes, 12)
	assert.Len(t, c.Patches, 1)
}
