// Package helm writes the files from which charts.sh installs Helm releases.
package helm

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/topology"
)

// Dir holds the files on a control plane.
const Dir = "/etc/bootsmith/charts/"

// The parts of the list, which charts.sh installs apart.
const (
	PartCNI    = "cni"
	PartCharts = "charts"
)

// A Release is one line of the list.
type Release struct {
	Part, Name, Namespace string
	InstallOnly           bool
	SHA256                string
}

// Releases lists the cluster's releases in the order in which they are installed.
func Releases(t *topology.Topology) (releases []Release) {
	for _, chart := range download.Charts(t.Cluster) {
		releases = append(releases, releaseOf(chart))
	}
	return releases
}

func releaseOf(chart download.Chart) Release {
	release := Release{PartCharts, chart.Name, chart.Namespace, chart.InstallOnly, strings.TrimPrefix(chart.Archive.Digest, "sha256:")}
	if chart.BuiltIn && chart.Name == "cilium" {
		release.Part = PartCNI
	}
	return release
}

// Digest returns what charts.sh records in the release's labels of its chart and values. files is by path.
func (r Release) Digest(files map[string]nodefiles.File) string {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, r.SHA256)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if strings.HasPrefix(path, Dir+r.Name+"/") {
			_, _ = fmt.Fprintf(hash, "%x  %s\n", sha256.Sum256([]byte(files[path].Content)), path)
		}
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

func ReadReleases(files map[string]string) (releases []Release) {
	for line := range strings.Lines(files[Dir+"list"]) {
		if f := strings.Fields(line); len(f) >= 6 {
			releases = append(releases, Release{f[0], f[1], f[2], f[3] == "true", f[4]})
		}
	}
	return releases
}

// Files returns the list of releases and each one's values. It returns none for a cluster with no charts.
func Files(t *topology.Topology) ([]nodefiles.File, error) {
	var p nodefiles.Plan
	var list strings.Builder
	logins := map[string]registryLogin{}
	for _, chart := range download.Charts(t.Cluster) {
		values, err := Values(t, chart, t.Mirrors.Registries)
		if err != nil {
			return nil, err
		}
		dir, setFiles := Dir+chart.Name+"/", ""
		p.Add(dir+"values.json", 0o600, values)
		for i, key := range slices.Sorted(maps.Keys(chart.SecretValues)) {
			path := fmt.Sprint(dir, "secret-", i+1)
			setFiles += key + "=" + path + "\n"
			p.Add(path, 0o600, chart.SecretValues[key].Value)
		}
		p.Add(dir+"set-files", 0o600, setFiles)

		urls := []string{chart.Archive.URL}
		if fallback := chart.Archive.Fallback(); fallback != "" {
			urls = []string{fallback, chart.Archive.URL}
		} else if chart.Archive.IsOCI() {
			urls[0] = ociURL(t, chart.Archive, logins)
		}
		r := releaseOf(chart)
		fmt.Fprintln(&list, r.Part, r.Name, r.Namespace, r.InstallOnly, r.SHA256, strings.Join(urls, " "))
	}
	if len(logins) > 0 {
		config, _ := json.Marshal(map[string]map[string]registryLogin{"auths": logins}) // of plain values
		p.Add(Dir+"registries.json", 0o600, string(config)+"\n")
	}
	if list.Len() > 0 {
		p.Add(Dir+"list", 0o600, list.String())
	}
	return p.Files, nil
}

type registryLogin struct {
	Auth string `json:"auth"`
}

// ociURL returns where nodes pull a chart from, and adds that registry's login. oci+http stands for a mirror with no TLS.
func ociURL(t *topology.Topology, archive download.File, logins map[string]registryLogin) string {
	host, repository, _ := strings.Cut(strings.TrimPrefix(archive.URL, "oci://"), "/")
	scheme, server, _ := strings.Cut(cmp.Or(t.Mirrors.Registries[host], t.Mirrors.Registries["*"], "https://"+host), "://")
	host, _, _ = strings.Cut(server, "/")
	if host == "registry-1.docker.io" {
		host = "docker.io"
	}
	if login, has := t.Registries[host]; has {
		key := cmp.Or(map[string]string{"docker.io": "https://index.docker.io/v1/"}[host], host)
		logins[key] = registryLogin{base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password.Value))}
	}
	return map[string]string{"https": "oci", "http": "oci+http"}[scheme] + "://" + server + "/" + repository + ":" + archive.Version
}

// Values returns a release's values, without the secret ones, as JSON. mirrors is what Cilium's images are renamed by.
func Values(t *topology.Topology, chart download.Chart, mirrors map[string]string) (string, error) {
	var base any = struct{}{}
	switch {
	case chart.BuiltIn && chart.Name == "cilium":
		base = cilium(t, mirrors)
	case chart.BuiltIn && chart.Name == "metrics-server":
		base = metricsServer(t)
	}
	merged, err := patch.Apply(base, patch.ReplaceLists, chart.Values)
	if err != nil {
		return "", err
	}
	text, err := json.MarshalIndent(merged, "", " ")
	return string(text) + "\n", err
}
