package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const (
	widgetsChart = `  - {name: first, url: "https://charts.example.com/stable/widgets-1.1.0.tgz", values: {greeting: hi}}` + "\n"
	olderChart   = `  - {name: older, url: "https://charts.example.com/stable/widgets-1.0.0.tgz", values: {database: true}}` + "\n"

	webManifest = `  - content: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            terminationGracePeriodSeconds: 0
            containers: [{name: main, image: "registry.k8s.io/toolbox:1", command: [sleep, "9999"]}]
`
	dataManifests = `  - content: "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {a: hunter2}}"
  - content: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: database}}"
`
	workloads = "charts:\n" + widgetsChart + "manifests:\n" + webManifest
)

func withWorkloads(t *testing.T) *lab.Cluster {
	site := lab.NewSite(t)
	publishWidgets(t, site)
	c := longLived(t, site, workloads)
	kubectl(t, c, "wait", "--for=condition=Available", "deployments", "--all", "--all-namespaces", "--timeout=2m", "--request-timeout=0")
	checkUpToDate(t, c)
	return c
}

func replacing(from, to string) func(*lab.Cluster) {
	return func(c *lab.Cluster) { edit(c, from, to) }
}

// manifest returns one more entry for the list that ends a cluster.yaml.
func manifest(flowYAML string) string { return "  - content: '" + flowYAML + "'\n" }

func breakFlannel(c *lab.Cluster) { c.WrongMirror = "ghcr.io" }

var crashingKubeProxy = badEdit{
	name:  "a kube-proxy that crashes",
	patch: "{kubeProxy: {mode: ipvs}}",
	cause: "kube-proxy was rolled back: .* on w1: .*Its log says: .*(?i:ipvs)",
}

var missingFlannel = badEdit{
	name:  "Flannel from a wrong mirror",
	edit:  breakFlannel,
	cause: "the CNI was rolled back: .* on w1: .*(ImagePullBackOff|ErrImagePull)",
}

var missingCoreDNS = badEdit{
	name:  "a CoreDNS image that is missing",
	patch: "{kubeadm: {cluster: {dns: {imageTag: v1.12.99}}}}",
	cause: "CoreDNS was rolled back: .*(ImagePullBackOff|ErrImagePull)",
}

