package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// restore runs `restore`, and publishes the snapshot on the site's mirror.
func restore(t *testing.T, c *lab.Cluster, backup string, flags ...string) {
	t.Helper()
	c.Bootsmith(append([]string{"restore", backup, "--url", "https://" + c.Mirror.Host + "/files/private/"}, flags...)...)
	publishSnapshot(t, c, "private")
}

func publishSnapshot(t *testing.T, c *lab.Cluster, dir string) {
	files, err := filepath.Glob(filepath.Join(c.Dir, "out", "restore", "*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	assert.False(t, strings.Contains(read(t, files[0]), "/registry/"), "the snapshot is encrypted")
	c.Mirror.Serve(dir+"/"+filepath.Base(files[0]), files[0])
}

func provisionAgain(c *lab.Cluster, names ...string) {
	for _, name := range names {
		c.Machines[name].Wipe(c.Config(name))
	}
	c.PowerOn(names...)
}

func TestWipedControlPlaneIsRestored(t *testing.T) {
	site := lab.NewSite(t)
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(site.Dir, "identity"), []byte(identity.String()), 0o600))
	c := site.NewCluster(t, lab.Spec{OS: "fcos", Nodes: append(controlPlanes(3), workers(1)...), More: "secrets: {recipients: [" + identity.Recipient().String() + "]}"})
	c.PowerOn()
	waitReady(t, c)
	members, step := []string{"cp1", "cp2", "cp3"}, inOrder(t)
	id := checkOneCluster(t, c, members...)
	leaveTraces(t, c)
	startPod(t, c, "client", "w1")
	waitToReach(t, c, "client", "client")
	kubectl(t, c, "wait", "pod/client", "--for", "condition=Ready")
	const container = "{.status.containerStatuses[0].containerID}"
	running, oldMember, survivor := get(t, c, "default", "pod/client", container), c.Config("cp2"), c.Machines["cp3"]

	unblock := c.BlockOperator(t, "2379", 11, 12, 13)
	backup := c.Bootsmith("backup", "--server", c.Address(12))
	unblock()
	assert.NotContains(t, read(t, backup), "/registry/")
	_, err = c.TryBootsmith("restore", backup, "--url", "https://example.com/")
	assert.ErrorContains(t, err, "the cluster is running")

	// After the backup: a write, and a worker that is added and removed.
	lost := kubectl(t, c, "create", "configmap", "lost", "-o", "jsonpath={.metadata.resourceVersion}")
	c.Nodes = append(c.Nodes, workers(2)[1])
	c.WriteSpec()
	c.Bootsmith("render")
	revoked := c.AddMachine(c.Nodes[4])
	c.Bootsmith("remove", "w2")
	c.Nodes = c.Nodes[:4]

	step("every control plane is lost, and one moves", func(t *testing.T) {
		for _, name := range members {
			c.Machines[name].PowerOff()
		}
		c.Nodes[2].Host = 33
		c.WriteSpec()
		restore(t, c, backup, "--offline")
		c.Bootsmith("verify")
		c.AddMachine(c.Nodes[2]).PowerOn()
		provisionAgain(c, "cp1", "cp2")
		c.WaitReady(t) // not `wait`, so that the configs must do all
		assert.NotEqual(t, id, checkOneCluster(t, c, members...))
		id = checkOneCluster(t, c, members...)
	})
	step("the data is back, and the revision is ahead and compacted", func(t *testing.T) {
		checkTraces(t, c)
		assert.Empty(t, kubectl(t, c, "get", "configmap", "lost", "--ignore-not-found"))
		now := kubectl(t, c, "create", "configmap", "later", "-o", "jsonpath={.metadata.resourceVersion}")
		assert.Greater(t, len(now), len(lost)+5)
		_, err := c.Kubectl("get", "--raw", "/api/v1/configmaps?resourceVersionMatch=Exact&resourceVersion="+lost)
		assert.ErrorContains(t, err, "too old")
	})
	step("the untouched worker has reconnected", func(t *testing.T) {
		startPod(t, c, "newcomer", "w1")
		waitToReach(t, c, "client", "newcomer")
		assert.Equal(t, running, get(t, c, "default", "pod/client", container))
	})
	step("a config that was revoked after the backup still is", func(t *testing.T) {
		revoked.PowerOn()
		revoked.WaitForLog(t, "this config was revoked")
		revoked.PowerOff()
		waitReady(t, c)
		assert.NotContains(t, c.Bootsmith("render"), "w1.ign")
	})
	step("an old member with its data, and an old config, disturb nothing", func(t *testing.T) {
		survivor.PowerOn()
		cp2 := c.Machines["cp2"]
		cp2.Wipe(oldMember)
		cp2.PowerOn()
		cp2.WaitForLog(t, "etcd can neither bootstrap nor join")
		on(t, survivor, "timeout 60 sh -c 'until pgrep -x etcd; do sleep 1; done'")
		checkNoData(t, c, "cp2")
		kubectl(t, c, "create", "configmap", "undisturbed")
		survivor.PowerOff()
	})
	step("a restored member that is wiped joins, without the snapshot", func(t *testing.T) {
		require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, "out", "restore")))
		provisionAgain(c, "cp2")
		waitReady(t, c)
		assert.Equal(t, id, checkOneCluster(t, c, members...))
		kubectl(t, c, "get", "configmap", "undisturbed")
	})
}

// checkEnrolmentIsPausedUntilWait asks for a kubelet certificate as w1's configs would. generation is that of its newest.
func checkEnrolmentIsPausedUntilWait(t *testing.T, c *lab.Cluster, generation int) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	der, err := x509.CreateCertificateRequest(nil, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:w1", Organization: []string{"system:nodes"}}}, key)
	require.NoError(t, err)
	request := fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: w1},
		spec: {signerName: kubernetes.io/kube-apiserver-client-kubelet, usages: [digital signature, client auth], request: %q}}`,
		base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})))
	answers := func(generation int, want string) {
		lab.Eventually(t, time.Minute, "the API to say "+want, func() error {
			said, err := c.KubectlWithInput("---\n"+request, "create", "--dry-run=server", "--validate=false", "-f", "-",
				"--as", "system:node:w1", "--as-group", "bootsmith:enrol", "--as-group", fmt.Sprint("bootsmith:enrol:w1:", generation))
			if said = fmt.Sprint(said, err); !strings.Contains(said, want) {
				return errors.New(said)
			}
			return nil
		})
	}
	answers(generation, "enrolment is paused")
	answers(1, "enrolment is paused")
	assert.Contains(t, stuck(t, c), "w1: it has not registered")
	answers(generation, "created")
	answers(1, "this config was revoked")

	// A control plane that boots later tries to create the pause again.
	on(t, c.Machines["cp1"], "! kubectl --kubeconfig /etc/kubernetes/super-admin.conf create -f /etc/bootsmith/revocations.yaml")
	answers(generation, "created")
}
