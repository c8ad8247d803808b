package nodespec_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

func describe(t *testing.T, text string) (*cluster.Cluster, *pki.State, *nodespec.Describer) {
	c, state := testkit.Load(t, text), new(pki.State)
	_, err := state.Update(c, time.Now())
	require.NoError(t, err)
	describer, err := nodespec.NewDescriber(c, state)
	require.NoError(t, err)
	return c, state, describer
}

// A plan compares nodes with Specs, and nodes boot from configs. If the two differed, a fresh node would be outdated.
func TestASpecIsWhatItsConfigGivesANode(t *testing.T) {
	const site = `  - {name: e1, roles: [etcd], address: 10.0.0.31}
pools: [{name: general}]
endpoint: {vip: 10.0.0.10}
proxy: {http: 'http://proxy.example.com'}
mirrors: {files: 'https://mirror.example.com/$root'}
disks: [{device: /dev/sdb, path: /var/lib/data, options: [noatime]}]
files: [{path: /etc/motd, content: a, mode: '0640'}]
units: [{name: a.service, content: "[Service]\nExecStart=a\n[Install]\nWantedBy=multi-user.target"}, {name: sshd.service, masked: true}]
manifests: [{content: '{apiVersion: v1, kind: Namespace, metadata: {name: a}}'}]
patches: [{containerd: {root: /var/c}, kubelet: {maxPods: 50}}]
`
	for system := range profile.OSes() {
		c, state, describer := describe(t, strings.Replace(testkit.Pair, "fcos", system, 1)+site)
		renderer, err := render.New(c, state)
		require.NoError(t, err)
		for _, node := range c.Configured() {
			spec, err := describer.Spec(node)
			require.NoError(t, err)
			config, err := renderer.Node(node)
			require.NoError(t, err)
			booted, err := unpack.Config(config.Data)
			require.NoError(t, err)
			for path, file := range spec.Files() {
				assert.True(t, file == booted.File(path), "%s of %s on %s", path, node.Name, system)
			}
			assert.Equal(t, spec.Units(), booted.Units)
			if nodespec.OnlyRunsEtcd(node) {
				assert.Equal(t, spec.HostDigest(), nodespec.ReadHostDigest(booted))
			}
			read := nodespec.ReadSettings(booted.Files)
			if !node.Has(cluster.RoleControlPlane) {
				read.Kubeadm = spec.Kubeadm // only the file has the node's name
			}
			assert.Equal(t, fmt.Sprintf("%+v", spec.Settings), fmt.Sprintf("%+v", read), "%s on %s", node.Name, system)
		}
	}
}

// These are from release 974a24e, whose clusters store them. With other digests, apply would apply every component again.
func TestComponentDigestsAreThoseThatClustersHaveStored(t *testing.T) {
	for more, want := range map[string]string{
		"": "e3b0c442 34b69291 a84bd6b8 e513acc9 582e6726 742a42f9 e3b0c442 8a2c2852 ",
		"cloud: {externalProvider: true}\nmanifests: [{content: '{apiVersion: v1, kind: Namespace, metadata: {name: a}}'}]\n": "e3b0c442 34b69291 d46052fc e513acc9 0e4538c4 742a42f9 b1f054de 8a2c2852 ",
		"patches: [{kubeProxy: {mode: ipvs}, kubelet: {maxPods: 50}, kubeadm: {cluster: {dns: {imageTag: v1.12.0}}}}]\n":      "e3b0c442 34b69291 5cb5b22f 25f3438c 08d8b5ff 5325a69a e3b0c442 8a2c2852 ",
	} {
		c, _, describer := describe(t, testkit.Pair+more)
		spec, err := describer.Spec(c.Nodes[0])
		require.NoError(t, err)
		digests, got := nodespec.ComponentDigests(spec.Settings, spec.Files()), ""
		for _, name := range slices.Sorted(maps.Keys(digests)) {
			got += digests[name][:8] + " "
		}
		assert.Equal(t, want, got, more)
	}
}
