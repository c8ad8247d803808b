package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// checkProvisioned has Ignition or cloud-init fetch a machine's config, and compares what it wrote with the state.
func checkProvisioned(t *testing.T, c *lab.Cluster, m *lab.Machine, key string) {
	t.Helper()
	out, err := m.Inspect("cd /etc; cat hostname; stat -c %a " + key + "; test -s bootsmith/bootstrap.sh; test -s systemd/system/bootsmith.service; sed -n 2p " + key)
	require.NoError(t, err)
	lines := strings.Fields(out)
	require.Len(t, lines, 3)
	assert.Equal(t, []string{m.Name, "600"}, lines[:2])
	state, err := os.ReadFile(filepath.Join(c.Dir, "state", "state.json"))
	require.NoError(t, err)
	assert.True(t, strings.Contains(string(state), lines[2]), "the key is the state's")
}

// controlPlanePointer returns the userData key that has control planes fetch their configs from where publish puts them.
func controlPlanePointer(site *lab.Site) string {
	return "userData: {pointer: 'https://" + site.Mirror.Host + "/configs', pointerFor: control-planes}"
}

// inlineUserData is for a test on GCE that is not about how a control plane gets its config.
const inlineUserData = "userData: {inline: true}\n"

// squeeze adds a file to cp1 of a cluster on OpenStack, until its config fits only when it leaves the
// leaf certificates to kubeadm. The machine still has the earlier config.
func squeeze(c *lab.Cluster) {
	// Each rand.Text takes just under textBytes once it is gzipped, so no round goes far past the limit.
	const limit, textBytes = 49149, 18
	more, ballast := c.More, "x"
	for !strings.Contains(c.Bootsmith("explain", "cp1"), "kubeadm issues these leaf certificates at boot") {
		room := limit - len(c.Config("cp1"))
		for range room/textBytes + 10 {
			ballast += rand.Text()
		}
		c.More = more + "\nfiles: [{path: /etc/ballast, nodes: [cp1], content: " + ballast + "}]"
		c.WriteSpec()
		c.Bootsmith("render")
	}
}

// publish puts the files that pointers expect on the mirror, and returns their paths.
func publish(t *testing.T, c *lab.Cluster) []string {
	files, _ := filepath.Glob(filepath.Join(c.Dir, "out", "publish", "*"))
	for _, file := range files {
		c.Mirror.Serve(c.Mirror.Host+"/configs/"+filepath.Base(file), file)
	}
	require.NotEmpty(t, files)
	return files
}

func TestMetadataServicesProvisionMachines(t *testing.T) {
	for _, platform := range []string{"gce", "openstack", "aws"} {
		for _, system := range []string{"fcos", "rocky"} {
			t.Run(platform+"/"+system, func(t *testing.T) {
				site := lab.NewCloudSite(t, platform)
				spec := lab.Spec{OS: system, Platform: platform, Nodes: append(controlPlanes(1), workers(1)...)}
				spec.More = controlPlanePointer(site)
				c := site.NewCluster(t, spec)
				published := publish(t, c)
				cp := c.Machines["cp1"]
				checkProvisioned(t, c, c.Machines["w1"], "kubernetes/pki/enrol.key")
				checkProvisioned(t, c, cp, "kubernetes/pki/ca.key")
				assert.NotContains(t, string(c.Config("cp1")), "PRIVATE")

				t.Run("a changed target is refused", func(t *testing.T) {
					lab.Run(t, "sed", "-i", "s/swapoff/swap_ff/", published[0])
					cp.Wipe(c.Config("cp1"))
					out, err := cp.Inspect("test ! -e /etc/bootsmith; cat /run/log")
					if system == "fcos" {
						assert.ErrorContains(t, err, "hash verification failed")
					} else if assert.NoError(t, err) {
						assert.Contains(t, out, "refused this machine's config")
					}
				})
				if platform == "aws" {
					return // only a pointer fits
				}
				c.More = inlineUserData
				c.WriteSpec()
				c.Bootsmith("render")
				cp.Wipe(c.Config("cp1"))
				checkProvisioned(t, c, cp, "kubernetes/pki/ca.key")
			})
		}
	}
}

const fetchUserData = "wget -q -T 3 -O /dev/null --header Metadata-Flavor:Google http://" + lab.MetadataAddress + "%s/computeMetadata/v1/instance/attributes/user-data"

