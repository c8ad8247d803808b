package nodespec_test

import (
	"fmt"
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
			if node.OnlyRunsEtcd() {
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
