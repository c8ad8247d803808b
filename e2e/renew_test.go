package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const shortLifetime = 10 * time.Minute

// checkServedUntil checks, through `certs`, that every API server and etcd member serves a certificate that outlasts a time.
func checkServedUntil(t *testing.T, c *lab.Cluster, until time.Time, endpoints int) {
	t.Helper()
	out, err := c.TryBootsmith("certs", "--json")
	require.ErrorContains(t, err, "exit status 1", "these end within 30 days")
	var report struct {
		Served []struct {
			Address, Error string
			NotAfter       time.Time
		}
	}
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	require.Len(t, report.Served, endpoints)
	for _, served := range report.Served {
		assert.Empty(t, served.Error, served.Address)
		assert.True(t, served.NotAfter.After(until), "%s ends at %s", served.Address, served.NotAfter)
	}
}

// checkControllers needs the controller manager and the scheduler, whose certificates are in their kubeconfigs.
func checkControllers(t *testing.T, c *lab.Cluster) {
	t.Helper()
	kubectl(t, c, "create", "deployment", "later", "--image", lab.ToolboxImage, "--", "httpd", "-f")
	kubectl(t, c, "rollout", "status", "deployment/later", "--timeout", "3m", "--request-timeout", "0")
	kubectl(t, c, "exec", "deployment/later", "--", "sh", "-c", ":")
}

func TestControlPlanesOutliveTheirCertificates(t *testing.T) {
	nodes := controlPlanes(3)
	nodes[2].Roles = "control-plane, worker"
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "flatcar", Nodes: nodes, More: "pki: {controlPlaneLifetime: " + shortLifetime.String() + "}"})
	c.PowerOn()
	waitReady(t, c)
	// Those that kubeadm made at boot end last.
	allExpired := time.Now().Add(shortLifetime)
	checkNoOutage := pollAPI(t, c, 11, 12, 13)
	time.Sleep(time.Until(allExpired))
	checkControllers(t, c)
	checkNoOutage()
	checkServedUntil(t, c, allExpired, 6)
	checkOneCluster(t, c, "cp1", "cp2", "cp3")

	var turns []string
	for name, m := range c.Machines {
		for _, line := range regexp.MustCompile(`(?m)^(\S+) .*bootsmith: (restart(?:ed|ing)) the`).FindAllStringSubmatch(m.Log(), -1) {
			turns = append(turns, line[1]+" "+line[2]+" "+name)
		}
		assert.True(t, strings.Contains(m.Log(), "restarted the control plane"), name)
		assert.NotContains(t, m.Log(), "bootsmith: error")
	}
	slices.Sort(turns)
	t.Log(strings.Join(turns, "\n"))
	for i := 0; i+1 < len(turns); i += 2 {
		assert.True(t, strings.HasSuffix(turns[i+1], "restarted "+strings.Fields(turns[i])[2]), "one at a time")
	}
}

func checkRenewalWaitsForEveryMember(t *testing.T, c *lab.Cluster) {
	cp1 := c.Machines["cp1"]
	c.Machines["cp3"].Unplug()
	// This makes a renewal due now.
	on(t, cp1, "echo 999999999 >/var/lib/bootsmith/lifetime; systemctl restart bootsmith-renew; sleep 30; test -e /var/lib/bootsmith/restart")
	assert.NotContains(t, cp1.Log(), "restarting the")
	c.Machines["cp3"].Plug()
	cp1.WaitForLog(t, "restarted the control plane")
}

func TestControlPlaneThatWasOffPastExpiryComesBack(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{
		OS: "debian", Platform: "openstack", More: "pki: {controlPlaneLifetime: " + shortLifetime.String() + "}",
		Nodes:   []lab.Node{{Name: "cp1", Roles: "control-plane, worker", Host: 11}},
		Patches: "  - kubeadm: {cluster: {controllerManager: {extraArgs: [{name: cluster-signing-duration, value: " + shortLifetime.String() + "}]}}}\n",
	})
	squeeze(c)
	provisionAgain(c, "cp1")
	waitReady(t, c)
	m, expired := c.Machines["cp1"], time.Now().Add(shortLifetime)
	assert.NotContains(t, on(t, m, "kubeadm certs check-expiration"), "MISSING")
	lab.Eventually(t, lab.Patience, "the kubelet's spare credential", func() error {
		_, err := m.Try("test -s /etc/kubernetes/bootstrap-kubelet.conf")
		return err
	})
	// As if the power had failed in the middle of a renewal.
	on(t, m, "cp -a /etc/kubernetes /var/lib/bootsmith/before-renewal; rm -r /var/lib/bootsmith/before-renewal/manifests; systemctl stop bootsmith-renew; : >/etc/kubernetes/pki/apiserver.key")
	m.PowerOff()
	time.Sleep(time.Until(expired))
	m.PowerOn()
	m.WaitForLog(t, "restarted the control plane")
	waitReady(t, c)
	checkServedUntil(t, c, time.Now(), 2)
	checkControllers(t, c)
}

// kubeadm would neither issue nor renew the certificate for an external etcd.
func TestLeanControlPlaneRenewsBesideAnExternalEtcd(t *testing.T) {
	site := lab.NewSite(t)
	c := site.NewCluster(t, lab.Spec{OS: "rocky", Platform: "openstack", Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane, worker", Host: 11, Address: site.Name(t, "cp1", 11)}, {Name: "e1", Roles: "etcd", Host: 12},
	}})
	squeeze(c)
	require.Contains(t, c.Bootsmith("explain", "cp1"), "front-proxy-client apiserver-etcd-client.")
	provisionAgain(c, "cp1", "e1")
	waitReady(t, c)
	m := c.Machines["cp1"]
	const digest = "sha256sum </etc/kubernetes/pki/apiserver-etcd-client.crt"
	before := on(t, m, digest)
	on(t, m, "echo 999999999 >/var/lib/bootsmith/lifetime; systemctl restart bootsmith-renew")
	m.WaitForLog(t, "restarted the control plane")
	assert.NotEqual(t, before, on(t, m, digest))
	checkControllers(t, c)
	c.Bootsmith("certs")
}
