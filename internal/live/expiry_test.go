package live

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/cluster"
)

func TestAnOlderWorkerWithNoCertificateIsToldTheCommand(t *testing.T) {
	const crash = `kubelet keeps crashing: "command failed" err="failed to run Kubelet: unable to load bootstrap kubeconfig: ` +
		`stat /etc/kubernetes/bootstrap-kubelet.conf: no such file or directory"`
	reason := func(role cluster.Role, step string) string {
		node := Node{Name: "n1", Roles: []cluster.Role{role}, Bootstrap: &Bootstrap{Step: step, Crash: crash}}
		return Survey{}.notReadyReason(node)
	}
	assert.Contains(t, reason(cluster.RoleWorker, "start"), "bootsmith replace n1")
	assert.Equal(t, crash, reason(cluster.RoleWorker, "join"))
	assert.Equal(t, crash, reason(cluster.RoleControlPlane, "start"))
}
