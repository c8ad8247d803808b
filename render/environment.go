package render

import (
	"cmp"
	"encoding/base64"
	"net"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/kubeadm"
	"example.com/bootsmith/internal/profile"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// environment is a file for systemd's EnvironmentFile=.
type environment struct{ strings.Builder }

var environmentEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")

// set joins a list with spaces, which Load allows in none of the values.
func (e *environment) set(name string, values ...string) {
	e.WriteString(name + `="` + environmentEscapes.Replace(strings.Join(values, " ")) + "\"\n")
}

// nodeEnvironment is all that the scripts know about a node.
func (r *Renderer) nodeEnvironment(node cluster.Node, credentials pki.Credentials) string {
	t, os := r.topology, profile.OSes()[node.OS]
	var env environment
	env.set("NODE_NAME", node.Name)
	var roles []string
	for _, role := range node.Roles {
		roles = append(roles, string(role))
	}
	env.set("ROLES", roles...)
	env.set("ADDRESS", node.Address)
	env.set("SECOND_ADDRESS", node.SecondAddress)
	env.set("IP_FAMILY", map[bool]string{false: "4", true: "6"}[t.IPv6First()])
	env.set("VALID_FROM", strconv.FormatInt(credentials.NotBefore.Unix(), 10))
	env.set("VALID_UNTIL", strconv.FormatInt(credentials.NotAfter.Unix(), 10))
	env.set("API_NAME", t.APIName)
	env.set("API_TARGETS", t.APITargets(node)...)

	if node.Pool {
		r.setNaming(&env)
	}

	env.set("PACKAGE_MANAGER", os.PackageManager)
	var trust, timeUnits []string
	if len(t.TrustedCAs) > 0 {
		trust = []string{os.Trust.Update}
	}
	for _, daemon := range os.NTP {
		if len(t.NTP) > 0 {
			timeUnits = append(timeUnits, daemon.Unit)
		}
	}
	env.set("TRUST_COMMAND", trust...)
	env.set("TIME_UNITS", timeUnits...)
	env.set("KUBERNETES_VERSION", t.Kubernetes.Version)
	env.set("BIN_DIR", os.BinDir)
	env.set("DOWNLOADS", downloadWords(download.Programs(t.Cluster, node)...)...)

	revocation := kube.Revocation(node.Name, credentials.Generation)
	env.set("REVOCATION", revocation)
	if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleEtcd) {
		env.set("REVOCATION_KEY", base64.StdEncoding.EncodeToString([]byte("/registry/configmaps/"+kube.RevocationNamespace+"/"+revocation)))
		env.set("ETCD_MEMBERS", topology.Addresses(t.EtcdMembers)...)
	}
	if node.Has(cluster.RoleEtcd) {
		r.setFounding(&env, node, credentials)
	}
	if node.Has(cluster.RoleControlPlane) {
		r.setControlPlane(&env, node)
		env.set("LEAVES", missingLeaves(credentials)...)
	}
	return env.String()
}

func downloadWords(files ...download.File) (words []string) {
	for _, file := range files {
		words = append(words, file.Artifact, strings.TrimPrefix(file.Digest, "sha256:"), file.URL)
	}
	return words
}

func (r *Renderer) setFounding(env *environment, node cluster.Node, credentials pki.Credentials) {
	t, until, founders := r.topology, int64(0), ""
	var endpoints []string
	if deadline := credentials.FoundUntil; !deadline.IsZero() {
		until, founders = deadline.Unix(), t.Founders()
	}
	for _, host := range topology.Distinct([]string{t.Endpoint.Host, t.Endpoint.VIP}) {
		endpoints = append(endpoints, net.JoinHostPort(host, strconv.Itoa(t.Endpoint.Port)))
	}
	for _, other := range t.ControlPlanes {
		if other.Name != node.Name {
			endpoints = append(endpoints, net.JoinHostPort(other.Address, strconv.Itoa(kube.APIPort)))
		}
	}
	env.set("FOUNDING_ID", r.foundingID(credentials))
	env.set("FOUNDERS", founders)
	env.set("FOUND_UNTIL", strconv.FormatInt(until, 10))
	env.set("API_ENDPOINTS", endpoints...)
}

func (r *Renderer) setControlPlane(env *environment, node cluster.Node) {
	t := r.topology
	_, labels := kubeadm.Labels(node)
	if excluded := "node.kubernetes.io/exclude-from-external-load-balancers"; node.Has(cluster.RoleWorker) {
		if _, wanted := node.Labels[excluded]; !wanted {
			labels = append(labels, excluded+"-") // kubeadm sets it, and this removes it
		}
	}
	env.set("ADMIN_LABELS", labels...)

	var addons []string
	if cni, ok := download.CNI(t.Cluster); ok {
		addons = downloadWords(cni)
	}
	for i, manifest := range t.Manifests {
		addons = append(addons, manifestName(i), cmp.Or(manifest.SHA256, "-"), cmp.Or(manifest.URL, "-"))
	}
	env.set("ADDONS", addons...)
}

// proxyEnvironment is for curl and containerd. Other workers are not in
// NO_PROXY, as neither of the two ever dials one.
func (r *Renderer) proxyEnvironment(node cluster.Node) string {
	t := r.topology
	direct := []string{"localhost", "127.0.0.1", "::1", ".svc", "." + t.Network.DNSDomain, t.APIName, t.Endpoint.Host, t.Endpoint.VIP}
	for _, peer := range slices.Concat([]cluster.Node{node}, t.ControlPlanes, t.EtcdMembers) {
		direct = append(direct, topology.Names(peer)...)
	}
	if profile.Platforms()[t.Platform].UserDataLimit > 0 {
		direct = append(direct, "169.254.169.254")
	}
	noProxy := strings.Join(topology.Distinct(direct, t.Network.Pods, t.Network.Services, t.Proxy.NoProxy), ",")
	var env environment
	// curl reads only the lower-case http_proxy, and other programs only the upper-case.
	for _, spell := range []func(string) string{strings.ToUpper, strings.ToLower} {
		env.set(spell("http_proxy"), t.Proxy.HTTP)
		env.set(spell("https_proxy"), t.Proxy.HTTPS)
		env.set(spell("no_proxy"), noProxy)
	}
	return env.String()
}
