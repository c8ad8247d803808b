package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB operator"

// pair is a control plane and a worker that use most of what cluster.yaml offers.
func pair(system, platform string) lab.Spec {
	return lab.Spec{
		OS: system, Platform: platform,
		Nodes: []lab.Node{
			{Name: "cp1", Roles: "control-plane", Host: 11, More: "labels: {node-role.kubernetes.io/infra: }"},
			{Name: "w1.example.com", Host: 21, More: `labels: {rack: 07, node-role.kubernetes.io/storage: ""}, taints: ["dedicated=db:PreferNoSchedule"]`},
		},
		Patches: `
  - nodes: [w1.example.com]
    kubelet: {maxPods: 77}
  - kubeadm: {cluster: {apiServer: {extraArgs: [{name: event-ttl, value: 7h}]}}}
`,
		More: `
network: {pods: [10.233.64.0/18], services: [10.233.0.0/18], nodeMask: 25, dnsDomain: lab.internal}
sshKeys: [` + sshKey + `]
etcd: {extraArgs: {quota-backend-bytes: 3000000000}}
units:
  - name: greet.service
    roles: [worker]
    content: |
      [Service]
      Type=oneshot
      ExecStart=cp /etc/greeting /var/greeted
      [Install]
      WantedBy=multi-user.target
files: [{path: /etc/greeting, content: "{{ hello }} $USER"}]
manifests:
  - content: '{apiVersion: v1, kind: ConfigMap, metadata: {name: mine, namespace: default}, data: {from: manifest}}'
`,
	}
}

// On OpenStack, the control plane's user data must be packed.

func TestPairAssemblesThroughIgnition(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, pair("fcos", "openstack"))
	c.PowerOn()
	c.WaitReady(t)
	t.Run("the root has no Python and no sshd", func(t *testing.T) {
		for _, m := range c.Machines {
			assert.Empty(t, on(t, m, `find /usr /opt/ /var/usrlocal -name 'python*' -path '*bin/*' -o -name sshd`))
			assert.Equal(t, sshKey, on(t, m, "cat ~core/.ssh/authorized_keys.d/ignition"))
		}
	})
	checkPair(t, c)
}

func TestPairAssemblesThroughCloudInit(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, pair("debian", "openstack"))
	c.PowerOn()
	c.WaitReady(t)
	t.Run("cloud-init ran without error, and containerd was downloaded", func(t *testing.T) {
		for name, m := range c.Machines {
			assert.Contains(t, on(t, m, "cat /run/cloud-init/result.json"), `"errors": []`)
			assert.Equal(t, sshKey, on(t, m, "cat ~debian/.ssh/authorized_keys"))
			assert.Contains(t, get(t, c, "", "node/"+name, "{.status.nodeInfo.containerRuntimeVersion}"), "containerd://2.3.4")
		}
	})
	checkPair(t, c)
}

func checkPair(t *testing.T, c *lab.Cluster) {
	cp, worker := c.Machines["cp1"], c.Machines["w1.example.com"]
	t.Run("cluster.yaml took effect", func(t *testing.T) { checkSettings(t, c, cp, worker) })
	t.Run("a pod resolves a Service and reaches it across nodes", func(t *testing.T) {
		checkServiceAcrossNodes(t, c, cp.Name, worker.Name)
		assert.Contains(t, kubectl(t, c, "logs", "one"), "response:200")
	})
	// Only now, as a Node can be Ready before it has pulled kube-proxy.
	t.Run("programs come from the mirror and images from the registry", func(t *testing.T) { checkSources(t, c) })
	t.Run("a Secret is encrypted in etcd", func(t *testing.T) { checkEncryption(t, c, cp) })
	t.Run("the worker's credential reads no Secret and gets no other name", func(t *testing.T) { checkEnrolment(t, c, worker) })
	t.Run("both nodes come back after a reboot", func(t *testing.T) {
		cp.Reboot()
		worker.Reboot()
		c.WaitReady(t)
		checkServiceAcrossNodes(t, c, cp.Name, worker.Name)
		assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(plaintext)), get(t, c, "default", "secret/hidden", "{.data.value}"))
		for name, m := range c.Machines {
			assert.Equal(t, name, on(t, m, "cat /proc/sys/kernel/hostname"))
			assert.Equal(t, 1, strings.Count(m.Log(), "bootsmith: done"), "the bootstrap runs once")
		}
	})
}

