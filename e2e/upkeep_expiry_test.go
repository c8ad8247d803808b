package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/pki"
)

func TestUpkeepWorkersComeBackAfterTheirCertificatesExpired(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(1), workers(3)...)})
	c.PowerOn()
	c.Bootsmith("wait", "--timeout", "3m")
	const kubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	const cannotRejoin = "the kubelet's certificate expired, and this config is expired or revoked"
	step, w1, w2, w3 := inOrder(t), c.Machines["w1"], c.Machines["w2"], c.Machines["w3"]
	identity := get(t, c, "default", "node/w1", "{.metadata.uid}")

	// Machines share the host's clock, so this leaves what they would find after years without power.
	expire := func(m *lab.Machine, files ...string) {
		for _, file := range files {
			redate(t, c.Machines["cp1"], m, file, "ca", time.Now().AddDate(-2, 0, 0))
		}
		on(t, m, "sync")
		m.PowerOff()
	}
	expire(w1, kubeletCertificate)
	expire(w2, kubeletCertificate, "/etc/kubernetes/pki/enrol.crt")
	expire(w3, kubeletCertificate)
	lab.Eventually(t, time.Minute, "w3 to be removed", func() error {
		_, err := c.TryBootsmith("remove", "w3")
		return err
	})
	c.PowerOn("w1", "w2", "w3")
	c.Nodes = c.Nodes[:3]
	c.WriteSpec()

	step("one whose enrolment certificate has expired too names the command", func(t *testing.T) {
		const advice = cannotRejoin + "; replace this machine with bootsmith replace w2"
		w2.WaitForLog(t, advice)
		assert.Contains(t, stuck(t, c), advice)
		assert.Contains(t, c.Bootsmith("status"), advice)
		replaceDead(t, c, "w2")
		provisionAgain(c, "w2")
	})
	step("one whose enrolment certificate is valid rejoins by itself", func(t *testing.T) {
		c.Bootsmith("wait", "--timeout", "3m")
		c.WaitReady(t)
		on(t, w1, "openssl x509 -checkend 86400 -in "+kubeletCertificate)
		assert.Equal(t, identity, get(t, c, "default", "node/w1", "{.metadata.uid}"))
		assert.NotContains(t, w1.Log(), cannotRejoin)
		c.Bootsmith("logs", "w1")
	})
	step("one that was removed stays out", func(t *testing.T) {
		w3.WaitForLog(t, cannotRejoin)
		assert.Contains(t, on(t, w3, "journalctl -u kubelet | grep -m 1 'was revoked'"), "this config was revoked")
		assert.Contains(t, on(t, w3, "openssl x509 -checkend 0 -in "+kubeletCertificate+" || true"), "will expire")
		assert.Empty(t, kubectl(t, c, "get", "node", "w3", "--ignore-not-found"))
	})
}

// startWithOldCAs gives a cluster that has not booted a state whose CAs expire at the given time.
func startWithOldCAs(t *testing.T, c *lab.Cluster, expiry time.Time) {
	for _, name := range []string{"state", "out", "cluster.lock"} {
		require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, name)))
	}
	c.Bootsmith("lock")
	spec, err := cluster.Load(filepath.Join(c.Dir, "cluster.yaml"))
	require.NoError(t, err)
	var state pki.State
	_, err = state.Update(spec, expiry.Add(-10*365*24*time.Hour))
	require.NoError(t, err)
	require.NoError(t, state.Save(filepath.Join(c.Dir, "state")))
	c.Bootsmith("refound")
	c.Bootsmith("render")
	c.Use("cp1")
}

func TestUpkeepClusterComesBackFromItsDiskAfterItsCAsExpired(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(1), workers(1)...)})
	expiry := time.Now().Add(150 * time.Second)
	startWithOldCAs(t, c, expiry)
	provisionAgain(c, "cp1", "w1")
	c.Bootsmith("wait", "--timeout", "145s")
	leaveTraces(t, c)
	time.Sleep(time.Until(expiry.Add(time.Second)))

	for _, command := range []string{"status", "backup", "certs"} {
		_, err := c.TryBootsmith(command)
		assert.ErrorContains(t, err, "run `bootsmith restore`", command)
	}
	cp1 := c.Machines["cp1"]
	_, err := c.TryBootsmith("restore", cp1.EtcdDir(), "--url", "https://example.com/")
	assert.ErrorContains(t, err, "an etcd is running")

	cp1.PowerOff()
	restore(t, c, cp1.EtcdDir(), "--offline")
	c.Bootsmith("verify")
	provisionAgain(c, "cp1", "w1")
	c.Use("cp1")
	c.Bootsmith("wait", "--timeout", "4m")
	c.WaitReady(t)
	checkTraces(t, c)
	checkControllers(t, c)
	// The control plane's pods start before its controller manager does, and must still get the new CA.
	on(t, cp1, "timeout 60 sh -c 'until test -e /run/flannel/subnet.env; do sleep 1; done'")
	on(t, cp1, "! grep -r 'unknown authority' /var/log/pods/kube-system_kube-proxy-*")
	kubectl(t, c, "-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout", "1m", "--request-timeout", "0")
	c.Bootsmith("certs")
	assert.Contains(t, c.Bootsmith("apply", "--dry-run"), "Nothing to do")
}
