package e2e

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

// With no mirror, nodes ask for the public URLs, which only the proxy can reach.
func TestProxiedNodesKnownByDNSNameAssemble(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{
		OS: "rocky", Proxied: true,
		Nodes: []lab.Node{
			{Name: "cp1", Roles: "control-plane", Host: 11, Address: site.Name(t, "cp1", 11)},
			{Name: "w1", Host: 21, OS: "fcos", Address: "w1"},
		},
		// systemd-resolved also resolves the worker's own name to the bridge's address, which must not become the node IP.
		More: `pki: {keyAlgorithm: RSA-2048}
units:
  - name: bridge.service
    nodes: [w1]
    content: |
      [Unit]
      Before=bootsmith.service
      [Service]
      Type=oneshot
      ExecStart=ip link add docker0 up type bridge
      ExecStart=ip address add 10.1.0.1/24 dev docker0
      [Install]
      WantedBy=multi-user.target`,
	})
	c.PowerOn()
	c.WaitReady(t)
	checkServiceAcrossNodes(t, c, "cp1", "w1")
	assert.Contains(t, on(t, c.Machines["w1"], "getent ahostsv4 w1"), "10.1.0.1")
	assert.Contains(t, on(t, c.Machines["w1"], "cat /var/lib/bootsmith/kubelet.env"), "--node-ip="+site.Address(21))
	assert.Contains(t, c.Mirror.Requests(), site.Address(1)+" "+lab.KubernetesURL("kubelet"))
	assert.Contains(t, c.Mirror.Requests(), site.Address(1)+" registry.k8s.io/v2/kube-proxy/manifests/v"+lab.KubernetesVersion())
	assert.NotContains(t, strings.ToLower(kubectl(t, c, "get", "pods", "-n", "kube-system", "-o", "yaml")), "https_proxy")
	for _, m := range c.Machines {
		assert.NotContains(t, on(t, m, "journalctl --merge"), "p$HOME", "the proxy's password must not be logged")
	}

	t.Run("a worker follows a control plane's name", func(t *testing.T) {
		site.Name(t, "cp1", 99)
		moveAddress(t, c, "cp1", 11, 99)
		// Until the API server is ready there, the worker lists both addresses.
		lab.Eventually(t, 3*time.Minute, "only the new address in /etc/hosts", func() error {
			_, err := c.Machines["w1"].Try(`test "$(getent hosts api.bootsmith.internal | cut -d' ' -f1)" = ` + site.Address(99))
			return err
		})
	})
}

func TestIPv6OnlyClusterAssembles(t *testing.T) {
	c := lab.NewIPv6Site(t).NewCluster(t, lab.Spec{OS: "ubuntu", Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane", Host: 11},
		{Name: "w1", Host: 21, OS: "flatcar"},
	}})
	c.PowerOn()
	c.WaitReady(t)
	checkServiceAcrossNodes(t, c, "cp1", "w1")
	assert.Regexp(t, `^fd00:10:244:`, get(t, c, "default", "pod/one", "{.status.podIP}"))
}

func TestDualStackClusterAssembles(t *testing.T) {
	site := lab.NewSite(t)
	second := func(host int) string { return fmt.Sprintf("secondAddress: %q", site.IPv6(host)) }
	c := site.NewCluster(t, lab.Spec{
		OS:    "flatcar",
		Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane", Host: 11, More: second(11)}, {Name: "w1", Host: 21, More: second(21)}},
		More:  `network: {pods: [10.244.0.0/16, "fd00:1::/56"]}`,
	})
	c.PowerOn()
	c.WaitReady(t)
	checkServiceAcrossNodes(t, c, "cp1", "w1")
	waitToReach(t, c, "one", "["+get(t, c, "default", "service/other", "{.spec.clusterIPs[1]}")+"]")
	assert.Equal(t, site.IPv4(21)+" "+site.IPv6(21), get(t, c, "", "node/w1", `{.status.addresses[?(@.type=="InternalIP")].address}`))
}

