package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// A badEdit is an edit of cluster.yaml that `apply` must refuse or roll back.
type badEdit struct {
	name string
	// patch is added to the patches, and more to the top level. edit, if it is not nil, changes anything else.
	patch, more string
	edit        func(*lab.Cluster)
	// cause is a pattern for what `apply` must say as it fails.
	cause string
	// reboots lists the machines that reboot meanwhile, in order.
	reboots []string
}

// The waits are short, as each bad edit runs one of them out.
var impatientApply = []string{"apply", "--yes", "--health-timeout", "100s", "--timeout", "40s"}

// longLived boots a control plane and two workers.
func longLived(t *testing.T, site *lab.Site, more string) *lab.Cluster {
	c := site.NewCluster(t, lab.Spec{OS: "debian", More: more, Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane", Host: 11}, {Name: "w1", Host: 21, OS: "flatcar"}, {Name: "w2", Host: 22},
	}})
	c.PowerOn()
	waitReady(t, c)
	awaitAddons(t, c)
	return c
}

func awaitAddons(t *testing.T, c *lab.Cluster) {
	kubectl(t, c, "-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=2m", "--request-timeout=0")
	// A Node is Ready before its Flannel runs, which loses half a minute if it starts before kube-proxy.
	for name, m := range c.Machines {
		eventuallyOn(t, m, "Flannel on "+name, "test -e /run/flannel/subnet.env")
	}
	awaitConfigStates(t, c, strings.TrimSpace(strings.Repeat("current ", len(c.Nodes))))
}

// asShown returns what kubectl and Helm show of the cluster, less what changes by itself.
func asShown(t *testing.T, c *lab.Cluster) map[string]string {
	kinds := "nodes,namespaces,daemonsets,deployments,statefulsets,configmaps,secrets,services,persistentvolumeclaims," +
		"resourcequotas,customresourcedefinitions,validatingadmissionpolicies,validatingadmissionpolicybindings"
	var list struct{ Items []map[string]any }
	require.NoError(t, json.Unmarshal([]byte(kubectl(t, c, "get", kinds, "--all-namespaces", "--output", "json")), &list))
	shown := map[string]string{}
	for _, item := range list.Items {
		metadata := item["metadata"].(map[string]any)
		annotations, _ := metadata["annotations"].(map[string]any)
		for _, counter := range []string{"deprecated.daemonset.template.generation", "deployment.kubernetes.io/revision", "flannel.alpha.coreos.com/backend-data"} {
			delete(annotations, counter)
		}
		delete(item, "status")
		delete(metadata, "resourceVersion")
		delete(metadata, "generation")
		name := metadata["name"].(string)
		if name != "bootsmith-applied" && item["type"] != "helm.sh/release.v1" {
			text, err := json.MarshalIndent(item, "", " ")
			require.NoError(t, err)
			namespace, _ := metadata["namespace"].(string)
			shown[item["kind"].(string)+" "+namespace+"/"+name] = string(text)
		}
	}
	if strings.Contains(c.More, "charts:") {
		// Helm counts a rollback as a revision.
		for _, line := range releases(t, c) {
			fields := strings.Fields(line)
			namespace, name, _ := strings.Cut(fields[0], "/")
			shown["release "+fields[0]] = fields[1] + " " + fields[3] + helm(t, c, "get", "values", name, "-n", namespace) + helm(t, c, "get", "manifest", name, "-n", namespace)
		}
	}
	return shown
}

func checkShownAsBefore(t *testing.T, c *lab.Cluster, before map[string]string) {
	t.Helper()
	now := asShown(t, c)
	for name, text := range before {
		assert.Equal(t, text, now[name], name)
		delete(now, name)
	}
	assert.Empty(t, now, "these are new")
}

// lastSwitches returns, by node, a mark that changes with each switch.
func lastSwitches(t *testing.T, c *lab.Cluster) map[string]string {
	marks := map[string]string{}
	for name, m := range c.Machines {
		marks[name] = on(t, m, "stat -c %y /var/lib/bootsmith/apply-result 2>/dev/null || true")
	}
	return marks
}

// write makes the edit in cluster.yaml, and returns the Spec from before.
func (e badEdit) write(c *lab.Cluster) (good lab.Spec) {
	good = c.Spec
	good.Nodes = slices.Clone(c.Nodes)
	if e.patch != "" {
		c.Patches += "  - " + e.patch + "\n"
	}
	c.More += "\n" + e.more
	if e.edit != nil {
		e.edit(c)
	}
	c.WriteSpec()
	return good
}

