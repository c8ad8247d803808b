package nodespec

import (
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// nodeEnvironment returns the content of node.env, which holds every setting that the node's scripts read.
func (d *Describer) nodeEnvironment(node cluster.Node, settings Settings, credentials pki.Credentials) string {
	t, os := d.topology, profile.OSes()[node.OS]
	var env nodefiles.Environment
	env.Set("NODE_NAME", node.Name)
	var roles []string
	for _, role := range node.Roles {
		roles = append(roles, string(role))
	}
	env.Set("ROLES", roles...)
	env.Set("ADDRESS", node.Address)
	env.Set("SECOND_ADDRESS", node.SecondAddress)
	if settings.MachineDigest != "" {
		env.Set("MACHINE_DIGEST", settings.MachineDigest)
	}
	if settings.InstallDisk != "" {
		// No script reads this. It lets a plan say which part of the digest has changed.
		env.Set("INSTALL_DISK", settings.InstallDisk)
	}
	d.setEncryption(&env, node)
	env.Set("IP_FAMILY", map[bool]string{false: "4", true: "6"}[t.IPv6First()])
	env.Set("VALID_FROM", strconv.FormatInt(credentials.NotBefore.Unix(), 10))
	env.Set("VALID_UNTIL", strconv.FormatInt(credentials.NotAfter.Unix(), 10))
	env.Set("API_NAME", t.HostsNames(node)...)
	env.Set("API_TARGETS", t.APITargets(node)...)

	if t.CertifiesKubelets && kubeadm.HasKnownAddress(node) && slices.Equal(node.Roles, []cluster.Role{cluster.RoleWorker}) {
		env.Set("OTHER_ADDRESS_FLAGS", kube.RequestServingCertificate)
	}
	if node.Pool {
		d.setPoolNameSource(&env)
	}
	d.setMetadataBlock(&env, node)

	env.Set("INSTALL_COMMAND", os.InstallCommand)
	if !node.OnlyRunsEtcd() {
		env.Set("OS_FACTS", os.UpdateFacts)
	}
	env.Set("REQUIRED_PACKAGES", d.requiredPackages(node))
	if os.ModulePackage != "" {
		env.Set("MODULE_PACKAGE", os.ModulePackage)
	}
	if len(os.Reload) > 0 {
		env.Set("RELOAD_UNITS", os.Reload...)
	}
	var trust, timeUnits []string
	if len(t.TrustedCAs) > 0 {
		trust = []string{os.Trust.Update}
	}
	for _, daemon := range os.NTP {
		if len(t.NTP) > 0 {
			timeUnits = append(timeUnits, daemon.Unit)
		}
	}
	env.Set("TRUST_COMMAND", trust...)
	env.Set("TIME_UNITS", timeUnits...)
	env.Set("KUBERNETES_VERSION", t.Kubernetes.Version)
	env.Set("BIN_DIR", os.BinDir)
	env.Set("DOWNLOADS", Words(settings.Downloads...)...)

	revocation := kube.Revocation(node.Name, credentials.Generation)
	env.Set("REVOCATION", revocation)
	env.Set("STATUS_KEY", lifecycle.Of(d.state).StatusKey(node))
	if lifecycle.Of(d.state).FirstCA != "" {
		// No script reads this. It makes a node's report of its files change with its CAs.
		env.Set("CA_DIGEST", shortDigest([]byte(credentials.Files["ca.crt"])))
	}
	if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleEtcd) {
		env.Set("REVOCATION_KEY", revocationKey(revocation), revocationKey(kube.KeysRevocation(t.KeyEpoch)))
		if t.KeyEpoch > 0 {
			env.Set("KEY_EPOCH", strconv.Itoa(t.KeyEpoch))
		}
		env.Set("ETCD_MEMBERS", topology.Addresses(t.EtcdMembers)...)
		env.Set("ETCD_TAG", t.EtcdTag)
	}
	if node.Has(cluster.RoleEtcd) {
		d.setFounding(&env, node, credentials)
	}
	if SavesSnapshots(t.Cluster, node) {
		d.setBackupSchedule(&env)
	}
	if d.hasEtcdDisk(node) {
		env.Set("ETCD_DATA_OWNER", shortDigest([]byte(lifecycle.Of(d.state).ID())), revocation)
	}
	if node.Has(cluster.RoleControlPlane) {
		env.SetFlag("APPROVER", t.HasApprover)
		env.Set("ADMIN_LABELS", settings.AdminLabels...)
		env.Set("ADDONS", Words(settings.Addons...)...)
		if d.hasCharts() {
			helm := downloadOf(download.Helm(t.Cluster, node.Arch))
			env.Set("HELM", helm.SHA256, helm.URL)
		}
		env.Set("CERTIFICATE_LIFETIME", strconv.Itoa(int(t.PKI.ControlPlaneLifetime.Seconds())))
		env.Set("LEAVES", omittedLeafCertificates(credentials, node)...)
	}
	return env.String()
}

