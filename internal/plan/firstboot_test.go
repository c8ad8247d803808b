package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodespec"
)

func TestAReplacementNamesTheSettingThatChanged(t *testing.T) {
	worker := func(more string) string {
		return strings.Replace(testkit.Pair, "name: w1", "name: w1, mac: 52:54:00:00:00:01, "+more, 1)
	}
	const static = "interfaces: [{mac: 52:54:00:00:00:01, addresses: [10.0.0.21/24], gateways: [10.0.0.1]}]"
	for _, test := range []struct{ before, after, reason string }{
		{testkit.Pair, worker("os: flatcar"), "its os changed"},
		{testkit.Pair, strings.Replace(testkit.Pair, "metal", "qemu", 1), "its platform changed"},
		{testkit.Pair, worker("binaries: preinstalled"), "its binaries setting changed"},
		{testkit.Pair, testkit.Pair + "patches: [{butane: {kernel_arguments: {should_exist: [a]}}}]", "its Butane patches changed"},
		{testkit.Pair, worker("disk: /dev/sda"), "its install disk changed"},
		{worker("disk: /dev/sda"), worker("disk: /dev/sda, " + static), "its interfaces changed"},
	} {
		m := boot(t, "w1", test.before+"sshKeys: ["+alice+"]\n")
		after := test.after + "\nsshKeys: [" + carol + "]\n"
		assert.Equal(t, test.reason, m.planBothWays(after).Reason)
		m.forget("boot|ssh-key")
		m.says = lines("boot-keys ignition " + alice)
		assert.Equal(t, test.reason, m.planBothWays(after).Reason, "for a node of an older release")
	}
}

func TestAHostThatOnlyRunsEtcdKeepsItsDigest(t *testing.T) {
	const pair = testkit.Pair + "  - {name: e1, roles: [etcd], address: 10.0.0.31}\n"
	m := &machine{T: t}
	spec := func(text string) nodespec.Spec {
		c := m.load(text)
		describer, err := nodespec.NewDescriber(c, &m.state)
		require.NoError(t, err)
		spec, err := describer.Spec(c.Nodes[2])
		require.NoError(t, err)
		return spec
	}
	booted := spec(pair).HostDigest()
	ofOlderRelease, _, _ := strings.Cut(booted, " ")
	assert.Equal(t, Unchanged, HostVerdict(spec(pair), ofOlderRelease).Cost)
	rekeyed := spec(pair + "sshKeys: [" + alice + "]\n")
	assert.Equal(t, Replacement, HostVerdict(rekeyed, ofOlderRelease).Cost)
	assert.Equal(t, "it only runs etcd, and its sshKeys setting changes", HostVerdict(rekeyed, booted).Reason)
}
