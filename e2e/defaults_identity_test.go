package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
	"example.com/bootsmith/internal/dev/csrtest"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

const generalPool = "pools: [{name: general, os: flatcar}]\n"

// bootPoolMachine returns a machine of the pool general, and its Node's name.
func bootPoolMachine(t *testing.T, c *lab.Cluster, config []byte, host int) (*lab.Machine, string) {
	m := c.NewMachine(t, fmt.Sprint("general", host), "flatcar", host, config)
	m.PowerOn()
	m.WaitForLog(t, "is in the cluster")
	name := on(t, m, "cat /var/lib/bootsmith/name")
	waitForNode(t, c, name)
	return m, name
}

// waitForKubelets waits until the API server, which must verify them, gets an answer from each kubelet.
func waitForKubelets(t *testing.T, c *lab.Cluster, names ...string) {
	t.Helper()
	on(t, c.Machines["cp1"], "grep -q kubelet-certificate-authority /proc/$(pidof kube-apiserver)/cmdline")
	for _, name := range names {
		lab.Eventually(t, 2*time.Minute, "the kubelet of "+name, func() error {
			_, err := c.Kubectl("get", "--raw", "/api/v1/nodes/"+name+"/proxy/healthz")
			return err
		})
	}
}

// checkEnrolmentIsDenied asks for a Ready Node's certificate with a machine's enrolment credential.
func checkEnrolmentIsDenied(t *testing.T, c *lab.Cluster, m *lab.Machine, node string) {
	t.Helper()
	const asEnrolment = "--kubeconfig /etc/bootsmith/enrol.conf"
	_, err := sendRequest(m, `"name": "forged", "annotations": {"bootsmith/free-name": "`+node+`"}`, csrtest.Kubelet(t, node), asEnrolment)
	assert.ErrorContains(t, err, "only a control plane may say")
	name, err := sendRequest(m, `"generateName": "claim-"`, csrtest.Kubelet(t, node), asEnrolment)
	require.NoError(t, err)
	kubectl(t, c, "wait", "--for=condition=Denied", "--timeout=15s", "csr/"+name)
	assert.Contains(t, get(t, c, "", "csr/"+name, "{.status.conditions[*].message}"), "the Node "+node+" is Ready")
}

// checkNoPolicyHasParameters: an extension API server is not ready until it has listed them, which it may not do.
func checkNoPolicyHasParameters(t *testing.T, c *lab.Cluster) {
	t.Helper()
	assert.Empty(t, get(t, c, "", "validatingadmissionpolicies", "{..paramKind}"))
}

// requestServing stores a request as a node's kubelet would. approve.sh looks only at those whose names start with csr-.
func requestServing(t *testing.T, c *lab.Cluster, prefix, node string, request []byte) (name string) {
	t.Helper()
	name, err := c.KubectlWithInput(fmt.Sprintf(`---
{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {generateName: %s},
  spec: {signerName: kubernetes.io/kubelet-serving, usages: [digital signature, server auth], request: %s}}`, prefix, base64.StdEncoding.EncodeToString(request)),
		"create", "--as", "system:node:"+node, "--as-group", "system:nodes", "--validate=false", "--output", "jsonpath={.metadata.name}", "-f", "-")
	require.NoError(t, err)
	return name
}

// tryApproval approves a request as approve.sh would for a Node that claims these addresses, and stores nothing.
func tryApproval(t *testing.T, c *lab.Cluster, node string, request []byte, claimed ...string) error {
	name := requestServing(t, c, "claim-", node, request)
	_, err := c.KubectlWithInput(fmt.Sprintf(`{"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": %q},
"status": {"conditions": [{"type": "Approved", "status": "True", "reason": %q, "message": %q}]}}`, name, manifests.ApprovalReason, strings.Join(claimed, " ")),
		"replace", "--raw", "/apis/certificates.k8s.io/v1/certificatesigningrequests/"+name+"/approval?dryRun=All", "-f", "-")
	return err
}

