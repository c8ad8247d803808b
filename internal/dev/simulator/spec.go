package simulator

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/dev/fakebmc"
	"example.com/bootsmith/internal/dev/fakecluster"
)

// A spec is a cluster.yaml, as the checks understand it. An edit changes a copy.
type spec struct {
	os, version string
	nodes       []node
	pool        bool
	// hardened changes etcd, the control plane and the kubelets at once.
	hardened bool

	// Each of these is the text of a file on every node, or on the workers.
	motd, modprobe, workerFile string
	maxPods, snapshotCount     int
	// image is that of a Deployment in a manifest, and claim adds a volume claim beside it.
	image string
	claim bool
	// release is the name of a Helm release, and persistent one of its values.
	release    string
	persistent bool
	// nodeMask is a setting that cannot change on a running cluster.
	nodeMask   int
	recipients string
	// uploads means that the control planes back up to the bucket.
	uploads bool
	// bmc is the fingerprint of the BMC of the nodes that boot from the network.
	bmc string
}

type node struct {
	name  string
	roles roles
	// host is the last part of its address.
	host int
	boot bootMedium
	// rack is a label. firstBootFile is the text of a file that only a new machine can get.
	rack, firstBootFile string
}

type roles string

const (
	stacked      roles = "control-plane, etcd"
	controlPlane roles = "control-plane"
	etcdHost     roles = "etcd"
	worker       roles = "worker"
	workerMember roles = "worker, etcd"
)

func (r roles) hasEtcd() bool         { return strings.Contains(string(r), "etcd") }
func (r roles) hasControlPlane() bool { return strings.Contains(string(r), "control-plane") }

type bootMedium int

const (
	fromUserData bootMedium = iota
	fromNetworkToDisk
	fromNetworkToRAM
)

const (
	poolName = "general"
	oldest   = "1.34.11"
	older    = "1.35.8"
	newest   = "1.36.4"

	motdPath      = "/etc/motd"
	modprobePath  = "/etc/modprobe.d/site.conf"
	workerPath    = "/etc/worker"
	firstBootPath = "/etc/first-boot"
)

var chartDigest = fmt.Sprintf("%x", sha256.Sum256([]byte("shop")))

func (n node) address() string { return fmt.Sprint("10.0.0.", n.host) }

// nodesOf returns count nodes whose names are the prefix and a number.
func nodesOf(prefix string, count int, r roles, firstHost int) (nodes []node) {
	for i := range count {
		nodes = append(nodes, node{name: fmt.Sprint(prefix, i+1), roles: r, host: firstHost + i})
	}
	return nodes
}

func booting(medium bootMedium, nodes []node) []node {
	for i := range nodes {
		nodes[i].boot = medium
	}
	return nodes
}

// A shape is the cluster with which a history begins.
type shape struct {
	name   string
	weight int
	nodes  []node
}

var shapes = []shape{
	{"one member", 4, nodesOf("cp", 1, stacked, 11)},
	{"three members", 6, nodesOf("cp", 3, stacked, 11)},
	{"five members", 1, nodesOf("cp", 5, stacked, 11)},
	{"one external member", 2, slices.Concat(nodesOf("cp", 1, controlPlane, 11), nodesOf("e", 1, etcdHost, 31))},
	{"three external members", 3, slices.Concat(nodesOf("cp", 2, controlPlane, 11), nodesOf("e", 3, etcdHost, 31))},
	{"three members on workers", 1, slices.Concat(nodesOf("cp", 1, controlPlane, 11), nodesOf("e", 3, workerMember, 31))},
	{"one member in RAM", 1, booting(fromNetworkToRAM, nodesOf("cp", 1, stacked, 11))},
	{"three members from the network", 1, booting(fromNetworkToDisk, nodesOf("cp", 3, stacked, 11))},
}

func (s shape) spec(workers int, version string, pool bool) spec {
	made := spec{os: "debian", version: version, pool: pool, nodes: slices.Concat(s.nodes, nodesOf("w", workers, worker, 21))}
	if s.nodes[0].boot != fromUserData {
		made.os, made.nodes[len(s.nodes)].boot = "fcos", fromNetworkToRAM
	}
	return made
}

func (s spec) clone() spec {
	s.nodes = slices.Clone(s.nodes)
	return s
}

// node returns nil if the node is not listed.
func (s spec) node(name string) *node {
	if i := slices.IndexFunc(s.nodes, func(n node) bool { return n.name == name }); i >= 0 {
		return &s.nodes[i]
	}
	return nil
}

