//go:build linux

package scratchroot

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/nodeconfig/assets"
)

const (
	unitDir       = "/etc/systemd/system/"
	kubeletConfig = "/var/lib/kubelet/config.yaml"
	forwarding    = "/proc/sys/net/ipv4/ip_forward"
	applyUnit     = "bootsmith-apply.service"
	// secret is in the log of every unit but the kubelet.
	secret = "password=hunter2"
)

// The content of a unit file, of a manifest or of the kubelet's config says how the program behaves. Any other works.
const (
	failsToStart      = "fails to start"
	diesLater         = "dies after 20 seconds, and stays down"
	crashesLater      = "crashes every 20 seconds, and is back at once"
	restartsByDesign  = "exits 0 after 7 seconds, and starts again 6 seconds later"
	stopsForwarding   = "turns forwarding off"
	addsFirewallRules = "adds firewall rules"
	losesAPIServer    = "runs, but cannot reach the API server"
	isNotReady        = "reports that the node is not ready"
)

func manifest(pod string) string { return "/etc/kubernetes/manifests/" + pod + ".yaml" }

// A node plays systemd, the kubelet and the API server. They act on the files that they find when they start.
type node struct {
	*root
	units    map[string]*unit
	firewall *firewall
	// pods has the manifest that the kubelet has last started for each static pod.
	pods map[string]string
	// podStarts lists each start since the first boot, as "pod: manifest".
	podStarts []string

	leaseRenewed time.Time
	// annotation is the Node's bootsmith/switch.
	annotation string

	boots        int
	rebootIsDue  bool
	applyIsAsked bool
}

type unit struct {
	enabled, started bool
	startedAt        time.Time
	behavior         string
}

// newWorker boots a node that has these files, and has enabled the units among them.
func newWorker(t *testing.T, files map[string]string) *node {
	n := &node{root: newRoot(t), units: map[string]*unit{}}
	n.firewall = newFirewall(n.root)
	n.afterSleep = n.runKubelet
	n.play("systemctl", n.systemctl)
	n.play("kubectl", n.kubectl)
	n.play("curl", n.curl)
	n.play("kill", n.kill)
	n.play("kubeadm", n.unexpected)
	n.play("journalctl", journalctl)

	n.mkdir(unitDir, "/run/bootsmith")
	n.write("/etc/bootsmith/report.sh", n.rewrite(assets.Read("scripts/report.sh")))
	n.write("/etc/bootsmith/node.env", "NODE_NAME=n1\nADDRESS=192.0.2.11\n")
	n.write("/etc/bootsmith/inventory", "")
	n.write(kubeletConfig, "old")
	n.unit("containerd").enabled = true
	n.unit("kubelet").enabled = true
	for path, content := range files {
		n.write(path, content)
		if name, isUnit := strings.CutPrefix(path, unitDir); isUnit {
			n.unit(name).enabled = true
		}
	}
	n.boot()
	n.podStarts = nil
	return n
}

var staticPods = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-vip"}

func newControlPlane(t *testing.T) *node {
	files := map[string]string{}
	for _, pod := range staticPods {
		files[manifest(pod)] = "old"
	}
	return newWorker(t, files)
}

// boot forgets what was only in the kernel, and starts what is enabled.
func (n *node) boot() {
	n.boots++
	n.rebootIsDue = false
	n.bootedAt = n.now
	n.advance(10 * time.Second)
	n.write("/proc/sys/kernel/random/boot_id", fmt.Sprintln("boot", n.boots))
	n.write(forwarding, "1\n")
	n.firewall.reset()
	n.pods = map[string]string{}
	for _, pod := range staticPods {
		n.reap(pod)
	}
	for _, name := range slices.Sorted(maps.Keys(n.units)) {
		n.units[name].started = false
		if n.units[name].enabled && name != applyUnit {
			n.startUnit(name)
		}
	}
	n.applyIsAsked = n.unit(applyUnit).enabled
	n.runKubelet()
}

func (n *node) reboots() int { return n.boots - 1 }

func (n *node) unit(name string) *unit {
	if !strings.Contains(name, ".") {
		name += ".service"
	}
	if n.units[name] == nil {
		n.units[name] = new(unit)
	}
	return n.units[name]
}

func (n *node) startUnit(name string) reply {
	u := n.unit(name)
	switch strings.TrimSuffix(name, ".service") {
	case "kubelet":
		u.behavior = n.read(kubeletConfig)
	case "containerd":
	default:
		u.behavior = n.read(unitDir + name)
	}
	u.started, u.startedAt = u.behavior != absent, n.now
	switch u.behavior {
	case absent:
		return fails("Unit " + name + " does not exist.")
	case failsToStart:
		return fails("Job for " + name + " failed because the control process exited with error code.")
	case stopsForwarding:
		n.write(forwarding, "0\n")
	case addsFirewallRules:
		n.firewall.addRulesOfAUnit()
	}
	return reply{}
}