// checkApplyFails runs `apply` on the written edit, which must exit 1 and name the cause.
func (e badEdit) checkApplyFails(t *testing.T, c *lab.Cluster) {
	start, failed := time.Now(), make(chan error, 1)
	go func() {
		_, err := c.TryBootsmith(impatientApply...)
		failed <- err
	}()
	for _, name := range e.reboots {
		c.Machines[name].FinishReboot()
	}
	err := <-failed
	_, said, _ := strings.Cut(fmt.Sprint(err), "exit status 1: ")
	t.Logf("after %s:\n%s", time.Since(start).Round(time.Second), said)

	exit := new(exec.ExitError)
	if assert.ErrorAs(t, err, &exit) {
		assert.Equal(t, 1, exit.ExitCode())
		_, verdict, _ := strings.Cut("\n"+said, "\nbootsmith: ")
		assert.Regexp(t, e.cause, verdict)
		assert.NotRegexp(t, "is not healthy|has not mended", verdict)
	}
}

// try makes the edit, and checks that it does no harm. It then undoes the edit.
func (e badEdit) try(t *testing.T, c *lab.Cluster) {
	before, switches := asShown(t, c), lastSwitches(t, c)
	good := e.write(c)
	defer func() { c.Spec = good }()
	e.checkApplyFails(t, c)
	var reached []string
	for name, mark := range lastSwitches(t, c) {
		if mark != switches[name] {
			reached = append(reached, name)
		}
	}
	assert.LessOrEqual(t, len(reached), 1, "it has reached %s", reached)
	checkHealthy(t, c)

	c.Spec = good
	applyNow(t, c)
	checkUpToDate(t, c)
	checkShownAsBefore(t, c, before)
}

// checkHealthy checks that every node is Ready, and that a new pod on each reaches a Service.
func checkHealthy(t *testing.T, c *lab.Cluster) {
	t.Helper()
	c.WaitReady(t)
	for name := range c.Machines {
		kubectl(t, c, "run", "check-"+name, "--image", lab.ToolboxImage, "--restart=Never", "--labels=check=true", "--overrides", `{"spec": {"nodeName": "`+name+`"}}`,
			"--command", "--", "sh", "-c", "until case $(wget -T 2 http://kubernetes.default:443 2>&1) in *'400 Bad'*) ;; *) false ;; esac; do sleep 1; done")
	}
	kubectl(t, c, "wait", "pods", "-l", "check", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=1m", "--request-timeout=0")
	kubectl(t, c, "delete", "pods", "-l", "check", "--force")
}

// tryEach goes on after a failure, as each edit is undone.
func tryEach(t *testing.T, c *lab.Cluster, edits ...badEdit) {
	for _, edit := range edits {
		t.Run(edit.name, func(t *testing.T) { edit.try(t, c) })
	}
}

// unit returns the YAML for a unit that runs a script on the nodes of a role.
func unit(role, settings, script string) string {
	content, _ := json.Marshal("[Service]\n" + settings + "\nExecStart=/bin/sh -c '" + script + "'\n[Install]\nWantedBy=multi-user.target\n")
	return "units: [{name: site.service, roles: [" + role + "], content: " + string(content) + "}]"
}

const oneshot = "Type=oneshot\nRemainAfterExit=yes"

var blockedAPI = badEdit{
	name:  "a firewall that blocks the API",
	more:  unit("worker", oneshot, "iptables -A OUTPUT -p tcp --dport 6443 -j DROP"),
	cause: "w1 has rolled back: gave up waiting for the kubelet to report to the API server",
}

var wrongDNS = badEdit{
	name:  "a wrong clusterDNS",
	patch: "{roles: [worker], kubelet: {clusterDNS: [10.96.0.99]}}",
	cause: "w1 has rolled back: .*a new pod on w1 does not reach the Service",
}

// The short scenario that CI runs.
func TestBadChangeStopsAtTheCanaryAndAGoodOneGoesOn(t *testing.T) {
	c := longLived(t, lab.NewSite(t), "")
	tryEach(t, c, wrongDNS)
	c.Patches = "  - {kubelet: {maxPods: 66}, kubeProxy: {iptables: {syncPeriod: 31s}}}"
	c.More = `manifests: [{content: "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}}"}]`
	applyNow(t, c)
	assert.Equal(t, "66 66 66", get(t, c, "default", "nodes", "{..capacity.pods}"))
	assert.Contains(t, get(t, c, "kube-system", "configmap/kube-proxy", "{.data}"), "syncPeriod: 31s")
	kubectl(t, c, "get", "configmap", "site")
	checkUpToDate(t, c)
}
