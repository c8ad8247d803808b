package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

// publishWidgets publishes Helm, and two versions of testdata/chart both in a repository and in a registry.
func publishWidgets(t *testing.T, site *lab.Site) {
	helm, dir := site.PublishHelm(t), t.TempDir()
	for _, version := range []string{"1.0.0", "1.1.0"} {
		lab.Run(t, helm, "package", "testdata/chart", "--version", version, "--destination", dir)
		archive := "widgets-" + version + ".tgz"
		site.Mirror.Serve("charts.example.com/stable/"+archive, filepath.Join(dir, archive))
		lab.PublishChart(t, "registry.k8s.io/charts/widgets:"+version, filepath.Join(dir, archive))
	}
	lab.Run(t, helm, "repo", "index", dir)
	site.Mirror.Serve("charts.example.com/stable/index.yaml", filepath.Join(dir, "index.yaml"))
}

func helm(t *testing.T, c *lab.Cluster, args ...string) string {
	t.Helper()
	return lab.Run(t, append([]string{parts.Helm.Path("bin", "helm"), "--kubeconfig", c.Kubeconfig()}, args...)...)
}

// releases returns what `helm list` shows, as NAMESPACE/NAME CHART REVISION STATUS.
func releases(t *testing.T, c *lab.Cluster) (lines []string) {
	var listed []struct{ Name, Namespace, Chart, Revision, Status string }
	require.NoError(t, json.Unmarshal([]byte(helm(t, c, "list", "--all-namespaces", "--output", "json")), &listed))
	for _, r := range listed {
		lines = append(lines, fmt.Sprintf("%s/%s %s %s %s", r.Namespace, r.Name, r.Chart, r.Revision, r.Status))
	}
	return lines
}

func firstReleaseValue(t *testing.T, c *lab.Cluster, key string) string {
	return kubectl(t, c, "get", "secret", "first", "--namespace", "first", "--output", "go-template={{.data."+key+" | base64decode}}")
}

func checkHookRan(t *testing.T, c *lab.Cluster, name string, revision int) {
	assert.Equal(t, "1", get(t, c, name, fmt.Sprintf("job/%s-hook-%d", name, revision), "{.status.succeeded}"))
}

func edit(c *lab.Cluster, from, to string) { c.More = strings.Replace(c.More, from, to, 1) }

