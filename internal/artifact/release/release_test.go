package release

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/kube"
	. "example.com/bootsmith/internal/dev/testkit"
)

func TestInUseListsOnlyWhatTheClusterHas(t *testing.T) {
	for more, want := range map[string]string{
		"":                              "kubernetes cniPlugins etcd fcos flannel ",
		"  - {name: w2, os: flatcar}\n": "kubernetes cniPlugins etcd fcos flannel ",
		"  - {name: w2, os: debian}\n":  "kubernetes cniPlugins containerd etcd fcos flannel runc ",
		"network: {cni: cilium}\n":      "kubernetes cilium cniPlugins etcd fcos helm ",
		"endpoint: {vip: 10.0.0.10}\n":  "kubernetes cniPlugins etcd fcos flannel kubeVIP ",
		"addons: [metrics-server]\n":    "kubernetes cniPlugins etcd fcos flannel helm metricsServer ",
		"  - {name: w2, os: flatcar, mac: '52:54:00:00:00:01'}\n": "kubernetes cniPlugins etcd fcos flannel flatcar ",
	} {
		var names string
		for _, component := range InUse(Load(t, Pair+more), "v3.6.12") {
			names += component.Name + " "
		}
		assert.Equal(t, want, names, more)
	}
}

func TestOutdated(t *testing.T) {
	for _, test := range []struct{ name, version, today, want string }{
		{Kubernetes, "1.34.11", "2026-10-27", ""},
		{Kubernetes, "1.34.11", "2026-10-29", "Kubernetes 1.34 reached its end of life on 2026-10-27"},
		{Kubernetes, "1.99.0", "2040-01-01", ""},
		{FCOS, "44.20260707.3.1", "2026-10-06", ""},
		{FCOS, "44.20260707.3.1", "2027-01-04", "is 6 months old"},
		{FCOS, "1.0.0", "2027-01-04", ""},
		{Flatcar, "4593.2.5", "2026-09-14", ""},
		{Flatcar, "4593.2.5", "2027-01-04", "a series that is 11 months old"},
		{Flatcar, "4081.3.10", "2026-09-14", ""},
		{"containerd", "2.3.4", "2026-01-01", "containerd 2.3.4 lacks security fixes; 2.3.9 mends that"},
		{"containerd", "2.3.10", "2026-01-01", ""},
		{"runc", "1.4.3", "2026-01-01", "1.4.5 mends that"},
		{"runc", "1.3.9", "2026-01-01", ""},
		{"helm", "4.2.0", "2026-01-01", "4.2.4 mends that"},
	} {
		today, err := time.Parse(time.DateOnly, test.today)
		require.NoError(t, err)
		problem, _ := Component{Name: test.name, Version: test.version}.Outdated(today)
		assert.Contains(t, problem, test.want, test)
		assert.Equal(t, test.want == "", problem == "", "%v: %s", test, problem)
	}
}

func TestEverySupportedKubernetesHasAnEndOfLife(t *testing.T) {
	// The newest may have no date yet.
	for minor := kube.OldestMinor; minor < kube.NewestMinor; minor++ {
		problem, _ := Component{Name: Kubernetes, Version: fmt.Sprintf("1.%d.0", minor)}.Outdated(time.Unix(1<<33, 0))
		assert.NotEmpty(t, problem, "add 1.%d to profiles/releases.yaml", minor)
	}
}

func TestNewer(t *testing.T) {
	for _, pair := range [][2]string{
		{"1.36.10", "1.36.9"}, {"1.37.0", "1.37.0-rc.1"}, {"v3.6.12", "3.6.8-0"}, {"44.20260707.3.1", "44.20260707.3.0"},
	} {
		assert.True(t, Newer(pair[0], pair[1]), pair)
		assert.False(t, Newer(pair[1], pair[0]), pair)
	}
	assert.False(t, Newer("v3.6.8", "3.6.8-0"), "two tags of one etcd")
}

const updates = `{"stream": "stable", "releases": [
	{"version": "43.20260413.3.2", "metadata": {"barrier": {"reason": "signing keys"}}},
	{"version": "43.20260217.3.1", "metadata": {"barrier": {"reason": "boot loader"}}},
	{"version": "44.20260601.3.0", "metadata": {"deadend": {"reason": "cannot update"}}},
	{"version": "44.20260621.3.1", "metadata": {"rollout": {"start_percentage": 1}}}]}`

func TestBarriersLieStrictlyBetween(t *testing.T) {
	graph, err := ParseGraph([]byte(updates))
	require.NoError(t, err)
	for _, test := range []struct {
		from, to string
		want     []string
	}{
		{"43.20260105.3.0", "44.20260707.3.1", []string{"43.20260217.3.1", "43.20260413.3.2"}},
		{"43.20260217.3.1", "43.20260413.3.2", nil},
		{"44.20260501.3.0", "44.20260707.3.1", nil},
	} {
		barriers, err := graph.Barriers(test.from, test.to)
		require.NoError(t, err)
		assert.Equal(t, test.want, barriers, test)
	}
	_, err = graph.Barriers("44.20260501.3.0", "44.20260601.3.0")
	assert.ErrorContains(t, err, "no update leads on from Fedora CoreOS 44.20260601.3.0 (cannot update)")
}

// A version from the network ends up in cluster.yaml, in URLs and in a node's arguments.
func FuzzReleaseData(f *testing.F) {
	for _, seed := range []string{
		"v1.36.8\n", updates, `[{"tag_name": "v1.4.5"}]`, `{"tags": ["v3.6.12", "3.5.32-0"]}`, "FLATCAR_VERSION=4593.2.5\n",
		`{"architectures": {"x86_64": {"artifacts": {"metal": {"release": "44.20260707.3.1"}}}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		marker, _ := readMarker(text)
		flatcar, _ := readFlatcar(text)
		fcos, _ := readStream(text, "amd64", map[string]string{})
		releases, _, _ := readGitHub(text, "v")
		tags, _ := readEtcdTags(text)
		graph, _ := ParseGraph(text)
		barriers, _ := graph.Barriers("1.0.0", "999.0.0")
		for _, version := range slices.Concat([]string{marker, flatcar, fcos}, releases, tags, barriers) {
			require.Regexp(t, `^(v?\d[\d.-]*)?$`, version)
		}
	})
}
