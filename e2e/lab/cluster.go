package lab

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/parts"
)

// A Spec is what a test's cluster.yaml says, beside what the lab itself needs.
type Spec struct {
	OS       string
	Platform string // default: metal
	Version  string // default: KubernetesVersion
	Nodes    []Node
	// Proxied nodes use no mirror, and reach the public hosts' names through the proxy.
	Proxied bool
	// Served nodes have `bootsmith serve` as their only source. Only `bootsmith bundle` uses the proxy.
	Served       bool
	Preinstalled bool
	// PlainRegistry has the registries' mirror speak plain HTTP.
	PlainRegistry bool
	// WrongMirror names a registry whose mirror is given with a wrong path.
	WrongMirror string
	Calico      string // the manifest's version
	Etcd        string // versions.etcd
	Image       string // versions.fcos and versions.flatcar
	// LiveFiles are added to the systems that a Served cluster network-boots.
	LiveFiles map[string]string
	// Containers names the nodes that get the patches which containers need, as a selector. The default is all.
	Containers string
	// Release, if set, is the earlier bootsmith that runs the commands.
	Release *parts.Part
	// More is YAML for the top level, and Patches for the list of patches.
	More, Patches string
}

// A Node is an entry under nodes, and the machine for it.
type Node struct {
	Name, Roles string
	Host        int
	OS          string // default: the cluster's
	Address     string // default: the machine's IP address
	More        string // more of its flow mapping
}

// Containers cannot raise limits or size the host's conntrack table, and this host may have cgroup v1 and a full disk.
const labPatch = `
  - kubeProxy:
      conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
  - containerd:
      plugins: {io.containerd.grpc.v1.cri: {restrict_oom_score_adj: true, disable_apparmor: true}}
    kubelet:
      failCgroupV1: false
      imageGCHighThresholdPercent: 100
      evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
`

// From 1.35 on, kubeadm's check refuses cgroup v1.
const cgroupV1Patch = `
  - kubeadm:
      init: &v1 {nodeRegistration: {ignorePreflightErrors: [SystemVerification]}}
      join: *v1
`

// A Cluster is a rendered cluster.yaml and its machines.
type Cluster struct {
	*Site
	Spec
	Machines map[string]*Machine
	t        testing.TB
}

// NewCluster writes cluster.yaml, runs `lock` and `render`, and makes the machines, all powered off.
func (s *Site) NewCluster(t testing.TB, spec Spec) *Cluster {
	c := &Cluster{Site: s, Spec: spec, Machines: map[string]*Machine{}, t: t}
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "lab-ca.pem"), []byte(s.Mirror.CA), 0o644))
	if spec.PlainRegistry {
		serve(t, net.JoinHostPort(s.Address(1), "80"), nil, s.Mirror)
	}
	c.WriteSpec()
	if spec.Served {
		c.publishSystems()
		c.Bootsmith("bundle", "--image", ToolboxImage)
	} else {
		c.Bootsmith("lock")
	}
	c.Bootsmith("render")
	require.NoError(t, os.WriteFile(c.Kubeconfig(), []byte(c.Bootsmith("kubeconfig")), 0o600))
	for _, node := range spec.Nodes {
		c.AddMachine(node)
	}
	return c
}

// AddMachine makes the machine for a node that has been rendered.
func (c *Cluster) AddMachine(node Node) *Machine {
	c.Machines[node.Name] = c.NewMachine(c.t, node.Name, cmp.Or(node.OS, c.OS), node.Host, c.Config(node.Name))
	return c.Machines[node.Name]
}

func (c *Cluster) proxyURL() string {
	return (&url.URL{Scheme: "http", User: url.UserPassword("lab", ProxyPassword), Host: c.Mirror.Proxy}).String()
}

