package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

// byDNSName makes the nodes go by names, as they do when cluster.yaml gives no address.
func byDNSName(t *testing.T, site *lab.Site, nodes []lab.Node) []lab.Node {
	for i, node := range nodes {
		nodes[i].Address = site.Name(t, node.Name, node.Host)
	}
	return nodes
}

func nodeNamed(c *lab.Cluster, name string) *lab.Node {
	return &c.Nodes[slices.IndexFunc(c.Nodes, func(n lab.Node) bool { return n.Name == name })]
}

// bootAtNewAddress cuts the power, and has the machine come back with another DHCP lease.
func bootAtNewAddress(t *testing.T, c *lab.Cluster, name string, host int) {
	m := c.Machines[name]
	m.PowerOff()
	m.Host, nodeNamed(c, name).Host = host, host
	c.Name(t, name, host)
	m.PowerOn()
}

// apiServerInUse returns the control plane that a worker's kubelet is connected to, and another one.
func apiServerInUse(t *testing.T, c *lab.Cluster, worker *lab.Machine) (used, other string) {
	peer := regexp.MustCompile(`(\S+):6443 .*"kubelet"`).FindStringSubmatch(on(t, worker, "ss -Htnp state established dport 6443"))
	require.NotNil(t, peer)
	for _, node := range c.Nodes {
		if c.Address(node.Host) == peer[1] {
			used = node.Name
		} else if node.Roles == "control-plane" {
			other = node.Name
		}
	}
	return used, other
}

// watchReady returns a check that the Node has been Ready without a break, and has just renewed its Lease.
func watchReady(t *testing.T, c *lab.Cluster, name string) (check func()) {
	const ready = `{.status.conditions[?(@.type=="Ready")].status} {.status.conditions[?(@.type=="Ready")].lastTransitionTime}`
	before := get(t, c, "", "node/"+name, ready)
	require.Contains(t, before, "True")
	return func() {
		assert.Equal(t, before, get(t, c, "", "node/"+name, ready), "%s must never leave Ready", name)
		renewed, err := time.Parse(time.RFC3339, get(t, c, "kube-node-lease", "lease/"+name, "{.spec.renewTime}"))
		require.NoError(t, err)
		assert.Less(t, time.Since(renewed), 15*time.Second)
	}
}

// Longer than the 50 seconds after which a silent Node is marked down.
const pastGracePeriod = 70 * time.Second

func TestSurvivesHangsAndNewAddresses(t *testing.T) {
	site := lab.NewSite(t).Favoured()
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Nodes: byDNSName(t, site, append(controlPlanes(3), workers(1)...))})
	c.PowerOn()
	waitReady(t, c)
	worker, step := c.Machines["w1"], inOrder(t)
	id := checkOneCluster(t, c, "cp1", "cp2", "cp3")
	startPod(t, c, "client", "w1")
	waitToReach(t, c, "client", "client")

	step("the worker stays Ready while the etcd behind its API server hangs", func(t *testing.T) {
		used, other := apiServerInUse(t, c, worker)
		c.Use(other)
		checkStayedReady, hung := watchReady(t, c, "w1"), time.Now()
		c.Machines[used].Hang("etcd")
		worker.WaitForLog(t, "is not ready; moving to another")
		t.Logf("the worker left %s after %s", used, time.Since(hung).Round(time.Second))
		// Only a kube-proxy that has moved too learns of this Service.
		startPod(t, c, "later", "w1")
		waitToReach(t, c, "client", get(t, c, "default", "service/later", "{.spec.clusterIP}"))
		on(t, c.Machines[used], "pgrep -r T -x etcd")
		time.Sleep(time.Until(hung.Add(pastGracePeriod)))
		checkStayedReady()
		waitReady(t, c) // the kubelet's probe ends the hang
	})
	step("a control plane and a worker boot with new addresses", func(t *testing.T) {
		bootAtNewAddress(t, c, "cp1", 31)
		bootAtNewAddress(t, c, "w1", 41)
		c.Use("cp1")
		waitReady(t, c)
		assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
		for name, host := range map[string]int{"cp1": 31, "w1": 41} {
			assert.Equal(t, c.Address(host), get(t, c, "", "node/"+name, `{.status.addresses[?(@.type=="InternalIP")].address}`))
		}
		checkServiceAcrossNodes(t, c, "cp1", "w1")
		on(t, c.Machines["cp1"], "for name in scheduler controller-manager; do kubectl --kubeconfig /etc/kubernetes/$name.conf get --raw /readyz; done")
	})
	step("a control plane's address changes while it runs", func(t *testing.T) {
		moveAddress(t, c, "cp2", 12, 32)
		nodeNamed(c, "cp2").Host = 32
		c.Name(t, "cp2", 32)
		c.Machines["cp2"].WaitForLog(t, "this node's address is "+c.Address(32))
		waitReady(t, c)
		assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
	})
	step("the worker stays Ready while its control plane is removed", func(t *testing.T) {
		used, other := apiServerInUse(t, c, worker)
		c.Use(other)
		checkStayedReady := watchReady(t, c, "w1")
		c.Bootsmith("remove", used, "--evict-bare-pods")
		time.Sleep(pastGracePeriod)
		checkStayedReady()
	})
}

