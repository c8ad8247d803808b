package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// Every secret of the test has this in it, so that one search finds any.
const canary = "canary7Q2x"

// podWithSecret reads a Secret in each way that leaves a copy on the node. It also has a volume that must be kept.
const podWithSecret = `
apiVersion: v1
kind: Secret
metadata: {name: pin}
stringData: {pin: ` + canary + `-pod}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: holder}
spec:
  selector: {matchLabels: {app: holder}}
  template:
    metadata: {labels: {app: holder}}
    spec:
      volumes:
        - {name: pin, secret: {secretName: pin}}
        - {name: scratch, emptyDir: {}}
        - {name: data, hostPath: {path: /var/lib/data, type: DirectoryOrCreate}}
      containers:
        - name: main
          image: ` + lab.ToolboxImage + `
          command: [sh, -c, "cp /pin /scratch/; cp /pin /copy; echo kept >/data/file; exec sleep 86400"]
          env: [{name: PIN, valueFrom: {secretKeyRef: {name: pin, key: pin}}}]
          volumeMounts:
            - {name: pin, mountPath: /pin, subPath: pin}
            - {name: scratch, mountPath: /scratch}
            - {name: data, mountPath: /data, subPath: holder}
`

// startOnHostNetwork runs a pod on w1, which asks the mock metadata service once, as its first act.
func startOnHostNetwork(t *testing.T, c *lab.Cluster, namespace string) {
	t.Helper()
	script := strings.Replace(fmt.Sprintf(fetchUserData, ""), "-T 3", "-T 5", 1) + "; echo $? >/first; exec sleep 9999"
	const spec = `{"spec": {"nodeName": "w1", "hostNetwork": true, "terminationGracePeriodSeconds": 0}}`
	kubectl(t, c, "-n", namespace, "run", "on-host", "--image", lab.ToolboxImage, "--overrides", spec,
		"--command", "--", "sh", "-c", script)
	kubectl(t, c, "-n", namespace, "wait", "--for=condition=Ready", "--timeout=2m", "pod/on-host")
}

// awaitMetadataAccess waits until a pod gets the user data, or is kept from it. DNS must work either way.
func awaitMetadataAccess(t *testing.T, c *lab.Cluster, namespace, pod string, allowed bool) {
	t.Helper()
	fetch := func(port string) error {
		_, err := c.Kubectl("-n", namespace, "exec", pod, "--", "sh", "-c", fmt.Sprintf(fetchUserData, port))
		return err
	}
	lab.Eventually(t, lab.Patience, pod+" to reach port 53", func() error { return fetch(":53") })
	if allowed {
		lab.Eventually(t, time.Minute, pod+" to get the user data", func() error { return fetch("") })
	} else {
		assert.ErrorContains(t, fetch(""), "timed out")
	}
}

// filesWith lists a machine's files that have any of the texts. It leaves out the programs in /usr.
func filesWith(t *testing.T, m *lab.Machine, texts ...string) string {
	t.Helper()
	const search = "grep -rlsF -D skip -f - /etc /var /run /root /home /tmp /opt/ <<'END' || true\n%s\nEND"
	return on(t, m, fmt.Sprintf(search, strings.Join(texts, "\n")))
}

// secretsOf returns a line of each of the keys that a worker's config has.
func secretsOf(t *testing.T, m *lab.Machine) []string {
	t.Helper()
	keys := strings.Fields(on(t, m, `sed -sn 2p /etc/kubernetes/pki/*.key; . /etc/bootsmith/node.env; echo "$STATUS_KEY"`))
	require.Len(t, keys, 3)
	return keys
}

