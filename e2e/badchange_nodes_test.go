package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/e2e/lab"
)

const enforceBaseline = `files:
  - path: /etc/own/admission.yaml
    roles: [control-plane]
    content: |
      apiVersion: apiserver.config.k8s.io/v1
      kind: AdmissionConfiguration
      plugins:
        - name: PodSecurity
          configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: {enforce: baseline}}
`

const noNewHelper = "w1 has rolled back: no new helper pod confirmed the change: "

func TestBadChangeToANodeGoesBackByItself(t *testing.T) {
	c := longLived(t, lab.NewSite(t), "")
	tryEach(t, c, blockedAPI, wrongDNS,
		badEdit{
			name:  "no forwarding",
			more:  `files: [{path: /etc/sysctl.d/99-zzz-hardening.conf, content: "net.ipv4.ip_forward=0\n"}]`,
			cause: "cp1 has rolled back: .*net.ipv4.ip_forward .*it is turned off",
		},
		badEdit{
			name:  "a unit whose program is missing",
			more:  `units: [{name: agent.service, roles: [worker], content: "[Service]\nExecStart=/opt/agent\n[Install]\nWantedBy=multi-user.target\n"}]`,
			cause: "w1 has rolled back: agent.service has failed.*/opt/agent",
		},
		badEdit{
			name: "a runtime with no binary",
			patch: "{roles: [worker], containerd: {plugins: {io.containerd.grpc.v1.cri: {containerd: {default_runtime_name: nvidia, runtimes: " +
				"{nvidia: {runtime_type: io.containerd.runc.v2, options: {BinaryName: /usr/bin/nvidia-container-runtime, SystemdCgroup: true}}}}}}}}",
			cause: noNewHelper + ".*nvidia-container-runtime",
		},
		badEdit{name: "no debugging handlers", patch: "{roles: [worker], kubelet: {enableDebuggingHandlers: false}}", cause: noNewHelper + ".*Debug endpoints are disabled"},
		badEdit{
			name:  "Pod Security for every namespace",
			patch: flagsPatch("apiServer", "admission-control-config-file=/own/admission.yaml"), more: enforceBaseline,
			cause: "cp1 has rolled back: .*violates PodSecurity",
		},
		badEdit{
			name: "a taint beside a bad setting", patch: wrongDNS.patch, cause: wrongDNS.cause,
			edit: func(c *lab.Cluster) { c.Nodes[1].More = "taints: [new=a:NoExecute], labels: {new: a}" },
		},
	)
	t.Run("a dry run with a noexec tmp", func(t *testing.T) {
		const kubelet = "systemctl show -P MainPID kubelet"
		before := on(t, c.Machines["w2"], "mount -t tmpfs -o noexec tmpfs /tmp; "+kubelet)
		assert.Contains(t, c.Bootsmith("apply", "--dry-run"), "Nothing to do.")
		assert.Equal(t, before, on(t, c.Machines["w2"], kubelet))
	})
}

// Each of these starts healthy.
func TestBadChangeThatBreaksANodeLater(t *testing.T) {
	c := longLived(t, lab.NewSite(t), "")
	tryEach(t, c,
		badEdit{
			name:  "a daemon that crashes after twenty seconds",
			more:  unit("worker", "Restart=always", "sleep 20; echo out of file handles; exit 1"),
			cause: "w1 has rolled back: site.service has failed.*out of file handles",
		},
		badEdit{
			name:  "a daemon that turns forwarding off later",
			more:  unit("worker", "", "sleep 15; echo 0 >/proc/sys/net/ipv4/ip_forward; exec sleep infinity"),
			cause: "w1 has rolled back: .*net.ipv4.ip_forward", reboots: []string{"w1"},
		},
		badEdit{
			name:  "a firewall that drops the overlay's packets",
			more:  unit("worker", oneshot, "iptables -A INPUT -p udp --dport 8472 -j DROP"),
			cause: noNewHelper + "a (new )?pod on w1 does not reach",
		},
		badEdit{
			name:  "a firewall that hides the kubelet",
			more:  unit("worker", "", "sleep 10; iptables -A INPUT -p tcp --dport 10250 -j REJECT --reject-with tcp-reset; exec sleep infinity"),
			cause: noNewHelper + ".*10250",
		},
		badEdit{
			name:  "a firewall that locks everyone out of the only control plane",
			more:  unit("control-plane", "", "sleep 10; iptables -A INPUT -i eth0 -p tcp --dport 6443 -j DROP; exec sleep infinity"),
			cause: "cp1 has rolled back: no new helper pod confirmed the change",
		},
		badEdit{
			name:  "a route that only a reboot removes",
			more:  unit("worker", "", "sleep 10; ip route add blackhole "+c.Address(11)+"; exec sleep infinity"),
			cause: "w1 has rolled back: gave up waiting for the kubelet", reboots: []string{"w1"},
		},
		badEdit{
			name:  "a kubelet that systemd ends every twenty seconds",
			more:  `files: [{path: /etc/systemd/system/kubelet.service.d/90-site.conf, roles: [worker], content: "[Service]\nRuntimeMaxSec=20\n"}]`,
			cause: "w1 has rolled back: kubelet.service has failed.*time",
		},
		badEdit{
			name:  "an eviction threshold that is always met",
			patch: "{roles: [worker], kubelet: {evictionHard: {pid.available: 99.999%}}}",
			cause: noNewHelper + ".*(PIDPressure|pids)",
		},
		badEdit{
			name:  "a mount that hides the CNI plugins after its reboot",
			more:  `units: [{name: opt-cni-bin.mount, roles: [worker], content: "[Mount]\nWhat=tmpfs\nWhere=/opt/cni/bin\nType=tmpfs\n[Install]\nWantedBy=multi-user.target\n"}]`,
			cause: "w1 has rolled back: after its reboot, .*(plugin|cni)", reboots: []string{"w1", "w1"},
		},
		badEdit{
			name:  "an API server that finds no kubelet",
			patch: flagsPatch("apiServer", "kubelet-preferred-address-types=ExternalIP"),
			cause: "cp1 has rolled back: .*no preferred addresses found",
		},
	)
}

func TestBadChangeDoesNotKeepApplyFromRepairingANode(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{
		OS: "debian", Nodes: append(controlPlanes(1), workers(1)...),
		Patches: "  - " + wrongDNS.patch + "\n", More: unit("worker", "", "exit 1"),
	})
	c.PowerOn()
	waitReady(t, c)
	awaitAddons(t, c)

	c.Patches += "  - {roles: [worker], kubelet: {maxPods: 66}}\n"
	c.WriteSpec()
	assert.Contains(t, c.BootsmithWarnings("apply", "--yes"), "this already fails, so it is not held against the change: a new pod on w1")
	c.Patches, c.More = "", unit("worker", "", "exec sleep infinity")
	applyNow(t, c)
	assert.Equal(t, "active", on(t, c.Machines["w1"], "systemctl is-active site"))
	checkHealthy(t, c)
}
