package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodespec"
)

func TestLabelsAndTaintsRestartNoKubelet(t *testing.T) {
	for _, name := range []string{"cp1", "w1"} {
		edited := strings.Replace(testkit.Pair, "name: "+name, "name: "+name+", labels: {a: b}, taints: ['a=b:NoSchedule']", 1)
		assert.Equal(t, Nothing, boot(t, name, edited).planBothWays(testkit.Pair).Cost)
		assert.Equal(t, Nothing, boot(t, name, testkit.Pair).planBothWays(edited).Cost)
	}
}

func TestOnlyTheFlagsThatARunningKubeletUsesRestartIt(t *testing.T) {
	m := boot(t, "w1", testkit.Pair)
	m.write(kubeletFlags, `KUBELET_KUBEADM_ARGS="--node-labels=a=b"`)
	for flags, cost := range map[string]Cost{"": Nothing, "--register-with-taints=a:NoSchedule": Nothing, "--v=2": Restart} {
		c := m.compare(testkit.Pair)
		c.TakeDerived(nodespec.Files{kubeletFlags: {Path: kubeletFlags, Content: `KUBELET_KUBEADM_ARGS="` + flags + `"`}})
		assert.Equal(t, cost, c.Node().Cost, flags)
		assert.Contains(t, c.difference().paths(), kubeletFlags)
	}
}
