package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const pod = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  nodeName: %[2]s
  terminationGracePeriodSeconds: 0
  tolerations: [{operator: Exists}]
  containers:
    - {name: main, image: %[3]s, command: [httpd, -f, -v, -h, /www]}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{port: 80}], ipFamilyPolicy: PreferDualStack}
`

// startPod runs a web server on a node, behind a Service of the same name.
func startPod(t *testing.T, c *lab.Cluster, name, node string) {
	t.Helper()
	lab.Eventually(t, lab.Patience, "the pod "+name+" to be taken", func() error {
		_, err := c.KubectlWithInput(fmt.Sprintf(pod, name, node, lab.ToolboxImage), "apply", "-f", "-")
		return err
	})
}

// waitToReach waits until a pod gets the page of a host.
func waitToReach(t *testing.T, c *lab.Cluster, from, host string) {
	t.Helper()
	lab.Eventually(t, lab.Patience, from+" to reach "+host, func() error {
		page, err := c.Kubectl("exec", from, "--", "wget", "-q", "-T", "3", "-O", "-", "http://"+host)
		if err == nil {
			require.Equal(t, "hello", page)
		}
		return err
	})
}

// checkServiceAcrossNodes has a pod on each node reach the other by its Service's DNS name.
func checkServiceAcrossNodes(t *testing.T, c *lab.Cluster, one, other string) {
	t.Helper()
	startPod(t, c, "one", one)
	startPod(t, c, "other", other)
	waitToReach(t, c, "one", "other")
	waitToReach(t, c, "other", "one.default.svc")
}
