package download

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
)

// A Chart is a Helm release that control planes install, with its archive.
type Chart struct {
	cluster.Chart
	Archive File
	// BuiltIn marks a chart whose values bootsmith fills in.
	BuiltIn bool
}

// Charts lists the cluster's releases in the order in which they are installed.
func Charts(c *cluster.Cluster) (charts []Chart) {
	for _, builtIn := range c.BuiltInCharts() {
		chart := cluster.Chart{Name: builtIn.Name, Namespace: "kube-system"}
		if i := slices.IndexFunc(c.Charts, func(entry cluster.Chart) bool { return entry.Name == builtIn.Name }); i >= 0 {
			chart = c.Charts[i]
		}
		archive := file(c, builtIn.Name, builtIn.Version, "any", "versions", builtIn.VersionKey)
		charts = append(charts, Chart{Chart: chart, Archive: archive, BuiltIn: true})
	}
	for i, chart := range c.Charts {
		// Load lets only a built-in chart's entry have no URL.
		if chart.URL != "" {
			charts = append(charts, Chart{Chart: chart, Archive: chartArchive(c, chart, i)})
		}
	}
	return charts
}

func Helm(c *cluster.Cluster, arch string) File {
	return file(c, "helm", c.Versions.Helm, arch, "versions", "helm")
}

// IsOCI reports whether the file is a chart in an OCI registry. Such a chart is mirrored as an image is.
func (f File) IsOCI() bool { return strings.HasPrefix(f.URL, "oci://") }

// OCIReference returns the chart's name and tag. A tag cannot hold a version's +.
func (f File) OCIReference() string {
	return strings.TrimPrefix(f.URL, "oci://") + ":" + strings.ReplaceAll(f.Version, "+", "_")
}

func chartArchive(c *cluster.Cluster, chart cluster.Chart, index int) File {
	f := File{Pin: cluster.Pin{Artifact: chart.URL, Version: chart.Version, Arch: "any"}, VersionKey: []any{"charts", index, "url"}}
	if chart.Chart != "" {
		f.Artifact, f.Repository, f.Chart = chart.URL+"/"+chart.Chart, chart.URL, chart.Chart
	}
	if i := slices.IndexFunc(c.Lock.Downloads, func(p cluster.Pin) bool { return Compare(p, f.Pin) == 0 }); i >= 0 {
		f.Pin = c.Lock.Downloads[i].WithoutToken()
	}
	if chart.SHA256 != "" {
		f.Digest = "sha256:" + chart.SHA256
	}
	switch {
	case strings.HasPrefix(chart.URL, "oci://"):
		f.URL = chart.URL
	case f.Repository == "" || f.Location != "":
		f = f.At(c, cmp.Or(f.Location, chart.URL))
	}
	return f
}

// At returns the file as it is published at a URL, which mirrors.files may stand in for.
func (f File) At(c *cluster.Cluster, location string) File {
	f.URL, f.source = location, location
	if path, mirrored := OnMirror(c, location); mirrored {
		f.Path, f.source = path, ""
	} else if parsed, err := url.Parse(location); err == nil {
		if f.Path = parsed.Host + parsed.Path; c.Mirrors.Files != "" {
			f.URL = c.Mirrors.Files + "/" + parsed.Host + parsed.EscapedPath()
		}
	}
	return f
}

// Pinned reports whether nodes can download the file: its digest is known and, for a chart in a repository, its URL.
func (f File) Pinned() bool { return f.Digest != "" && f.URL != "" }

// Fallback returns the URL at which a user's chart is published, if nodes try a mirror first. Otherwise it returns "".
func (f File) Fallback() string {
	if f.source == f.URL {
		return ""
	}
	return f.source
}