func checkMetadataIsForNodesOnly(t *testing.T, c *lab.Cluster, pod string, node *lab.Machine) {
	t.Helper()
	lab.Eventually(t, lab.Patience, "the pod to reach port 53 of the metadata address", func() error {
		_, err := c.Kubectl("exec", pod, "--", "sh", "-c", fmt.Sprintf(fetchUserData, ":53"))
		return err
	})
	_, err := c.Kubectl("exec", pod, "--", "sh", "-c", fmt.Sprintf(fetchUserData, ""))
	assert.ErrorContains(t, err, "timed out")
	assert.Equal(t, node.Name, on(t, node, "curl -fsS -H Metadata-Flavor:Google "+lab.MetadataAddress+"/computeMetadata/v1/instance/name"))
}

func waitForNode(t *testing.T, c *lab.Cluster, name string) {
	t.Helper()
	lab.Eventually(t, lab.Patience, name+" to be Ready", func() error {
		_, err := c.Kubectl("wait", "--for=condition=Ready", "--timeout=5s", "node/"+name)
		return err
	})
}

func TestPoolOnGCE(t *testing.T) {
	c := lab.NewCloudSite(t, "gce").NewCluster(t, lab.Spec{
		OS: "fcos", Platform: "gce", Nodes: controlPlanes(1),
		More: inlineUserData + `pools: [{name: general, labels: {tier: batch, node-role.kubernetes.io/batch: ""}, taints: ["spot:PreferNoSchedule"]}]`,
	})
	first := c.Config("general")
	a, b := c.NewMachine(t, "general-a1b2", "fcos", 31, first), c.NewMachine(t, "general-c3d4", "fcos", 32, first)
	c.PowerOn()
	a.PowerOn()
	c.Bootsmith("wait", "--timeout", "5m")
	waitForNode(t, c, a.Name)

	t.Run("the old config still joins after a rotation", func(t *testing.T) {
		c.Bootsmith("rotate", "general")
		c.Bootsmith("wait")
		b.PowerOn()
		waitForNode(t, c, b.Name)
		c.Bootsmith("wait")
		for _, m := range []*lab.Machine{a, b} {
			assert.Equal(t, "general batch spot "+c.Address(m.Host), get(t, c, "", "node/"+m.Name,
				`{.metadata.labels.bootsmith/pool} {.metadata.labels.tier} {.spec.taints[?(@.effect=="PreferNoSchedule")].key} {.status.addresses[0].address}`))
			assert.Contains(t, get(t, c, "", "node/"+m.Name, "{.metadata.labels}"), "node-role.kubernetes.io/batch")
		}
		assert.Contains(t, c.Bootsmith("status"), "worker (pool general)")
		checkServiceAcrossNodes(t, c, a.Name, b.Name)
	})
	t.Run("a pod cannot reach the metadata service, also after a reboot", func(t *testing.T) {
		checkMetadataIsForNodesOnly(t, c, "one", a)
		a.Reboot()
		checkMetadataIsForNodesOnly(t, c, "one", a)
	})
	t.Run("a forwarded address is local while it is listed", func(t *testing.T) {
		cp, address := c.Machines["cp1"], c.Address(200)
		lab.Run(t, "ip", "route", "add", address, "via", c.Address(cp.Host))
		_, err := c.TryBootsmith("status", "--server", address)
		require.Error(t, err)
		cp.Forward(address)
		lab.Eventually(t, lab.Patience, "the API to answer there", func() error {
			_, err := c.TryBootsmith("status", "--server", address)
			return err
		})
		cp.Forward()
		lab.Eventually(t, lab.Patience, "the route to go", func() error {
			if on(t, cp, "ip route show table local proto 66") != "" {
				return errors.New("it is there")
			}
			return nil
		})
	})
	t.Run("once revoked, the old config is refused and the new one joins", func(t *testing.T) {
		assert.Contains(t, c.Bootsmith("revoke", "general"), "general: revoked config 1")
		lab.Eventually(t, lab.Patience, "the API to refuse the old credential", func() error {
			_, err := a.Try(requestCertificate(t, "old", "kube-apiserver-client-kubelet", "system:node:another", "system:nodes") + " --dry-run=server")
			if err == nil || !strings.Contains(err.Error(), "this config was revoked") {
				return fmt.Errorf("it says: %w", err)
			}
			return nil
		})
		b.PowerOff()
		late := c.NewMachine(t, "general-e5f6", "fcos", 33, first)
		late.PowerOn()
		late.WaitForLog(t, "this config was revoked")
		assert.NotContains(t, kubectl(t, c, "get", "nodes"), late.Name)
		late.Wipe(c.Config("general"))
		late.PowerOn()
		waitForNode(t, c, late.Name)
		waitForNode(t, c, a.Name)
	})
}

