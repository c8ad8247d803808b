package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
)

const (
	maxCharts        = 200
	maxReleaseLength = 53 // Helm's
)

var (
	chartVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)
	chartName    = regexp.MustCompile(`^\w[\w.-]*$`)
	chartArchive = regexp.MustCompile(`\.(tgz|tar\.gz)$`)
	// Names separated by dots, in which \. is a dot, each with any list indexes.
	valueKey = regexp.MustCompile(`^(([\w/-]|\\\.)+(\[\d{1,3}\])*)(\.([\w/-]|\\\.)+(\[\d{1,3}\])*)*$`)
)

// A BuiltInChart is a Helm release in kube-system whose source and values bootsmith knows.
// An entry of the same name under charts only overrides its values.
type BuiltInChart struct {
	Name, Version string
	// VersionKey is the key under versions that sets Version.
	VersionKey string
	// chosenBy is the setting that asks for the chart.
	chosenBy string
}

// BuiltInCharts lists those that the cluster has, in the order in which they are installed.
func (c *Cluster) BuiltInCharts() (charts []BuiltInChart) {
	if c.Network.CNI == "cilium" {
		charts = append(charts, BuiltInChart{"cilium", c.Versions.Cilium, "cilium", "cni: cilium"})
	}
	if slices.Contains(c.Addons, "metrics-server") {
		charts = append(charts, BuiltInChart{"metrics-server", c.Versions.MetricsServer, "metricsServer", "addons: [metrics-server]"})
	}
	return charts
}

func (c *checker) checkCharts() {
	addons := map[string]strictyaml.Path{}
	for i, addon := range c.Addons {
		c.requireUnique(addons, addon, at("addons", i), "the add-on")
	}
	if len(c.Charts) > maxCharts {
		c.fail(at("charts"), fmt.Sprintf("there are %d charts; the limit is %d", len(c.Charts), maxCharts), "Install Flux or Argo CD as a chart, and let it install the others.")
		return
	}
	if major, _, _ := strings.Cut(c.Versions.Helm, "."); len(major) == 1 && major < "4" {
		c.fail(at("versions", "helm"), "bootsmith needs Helm 4 or later", "Remove versions.helm. Helm 4 installs the charts of Helm 3.")
	}
	c.checkMetricsServerVersion()
	c.warnOfTokensInLock()
	names, builtIn := map[string]strictyaml.Path{}, c.BuiltInCharts()
	for i := range c.Charts {
		chart, here := &c.Charts[i], at("charts", i)
		if chart.Name = strings.ToLower(chart.Name); !dnsLabel.MatchString(chart.Name) || len(chart.Name) > maxReleaseLength {
			c.fail(here.At("name"), quote(chart.Name)+" is not a valid release name", nameRule(maxReleaseLength)+".")
		}
		c.requireUnique(names, chart.Name, here.At("name"), "the name")
		if chart.Namespace = strings.ToLower(chart.Namespace); chart.Namespace != "" && !dnsLabel.MatchString(chart.Namespace) {
			c.fail(here.At("namespace"), quote(chart.Namespace)+" is not a valid namespace", nameFix(chart.Namespace))
		}
		c.readValues(here, chart)
		if j := slices.IndexFunc(builtIn, func(b BuiltInChart) bool { return b.Name == chart.Name }); j >= 0 {
			c.checkBuiltInChart(here, chart, builtIn[j])
		} else {
			c.checkChartSource(here, chart)
			chart.Namespace = cmp.Or(chart.Namespace, chart.Name)
		}
	}
}

func (c *checker) warnOfTokensInLock() {
	for _, pin := range c.Lock.Downloads {
		if pin != pin.WithoutToken() {
			c.warn(at("charts"), "cluster.lock has a query or a login in the URL of "+quote(pin.Artifact)+", which nodes no longer get",
				"Run `bootsmith lock` to remove it. If it is a token, revoke it, and serve the chart from mirrors.files.")
		}
	}
}

// Earlier charts ignore the tls values, so the API server would refuse their certificate.
func (c *checker) checkMetricsServerVersion() {
	given, err := version.ParseSemantic(c.Versions.MetricsServer)
	if err == nil && given.LessThan(version.MajorMinor(3, 13)) {
		c.fail(at("versions", "metricsServer"), "bootsmith needs version 3.13.0 or later of metrics-server's chart",
			"Give the version of the chart, and not of its image, or remove versions.metricsServer.")
	}
}

func (c *checker) checkBuiltInChart(here strictyaml.Path, chart *Chart, builtIn BuiltInChart) {
	if chart.URL+chart.Chart+chart.Version+chart.SHA256 != "" || cmp.Or(chart.Namespace, "kube-system") != "kube-system" {
		c.fail(here, "with "+builtIn.chosenBy+", this entry can only set that chart's values",
			"Remove url, chart, version, sha256 and namespace. Set versions."+builtIn.VersionKey+" to choose the version.")
	}
	chart.Namespace = "kube-system"
	if chart.Name == "cilium" {
		c.checkCiliumValues(here, chart)
	}
}

