package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/e2e/lab"
)

const adminKubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf "

// insist runs kubectl until it succeeds, as a new kubelet may restart the API server.
func insist(b *testing.B, m *lab.Machine, args string) {
	lab.Eventually(b, lab.Patience, args, func() error {
		_, err := m.Try(adminKubectl + args)
		return err
	})
}

// The time is that of the whole command. s/worker is from the end of the canary's change to the end of the command.
func BenchmarkKubeletChange(b *testing.B) {
	const count = 3
	c := lab.NewSite(b).NewCluster(b, lab.Spec{OS: "debian", Nodes: append(controlPlanes(1), workers(count)...)})
	c.PowerOn()
	c.Bootsmith("wait")
	c.WaitReady(b)
	c.Patches = "  - {roles: [worker], kubelet: {maxPods: 66}}"
	c.WriteSpec()
	b.ResetTimer()
	var canaryDone time.Time
	c.FollowBootsmith(func(line string) {
		if strings.HasPrefix(line, "w1: up to date, after") {
			canaryDone = time.Now()
		}
	}, "apply", "--yes")
	b.StopTimer()
	b.ReportMetric(time.Since(canaryDone).Seconds()/(count-1), "s/worker")
	assert.Equal(b, "110 66 66 66", on(b, c.Machines["cp1"], adminKubectl+"get nodes -o jsonpath={..capacity.pods}"))
}

// Both ways download the same programs and images, drain each node, and end when kube-proxy has rolled out.
func BenchmarkMinorUpgrade(b *testing.B) {
	finish := func(b *testing.B, c *lab.Cluster) {
		insist(b, c.Machines["cp1"], "-n kube-system rollout status daemonset/kube-proxy")
		lab.Eventually(b, lab.Patience, "the new kubelets", func() error {
			_, err := c.Machines["cp1"].Try(`test "$(` + adminKubectl + `get nodes | grep -cF v` + newVersion + `)" = 2`)
			return err
		})
		allReady(b, c, 2, 1)
	}
	b.Run("bootsmith", func(b *testing.B) {
		c := lab.NewSite(b).NewCluster(b, lab.Spec{OS: "debian", Version: oldVersion, Nodes: append(controlPlanes(1), workers(1)...)})
		c.PowerOn()
		c.Bootsmith("wait")
		c.WaitReady(b)
		setVersion(c, newVersion)
		b.ResetTimer()
		start := time.Now()
		c.FollowBootsmith(func(line string) { fmt.Printf("%5.1f s  %s\n", time.Since(start).Seconds(), line) }, "apply", "--yes")
		finish(b, c)
	})
	b.Run("kubeadm", func(b *testing.B) {
		c := lab.NewSite(b).NewCluster(b, lab.Spec{OS: "debian", Version: oldVersion, Nodes: []lab.Node{
			{Name: "cp1", Host: 11}, {Name: "w1", Host: 21}, {Name: "unused", Roles: "control-plane", Host: 99},
		}})
		c.PowerOn("cp1", "w1")
		cp1, w1 := c.Machines["cp1"], c.Machines["w1"]
		takeOver(b, cp1)
		takeOver(b, w1)
		initByHand(b, c, "", "")
		on(b, w1, on(b, cp1, "kubeadm token create --print-join-command")+" --ignore-preflight-errors SystemVerification --node-name w1")
		allReady(b, c, 2, 1)
		on(b, cp1, adminKubectl+"-n kube-system rollout status deployment/coredns")
		setVersion(c, newVersion) // publishes its images
		install := func(programs string) (script string) {
			for program := range strings.FieldsSeq(programs) {
				script += fmt.Sprintf("curl -fsS -o /root/new https://%s/files/dl.k8s.io/release/v%s/bin/linux/%s/%s; chmod 755 /root/new; mv /root/new /usr/local/bin/%[4]s\n",
					c.Mirror.Host, newVersion, runtime.GOARCH, program)
			}
			return script
		}
		b.ResetTimer()
		b.StartTimer()
		for _, m := range []*lab.Machine{cp1, w1} {
			upgrade := map[*lab.Machine]string{cp1: "apply --yes v" + newVersion, w1: "node"}[m]
			// CreateJob runs `pause -v`, which the lab's pause does not know.
			on(b, m, install("kubeadm")+"kubeadm upgrade "+upgrade+" --ignore-preflight-errors SystemVerification,CreateJob")
			insist(b, cp1, "drain --ignore-daemonsets "+m.Name)
			on(b, m, install("kubelet kubectl")+"systemctl restart kubelet")
			insist(b, cp1, "uncordon "+m.Name)
		}
		finish(b, c)
	})
}