func TestSurvivesAClockThatWasAhead(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane, worker", Host: 11}}})
	c.PowerOn()
	waitReady(t, c)
	m := c.Machines["cp1"]
	lab.Eventually(t, lab.Patience, "the first check of the certificates", func() error {
		_, err := m.Try("test -s /etc/kubernetes/bootstrap-kubelet.conf")
		return err
	})
	// Machines share the host's clock, so this leaves what a renewal two years ahead would have left.
	for file, ca := range map[string]string{
		"apiserver": "ca", "apiserver-kubelet-client": "ca", "front-proxy-client": "front-proxy-ca", "apiserver-etcd-client": "etcd/ca",
		"etcd/server": "etcd/ca", "etcd/peer": "etcd/ca", "etcd/healthcheck-client": "etcd/ca",
	} {
		postdate(t, m, "/etc/kubernetes/pki/"+file+".crt", ca)
	}
	postdate(t, m, "/var/lib/kubelet/pki/kubelet-client-current.pem", "ca")
	on(t, m, "pkill -KILL -x kube-apiserver; systemctl restart kubelet")
	corrected := time.Now()
	m.WaitForLog(t, "restarted the control plane")
	waitReady(t, c)
	t.Logf("Ready %s after the clock was corrected", time.Since(corrected).Round(time.Second))
	checkControllers(t, c)
	assert.Equal(t, 1, strings.Count(m.Log(), "renewed the certificates"))
}

// postdate reissues the certificate at the start of a file on a control plane, to begin in two years.
func postdate(t *testing.T, m *lab.Machine, file, ca string) {
	redate(t, m, m, file, ca, time.Now().AddDate(2, 0, 0))
}

// redate reissues the certificate at the start of a file on a machine, to last a year from the given time.
func redate(t *testing.T, controlPlane, m *lab.Machine, file, ca string, from time.Time) {
	decode := func(m *lab.Machine, path string) (der []byte, rest string) {
		block, after := pem.Decode([]byte(on(t, m, "cat "+path) + "\n"))
		require.NotNil(t, block, path)
		return block.Bytes, string(after)
	}
	leafDER, key := decode(m, file)
	caDER, _ := decode(controlPlane, "/etc/kubernetes/pki/"+ca+".crt")
	keyDER, _ := decode(controlPlane, "/etc/kubernetes/pki/"+ca+".key")
	leaf, leafErr := x509.ParseCertificate(leafDER)
	issuer, issuerErr := x509.ParseCertificate(caDER)
	signer, keyErr := x509.ParseECPrivateKey(keyDER)
	require.NoError(t, errors.Join(leafErr, issuerErr, keyErr))
	leaf.NotBefore, leaf.NotAfter = from, from.AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(nil, leaf, issuer, leaf.PublicKey, signer)
	require.NoError(t, err)
	on(t, m, "cat >"+file+" <<'END'\n"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))+key+"END")
}

func TestSurvivesARestoreOntoAKeptDisk(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "debian", Nodes: controlPlanes(1)})
	m := c.Machines["cp1"]
	m.AddDisk("/var/lib/etcd")
	c.PowerOn()
	waitReady(t, c)
	leaveTraces(t, c)
	backup := c.Bootsmith("backup")
	kubectl(t, c, "create", "configmap", "after-the-backup")

	c.Bootsmith("restore", backup, "--url", "https://"+c.Mirror.Host+"/files/unguessable/", "--force")
	provisionAgain(c, "cp1")
	m.WaitForLog(t, "cannot download the snapshot")
	for _, shown := range []string{stuck(t, c), m.Console()} {
		assert.Contains(t, shown, "the snapshot")
		assert.NotContains(t, shown, "unguessable")
	}
	checkStrangerSeesOnly(t, c, "cp1", "etcd")
	publishSnapshot(t, c, "unguessable")
	waitReady(t, c)
	checkTraces(t, c)
	assert.Empty(t, kubectl(t, c, "get", "configmap", "after-the-backup", "--ignore-not-found"))
	on(t, m, "grep -rq after-the-backup /var/lib/etcd/member.old.*")

	// The same config again must keep what has been written since the restore.
	kubectl(t, c, "create", "configmap", "after-the-restore")
	provisionAgain(c, "cp1")
	waitReady(t, c)
	kubectl(t, c, "get", "configmap", "after-the-restore")
}