func checkSources(t *testing.T, c *lab.Cluster) {
	requests := c.Mirror.Requests()
	for _, m := range c.Machines {
		for _, url := range []string{
			lab.KubernetesURL("kubeadm"), lab.KubernetesURL("kubelet"), lab.KubernetesURL("kubectl"),
			c.Mirror.Host + "/v2/registry.k8s.io/kube-proxy/manifests/v" + lab.KubernetesVersion(),
			c.Mirror.Host + "/v2/ghcr.io/flannel-io/flannel/manifests/v0.28.9",
		} {
			assert.Contains(t, requests, c.Address(m.Host)+" "+url)
		}
	}
	tags := map[string]bool{}
	for _, tag := range regexp.MustCompile(`/pause/manifests/\d\S*`).FindAllString(strings.Join(requests, "\n"), -1) {
		tags[tag] = true
	}
	assert.Len(t, tags, 1, "containerd's sandbox image is the one that kubeadm pulls")
}

func checkSettings(t *testing.T, c *lab.Cluster, cp, worker *lab.Machine) {
	node := "node/" + worker.Name
	assert.Equal(t, "07 77 dedicated=db:PreferNoSchedule "+c.Address(worker.Host), get(t, c, "", node,
		`{.metadata.labels.rack} {.status.capacity.pods} {.spec.taints[0].key}={.spec.taints[0].value}:{.spec.taints[0].effect} {.status.addresses[0].address}`))
	assert.Regexp(t, `^10\.233\.\d+\.\d+/25$`, get(t, c, "", node, "{.spec.podCIDR}"))
	assert.Equal(t, "110 node-role.kubernetes.io/control-plane", get(t, c, "", "node/cp1", "{.status.capacity.pods} {.spec.taints[0].key}"))
	assert.Contains(t, get(t, c, "", "node/cp1", "{.metadata.labels}"), "node-role.kubernetes.io/infra")
	assert.Equal(t, "manifest", get(t, c, "default", "configmap/mine", "{.data.from}"))
	assert.Equal(t, "{{ hello }} $USER", on(t, worker, "cat /var/greeted"))
	on(t, cp, "test ! -e /var/greeted; pgrep -f 'kube-apiserver.*--event-ttl=7h'; pgrep -f 'etcd.*--quota-backend-bytes=3000000000'")

	assert.Contains(t, get(t, c, "kube-flannel", "configmap/kube-flannel-cfg", `{.data.net-conf\.json}`), `"Network": "10.233.64.0/18"`)
	for image := range strings.FieldsSeq(get(t, c, "kube-flannel", "daemonset/kube-flannel-ds", "{..image}")) {
		assert.Contains(t, image, c.Mirror.Host+"/ghcr.io/flannel-io/")
	}
	for name, m := range c.Machines {
		assert.Equal(t, name, on(t, m, "cat /proc/sys/kernel/hostname"))
		assert.NotContains(t, on(t, m, "grep -o 'client-[a-z-]*:' /etc/kubernetes/kubelet.conf"), "data", "the kubelet must be able to renew")
		assert.NotContains(t, m.Log(), "PRIVATE KEY")
	}
	assert.NotContains(t, on(t, cp, "kubeadm certs check-expiration"), "MISSING")
}

const plaintext = "plainly-visible"

// etcdCall posts to etcd's JSON gateway on a member.
func etcdCall(m *lab.Machine, path, body string) (string, error) {
	return m.Try(fmt.Sprintf(`cd /etc/kubernetes/pki/etcd
curl -sS -m 10 --fail-with-body --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key https://127.0.0.1:2379/v3/%s -d '%s'`, path, body))
}

func checkEncryption(t *testing.T, c *lab.Cluster, cp *lab.Machine) {
	kubectl(t, c, "create", "secret", "generic", "hidden", "--from-literal", "value="+plaintext)
	reply, err := etcdCall(cp, "kv/range", fmt.Sprintf(`{"key": %q}`, base64.StdEncoding.EncodeToString([]byte("/registry/secrets/default/hidden"))))
	require.NoError(t, err)
	value := regexp.MustCompile(`"value": ?"([^"]+)"`).FindStringSubmatch(reply)
	require.NotNil(t, value, reply)
	stored, err := base64.StdEncoding.DecodeString(value[1])
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(string(stored), "k8s:enc:secretbox:v1:"))
	assert.NotContains(t, string(stored), plaintext)
}