func (c *checker) checkChartSource(here strictyaml.Path, chart *Chart) {
	if chart.SHA256 != "" && !normalizeSHA256(&chart.SHA256) {
		c.fail(here.At("sha256"), "this is not a SHA-256 digest", "Give the 64 hex digits that sha256sum prints for the chart's .tgz, or remove sha256 and run `bootsmith lock`.")
	}
	if chart.URL == "" {
		fix := "Give the URL of the chart's .tgz or, with version, of its repository."
		if chart.Name == "metrics-server" {
			fix = "Add `addons: [metrics-server]`, or give the URL of another chart."
		}
		c.fail(here.At("url"), here.String()+" lacks url", fix)
		return
	}
	before := len(c.problems)
	c.checkBaseURL(here.At("url"), &chart.URL, "Remove them. Put the login of an OCI registry under registries.", "https", "http", "oci")
	_, repository, _ := strings.Cut(strings.TrimPrefix(chart.URL, "oci://"), "/")
	switch oci, archive := strings.HasPrefix(chart.URL, "oci://"), chartArchive.MatchString(chart.URL); {
	case len(c.problems) > before:
	case oci && (repository == "" || !repositoryPrefix.MatchString(repository)):
		c.fail(here.At("url"), "this is not the name of a chart in an OCI registry", "Write it as in oci://ghcr.io/example/charts/app, and give the tag as version.")
	case (oci || archive) && chart.Chart != "":
		c.fail(here.At("chart"), "this url already names the chart", "Remove chart.")
	case archive && !oci && chart.Version != "":
		c.fail(here.At("version"), "the URL of an archive already names the version", "Remove version, or give the URL of the chart's repository.")
	case archive && !oci:
	case !chartVersion.MatchString(chart.Version):
		c.fail(here.At("version"), "a chart from a repository or a registry needs an exact version", "Give all three numbers, as in 1.19.0, or give the URL of the chart's .tgz.")
	case !oci:
		if chart.Chart = cmp.Or(chart.Chart, chart.Name); !chartName.MatchString(chart.Chart) && chart.Chart != chart.Name {
			c.fail(here.At("chart"), quote(chart.Chart)+" is not a chart's name", "Give the name alone, without its repository.")
		}
	}
}

// readValues merges the chart's values over those of its file.
func (c *checker) readValues(here strictyaml.Path, chart *Chart) {
	for _, key := range slices.Sorted(maps.Keys(chart.SecretValues)) {
		if !valueKey.MatchString(key) {
			c.fail(here.At("secretValues", key), quote(key)+" is not a key of a chart's values", `Write it as in auth.password, users[0].token or annotations.example\.com/key.`)
		}
		c.addSecret(here.At("secretValues", key), chart.SecretValues[key], secretValue)
	}
	if chart.ValuesFile == "" || c.tooMuchText {
		return
	}
	text, read := c.readNamedFile(here.At("valuesFile"), chart.ValuesFile, namedFileFix)
	if !read {
		return
	}
	fromFile := json.RawMessage("{}")
	_, problems := decodeYAML(c.pathOf(chart.ValuesFile), []byte(text), valuesSchema(), &fromFile)
	// A file with only comments is common.
	c.problems = append(c.problems, slices.DeleteFunc(problems, func(p Problem) bool { return p.Message == strictyaml.EmptyFile })...)
	merged, _ := patch.Apply(fromFile, patch.ReplaceLists, chart.Values) // both are JSON objects
	chart.Values, _ = json.Marshal(merged)
}

// ciliumValues are those of Cilium's values that must agree with the rest of cluster.yaml.
type ciliumValues struct {
	KubeProxyReplacement json.RawMessage
	BPF                  struct {
		HostLegacyRouting *bool
		DatapathMode      string
	}
}

func (c *checker) checkCiliumValues(here strictyaml.Path, chart *Chart) {
	values := decodeFields[ciliumValues](chart.Values)
	if given := strings.Trim(string(values.KubeProxyReplacement), `"`); given != "" && given != "true" && !*c.Network.KubeProxy {
		c.fail(here.At("values", "kubeProxyReplacement"), "network.kubeProxy is false, so without Cilium's replacement no Service would work", "Remove this value.")
	}
	bypassesIPTables := values.BPF.HostLegacyRouting != nil && !*values.BPF.HostLegacyRouting || cmp.Or(values.BPF.DatapathMode, "veth") != "veth"
	if bypassesIPTables && len(profile.Platforms()[c.Platform].MetadataAddresses) > 0 && !c.Cloud.PodMetadataAccess {
		c.fail(here.At("values", "bpf"), "eBPF host routing bypasses the iptables rule that keeps pods from the metadata service, and so from their node's keys",
			"Remove bpf.hostLegacyRouting and bpf.datapathMode. Or set cloud.podMetadataAccess, and block that address with a CiliumClusterwideNetworkPolicy.")
	}
}