// checkStrangerSeesOnly checks that a node's status port tells a step's name, and hides the rest.
func checkStrangerSeesOnly(t *testing.T, c *lab.Cluster, name, step string) {
	conn, err := net.Dial("tcp", net.JoinHostPort(c.Address(c.Machines[name].Host), "10265"))
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	text, err := io.ReadAll(conn)
	require.NoError(t, err)
	open, sealed, _ := strings.Cut(string(text), "sealed:")
	assert.Equal(t, "step:"+step+"\n", open)
	decoded, err := base64.StdEncoding.DecodeString(sealed)
	require.NoError(t, err)
	assert.NotEmpty(t, decoded)
	assert.NotContains(t, string(decoded), "node:")
}

func TestSurvivesAsAClusterOfTheLastRelease(t *testing.T) {
	site := lab.NewSite(t).Favoured()
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Release: &parts.LastRelease, Nodes: append(controlPlanes(3), workers(1)...)})
	c.PowerOn()
	waitReady(t, c)
	id, step := checkOneCluster(t, c, "cp1", "cp2", "cp3"), inOrder(t)
	leaveTraces(t, c)
	const etcdImage = "grep -o 'registry.k8s.io/etcd:[^\"]*' /etc/kubernetes/manifests/etcd.yaml"
	c.Release = nil

	step("it gains an endpoint, a new worker and a replaced control plane", func(t *testing.T) {
		site.Balance(t, "6443", 11, 12, 13)
		c.More, c.Nodes = "endpoint: {host: "+site.Name(t, "api", 1)+"}", append(c.Nodes, workers(2)[1])
		c.WriteSpec()
		c.Bootsmith("render")
		c.Machines["cp1"].PowerOff()
		replaceDead(t, c, "cp1")
		provisionAgain(c, "cp1")
		c.AddMachine(c.Nodes[4]).PowerOn()
		c.Use("cp1")
		waitReady(t, c)
		assert.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
		assert.Equal(t, on(t, c.Machines["cp2"], etcdImage), on(t, c.Machines["cp1"], etcdImage), "a mirror may hold no other tag")
		checkTraces(t, c)
		checkServiceAcrossNodes(t, c, "w1", "w2")
	})
	step("the old worker can use the new control plane by the name that it dials", func(t *testing.T) {
		on(t, c.Machines["w1"], "curl -fsS --cacert /etc/kubernetes/pki/ca.crt --connect-to ::"+c.Address(11)+": https://api.bootsmith.internal:6443/readyz")
		startPod(t, c, "client", "cp1")
		waitToReach(t, c, "client", "one")
	})
	step("the endpoint cannot be dropped while a node dials it", func(t *testing.T) {
		c.More = ""
		c.WriteSpec()
		_, err := c.TryBootsmith("render")
		assert.ErrorContains(t, err, "dial the API at api.")
	})
}

func TestSurvivesOnTheNewestKubernetes(t *testing.T) {
	for i, version := range lab.NewestKubernetes {
		t.Run(version, func(t *testing.T) {
			c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: []string{"ubuntu", "fcos"}[i], Version: version, Nodes: append(controlPlanes(1), workers(1)...)})
			c.PowerOn()
			waitReady(t, c)
			assert.Equal(t, "v"+version+" v"+version, get(t, c, "", "nodes", "{..kubeletVersion}"))
			assert.Contains(t, c.Bootsmith("status"), []string{" 3.6.12", " 3.7."}[i])
			checkServiceAcrossNodes(t, c, "cp1", "w1")
		})
	}
}

func moveAddress(t *testing.T, c *lab.Cluster, name string, from, to int) {
	on(t, c.Machines[name], fmt.Sprintf("ip address delete %s/24 dev eth0; ip address add %s/24 dev eth0; ip route add default via %s", c.Address(from), c.Address(to), c.Address(1)))
}