func TestPreinstalledBinariesAreUsedAndChecked(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Preinstalled: true, Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane, worker", Host: 11},
		{Name: "stale", Host: 21},
	}})
	older := parts.Kubernetes(parts.PackagedKubernetes[0])
	for name, m := range c.Machines {
		m.AddToImage(lab.Program("kubeadm"), "/usr/bin/kubeadm")
		m.AddToImage(lab.Program("kubectl"), "/usr/bin/kubectl")
		m.AddToImage(map[string]string{"cp1": lab.Program("kubelet"), "stale": older.Path("bin", "kubelet")}[name], "/usr/bin/kubelet")
	}
	c.PowerOn()
	c.Machines["stale"].WaitForLog(t, "is v"+parts.PackagedKubernetes[0]+", but the cluster is v"+lab.KubernetesVersion())
	c.Nodes = c.Nodes[:1]
	c.WaitReady(t)
	for _, request := range c.Mirror.Requests() {
		assert.NotContains(t, request, c.Address(11)+" dl.k8s.io")
	}
}

// The lab has no Calico binaries, so this test only checks that the API server accepts the patched manifest.
func TestAPIServerAcceptsPatchedManifests(t *testing.T) {
	t.Run("the lab runs the pinned Flannel manifest", func(t *testing.T) {
		pin := profile.Artifacts()["flannel"].Pins[parts.FlannelVersion]["any"]
		for _, manifest := range append(testkit.ExtraInputs(t, "manifests/kube-flannel.yml"), parts.Flannel.Path("kube-flannel.yml")) {
			assert.Equal(t, pin, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(testkit.Read(t, manifest)))), manifest)
		}
	})
	t.Run("an outline of Calico", func(t *testing.T) {
		outline, err := filepath.Abs(filepath.Join(renderTestdata, "manifests", "calico.yaml"))
		require.NoError(t, err)
		checkCalico(t, "0.0.1", outline) // a version with no built-in pin, which the outline would not match
	})
	for _, manifest := range testkit.ExtraInputs(t, "manifests/calico.yaml") {
		t.Run("Calico", func(t *testing.T) { checkCalico(t, profile.Artifacts()["calico"].DefaultVersion, manifest) })
	}
}

func checkCalico(t *testing.T, version, manifest string) {
	site := lab.NewSite(t)
	site.Mirror.Serve("raw.githubusercontent.com/projectcalico/calico/v"+version+"/manifests/calico.yaml", manifest)
	c := site.NewCluster(t, lab.Spec{
		OS: "fcos", Calico: version, Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane, worker", Host: 11}},
		More: `network: {cni: calico, pods: [10.233.64.0/18, "fd00:1::/56"]}`,
	})
	c.PowerOn()
	c.Machines["cp1"].WaitForLog(t, "bootsmith: done")

	container := func(path string) string {
		return get(t, c, "kube-system", "daemonset/calico-node", "{.spec.template.spec.containers[0]"+path+"}")
	}
	for name, value := range map[string]string{
		"CALICO_IPV4POOL_CIDR": "10.233.64.0/18", "CALICO_IPV6POOL_CIDR": "fd00:1::/56",
		"CALICO_IPV4POOL_VXLAN": "Always", "CALICO_IPV4POOL_IPIP": "Never", "DATASTORE_TYPE": "kubernetes",
	} {
		assert.Equal(t, value, container(`.env[?(@.name=="`+name+`")].value`), name)
	}
	assert.Equal(t, `["/bin/calico-node","-felix-ready"]`, container(".readinessProbe.exec.command"))
	assert.Equal(t, "vxlan", get(t, c, "kube-system", "configmap/calico-config", "{.data.calico_backend}"))
	images := strings.Fields(get(t, c, "kube-system", "daemonset/calico-node", "{..image}") + " " + get(t, c, "kube-system", "deployment/calico-kube-controllers", "{..image}"))
	assert.GreaterOrEqual(t, len(images), 3)
	for _, image := range images {
		assert.Contains(t, image, c.Mirror.Host+"/quay.io/calico/")
	}
	checkUpToDate(t, c)
}
