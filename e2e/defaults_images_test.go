package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const pageServers = `
manifests:
  - content: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: later, namespace: default}
      spec:
        selector: {matchLabels: {app: later}}
        template:
          metadata: {labels: {app: later}}
          spec:
            tolerations: [{operator: Exists}]
            containers: [{name: main, image: %q, imagePullPolicy: Always, command: [httpd, -f, -h, /www]}]
`

// The control plane has containerd 2 and cloud-init, and the worker containerd 1.7 and Ignition.
func TestDefaultsRunOnlyPinnedImages(t *testing.T) {
	const early, later = "registry.k8s.io/pages/early:1", "registry.k8s.io/pages/later:1"
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "debian", PlainRegistry: true, Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane", Host: 11}, {Name: "w1", OS: "flatcar", Host: 21},
	}})
	lab.PublishPage(t, early, "first")
	lab.PublishPage(t, later, "pinned")
	c.Bootsmith("bundle")
	c.Bootsmith("render")
	lock, err := os.ReadFile(filepath.Join(c.Dir, "cluster.lock"))
	require.NoError(t, err)
	pins := regexp.MustCompile(`image: "(\S+)"`).FindAllStringSubmatch(string(lock), -1)
	require.Len(t, pins, 9, "kubeadm's seven images, and Flannel's two")

	// None of these has its program any more, so the cluster comes up only from the pinned content.
	for _, pin := range pins {
		lab.PublishPage(t, pin[1], "other")
	}
	for _, node := range c.Nodes {
		c.AddMachine(node)
	}
	c.PowerOn()
	waitReady(t, c)
	kubectl(t, c, "-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=2m")

	page := func(pod string) string {
		kubectl(t, c, "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+pod)
		return kubectl(t, c, "exec", pod, "--", "cat", "/www/index.html")
	}
	start := func(prefix string) {
		for _, node := range c.Nodes {
			lab.Eventually(t, lab.Patience, "a pod to be taken", func() error {
				_, err := c.KubectlWithInput(fmt.Sprintf(pod, prefix+node.Name, node.Name, early), "apply", "-f", "-")
				return err
			})
		}
	}
	start("old-")
	assert.Equal(t, "first first", page("old-cp1")+" "+page("old-w1"), "a tag with no pin is pulled as usual")

	// One apply pins a tag that the nodes have with other content, and one that the worker needs before its turn.
	lab.PublishPage(t, early, "pinned")
	c.More = fmt.Sprintf(pageServers, later)
	c.WriteSpec()
	c.Bootsmith("bundle", "--image", early)
	lab.PublishPage(t, early, "other")
	lab.PublishPage(t, later, "other")
	const containers = "jsonpath={.items[*].status.containerStatuses[*].containerID}"
	before := kubectl(t, c, "get", "pods", "--output", containers)
	applyNow(t, c)

	assert.Equal(t, before, kubectl(t, c, "get", "pods", "--selector", "app!=later", "--output", containers), "no workload restarts")
	start("new-")
	pods := strings.Fields(kubectl(t, c, "get", "pods", "--selector", "app=later", "--output", "jsonpath={.items[*].metadata.name}"))
	require.Len(t, pods, 2)
	for _, pod := range append(pods, "new-cp1", "new-w1") {
		assert.Equal(t, "pinned", page(pod), pod)
	}
	checkUpToDate(t, c)
}
