package nodespec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

func TestNodeIsToldWhichPodsToKeepFromTheMetadataService(t *testing.T) {
	const both = "169.254.169.254 fd20:ce::254"
	for _, test := range []struct{ platform, more, addresses, cgroup string }{
		{"gce", "", both, "kubepods.slice"},
		{
			"gce", "patches: [{nodes: [w1], kubelet: {cgroupRoot: /a-b/c}}]",
			both, "a_b.slice/a_b-c.slice/a_b-c-kubepods.slice",
		},
		{"gce", "cloud: {podMetadataAccess: true}", both, ""},
		{"metal", "", "", ""},
	} {
		c, _, describer := describe(t, strings.Replace(testkit.Pair, "metal", test.platform, 1)+test.more)
		spec, err := describer.Spec(c.Nodes[1])
		require.NoError(t, err)
		env := unpack.Files{nodespec.NodeEnv: spec.Files()[nodespec.NodeEnv].Content}
		assert.Equal(t, test.addresses, env.Setting("METADATA_ADDRESSES"), test)
		assert.Equal(t, test.cgroup, env.Setting("POD_CGROUP"), test)
		assert.Equal(t, test.addresses != "", spec.Files().Has(nodespec.EtcDir+"metadata.sh"), test)
	}
}