func revocationKey(name string) string {
	return base64.StdEncoding.EncodeToString([]byte("/registry/configmaps/" + kube.RevocationNamespace + "/" + name))
}

// requiredPackages returns those of the packages that prepare.sh installs without which the node cannot join.
func (d *Describer) requiredPackages(node cluster.Node) string {
	required, _ := d.texts.Get(fmt.Sprint("packages ", node.OS, node.Roles, node.Binaries), func() (string, error) {
		var packages []string
		if node.Binaries == "download" {
			packages = append(packages, "tar")
		}
		runsKubeadm := node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleWorker)
		// kubeadm checks for iptables before 1.33.
		if d.blocksMetadata(node) || runsKubeadm && kube.Minor(d.topology.Kubernetes.Version) < 33 {
			packages = append(packages, "iptables")
		}
		return strings.Join(packages, " "), nil
	})
	return required
}

func (d *Describer) setFounding(env *nodefiles.Environment, node cluster.Node, credentials pki.Credentials) {
	t, until, founders := d.topology, int64(0), ""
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
	env.Set("FOUNDING_ID", d.foundingID(credentials))
	env.Set("FOUNDERS", founders)
	env.Set("FOUND_UNTIL", strconv.FormatInt(until, 10))
	env.Set("API_ENDPOINTS", endpoints...)
	if addresses, until := lifecycle.Of(d.state).FormerFounders(); len(addresses) > 0 {
		env.Set("FOUNDER_ADDRESSES", addresses...)
		env.Set("FOUNDERS_UNTIL", strconv.FormatInt(until.Unix(), 10))
	}
	if snapshot := lifecycle.Of(d.state).RestoredFrom(); snapshot != nil && founders != "" {
		env.Set("SNAPSHOT_URL", snapshot.URL)
		env.Set("SNAPSHOT_SHA256", snapshot.SHA256)
		env.Set("SNAPSHOT_KEY", snapshot.Key)
	}
}

// proxyEnvironment returns the content of proxy.env, for curl and containerd. NO_PROXY omits other workers,
// because neither program connects to them.
func (d *Describer) proxyEnvironment(node cluster.Node) string {
	t := d.topology
	direct := []string{"localhost", "127.0.0.1", "::1", ".svc", "." + t.Network.DNSDomain, t.APIName, t.Endpoint.Host, t.Endpoint.VIP}
	for _, peer := range slices.Concat([]cluster.Node{node}, t.ControlPlanes, t.EtcdMembers) {
		direct = append(direct, topology.Names(peer)...)
	}
	if profile.Platforms()[t.Platform].UserDataLimit > 0 {
		direct = append(direct, "169.254.169.254")
	}
	noProxy := strings.Join(topology.Distinct(direct, t.Network.Pods, t.Network.Services, t.Proxy.NoProxy), ",")
	var env nodefiles.Environment
	http, https := t.ProxyURLs()
	// curl reads only the lower-case http_proxy, and other programs only the upper-case.
	for _, spell := range []func(string) string{strings.ToUpper, strings.ToLower} {
		env.Set(spell("http_proxy"), http)
		env.Set(spell("https_proxy"), https)
		env.Set(spell("no_proxy"), noProxy)
	}
	return env.String()
}