func (s *spec) unlist(name string) {
	s.nodes = slices.DeleteFunc(s.nodes, func(n node) bool { return n.name == name })
}

// isMember follows the rule that the control planes run etcd if no node has that role.
func (s spec) isMember(n node) bool {
	if slices.ContainsFunc(s.nodes, func(other node) bool { return other.roles.hasEtcd() }) {
		return n.roles.hasEtcd()
	}
	return n.roles.hasControlPlane()
}

func (s spec) yaml() string {
	var text strings.Builder
	add := func(applies bool, format string, args ...any) {
		if applies {
			fmt.Fprintf(&text, format+"\n", args...)
		}
	}
	add(true, "apiVersion: bootsmith/v1\nname: test\nos: %s\nplatform: metal\nkubernetes: {version: %s}\nnodes:", s.os, s.version)
	for _, n := range s.nodes {
		add(true, "  - name: %s\n    roles: [%s]\n    address: %s", n.name, n.roles, n.address())
		add(n.boot != fromUserData, "    mac: '52:54:00:00:00:%02x'", n.host)
		add(n.boot != fromUserData, "    bmc: {url: 'https://%s', system: %s, username: %s, password: %s, fingerprint: '%s'}",
			bmcAddress, n.name, fakebmc.Username, fakebmc.Password, s.bmc)
		add(n.boot == fromNetworkToDisk, "    disk: /dev/sda")
		add(n.rack != "", "    labels: {rack: %s}", n.rack)
	}
	add(s.pool, "pools: [{name: %s}]", poolName)
	add(s.hardened, "hardening: cis")
	add(s.snapshotCount != 0, "etcd: {extraArgs: {snapshot-count: %d}}", s.snapshotCount)
	add(s.nodeMask != 0, "network: {nodeMask: %d}", s.nodeMask)
	add(s.recipients != "", "secrets: {recipients: [%s]}", s.recipients)
	add(s.uploads && s.recipients != "", "backup: {to: %s, endpoint: '%s', credentials: {accessKey: {env: STORE_KEY}, secretKey: {env: STORE_KEY}}}",
		bucketURL, fakecluster.StoreEndpoint)
	add(s.release != "", "charts: [{name: %s, namespace: shop, url: 'https://example.com/shop.tgz', sha256: %s, values: {persistent: %t}}]",
		s.release, chartDigest, s.persistent)

	add(s.motd+s.modprobe+s.workerFile != "", "files:")
	add(s.motd != "", "  - {path: %s, content: %s}", motdPath, s.motd)
	add(s.modprobe != "", "  - {path: %s, content: %s}", modprobePath, s.modprobe)
	add(s.workerFile != "" && slices.ContainsFunc(s.nodes, isWorker) || s.workerFile != "" && s.pool,
		"  - {path: %s, content: %s, roles: [worker]}", workerPath, s.workerFile)

	add(s.image != "" || s.claim, "manifests:")
	add(s.image != "", "  - content: %q", deployment("app", "default", s.image))
	add(s.claim, "  - content: %q", volumeClaim("data", "default"))

	add(s.maxPods != 0 || slices.ContainsFunc(s.nodes, func(n node) bool { return n.firstBootFile != "" }), "patches:")
	add(s.maxPods != 0, "  - kubelet: {maxPods: %d}", s.maxPods)
	for _, n := range s.nodes {
		add(n.firstBootFile != "" && s.os == "fcos", "  - {nodes: [%s], butane: {storage: {files: [{path: %s, contents: {inline: %s}}]}}}",
			n.name, firstBootPath, n.firstBootFile)
		add(n.firstBootFile != "" && s.os != "fcos", "  - {nodes: [%s], cloudInit: {write_files: [{path: %s, content: %s}]}}",
			n.name, firstBootPath, n.firstBootFile)
	}
	return text.String()
}

func isWorker(n node) bool { return strings.Contains(string(n.roles), "worker") }

func deployment(name, namespace, image string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: %[2]s}, "+
		"spec: {replicas: 1, selector: {matchLabels: {app: %[1]s}}, "+
		"template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[3]s}]}}}}", name, namespace, image)
}

func volumeClaim(name, namespace string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: %s}}", name, namespace)
}

func renderChart(release, namespace string, values map[string]any) string {
	const separator = "\n---\n# Source: shop\n"
	manifest := separator + deployment(release, namespace, "shop")
	if values["persistent"] == true {
		manifest += separator + volumeClaim(release, namespace)
	}
	return manifest[1:]
}