// WriteSpec writes cluster.yaml from the Spec as it is now.
func (c *Cluster) WriteSpec() {
	version := cmp.Or(c.Version, KubernetesVersion())
	publishImages(c.t, version)
	var text strings.Builder
	fmt.Fprintf(&text, "apiVersion: bootsmith/v1\nname: lab\nos: %s\nplatform: %s\narch: %s\n", c.OS, cmp.Or(c.Platform, "metal"), runtime.GOARCH)
	fmt.Fprintf(&text, "kubernetes: {version: %s, binaries: %s}\n", version, map[bool]string{false: "download", true: "preinstalled"}[c.Preinstalled])
	more := ""
	if c.Etcd != "" {
		more = ", etcd: " + c.Etcd
	}
	fmt.Fprintf(&text, "versions: {containerd: %s, runc: %s, cniPlugins: %s, flannel: %s, calico: %s, fcos: %s, flatcar: %[6]s%s}\n",
		ContainerdVersion, parts.RuncVersion, parts.CNIPluginsVersion, parts.FlannelVersion, c.Calico, cmp.Or(c.Image, standInVersion), more)
	text.WriteString("trustedCAs: [{file: lab-ca.pem}]\n")
	switch {
	case c.Proxied:
		fmt.Fprintf(&text, "proxy: {https: %q}\n", c.proxyURL())
	case c.Served:
		fmt.Fprintf(&text, "mirrors: {files: %s/files, registries: {'*': '%[1]s'}}\nnetboot: {kernelArgs: [console=ttyS0, quiet]}\n", c.ServerURL())
	default:
		fmt.Fprintf(&text, "mirrors:\n  files: https://%s/files\n  registries:\n", c.Mirror.Host)
		scheme := "https"
		if c.PlainRegistry {
			scheme = "http"
		}
		for _, registry := range []string{"registry.k8s.io", "ghcr.io", "quay.io"} {
			path := registry
			if registry == c.WrongMirror {
				path = "wrong"
			}
			fmt.Fprintf(&text, "    %s: %s://%s/%s\n", registry, scheme, c.Mirror.Host, path)
		}
	}
	text.WriteString("nodes:\n")
	for _, node := range c.Nodes {
		fmt.Fprintf(&text, "  - {name: %s, roles: [%s], os: %s, address: %q, %s}\n", node.Name, node.Roles, node.OS, cmp.Or(node.Address, c.Address(node.Host)), node.More)
	}
	text.WriteString("patches:" + labPatch + "    " + c.Containers + "\n" + c.Patches)
	if !unifiedOnly() && version >= "1.35" {
		text.WriteString(cgroupV1Patch)
	}
	require.NoError(c.t, os.WriteFile(filepath.Join(c.Dir, "cluster.yaml"), []byte(text.String()+"\n"+c.More), 0o644))
}

// Bootsmith is the program under test.
func Bootsmith() string { return workPath("bootsmith") }

// Bootsmith runs a command on this cluster, which must succeed.
func (c *Cluster) Bootsmith(args ...string) string {
	c.t.Helper()
	out, err := c.TryBootsmith(args...)
	require.NoError(c.t, err)
	return out
}

// TryBootsmith runs a command on this cluster. Its error holds what went to standard error.
func (c *Cluster) TryBootsmith(args ...string) (string, error) { return Try(c.command(args)...) }

// StartBootsmith starts a command on this cluster. kill ends it as a dying laptop would, with no chance to clean up.
func (c *Cluster) StartBootsmith(args ...string) (kill func()) {
	stop := c.SpawnBootsmith(args...)
	return func() { _ = stop(os.Kill) }
}

// SpawnBootsmith starts a command on this cluster. stop sends it a signal, and returns as TryBootsmith's error does.
func (c *Cluster) SpawnBootsmith(args ...string) (stop func(os.Signal) error) {
	argv := c.command(args)
	var stderr strings.Builder
	process := exec.Command(argv[0], argv[1:]...)
	process.Stderr, process.WaitDelay = &stderr, time.Second
	require.NoError(c.t, process.Start())
	return func(signal os.Signal) error {
		_ = process.Process.Signal(signal) // it may have ended by itself
		watchdog := time.AfterFunc(Patience, func() { _ = process.Process.Kill() })
		defer watchdog.Stop()
		if err := process.Wait(); err != nil {
			return fmt.Errorf("%w: %s", err, strings.TrimSpace(stderr.String()))
		}
		return nil
	}
}

// FollowBootsmith runs a command that must succeed, and passes on each line of its output and its progress as it comes.
func (c *Cluster) FollowBootsmith(take func(line string), args ...string) {
	argv := c.command(args)
	process := exec.Command(argv[0], argv[1:]...)
	output, err := process.StdoutPipe()
	require.NoError(c.t, err)
	process.Stderr = process.Stdout
	require.NoError(c.t, process.Start())
	var last string
	for lines := bufio.NewScanner(output); lines.Scan(); take(last) {
		last = lines.Text()
	}
	require.NoError(c.t, process.Wait(), last)
}

