package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/component"
	"example.com/bootsmith/internal/spec/profile"
)

// gathered is what Load learns about a cluster and its methods need again.
type gathered struct {
	index   nodeIndex
	written perKey[*string]    // the content of each path on the nodes
	objects []component.Object // of the manifests
	// selectors has, under files, units, patches and disks, the selector of each entry in that list, in order.
	selectors perKey[Selector]
	// groupIndex has each group's place in Groups.
	groupIndex map[string]int
	// secrets lists the values that ReadSecrets fills in.
	secrets []secretUse
	// allowedKeys are the entries of ignoreChecks that let an unknown key pass.
	allowedKeys []string
}

// A checker applies defaults, normalizes values and collects problems. It works on whatever could be decoded, so
// any value may be missing.
type checker struct {
	*Cluster
	problems Problems
	subnets  []cidr // of static addresses

	// comparisons counts the name comparisons made so far for "Did you mean" suggestions.
	comparisons int
	// namedFiles holds the text of the files read so far, by path.
	namedFiles map[string]string
	// tooMuchText is set when the files that cluster.yaml names exceed a size limit. They are then not read.
	tooMuchText bool
	// ignored has each entry of ignoreChecks, and whether it has overruled anything.
	ignored map[string]bool
	// mayAppear caches mayCreate.
	mayAppear map[string]bool
}

var (
	at    = strictyaml.At
	quote = strictyaml.Quote
)

func (c *checker) checkAll() {
	c.readIgnoreChecks()
	c.checkTopLevel()
	if len(c.Nodes) > maxNodes {
		c.problems = append(c.problems, tooManyNodes(c.file, c.document, len(c.Nodes)))
		return
	}
	c.applyTerraformAddresses()
	c.checkBlankKeys()
	c.applyGroups()
	c.checkNodes()
	c.addGroupLabelsAndTaints()
	c.index = indexNodes(c.Configured())
	if !c.checkGroupSelections() {
		return
	}
	c.checkTextSizes()
	c.checkEndpoint()
	c.checkNetwork()
	c.checkEtcd()
	c.checkSite()
	c.checkExtras()
	c.warnOfEtcdInRAM()
	c.checkManifests()
	c.checkCharts()
	c.checkOIDC()
	c.checkAudit()
	c.checkPatches()
	c.checkComponents()
	c.checkCloud()
	c.checkMetadataBlock()
	c.checkNetboot()
	c.checkBMCs()
	c.checkEncryption()
	c.checkSecrets()
	c.checkBackup()
	c.warnOfUnusedIgnoreChecks()
}

// fail records a problem, unless the decoder has already reported the value at that path.
func (c *checker) fail(path strictyaml.Path, message, fix string) {
	if !c.document.Refused(c.whereWritten(path)) && len(c.problems) < strictyaml.MaxFindings {
		c.problems = append(c.problems, c.problemAt(path, message, fix))
	}
}

func (c *checker) warn(path strictyaml.Path, message, fix string) {
	if len(c.Warnings) < strictyaml.MaxFindings {
		c.Warnings = append(c.Warnings, c.problemAt(path, message, fix))
	}
}

// requireUnique records the key in seen. If the key is already there, it reports a problem that names both places.
func (c *checker) requireUnique(seen map[string]strictyaml.Path, key string, path strictyaml.Path, what string) {
	if first, ok := seen[key]; ok {
		c.fail(path, fmt.Sprintf("%s %s is already used on line %d, by %s", what, quote(key), c.document.Locate(first).Line, first), "Change or remove one of the two.")
	} else if key != "" {
		seen[key] = path
	}
}

const (
	defaultKubeVIP = "1.2.3"
	day            = 24 * time.Hour
)

