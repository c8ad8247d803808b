package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

func TestThreeControlPlanesAndTwoWorkersAssemble(t *testing.T) {
	for name, powerOn := range map[string]func(*testing.T, *lab.Cluster){
		"together": func(_ *testing.T, c *lab.Cluster) { c.PowerOn() },
		"in reverse order": func(_ *testing.T, c *lab.Cluster) {
			for _, name := range []string{"w2", "w1", "cp3", "cp2", "cp1"} {
				c.PowerOn(name)
				time.Sleep(5 * time.Second)
			}
		},
		"with one a minute late": func(t *testing.T, c *lab.Cluster) {
			late := time.After(time.Minute)
			c.PowerOn("cp2", "cp3", "w1", "w2")
			c.Machines["cp2"].WaitForLog(t, c.Address(11)+" does not answer")
			<-late
			checkNoData(t, c, "cp2", "cp3")
			c.PowerOn("cp1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := append(controlPlanes(3), workers(2)...)
			nodes[4].More = `labels: {node-role.kubernetes.io/storage: ""}`
			c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", Nodes: nodes})
			powerOn(t, c)
			assert.Contains(t, waitReady(t, c), "w2: labelled node-role.kubernetes.io/storage")
			checkOneCluster(t, c, "cp1", "cp2", "cp3")
			assert.Equal(t, "node/w2", kubectl(t, c, "get", "nodes", "-l", "node-role.kubernetes.io/storage", "-o", "name"))
			assert.Contains(t, c.Bootsmith("render"), "No config changed", "seeing the cluster alive changes no byte")
			for _, node := range nodes {
				_, err := net.Dial("tcp", net.JoinHostPort(c.Address(node.Host), "10265"))
				assert.ErrorContains(t, err, "connection refused", "the status port closes")
			}
		})
	}
}

func TestTwoControlPlanesWithThreeEtcdMembers(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", Platform: "gce", More: inlineUserData, Nodes: []lab.Node{
		{Name: "a", Roles: "control-plane, etcd, worker", Host: 15},
		{Name: "b", Roles: "control-plane, etcd, worker", Host: 16},
		{Name: "c", Roles: "etcd, worker", Host: 17},
	}})
	c.PowerOn()
	waitReady(t, c)
	checkOneCluster(t, c, "a", "b", "c")
}

func TestOneControlPlaneWithThreeEtcdMembersByDNSName(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "rocky", Nodes: []lab.Node{
		{Name: "xen1", Roles: "control-plane, etcd", Host: 11, Address: site.Name(t, "xen1", 11)},
		{Name: "xen2", Roles: "etcd, worker", Host: 12, Address: site.Name(t, "xen2", 12)},
		{Name: "xen3", Roles: "etcd, worker", Host: 13, Address: site.Name(t, "xen3", 13)},
	}})
	c.PowerOn()
	waitReady(t, c)
	checkOneCluster(t, c, "xen1", "xen2", "xen3")
}

// Five members, two of them on hosts of their own, behind a load balancer on another port.
func TestFiveEtcdMembersBehindALoadBalancer(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{
		OS: "flatcar",
		Nodes: []lab.Node{
			{Name: "api", Roles: "control-plane", Host: 11},
			{Name: "all", Roles: "control-plane, etcd, worker", Host: 12},
			{Name: "e1", Roles: "etcd", Host: 13}, {Name: "e2", Roles: "etcd", Host: 14},
			{Name: "e3", Roles: "etcd", Host: 15}, {Name: "mixed", Roles: "etcd, worker", Host: 16},
		},
		More: "endpoint: {host: " + site.Name(t, "lb", 1) + ", port: 8443}",
	})
	site.Balance(t, "8443", 11, 12)
	c.PowerOn()
	waitReady(t, c)
	members := []string{"all", "e1", "e2", "e3", "mixed"}
	checkOneCluster(t, c, members...)
	assert.Equal(t, "all api mixed", get(t, c, "", "nodes", "{.items[*].metadata.name}"))
	checkServiceAcrossNodes(t, c, "all", "mixed")
	c.Machines["e1"].Reboot()
	checkOneCluster(t, c, members...)
}