// The cluster has a worker with an IP address, one that goes by its DNS name, one that never boots, and a pool.
func TestDefaultsKeepEachIdentityToItsMachine(t *testing.T) {
	site := lab.NewSite(t).Favoured()
	site.PublishMetricsServer(t)
	nodes := append(controlPlanes(1), workers(3)...)
	byDNSName(t, site, nodes[2:3])
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Nodes: nodes, More: generalPool + "addons: [metrics-server]\n"})
	c.PowerOn("cp1", "w1", "w2")
	general, pooled := bootPoolMachine(t, c, c.Config("general"), 41)
	waitForNode(t, c, "w1")
	waitForNode(t, c, "w2")
	w1, w2, step := c.Machines["w1"], c.Machines["w2"], inOrder(t)

	t.Run("before any command, a pool can take neither a listed name nor one that is in use", func(t *testing.T) {
		assert.NoError(t, requestAsEnrolment(general, csrtest.Kubelet(t, "free")))
		assert.ErrorContains(t, requestAsEnrolment(general, csrtest.Kubelet(t, "w3")), "the name w3 is reserved")
		checkEnrolmentIsDenied(t, c, general, pooled)
		checkNoPolicyHasParameters(t, c)
	})
	t.Run("every kubelet is verified", func(t *testing.T) { waitForKubelets(t, c, "cp1", "w1", "w2", pooled) })
	t.Run("no serving certificate is for another's name or address", func(t *testing.T) {
		own, v6 := c.Address(41), "fd00:1:ab::a:0"
		mayHave := func(hosts ...string) error {
			return tryApproval(t, c, pooled, csrtest.Serving(t, pooled, hosts...), hosts...)
		}
		assert.NoError(t, mayHave(pooled, "Host_1.example.com", strings.Repeat("long.", 24)+"example", own, "130.135.4.48", v6))
		for host, why := range map[string]string{
			c.Address(23): "is reserved", c.Address(11): "", "w3": "is reserved", "W3": "is reserved",
			"kubernetes": "is reserved", "10.96.0.1": "is reserved", "10.96.7.7": "is reserved", "hook.system.svc": "is reserved",
			"127.0.0.1": "is reserved", "::1": "is reserved", "localhost": "is reserved", "*.example.com": "not the request",
		} {
			err := mayHave(pooled, own, host)
			if assert.ErrorContains(t, err, "denied request", host) {
				assert.ErrorContains(t, err, why, host)
			}
		}
		assert.ErrorContains(t, tryApproval(t, c, pooled, csrtest.Serving(t, pooled, own, c.Address(22)), own), "its Node does not have")
		for what, request := range csrtest.ServingWithHidden(t, pooled, own, c.Address(11)) {
			assert.ErrorContains(t, tryApproval(t, c, pooled, request, own), "denied request", what)
		}
		// Its kubelet is stopped, as it would correct its Node.
		on(t, general, "systemctl stop kubelet")
		defer on(t, general, "systemctl start kubelet")
		kubectl(t, c, "patch", "node", pooled, "--subresource=status", "--type=json",
			"--patch", `[{"op": "add", "path": "/status/addresses/-", "value": {"type": "ExternalIP", "address": "`+c.Address(22)+`"}}]`)
		refused := requestServing(t, c, "csr-", pooled, csrtest.Serving(t, pooled, own, c.Address(22)))
		kubectl(t, c, "wait", "--for=jsonpath={.metadata.annotations.bootsmith/refused}", "--timeout=15s", "csr/"+refused)
		assert.Equal(t, c.Address(22)+" belongs to the Node w2", get(t, c, "", "csr/"+refused, "{.metadata.annotations.bootsmith/refused}{.status.conditions}"))
	})
	t.Run("metrics-server reads a listed worker and a pool's machine", func(t *testing.T) {
		lab.Eventually(t, 3*time.Minute, "the nodes' metrics", func() error {
			usage, err := c.Kubectl("top", "nodes", "--no-headers")
			if err == nil && (strings.Contains(usage, "unknown") || strings.Count(usage, "\n") != 3) {
				return errors.New(usage)
			}
			return err
		})
		assert.NotContains(t, strings.ToLower(get(t, c, "kube-system", "deployment/metrics-server", "{..args}")), "insecure")
		assert.Empty(t, get(t, c, "", "apiservice/v1beta1.metrics.k8s.io", "{.spec.insecureSkipTLSVerify}"))
	})
	step("a copy of a Ready worker's config gets no certificate, and a wiped worker rejoins", func(t *testing.T) {
		thief := c.NewMachine(t, "thief", "flatcar", 51, c.Config("w1"))
		thief.PowerOn()
		thief.WaitForLog(t, "error: kubeadm join")
		// kubeadm's own check is no guard, as a thief would leave it out.
		checkEnrolmentIsDenied(t, c, thief, "w1")
		on(t, thief, "test ! -e /var/lib/kubelet/pki/kubelet-client-current.pem")
		thief.PowerOff()
		// At another address, its config's serving certificate is of no use.
		w1.Wipe(c.Config("w1"))
		w1.Host = 31
		w1.PowerOn()
		w1.WaitForLog(t, "is in the cluster")
		waitForKubelets(t, c, "w1")
	})
	step("a machine that was removed while off can neither register nor renew", func(t *testing.T) {
		c.Nodes = c.Nodes[:3]
		c.WriteSpec()
		w2.PowerOff()
		lab.Eventually(t, 2*time.Minute, "w2 to be NotReady", func() error {
			_, err := c.Kubectl("wait", "--for=condition=Ready=Unknown", "--timeout=10s", "node/w2")
			return err
		})
		c.Bootsmith("remove", "w2")
		w2.PowerOn()
		lab.Eventually(t, 2*time.Minute, "its kubelet to be refused", func() error {
			_, err := w2.Try("journalctl --boot --unit kubelet | grep -q 'Unable to register.*this node was removed'")
			return err
		})
		assert.NotContains(t, kubectl(t, c, "get", "nodes", "--output", "name"), "w2")
		assert.ErrorContains(t, requestWith(w2, "/etc/kubernetes/kubelet.conf", csrtest.Kubelet(t, "w2")), "this node was removed")
		const lift = "kubectl --kubeconfig /etc/bootsmith/enrol.conf -n bootsmith-removed delete rolebinding w2"
		for m, why := range map[*lab.Machine]string{w2: "this config was revoked", w1: "only its own name"} {
			_, err := m.Try(lift)
			assert.ErrorContains(t, err, why)
		}
		_, err := general.Try(strings.Replace(lift, "w2", "bootsmith:enrol", 1))
		assert.ErrorContains(t, err, "only its own name")
	})
	step("its name can be provisioned again", func(t *testing.T) {
		c.Bootsmith("render")
		w2.Wipe(c.Config("w2"))
		w2.PowerOn()
		waitReady(t, c)
		waitForKubelets(t, c, "w2")
		applyNow(t, c) // the control plane's config has changed since the cluster is recorded as running
		checkUpToDate(t, c)
	})
}