// BootsmithWarnings is Bootsmith, but returns standard error.
func (c *Cluster) BootsmithWarnings(args ...string) string {
	c.t.Helper()
	return Run(c.t, append([]string{"sh", "-c", `"$@" 2>&1 >/dev/null`, "sh"}, c.command(args)...)...)
}

func (c *Cluster) command(args []string) []string {
	proxy := ""
	if c.Proxied || c.Served && args[0] == "bundle" {
		proxy = c.proxyURL()
	}
	binary := Bootsmith()
	if c.Release != nil {
		binary = c.Release.Path("bin", "bootsmith")
	}
	return append([]string{"env", "HTTPS_PROXY=" + proxy, "https_proxy=", "NO_PROXY=", "no_proxy=", "BOOTSMITH_IDENTITY=" + filepath.Join(c.Dir, "identity"), binary, "-f", filepath.Join(c.Dir, "cluster.yaml")}, args...)
}

// Config is what a node is handed: its user data on a cloud, and otherwise its whole config.
func (c *Cluster) Config(node string) []byte { return Config(c.t, c.Dir, node) }

// Config reads a node's config from what was rendered in a folder.
func Config(t testing.TB, dir, node string) []byte {
	for _, file := range []string{"user-data/" + node, "nodes/" + node + ".ign", "nodes/" + node + ".yaml", "pools/" + node + ".ign"} {
		if data, err := os.ReadFile(filepath.Join(dir, "out", file)); err == nil {
			return data
		}
	}
	require.FailNow(t, "no config for "+node)
	return nil
}

// Kubeconfig is the path of an admin's kubeconfig.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.Dir, "kubeconfig") }

// Kubectl runs kubectl with what `bootsmith kubeconfig` printed.
func (c *Cluster) Kubectl(args ...string) (string, error) { return c.KubectlWithInput("", args...) }

// KubectlWithInput is Kubectl with a standard input.
func (c *Cluster) KubectlWithInput(input string, args ...string) (string, error) {
	return TryWithInput(input, append([]string{"env", "-i", "HOME=" + c.Dir, Program("kubectl"), "--kubeconfig", c.Kubeconfig(), "--request-timeout", "20s"}, args...)...)
}

// Use makes Kubectl talk to one control plane.
func (c *Cluster) Use(name string) {
	node := c.Nodes[slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name })]
	require.NoError(c.t, os.WriteFile(c.Kubeconfig(), []byte(c.Bootsmith("kubeconfig", "--server", cmp.Or(node.Address, c.Address(c.Machines[name].Host)))), 0o600))
}

// PowerOn starts the named machines, or all.
func (c *Cluster) PowerOn(names ...string) {
	for _, node := range c.Nodes {
		if len(names) == 0 || slices.Contains(names, node.Name) {
			c.Machines[node.Name].PowerOn()
		}
	}
}

// WaitReady waits until every machine has finished its bootstrap and, unless
// it only runs etcd, has reported Ready since it last booted. A control plane must also serve the API.
func (c *Cluster) WaitReady(t testing.TB) {
	t.Helper()
	start := time.Now()
	for _, node := range c.Nodes {
		machine := c.Machines[node.Name]
		Eventually(t, Patience, node.Name+" to be Ready", func() error {
			boot, err := machine.Try("test -e /var/lib/bootsmith/done; cat /proc/sys/kernel/random/boot_id")
			if err != nil {
				return errors.New("its bootstrap has not finished")
			} else if node.Roles == "etcd" {
				return nil
			}
			if strings.Contains(node.Roles, "control-plane") {
				// An API server takes its kubelet's report before it is ready, and may crash after.
				if _, err := machine.Try("curl -fsSk -m 5 https://localhost:6443/readyz"); err != nil {
					return err
				}
			}
			state, err := c.Kubectl("get", "node", node.Name, "-o", `jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}`)
			if err == nil && state != boot+" True" {
				return fmt.Errorf("its boot is %s, and its Node says %s", boot, state)
			}
			return err
		})
	}
	t.Logf("all Ready after %s", time.Since(start).Round(time.Second))
}