func (c *checker) checkTopLevel() {
	c.Name = strings.ToLower(c.Name)
	if !isDNSName(c.Name) || strings.Contains(c.Name, ".") {
		c.fail(at("name"), fmt.Sprintf("the cluster's name %s is not a DNS label", quote(c.Name)), nameFix(strings.ReplaceAll(c.Name, ".", "-")))
	}
	c.Arch = cmp.Or(c.Arch, "amd64")
	c.Kubernetes.Binaries = cmp.Or(c.Kubernetes.Binaries, "download")
	c.PKI.KeyAlgorithm = cmp.Or(c.PKI.KeyAlgorithm, "ECDSA-P256")
	c.PKI.EnrolmentLifetime = cmp.Or(c.PKI.EnrolmentLifetime, 365*day)
	if c.PKI.ControlPlaneLifetime = cmp.Or(c.PKI.ControlPlaneLifetime, 365*day); c.PKI.ControlPlaneLifetime < 10*time.Minute || c.PKI.ControlPlaneLifetime > 365*day {
		c.fail(at("pki", "controlPlaneLifetime"), "the lifetime of control plane certificates must be from 10m to 365d",
			"Remove the key to use the default of one year. Each renewal restarts the API server, which takes minutes.")
	}
	c.checkKubernetesVersion()

	artifacts := profile.Artifacts()
	c.checkVersion("containerd", &c.Versions.Containerd, artifacts["containerd"].DefaultVersion)
	c.checkVersion("runc", &c.Versions.Runc, artifacts["runc"].DefaultVersion)
	c.checkVersion("cniPlugins", &c.Versions.CNIPlugins, artifacts["cni-plugins"].DefaultVersion)
	c.checkVersion("flannel", &c.Versions.Flannel, artifacts["flannel"].DefaultVersion)
	c.checkVersion("calico", &c.Versions.Calico, artifacts["calico"].DefaultVersion)
	c.checkVersion("cilium", &c.Versions.Cilium, artifacts["cilium"].DefaultVersion)
	c.checkVersion("metricsServer", &c.Versions.MetricsServer, artifacts["metrics-server"].DefaultVersion)
	c.checkVersion("helm", &c.Versions.Helm, c.lockedDefault("helm"))
	c.checkVersion("age", &c.Versions.Age, artifacts["age"].DefaultVersion)
	c.checkVersion("rclone", &c.Versions.Rclone, artifacts["rclone"].DefaultVersion)
	c.checkVersion("kubeVIP", &c.Versions.KubeVIP, defaultKubeVIP)
}

// lockedDefault returns an artifact's default version, unless cluster.lock pins only an earlier release's default.
// Such a cluster could not render with the new one, and its mirror may lack it.
func (c *checker) lockedDefault(name string) string {
	artifact := profile.Artifacts()[name]
	for _, version := range append([]string{artifact.DefaultVersion}, artifact.FormerDefaults...) {
		if slices.ContainsFunc(c.Lock.Downloads, func(pin Pin) bool { return pin.Artifact == name && pin.Version == version }) {
			return version
		}
	}
	return artifact.DefaultVersion
}

var exactVersion = regexp.MustCompile(`^(0|[1-9]\d{0,3})(\.(0|[1-9]\d{0,3})){2}(-[a-z][0-9a-z]{0,15}(\.(0|[1-9]\d{0,3}))?)?$`)

func (c *checker) checkVersion(key string, version *string, fallback string) {
	*version = cmp.Or(strings.TrimPrefix(strings.ToLower(*version), "v"), fallback)
	if !exactVersion.MatchString(*version) {
		c.fail(at("versions", key), quote(*version)+" is not an exact version", "Give all three numbers, as in "+fallback+".")
	}
}

func (c *checker) checkKubernetesVersion() {
	path, written := at("kubernetes", "version"), c.Kubernetes.Version
	version := strings.TrimPrefix(strings.ToLower(written), "v")
	c.Kubernetes.Version = version
	pinned := "Versions with built-in digests: " + strings.Join(profile.Names(profile.Artifacts()["kubeadm"].Pins), ", ") + "; `bootsmith lock` pins any other."
	switch minor := kube.Minor(version); {
	case !exactVersion.MatchString(version) || !strings.HasPrefix(version, "1."):
		c.fail(path, quote(written)+" is not an exact Kubernetes version", fmt.Sprintf("Give all three numbers, 1.%d.0 or later. %s", kube.OldestMinor, pinned))
	case minor < kube.OldestMinor:
		c.fail(path, fmt.Sprintf("Kubernetes %s is too old; the oldest supported version is 1.%d", version, kube.OldestMinor), pinned)
	case minor > kube.NewestMinor:
		c.warn(path, fmt.Sprintf("Kubernetes %s is newer than 1.%d, the newest that this bootsmith knows", version, kube.NewestMinor), "Try it on spare machines first.")
	}
}
