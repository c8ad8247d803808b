package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

func forget(t *testing.T, c *lab.Cluster, names ...string) {
	for _, name := range names {
		require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, name)))
	}
}

// copyOut fetches a folder of /etc, as an operator would.
func copyOut(t *testing.T, m *lab.Machine, folders string) string {
	dir := t.TempDir()
	_, err := lab.TryWithInput(on(t, m, "tar -c -C /etc "+folders+" | base64"), "sh", "-ec", `base64 -d | tar -x -C "$0"`, dir)
	require.NoError(t, err)
	return dir
}

func TestWorkerJoinsAClusterOfPlainKubeadm(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", Nodes: []lab.Node{
		{Name: "unused", Roles: "control-plane", Host: 99}, {Name: "cp1", Host: 11, OS: "debian"},
	}})
	cp := c.Machines["cp1"]
	cp.PowerOn()
	takeOver(t, cp)
	initByHand(t, c, "certificatesDir: /etc/kubernetes/ssl", "") // as Kubespray has it
	forget(t, c, "state", "out", "cluster.lock")

	c.Nodes = append(controlPlanes(1), lab.Node{Name: "w1", Host: 21, More: `labels: {node-role.kubernetes.io/new: ""}`})
	c.WriteSpec()
	c.Bootsmith("adopt", copyOut(t, cp, "kubernetes/ssl"))
	c.Bootsmith("lock")
	c.Use("cp1")

	t.Run("enrol refuses another release, and a proxy on each node", func(t *testing.T) {
		other := filepath.Join(c.Dir, "other.yaml")
		lab.Run(t, "sh", "-ec", `sed 's/^kubernetes: .*/kubernetes: {version: 1.31.0}/' "$0" >"$1"`, filepath.Join(c.Dir, "cluster.yaml"), other)
		_, err := c.TryBootsmith("enrol", "-f", other)
		assert.ErrorContains(t, err, "the cluster runs Kubernetes "+lab.KubernetesVersion())

		const edit = "export KUBECONFIG=/etc/kubernetes/admin.conf; kubectl -n kube-system get cm kube-proxy -o yaml | sed 's|//%s:|//%s:|' | kubectl replace -f -"
		on(t, cp, fmt.Sprintf(edit, c.Address(11), "127.0.0.1"))
		_, err = c.TryBootsmith("enrol")
		assert.ErrorContains(t, err, "through a proxy on each node")
		on(t, cp, fmt.Sprintf(edit, "127.0.0.1", c.Address(11)))
	})
	t.Run("enrol adds five bindings and changes nothing else", func(t *testing.T) {
		objects := func() []string {
			return strings.Fields(kubectl(t, c, "get", "-A", "namespaces,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,secrets",
				"-o", `jsonpath={range .items[*]}{.kind}/{.metadata.name}@{.metadata.resourceVersion} {end}`))
		}
		before := objects()
		c.Bootsmith("enrol")
		after := objects()
		assert.Subset(t, after, before)
		assert.Len(t, after, len(before)+5)
		c.Bootsmith("enrol")
		assert.Equal(t, after, objects())
	})

	c.Bootsmith("render")
	worker := c.AddMachine(c.Nodes[1])
	worker.PowerOn()
	assert.Contains(t, c.Bootsmith("wait", "--timeout", "5m"), "2 nodes Ready")
	assert.Contains(t, get(t, c, "", "node/w1", "{.metadata.labels}"), "node-role.kubernetes.io/new")
	checkServiceAcrossNodes(t, c, "cp1", "w1")
	assert.Contains(t, kubectl(t, c, "get", "--raw", "/api/v1/nodes/w1/proxy/healthz"), "ok", "the kubelet trusts the API server")

	t.Run("it can be replaced", func(t *testing.T) {
		worker.PowerOff()
		c.Bootsmith("replace", "w1", "--force", "--evict-bare-pods")
		worker.Wipe(c.Config("w1"))
		worker.PowerOn()
		c.Bootsmith("wait", "--timeout", "5m")
	})
}

func TestLostStateIsRebuiltFromAControlPlane(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(1), workers(1)...)})
	c.PowerOn("cp1")
	c.Machines["cp1"].WaitForLog(t, "done: cp1")
	kubectl(t, c, "create", "secret", "generic", "earlier", "--from-literal", "value=data")
	olderLock := read(t, c.Dir, "cluster.lock")
	c.Bootsmith("replace", "w1")
	original := c.Config("cp1")

	// With cluster.lock from before the replacement, only the cluster knows that w1's first config is revoked.
	forget(t, c, "state", "out")
	require.NoError(t, os.WriteFile(filepath.Join(c.Dir, "cluster.lock"), []byte(olderLock), 0o644))
	c.Bootsmith("recover", copyOut(t, c.Machines["cp1"], "kubernetes bootsmith"))
	_, err := c.TryBootsmith("wait", "--timeout", "1s")
	assert.ErrorContains(t, err, "w1: the cluster has revoked config 1")
	c.Bootsmith("render")
	assert.True(t, string(original) == string(c.Config("cp1")), "the control plane's config is the same")

	c.Machines["w1"].Wipe(c.Config("w1"))
	c.PowerOn("w1")
	waitReady(t, c)
	c.Use("cp1")
	assert.Equal(t, "ZGF0YQ==", get(t, c, "default", "secret/earlier", "{.data.value}"))
}