// kube-vip is not to be had, so the address never comes up.
func TestAssemblyDoesNotNeedTheVirtualIP(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(1), workers(1)...), More: "endpoint: {vip: " + site.Address(10) + "}"})
	c.Use("cp1")
	c.PowerOn()
	waitReady(t, c)
	assert.Equal(t, site.Address(10), get(t, c, "kube-system", "pod/kube-vip-cp1", `{.spec.containers[0].env[?(@.name=="address")].value}`))
	assert.Equal(t, "yes yes yes no no", strings.Join(strings.Fields(on(t, c.Machines["cp1"], `
for what in "create leases" "get leases/plndr-cp-lock" "update leases/plndr-cp-lock" "update leases/kube-scheduler" "get secrets"; do
  kubectl --kubeconfig /etc/bootsmith/kube-vip.conf --server https://127.0.0.1:6443 --tls-server-name kubernetes -n kube-system auth can-i $what || true
done`)), " "))
}

func TestAssemblyConvergesThroughFiftyKills(t *testing.T) {
	harms := []string{"power", "power", "bootsmith", "bootsmith", "bootsmith", "kubelet", "containerd", "etcd"}
	for seed, kills := range []int{17, 17, 16} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 2027))
			c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(3), workers(1)...)})
			c.PowerOn()
			for done := 0; done < kills; {
				time.Sleep(time.Duration(random.IntN(9000)) * time.Millisecond)
				m, harm := c.Machines[c.Nodes[random.IntN(len(c.Nodes))].Name], harms[random.IntN(len(harms))]
				step, _ := m.Try("cat /run/bootsmith/step") // there is none just after a boot
				var err error
				switch harm {
				case "power":
					m.PowerOff()
					m.PowerOn()
				case "etcd":
					_, err = m.Try("pkill -KILL -x etcd")
				default:
					_, err = m.Try("systemctl -q is-active " + harm + "; systemctl kill --signal KILL " + harm)
				}
				if err == nil { // what is not running does not count
					done++
					t.Logf("killed %s on %s at step %q", harm, m.Name, step)
				}
			}
			waitReady(t, c)
			checkOneCluster(t, c, "cp1", "cp2", "cp3")
			identity := get(t, c, "", "namespace/kube-system", "{.metadata.uid}")
			for _, name := range []string{"cp2", "cp3"} {
				c.Use(name)
				require.Equal(t, identity, get(t, c, "", "namespace/kube-system", "{.metadata.uid}"))
			}
		})
	}
}

// Random kills find these only by chance.
func TestLeftoversOfAnEarlierTryAreCleared(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: controlPlanes(1)})
	c.PowerOn()
	on(t, c.Machines["cp1"], `cd /etc/kubernetes; test ! -e /var/lib/bootsmith/etcd.done
mkdir scheduler.conf; echo 'clusters: [' >controller-manager.conf`)
	waitReady(t, c)
}

func TestWaitNamesTheNodeStepAndURLOfABrokenMirror(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "debian", Nodes: append(controlPlanes(1), workers(1)...)})
	c.Mirror.Serve(lab.KubernetesURL("kubelet"), "")
	c.PowerOn("cp1")
	c.Machines["cp1"].WaitForLog(t, "cannot download")

	cause := "cannot download https://" + c.Mirror.Host + "/files/" + lab.KubernetesURL("kubelet")
	reasons := stuck(t, c)
	assert.Contains(t, reasons, "cp1: step install failed: "+cause+": (22) The requested URL returned error: 404")
	assert.Contains(t, reasons, "w1: neither the API nor its status port answers")
	assert.Contains(t, c.Machines["cp1"].Console(), cause)

	status, err := c.TryBootsmith("status", "--json")
	assert.ErrorContains(t, err, "no API server is ready")
	assert.Contains(t, status, `"step": "install"`)
}