func TestPoolOnEC2WithAnExternalProvider(t *testing.T) {
	site := lab.NewCloudSite(t, "aws")
	name := func(host int) string {
		return "ip-" + strings.ReplaceAll(site.Address(host), ".", "-") + ".eu-west-1.compute.internal"
	}
	c := site.NewCluster(t, lab.Spec{
		OS: "debian", Platform: "aws", Nodes: []lab.Node{{Name: name(11), Roles: "control-plane", Host: 11}},
		More: "pools: [{name: general, os: flatcar}]\ncloud: {externalProvider: true}\n" + controlPlanePointer(site),
	})
	publish(t, c)
	c.PowerOn()
	c.NewMachine(t, "member", "flatcar", 31, c.Config("general")).PowerOn()
	c.WaitReady(t)
	waitForNode(t, c, name(31))

	assert.Contains(t, stuck(t, c), "no cloud controller manager has initialised its Node")
	assert.Equal(t, c.Address(31), get(t, c, "", "node/"+name(31), "{.status.addresses[0].address}"))
	kubectl(t, c, "-n", "kube-system", "wait", "--for=condition=Available", "--timeout=2m", "deployment/coredns")
	checkServiceAcrossNodes(t, c, name(11), name(31))

	// As a controller manager does, once it has found the machines.
	kubectl(t, c, "taint", "nodes", "--all", "node.cloudprovider.kubernetes.io/uninitialized-")
	c.Bootsmith("wait", "--timeout", "1m")
}

func TestPointersOnOpenStackAssembleACluster(t *testing.T) {
	site := lab.NewCloudSite(t, "openstack")
	c := site.NewCluster(t, lab.Spec{
		OS: "ubuntu", Platform: "openstack", Nodes: controlPlanes(1),
		More: "pools: [{name: general}]\ncloud: {podMetadataAccess: true}\nuserData: {pointer: 'https://" + site.Mirror.Host + "/configs'}",
	})
	publish(t, c)
	c.PowerOn()
	member := c.NewMachine(t, "general-0", "ubuntu", 31, c.Config("general"))
	member.PowerOn()
	c.WaitReady(t)
	waitForNode(t, c, "general-0")
	startPod(t, c, "one", "general-0")
	lab.Eventually(t, lab.Patience, "a pod to reach the metadata service, as allowed", func() error {
		_, err := c.Kubectl("exec", "one", "--", "wget", "-q", "-T", "3", "-O", "-", "http://"+lab.MetadataAddress+"/latest/meta-data/hostname")
		return err
	})

	// The control plane's config is withdrawn, and the machine needs it no more.
	c.Bootsmith("wait")
	left, _ := filepath.Glob(filepath.Join(c.Dir, "out", "publish", "*"))
	require.Len(t, left, 1)
	assert.Contains(t, string(c.Config("general")), filepath.Base(left[0]))
	c.Machines["cp1"].Reboot()
	c.WaitReady(t)
	assert.Equal(t, "cp1 600", on(t, c.Machines["cp1"], `echo "$(uname -n) $(stat -c %a /etc/cloud/cloud.cfg.d/zz-bootsmith.cfg)"`))
}

func TestPoolMachinesFindTheirNames(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "fcos", Nodes: controlPlanes(1), More: "pools: [{name: general}]"})
	m := c.NewMachine(t, "member", "fcos", 31, c.Config("general"))
	for hostname, want := range map[string]string{
		"Rack_4.Example.com": "rack-4.example.com", "localhost.localdomain": "general-0200", strings.Repeat("a", 60) + ".lan": strings.Repeat("a", 60) + "\n", "-": "is not a valid Node name",
	} {
		out, _ := m.Inspect(fmt.Sprintf(`uname() { echo %s; }; set -a; . /etc/bootsmith/node.env; mkdir -p /var/lib/bootsmith
(. /etc/bootsmith/name.sh); cat /var/lib/bootsmith/name`, hostname))
		assert.Contains(t, out, want)
	}
}