// The worker that goes by its DNS name and the pool's machines begin with certificates that no API server would accept.
func TestDefaultsReachAClusterOfTheLastRelease(t *testing.T) {
	site := lab.NewSite(t).Favoured()
	nodes := append(controlPlanes(1), workers(2)...)
	byDNSName(t, site, nodes[2:])
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Release: &parts.LastRelease, Nodes: nodes, More: generalPool})
	c.PowerOn()
	template, workerConfig := c.Config("general"), c.Config("w2")
	general, pooled := bootPoolMachine(t, c, template, 41)
	waitReady(t, c)
	require.NotEmpty(t, get(t, c, "", "validatingadmissionpolicies", "{..paramKind}"))
	c.Release = nil
	startPod(t, c, "one", "w2")
	startPod(t, c, "two", pooled)
	waitToReach(t, c, "one", "two")
	kubectl(t, c, "wait", "--for=condition=Ready", "pods", "--all")
	containers := func() string { return get(t, c, "default", "pods", "{..containerID}") }
	before, step := containers(), inOrder(t)

	step("apply brings the defaults, and restarts no pod", func(t *testing.T) {
		said := applyNow(t, c)
		assert.Contains(t, said, "Could break workloads:")
		assert.Contains(t, said, "First, the kubelets of w2, "+pooled+" restart")
		waitForKubelets(t, c, "cp1", "w1", "w2", pooled)
		checkDefaults(t, c)
		kubectl(t, c, "wait", "--for=create", "--timeout=1m", "validatingadmissionpolicybinding/bootsmith-ready-nodes")
		time.Sleep(2 * time.Second) // API servers read policies once a second
		checkEnrolmentIsDenied(t, c, c.Machines["w1"], "w1")
		checkNoPolicyHasParameters(t, c)
		waitToReach(t, c, "two", "one")
		assert.Equal(t, before, containers())
		checkUpToDate(t, c)
	})
	step("a machine that boots from an old config is verified, or mended", func(t *testing.T) {
		w2 := c.Machines["w2"]
		w2.Wipe(workerConfig)
		w2.PowerOn()
		general.Wipe(template)
		general.PowerOn()
		general.WaitForLog(t, "is in the cluster")
		waitReady(t, c)
		waitForKubelets(t, c, pooled)
		said, err := c.TryBootsmith("apply", "--yes")
		require.ErrorContains(t, err, "w2 was not changed")
		assert.Contains(t, said, "w2: its kubelet has a serving certificate")
		applyNow(t, c)
		checkUpToDate(t, c)
	})
	step("a rotation of the CA replaces the serving certificates", func(t *testing.T) {
		c.Bootsmith("certs", "rotate", "ca", "--yes", "--health-timeout", "2m")
		c.Use("cp1")
		waitForKubelets(t, c, "cp1", "w1", "w2", pooled)
	})
}
