package live

import (
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
)

// crashReason adds the way out for a worker whose scripts, being an older release's, report only the kubelet's own error.
func crashReason(n Node) string {
	// A control plane makes the missing file by itself, and so does the next try to join.
	mendsItself := slices.Contains(n.Roles, cluster.RoleControlPlane) || n.Bootstrap.Step == "join"
	if mendsItself || !strings.Contains(n.Bootstrap.Crash, "unable to load bootstrap kubeconfig") {
		return n.Bootstrap.Crash
	}
	return "the kubelet's certificate is expired or damaged, and it cannot enrol again; " +
		"replace this machine with bootsmith replace " + n.Name
}