const asWorker = "kubectl --kubeconfig /etc/bootsmith/enrol.conf "

// requestCertificate is a script that asks for a certificate with a worker's embedded credential.
func requestCertificate(t *testing.T, object, signer, name, group string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name, Organization: []string{group}}}, key)
	require.NoError(t, err)
	return fmt.Sprintf(`echo '{"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": %q},
  "spec": {"request": %q, "signerName": "kubernetes.io/%s", "usages": ["digital signature", "client auth"]}}' | %s create --validate=false -f -`,
		object, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})), signer, asWorker)
}

func checkEnrolment(t *testing.T, c *lab.Cluster, worker *lab.Machine) {
	for _, read := range []string{"get secret hidden", "get secrets --all-namespaces", "get pods", "-n kube-system get configmap extension-apiserver-authentication"} {
		_, err := worker.Try(asWorker + read)
		assert.ErrorContains(t, err, "Forbidden", read)
	}
	// The serving certificate names system:nodes, so it must be useless as a client's.
	_, err := worker.Try(asWorker + "--client-certificate /etc/kubernetes/pki/kubelet-server.crt --client-key /etc/kubernetes/pki/kubelet-server.key get node " + worker.Name)
	assert.ErrorContains(t, err, "You must be logged in")

	// While its Node is Ready, it may request nothing.
	on(t, worker, "systemctl stop kubelet")
	defer on(t, worker, "systemctl start kubelet")
	kubectl(t, c, "patch", "node", worker.Name, "--subresource", "status", "--patch", `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
	request := func(object, signer, name, group string) {
		lab.Eventually(t, lab.Patience, "the request "+object, func() error {
			_, err := worker.Try(requestCertificate(t, object, signer, name, group))
			return err
		})
	}
	request("other-node", "kube-apiserver-client-kubelet", "system:node:cp1", "system:nodes")
	request("admin", "kube-apiserver-client", "system:node:"+worker.Name, "kubeadm:cluster-admins")
	// The approver works in order, so once this one is issued it has passed over the others.
	request("own", "kube-apiserver-client-kubelet", "system:node:"+worker.Name, "system:nodes")
	lab.Eventually(t, lab.Patience, "the worker's own request to be granted", func() error {
		if get(t, c, "", "csr/own", "{.status.certificate}") == "" {
			return errors.New("it is pending")
		}
		return nil
	})
	for _, object := range []string{"csr/other-node", "csr/admin"} {
		assert.Equal(t, "{}", get(t, c, "", object, "{.status}"), object)
	}
}

func TestDownloadWithWrongDigestIsRefused(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane, worker", Host: 11}}})
	impostor := filepath.Join(c.Dir, "impostor")
	require.NoError(t, os.WriteFile(impostor, []byte("#!/bin/sh\ntouch /var/impostor-ran\n"), 0o644))
	genuine := c.Mirror.Serve(lab.KubernetesURL("kubelet"), impostor)
	c.PowerOn()

	m := c.Machines["cp1"]
	m.WaitForLog(t, "refused https://"+c.Mirror.Host+"/files/"+lab.KubernetesURL("kubelet")+": its SHA-256 is")
	assert.Empty(t, on(t, m, "grep -rls impostor-ran /opt /var/lib/bootsmith || true"))

	// The node keeps trying, so fixing the mirror is enough.
	c.Mirror.Serve(lab.KubernetesURL("kubelet"), genuine)
	c.WaitReady(t)
	on(t, m, "test ! -e /var/impostor-ran; test -x /opt/bin/kubelet")
	assert.Empty(t, get(t, c, "", "node/cp1", `{.spec.taints[?(@.key=="node-role.kubernetes.io/control-plane")]}`))
	assert.NotContains(t, get(t, c, "", "node/cp1", "{.metadata.labels}"), "exclude-from-external-load-balancers")
}