func TestBadChangeToTheClusterIsRolledBack(t *testing.T) {
	c := withWorkloads(t)
	tryEach(t, c, crashingKubeProxy, missingFlannel, missingCoreDNS,
		badEdit{name: "a chart with a missing image", edit: replacing("greeting: hi", "tag: missing"), cause: "first/first was rolled back: .*(ImagePullBackOff|ErrImagePull)"},
		badEdit{name: "a chart that does not render", edit: replacing("greeting: hi", "greeting: leak"), cause: "cannot upgrade the Helm release first/first: .*bad password"},
		badEdit{
			name: "a new chart that cannot start", cause: "older/older was rolled back",
			edit: func(c *lab.Cluster) {
				edit(c, "charts:\n", "charts:\n"+strings.Replace(olderChart, "database: true", "tag: missing", 1))
				c.WriteSpec()
				c.Bootsmith("lock")
			},
		},
		badEdit{name: "a manifest with a missing image", edit: replacing("toolbox:1", "toolbox:2"), cause: "the manifests was rolled back: .*(ImagePullBackOff|ErrImagePull)"},
		badEdit{name: "a manifest that is invalid", edit: replacing("selector:", "replicas: -1\n        selector:"), cause: "cannot update the Deployment default/web: .*spec.replicas"},
		badEdit{
			name:  "a manifest of an unknown kind, after a good one",
			more:  manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: good}}") + manifest("{apiVersion: example.org/v1, kind: Gadget, metadata: {name: a}}"),
			cause: "the manifests was rolled back: Gadget a: the API server knows no such kind",
		},
		// These start healthy.
		badEdit{name: "a chart that crashes soon", edit: replacing("greeting: hi", "lifetime: 4"), cause: "first/first was rolled back: .*out of memory"},
		badEdit{
			name:  "a Corefile that knows no Service",
			more:  manifest(`{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: ".:53 {\n health\n ready\n}\n"}}`),
			cause: "CoreDNS was rolled back: .*Could not resolve host",
		},
		badEdit{
			name:  "a quota that admits no helper pod",
			more:  manifest(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: kube-system}, spec: {hard: {pods: "0"}}}`),
			cause: "the manifests was rolled back: .*exceeded quota",
		},
	)

	interrupt := func(name string, breakIt func(*lab.Cluster), hasBegun func() error, status string) {
		t.Run(name, func(t *testing.T) {
			good, before := c.Spec, asShown(t, c)
			defer func() { c.Spec = good }()
			breakIt(c)
			c.WriteSpec()
			kill := c.StartBootsmith("apply", "--yes")
			lab.Eventually(t, 2*time.Minute, "the change to begin", hasBegun)
			kill()
			time.Sleep(3 * time.Second) // for the controllers to count the pods
			assert.Regexp(t, `(?s)`+status+`.*The last apply, by .*, has not finished`, c.Bootsmith("status"))
			c.Spec = good
			t.Log(applyNow(t, c))
			checkHealthy(t, c)
			checkUpToDate(t, c)
			checkShownAsBefore(t, c, before)
		})
	}
	hasUnreadyPod := func(namespace string) func() error {
		return func() error {
			pods, err := c.Kubectl("get", "pods", "--namespace", namespace, "--field-selector", "status.phase=Pending", "--output", "name")
			if err == nil && pods == "" {
				return errors.New("no pod is Pending")
			}
			return err
		}
	}
	interrupt("Flannel is killed halfway", breakFlannel, hasUnreadyPod("kube-flannel"), `kube-flannel-ds +2/3 .* on w1: `)
	interrupt("a chart is killed halfway", replacing("greeting: hi", "tag: missing"), hasUnreadyPod("first"), `first/first .* pending-upgrade`)
}

func TestBadChangeDeletesNothingUnasked(t *testing.T) {
	c := withWorkloads(t)
	step, backup := inOrder(t), c.Bootsmith("backup")
	stale := filepath.Join(t.TempDir(), "stale")
	require.NoError(t, os.Mkdir(stale, 0o700))
	lab.Run(t, "sh", "-c", `cd "$0" && cp -a cluster.yaml cluster.lock lab-ca.pem state "$1"`, c.Dir, stale)
	relock := func() {
		c.WriteSpec()
		c.Bootsmith("lock")
	}

	step("data arrives", func(t *testing.T) {
		edit(c, "charts:\n", "charts:\n"+olderChart)
		c.More += dataManifests
		c.Patches = "  - {kubeProxy: {iptables: {syncPeriod: 31s}}}\n"
		relock()
		assert.NotContains(t, applyNow(t, c), "hunter2")
	})
	step("a checkout that has not seen that", func(t *testing.T) {
		before := asShown(t, c)
		said, err := lab.Try(lab.Bootsmith(), "-f", filepath.Join(stale, "cluster.yaml"), "apply", "--yes", "--prune")
		assert.Regexp(t, `this checkout has not seen the last apply, by \S+@\S+ at \d{4}-`, err)
		assert.Regexp(t, `^The last apply was by`, said)
		checkShownAsBefore(t, c, before)
	})
	const needsPrune = "this would delete what may hold data: .*"
	tryEach(t, c,
		badEdit{name: "manifests are deleted", edit: replacing(webManifest+dataManifests, "  []"), cause: needsPrune + "Widget database, the Secret default/password"},
		badEdit{name: "a chart is deleted", edit: replacing(olderChart, ""), cause: needsPrune + "Helm release older/older"},
		badEdit{name: "a chart is renamed", edit: replacing("name: older", "name: newer"), cause: needsPrune + "Helm release older/older"},
		badEdit{name: "a chart moves", edit: replacing("name: older", "name: older, namespace: other"), cause: needsPrune + "Helm release older/older"},
		badEdit{name: "a value takes a database away", edit: replacing("database: true", "database: false"), cause: needsPrune + "StatefulSet older/older"},
	)
	step("drift comes right", func(t *testing.T) {
		kubectl(t, c, "delete", "deployment/web")
		helm(t, c, "uninstall", "older", "--namespace", "older")
		kubectl(t, c, "-n", "first", "scale", "deployment/first", "--replicas=0")
		kubectl(t, c, "-n", "kube-system", "delete", "service/kube-dns")
		kubectl(t, c, "-n", "kube-flannel", "set", "image", "daemonset/kube-flannel-ds", "kube-flannel=registry.k8s.io/missing:1")
		said := applyNow(t, c)
		for _, line := range []string{
			"Deployment default/web: create", "Helm release older/older: install", "its Deployment first/first was edited by hand",
			"Service kube-system/kube-dns: create", "DaemonSet kube-flannel/kube-flannel-ds: update",
		} {
			assert.Contains(t, said, line)
		}
		assert.Equal(t, "1", get(t, c, "first", "deployment/first", "{.status.readyReplicas}"))
		checkHealthy(t, c)
		checkUpToDate(t, c)
	})
	step("a chart's only value is deleted", func(t *testing.T) {
		edit(c, ", values: {greeting: hi}", "")
		assert.Contains(t, applyNow(t, c), "values.greeting: removed")
		assert.Equal(t, "hello", firstReleaseValue(t, c, "greeting"))
	})
	step("the plan lists what goes, and --prune agrees", func(t *testing.T) {
		good := c.More
		c.More = "charts:\n" + strings.Replace(widgetsChart, "1.1.0", "1.0.0", 1) + strings.Replace(olderChart, "name: older", "name: newer", 1)
		c.WriteSpec()
		said := c.Bootsmith("apply", "--yes", "--prune")
		t.Log(said)
		first, _, _ := strings.Cut(said, "cp1")
		for _, line := range []string{
			"Deployment default/web: delete\n", "Secret default/password: delete; may hold data", "Widget database: delete; may hold data",
			"Helm release first/first: downgrade", "Helm release older/older: uninstall", "StatefulSet older/older, with its volume claims",
		} {
			assert.Contains(t, first, line)
		}
		assert.NotRegexp(t, `node\.env|charts/list`, said)
		assert.Regexp(t, `(?s)newer/newer: installed.*older/older: uninstalled`, said)
		assert.Empty(t, kubectl(t, c, "get", "deployments,secrets,widgets", "--output", "name"))
		checkUpToDate(t, c)
		c.More = good
		c.WriteSpec()
		c.Bootsmith("apply", "--yes", "--prune")
	})
	step("a backup from before the first apply, on a control plane that has a newer config", func(t *testing.T) {
		edit(c, webManifest, manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: never-applied}}"))
		c.WriteSpec()
		c.Machines["cp1"].PowerOff()
		restore(t, c, backup, "--offline")
		provisionAgain(c, "cp1")
		waitReady(t, c)
		t.Log(applyNow(t, c))
		kubectl(t, c, "get", "configmap/never-applied", "secret/password", "widget/database")
		assert.Empty(t, kubectl(t, c, "get", "deployment/web", "--ignore-not-found"))
		assert.Contains(t, get(t, c, "kube-system", "configmap/kube-proxy", "{.data}"), "syncPeriod: 31s")
		assert.Len(t, releases(t, c), 2)
		assert.Equal(t, "hello", firstReleaseValue(t, c, "greeting"))
		checkUpToDate(t, c)
	})
}