// properties returns what systemctl show prints. As in systemd, an automatic restart resets Result.
func (n *node) properties(name string) map[string]string {
	u := n.unit(name)
	age := int(n.now.Sub(u.startedAt).Seconds())
	active, sub, result, restarts := "active", "running", "success", 0
	switch {
	case !u.started:
		active, sub = "inactive", "dead"
	case u.behavior == failsToStart && u == n.unit("kubelet"):
		active, sub, result = "activating", "auto-restart", "exit-code"
	case u.behavior == failsToStart, u.behavior == diesLater && age >= 20:
		active, sub, result = "failed", "failed", "exit-code"
	case u.behavior == crashesLater:
		restarts = age / 20
	case u.behavior == restartsByDesign:
		restarts = age / 13
		if age%13 >= 7 {
			active, sub = "activating", "auto-restart"
		}
	}
	return map[string]string{
		"ActiveState": active,
		"SubState":    sub,
		"Result":      result,
		"NRestarts":   strconv.Itoa(restarts),
	}
}

func (n *node) state(unit string) string { return n.properties(unit)["ActiveState"] }

func (n *node) systemctl(c call) reply {
	words := slices.DeleteFunc(slices.Clone(c.args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	verb, names := words[0], words[1:]
	switch verb {
	case "show":
		value, isKnown := n.properties(names[1])[names[0]]
		if !isKnown {
			return n.unexpected(c)
		}
		return prints(value)
	case "reboot":
		n.rebootIsDue = true
	}
	var out reply
	for _, name := range names {
		if one := n.changeUnit(c, verb, name); one.status != 0 {
			out = one
		}
	}
	return out
}

func (n *node) changeUnit(c call, verb, name string) reply {
	u := n.unit(name)
	switch verb {
	case "enable":
		u.enabled = true
		if c.has("--now") {
			return n.startUnit(name)
		}
	case "disable":
		u.enabled = false
		u.started = u.started && !c.has("--now")
	case "reset-failed":
		u.started = u.started && n.state(name) != "failed"
	case "start":
		if name == applyUnit {
			n.applyIsAsked = true
		} else if n.state(name) != "active" {
			return n.startUnit(name)
		}
	case "restart":
		return n.startUnit(name)
	default:
		return n.unexpected(c)
	}
	return reply{}
}

func journalctl(c call) reply {
	if c.has("kubelet") {
		return prints("Error: unknown flag: --nope")
	}
	return prints("Error: cannot log in with " + secret)
}

// runKubelet renews the Lease, and makes the static pods agree with their manifests.
func (n *node) runKubelet() {
	if n.state("kubelet") != "active" {
		return
	}
	if n.unit("kubelet").behavior != losesAPIServer {
		n.leaseRenewed = n.now
	}
	for _, pod := range staticPods {
		content := n.read(manifest(pod))
		// An API server that is told to stop waits for its watches, until it is killed.
		lingers := pod == "kube-apiserver" && n.isRunning(pod)
		if content != n.pods[pod] && !lingers {
			n.replacePod(pod, content)
		}
	}
}

func (n *node) replacePod(pod, content string) {
	n.reap(pod)
	n.pods[pod] = content
	if content == absent {
		return
	}
	n.podStarts = append(n.podStarts, pod+": "+content)
	if content == failsToStart {
		log := fmt.Sprintf("/var/log/pods/kube-system_%s-n1_%d/%[1]s/2.log", pod, len(n.podStarts))
		n.write(log, "2030-03-01T12:00:00Z stderr F Error: unknown flag: --nope\n")
		return
	}
	n.spawn(pod)
}

func (n *node) kill(c call) reply {
	for name, pid := range n.pids {
		if strconv.Itoa(pid) == c.last() {
			n.reap(name)
			return reply{}
		}
	}
	return fails("kill: No such process")
}

func (n *node) curl(c call) reply {
	for url, pod := range map[string]string{
		"http://127.0.0.1:2381/readyz":    "etcd",
		"https://192.0.2.11:6443/readyz":  "kube-apiserver",
		"https://127.0.0.1:10257/healthz": "kube-controller-manager",
		"https://127.0.0.1:10259/healthz": "kube-scheduler",
		"https://192.0.2.10:6443":         "kube-vip",
	} {
		if !c.has(url) {
			continue
		}
		if !n.isRunning(pod) {
			return fails("curl: (7) Connection refused")
		}
		return reply{}
	}
	return n.unexpected(c)
}

func (n *node) kubectl(c call) reply {
	request, setsAnnotation := strings.CutPrefix(c.last(), "bootsmith/switch=")
	switch {
	case c.has("lease/n1"):
		return reply{stdout: n.leaseRenewed.Format(microTime)}
	case strings.Contains(c.last(), ".status.conditions"):
		// A Node goes on saying Ready when its kubelet is silent.
		ready := "True kubelet is posting ready status"
		if n.unit("kubelet").behavior == isNotReady {
			ready = "False container runtime is down"
		}
		return reply{stdout: ready}
	case c.last() == "jsonpath={.metadata.annotations.bootsmith/switch}":
		return reply{stdout: n.annotation}
	case setsAnnotation:
		n.annotation = request
	case c.last() == "bootsmith/switch-":
		n.annotation = ""
	case c.has("--dry-run=server"):
		require.FileExists(n.t, n.path(c.dir+"/"+c.last()))
	case c.has("/api/v1/nodes/n1/proxy/healthz"), strings.HasPrefix(c.last(), "bootsmith/files="):
	default:
		return n.unexpected(c)
	}
	return reply{}
}