func TestDefaultsKeepAMachinesSecrets(t *testing.T) {
	site := lab.NewCloudSite(t, "gce")
	t.Setenv("LICENCE", canary+"-file")
	t.Setenv("PULL_PASSWORD", canary+"-registry")
	c := site.NewCluster(t, lab.Spec{OS: "debian", Platform: "gce", Nodes: append(controlPlanes(1), workers(1)...), More: `
userData: {pointer: 'https://` + site.Mirror.Host + `/configs'}
files:
  - {path: /etc/site/licence, secret: {env: LICENCE}}
  - {path: /etc/site/motto, content: public}
registries: {registry.example.com: {username: robot, password: {env: PULL_PASSWORD}}}
cloud: {podMetadataAccess: false}
`})
	publish(t, c)
	w1, step := c.Machines["w1"], inOrder(t)
	const pointed = "/etc/cloud/cloud.cfg.d/zz-bootsmith.cfg"

	step("the status port tells a stranger the step, and the operator the rest", func(t *testing.T) {
		w1.PowerOn()
		w1.WaitForLog(t, "waiting for the API")
		checkStrangerSeesOnly(t, c, "w1", "join")
		assert.Regexp(t, "w1: step join.*waiting for the API at", stuck(t, c))

		on(t, w1, "mv /usr/bin/openssl /usr/bin/openssl.away")
		assert.Contains(t, stuck(t, c), "w1: step join: it needs openssl")
		on(t, w1, "mv /usr/bin/openssl.away /usr/bin/openssl")
		c.PowerOn("cp1")
		waitReady(t, c)
	})
	step("on the host's network, only kube-system's pods reach the metadata service", func(t *testing.T) {
		startPod(t, c, "one", "w1")
		startOnHostNetwork(t, c, "default")
		startOnHostNetwork(t, c, "kube-system")
		check := func() {
			checkMetadataIsForNodesOnly(t, c, "one", w1)
			awaitMetadataAccess(t, c, "default", "on-host", false)
			awaitMetadataAccess(t, c, "kube-system", "on-host", true)
			on(t, w1, "systemd-run --wait -q curl -fsS -m 3 -H Metadata-Flavor:Google "+
				lab.MetadataAddress+"/computeMetadata/v1/instance/name")
		}
		check()
		assert.Equal(t, "1", kubectl(t, c, "exec", "on-host", "--", "cat", "/first"))
		assert.Equal(t, "0", kubectl(t, c, "-n", "kube-system", "exec", "on-host", "--", "cat", "/first"))
		w1.Reboot()
		c.WaitReady(t)
		check()
	})
	step("apply lifts the block, and brings it back", func(t *testing.T) {
		edit(c, "podMetadataAccess: false", "podMetadataAccess: true")
		applyNow(t, c)
		awaitMetadataAccess(t, c, "default", "on-host", true)
		awaitMetadataAccess(t, c, "default", "one", true)
		edit(c, "podMetadataAccess: true", "podMetadataAccess: false")
		applyNow(t, c)
		awaitMetadataAccess(t, c, "default", "on-host", false)
		awaitMetadataAccess(t, c, "default", "one", false)
		kubectl(t, c, "delete", "pod", "on-host", "one")
		kubectl(t, c, "-n", "kube-system", "delete", "pod", "on-host")
	})
	step("a rotation leaves no old key in the pointer's config", func(t *testing.T) {
		cp1 := c.Machines["cp1"]
		old := on(t, cp1, "sed -n 2p /etc/kubernetes/pki/front-proxy-ca.key")
		require.Contains(t, filesWith(t, cp1, old), pointed)
		c.Bootsmith("certs", "rotate", "front-proxy-ca", "--yes")
		assert.Empty(t, filesWith(t, cp1, old))
		on(t, cp1, `python3 -c 'import sys, yaml; yaml.safe_load(open(sys.argv[1]))["write_files"]' `+pointed)
	})
	step("a removed machine holds no secret, also after its next boot", func(t *testing.T) {
		_, err := c.KubectlWithInput(podWithSecret, "apply", "-f", "-")
		require.NoError(t, err)
		kubectl(t, c, "rollout", "status", "daemonset/holder", "--timeout=2m")
		on(t, w1, "timeout 20 sh -c 'until test -s /var/lib/data/holder/file; do sleep 1; done'")
		secrets := append(secretsOf(t, w1), canary)
		before := filesWith(t, w1, secrets...)
		for _, place := range []string{"/etc/site/licence", "/etc/containerd/", pointed, "~secret/", "/var/lib/containerd/"} {
			require.Contains(t, before, place)
		}

		c.Bootsmith("remove", "w1")
		lab.Eventually(t, time.Minute, "w1 to erase its secrets", func() error {
			if left := filesWith(t, w1, secrets...); left != "" {
				return fmt.Errorf("these have some:\n%s", left)
			}
			_, err := w1.Try("! pgrep -a 'containerd|kube|pause|flanneld' && ! pgrep -af 'sleep 8640[0]'")
			return err
		})
		asked := len(c.Mirror.Requests())
		w1.Reboot()
		on(t, w1, "timeout 60 sh -c 'until systemctl is-active multi-user.target; do sleep 1; done'")
		on(t, w1, "timeout 60 systemctl is-system-running --wait || true; ! systemctl is-active kubelet")
		assert.Empty(t, filesWith(t, w1, secrets...))
		assert.NotContains(t, fmt.Sprint(c.Mirror.Requests()[asked:]), "/configs/")
		assert.Equal(t, "kept\npublic", on(t, w1, "cat /var/lib/data/holder/file /etc/site/motto"))
	})
}