func TestSiteInstallsChartsFromABundle(t *testing.T) {
	site := lab.NewSite(t)
	publishWidgets(t, site)
	c := site.NewCluster(t, lab.Spec{OS: "debian", Served: true, Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane, worker", Host: 11}}, More: `
charts:
  - {name: first, url: "https://charts.example.com/stable", chart: widgets, version: 1.0.0, values: {replicas: -1}}
  - {name: second, url: "oci://registry.k8s.io/charts/widgets", version: 1.1.0}
`})
	c.Serve()
	asked := len(c.Mirror.Requests())
	c.PowerOn()

	// Only the API server knows that this value is wrong. The node tells the operator its error, and apply can correct it.
	c.Machines["cp1"].WaitForLog(t, "cannot install the chart first")
	assert.Regexp(t, `cannot install the chart first: .*spec.replicas: Invalid value: -1`, stuck(t, c))
	assert.NotContains(t, c.Machines["cp1"].Console()+c.Machines["cp1"].Log(), "Invalid value")
	kubectl(t, c, "wait", "--for=condition=Ready", "--timeout=15s", "node/cp1")
	edit(c, "replicas: -1", "replicas: 1")
	applyNow(t, c)
	waitReady(t, c)

	assert.Equal(t, []string{"first/first widgets-1.0.0 1 deployed", "second/second widgets-1.1.0 1 deployed"}, releases(t, c))
	checkHookRan(t, c, "first", 1)
	checkHookRan(t, c, "second", 1)
	kubectl(t, c, "get", "widgets")
	assert.Empty(t, c.Mirror.Requests()[asked:], "the node has only the bundle")
	checkUpToDate(t, c)
}

func TestSiteInstallsCiliumsRealChart(t *testing.T) {
	site, dir := lab.NewSite(t), t.TempDir()
	lab.Run(t, site.PublishHelm(t), "package", parts.CiliumChart.Path("cilium"), "--destination", dir)
	archive := filepath.Join(dir, "cilium-"+parts.CiliumVersion+".tgz")
	site.Mirror.Serve("helm.cilium.io/"+filepath.Base(archive), archive)
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Nodes: controlPlanes(1), More: `
network: {cni: cilium, kubeProxy: false}
charts: [{name: cilium, values: {hubble: {relay: {enabled: true}}}}]
`})
	c.PowerOn()
	c.Machines["cp1"].WaitForLog(t, "done: cp1 is in the cluster")

	assert.Equal(t, []string{"kube-system/cilium cilium-" + parts.CiliumVersion + " 1 deployed"}, releases(t, c))
	assert.Equal(t, "cilium cilium-envoy", get(t, c, "kube-system", "daemonsets", "{.items[*].metadata.name}"), "there is no kube-proxy")
	assert.Equal(t, "kubernetes true true false", get(t, c, "kube-system", "configmap/cilium-config", "{.data.ipam} {.data.kube-proxy-replacement} {.data.enable-ipv4} {.data.enable-ipv6}"))
	for _, workload := range []string{"daemonset/cilium", "deployment/cilium-operator"} {
		const container = "{.spec.template.spec.containers[0]"
		host := get(t, c, "kube-system", workload, container+`.env[?(@.name=="KUBERNETES_SERVICE_HOST")].value}:`+container+`.env[?(@.name=="KUBERNETES_SERVICE_PORT")].value}`)
		assert.Equal(t, "ok", on(t, c.Machines["cp1"], "curl -sS --cacert /etc/kubernetes/pki/ca.crt https://"+host+"/readyz"), "the API's address needs no Service")
		assert.Equal(t, "/etc/hosts", get(t, c, "kube-system", workload, container+`.volumeMounts[?(@.name=="hosts")].mountPath}`))
	}
	for image := range strings.FieldsSeq(kubectl(t, c, "-n", "kube-system", "get", "daemonsets,deployments", "-l", "app.kubernetes.io/part-of=cilium", "-o", "jsonpath={..image}")) {
		assert.Contains(t, image, c.Mirror.Host+"/quay.io/cilium/")
	}

	// With a mark of kubectl's, each of the release's objects is compared.
	manifest := helm(t, c, "get", "manifest", "cilium", "--namespace", "kube-system")
	_, err := c.KubectlWithInput(manifest, "annotate", "-f", "-", "seen=true")
	require.NoError(t, err)
	checkUpToDate(t, c)

	for name, test := range map[string]struct{ platform, more, address, network, want string }{
		"a cloud":    {"gce", inlineUserData, "10.0.0.11", "", `enable-host-legacy-routing: "true"`},
		"dual-stack": {"metal", "", "10.0.0.11", `pods: [10.244.0.0/16, "fd00:10:244::/56"]`, `enable-ipv6: "true"`},
		"IPv6":       {"metal", "", "2001:db8::11", "", `underlay-protocol: "ipv6"`},
	} {
		t.Run(name, func(t *testing.T) {
			project := t.TempDir()
			lock := fmt.Sprintf("version: 1\ndownloads:\n  - {artifact: cilium, version: %s, arch: any, digest: \"sha256:%x\"}\n  - {artifact: helm, version: %s, arch: amd64, digest: \"sha256:%[2]x\"}\n",
				parts.CiliumVersion, sha256.Sum256(nil), parts.HelmVersion)
			require.NoError(t, os.WriteFile(filepath.Join(project, "cluster.lock"), []byte(lock), 0o644))
			require.NoError(t, os.WriteFile(filepath.Join(project, "cluster.yaml"), fmt.Appendf(nil, "%snetwork: {cni: cilium, %s}\nnodes: [{name: cp1, roles: [control-plane], address: %q}]\n",
				strings.Replace(header("flatcar", "version: 1.36.4"), "metal", test.platform, 1)+test.more, test.network, test.address), 0o644))
			lab.Run(t, lab.Bootsmith(), "render", "-f", filepath.Join(project, "cluster.yaml"))
			values, err := site.NewMachine(t, "other", "flatcar", 12, lab.Config(t, project, "cp1")).Inspect("cat /etc/bootsmith/charts/cilium/values.json")
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(project, "values.json"), []byte(values), 0o644))
			manifest := helm(t, c, "template", "cilium", archive, "--namespace", "kube-system", "--values", filepath.Join(project, "values.json"))
			assert.Contains(t, manifest, test.want)
			_, err = c.KubectlWithInput(manifest, "apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", "-")
			assert.NoError(t, err)
		})
	}
}
