package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// checkOneCluster checks that the machines are the voting members of one etcd, and returns its ID.
func checkOneCluster(t *testing.T, c *lab.Cluster, names ...string) (id string) {
	t.Helper()
	for _, name := range names {
		var list struct {
			Header struct {
				ClusterID string `json:"cluster_id"`
			}
			Members []struct {
				Name      string
				IsLearner bool
			}
		}
		lab.Eventually(t, lab.Patience, name+" to list etcd's members", func() error {
			reply, err := etcdCall(c.Machines[name], "cluster/member/list", `{"linearizable": true}`)
			if err != nil {
				return err
			}
			return json.Unmarshal([]byte(reply), &list)
		})
		var voters []string
		for _, member := range list.Members {
			require.False(t, member.IsLearner, member.Name)
			voters = append(voters, member.Name)
		}
		require.ElementsMatch(t, names, voters)
		if id == "" {
			id = list.Header.ClusterID
		}
		require.Equal(t, id, list.Header.ClusterID)
	}
	return id
}

func controlPlanes(count int) (nodes []lab.Node) {
	for i := 1; i <= count; i++ {
		nodes = append(nodes, lab.Node{Name: fmt.Sprint("cp", i), Roles: "control-plane", Host: 10 + i})
	}
	return nodes
}

func TestThreeControlPlanesFoundOneClusterAndAWipedOneReturns(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", Nodes: append(controlPlanes(3), lab.Node{Name: "w1", Host: 21})})
	c.PowerOn("w1", "cp3", "cp2")
	c.Machines["cp2"].WaitForLog(t, "founds none: "+c.Address(11)+" does not answer")
	c.PowerOn("cp1")
	c.WaitReady(t)
	id := checkOneCluster(t, c, "cp1", "cp2", "cp3")
	kubectl(t, c, "-n", "kube-system", "patch", "configmap", "kubeadm-config", "--patch", `{"data": {"edited": "by an admin"}}`)

	c.Machines["cp1"].Wipe(c.Config("cp1"))
	c.PowerOn("cp1")
	c.WaitReady(t)
	assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
	assert.Equal(t, "by an admin", get(t, c, "kube-system", "configmap/kubeadm-config", "{.data.edited}"))
	assert.NotContains(t, c.Machines["cp1"].Log(), "upload-config")
}

func TestEveryMixOfRolesAssembles(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Nodes: []lab.Node{
		{Name: "api", Roles: "control-plane", Host: 11},
		{Name: "all", Roles: "control-plane, etcd, worker", Host: 12},
		{Name: "store", Roles: "etcd", Host: 13, Address: site.Name(t, "store", 13)},
		{Name: "mixed", Roles: "etcd, worker", Host: 14, OS: "rocky"},
	}})
	c.PowerOn()
	c.WaitReady(t)
	checkOneCluster(t, c, "all", "store", "mixed")
	assert.Equal(t, "all api mixed", get(t, c, "", "nodes", "{.items[*].metadata.name}"))
	checkServiceAcrossNodes(t, c, "all", "mixed")

	c.Machines["store"].Reboot()
	checkOneCluster(t, c, "all", "store", "mixed")
}
