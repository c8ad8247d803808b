package cli_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

// withChart returns a cluster.yaml whose chart is in a repository with this entry in its index. The server is also the mirror, for Helm.
func withChart(t *testing.T, entry, chart string) (file, server string) {
	repository := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, found := map[string]string{
			"/stable/index.yaml": "entries:\n  app:\n    - " + entry, "/stable/files/app.tgz": "the chart", "/mirror/get.helm.sh/helm-v4.2.4-linux-amd64.tar.gz": "helm",
		}[r.URL.Path]
		switch {
		case r.URL.Path == "/stable/moved.tgz":
			w.Header().Set("Location", "/%zz?token=hunter2")
			w.WriteHeader(http.StatusFound)
		case r.URL.Path == "/stable/private.tgz" && r.URL.RawQuery == "token=hunter2":
			page = "the chart"
		case !found:
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(page))
	}))
	t.Cleanup(repository.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: repository.Certificate().Raw})
	return Write(t, Pair+fmt.Sprintf("charts: [{url: '%s/stable', %s}]\nmirrors: {files: '%[1]s/mirror'}\ntrustedCAs: [{content: %[3]q}]\n", repository.URL, chart, ca)), repository.URL
}

func TestLockPinsAChartFromItsRepository(t *testing.T) {
	file, server := withChart(t, "{version: v1.0.0, urls: [files/app.tgz], digest: "+sum("the chart")+"}", "name: mine, chart: app, version: 1.0.0")
	mustRun(t, file, "validate")
	assert.Contains(t, run(file, "render").stderr, "no digest is pinned for "+server+"/stable/app 1.0.0")

	locked := run(file, "lock")
	require.Zero(t, locked.status, locked.stderr)
	assert.Contains(t, locked.stdout, sum("the chart")+", as its published checksum says")
	assert.Contains(t, locked.stderr, "the mirror lacks")
	mustRun(t, file, "render")
	mustRun(t, file, "verify")
	assert.Equal(t, fmt.Sprintf("charts mine mine false %s %s/stable/files/app.tgz %[2]s/mirror/%s/stable/files/app.tgz\n", sum("the chart"), server, strings.TrimPrefix(server, "https://")),
		fileOnNode(t, file, "cp1", "/etc/bootsmith/charts/list"))
	assert.Contains(t, mustRun(t, file, "lock"), "pinned already")
}

func TestLockNeitherPrintsNorKeepsATokenFromAnIndex(t *testing.T) {
	const app = "name: app, version: 1.0.0"
	file, server := withChart(t, "{version: 1.0.0, urls: ['files/app.tgz?token=hunter2']}", app)
	locked := run(file, "lock")
	require.Zero(t, locked.status, locked.stderr)
	lock := Read(t, beside(file, "cluster.lock"))
	assert.Contains(t, lock, `location: "`+server+`/stable/files/app.tgz"`)
	assert.NotContains(t, locked.stdout+locked.stderr+lock, "hunter2")

	for _, command := range []string{"lock", "render"} {
		old := strings.NewReplacer(`app.tgz"`, `app.tgz?token=hunter2"`, `location: "https://`, `location: "https://me:hunter2@`).Replace(lock)
		rewrite(t, beside(file, "cluster.lock"), old)
		result := run(file, command)
		require.Zero(t, result.status, result.stderr)
		assert.Contains(t, result.stderr, "If it is a token, revoke it")
		cleaned := Read(t, beside(file, "cluster.lock"))
		assert.NotContains(t, result.stdout+result.stderr+cleaned, "hunter2")
		assert.Equal(t, 1, strings.Count(cleaned, "location"))
	}
	assert.NotContains(t, fileOnNode(t, file, "cp1", "/etc/bootsmith/charts/list"), "hunter2")

	for url, want := range map[string]string{
		"private.tgz?token=hunter2":              "serve the chart from mirrors.files",
		"moved.tgz":                              "/%zz?...",
		"https://me:hunter2@example.com/app.tgz": "no usable URL",
	} {
		file, _ := withChart(t, "{version: 1.0.0, urls: ['"+url+"']}", app)
		before, result := tree(t, file), run(file, "lock")
		assert.Equal(t, 1, result.status, url)
		assert.Contains(t, result.stderr, want)
		assert.NotContains(t, result.stdout+result.stderr, "hunter2")
		assert.Equal(t, before, tree(t, file))
	}
	for _, chart := range []string{"url: 'https://example.com/?token=hunter2'", "url: 'https://example.com', chart: 'https://a/?t=hunter2'"} {
		result := run(Write(t, Pair+"charts: [{"+app+", "+chart+"}]\n"), "validate")
		assert.Equal(t, 1, result.status, chart)
		assert.NotContains(t, result.stdout+result.stderr, "hunter2")
	}
}

func TestMetricsServerIsAPinnedReleaseThatVerifiesTLS(t *testing.T) {
	const chart = "/github.com/kubernetes-sigs/metrics-server/releases/download/metrics-server-helm-chart-3.13.0/metrics-server-3.13.0.tgz"
	file := mirrored(t, map[string]string{
		chart: "the chart", "/helm.cilium.io/cilium-1.20.5.tgz": "cilium", "/get.helm.sh/helm-v4.2.4-linux-amd64.tar.gz": "helm",
	})
	rewrite(t, file, Read(t, file)+"addons: [metrics-server]\n")
	assert.Contains(t, run(file, "render").stderr, "no digest is pinned for metrics-server 3.13.0")
	mustRun(t, file, "lock")
	mustRun(t, file, "render")
	assert.Regexp(t, `^charts metrics-server kube-system false `+sum("the chart")+` \S+`+chart+`\n$`,
		fileOnNode(t, file, "cp1", "/etc/bootsmith/charts/list"))
	assert.NotEmpty(t, fileOnNode(t, file, "cp1", "/etc/bootsmith/charts.sh"))

	rewrite(t, file, Read(t, file)+`network: {cni: cilium, dnsDomain: example.internal}
charts: [{name: metrics-server, values: {replicas: 2, tls: {helm: {certDurationDays: 90}}}}]
`)
	mustRun(t, file, "lock")
	mustRun(t, file, "render")
	assert.Regexp(t, `^cni cilium .*\ncharts metrics-server .*\n$`, fileOnNode(t, file, "cp1", "/etc/bootsmith/charts/list"))
	assert.NotContains(t, fileOnNode(t, file, "cp1", "/etc/bootsmith/charts/cilium/values.json"), "certDurationDays")
	assert.JSONEq(t, `{
		"replicas": 2,
		"apiService": {"insecureSkipTLSVerify": false},
		"tls": {"type": "helm", "clusterDomain": "example.internal", "helm": {"certDurationDays": 90}},
		"tolerations": [
			{"key": "CriticalAddonsOnly", "operator": "Exists"},
			{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}
		]}`, fileOnNode(t, file, "cp1", "/etc/bootsmith/charts/metrics-server/values.json"))
}

func TestLockRefusesAChartThatItCannotTrust(t *testing.T) {
	const good, app = "{version: 1.0.0, urls: [files/app.tgz]}", "name: app, version: 1.0.0"
	for want, test := range map[string][2]string{
		"its newest is \"2.0.0\"":       {"{version: 2.0.0, urls: [files/app.tgz]}", app},
		"has no chart other":            {good, "name: other, version: 1.0.0"},
		"its repository's index says":   {"{version: 1.0.0, urls: [files/app.tgz], digest: " + sum("another") + "}", app},
		"not the one in cluster.yaml":   {good, app + ", sha256: " + sum("another")},
		"leads away from https":         {"{version: 1.0.0, urls: ['http://example.com/app.tgz']}", app},
		"set url to oci://example.com/": {"{version: 1.0.0, urls: ['oci://example.com/app:1.0.0']}", app},
		"not the index":                 {"[", app},
	} {
		file, _ := withChart(t, test[0], test[1])
		before, result := tree(t, file), run(file, "lock")
		assert.Equal(t, 1, result.status, want)
		assert.Regexp(t, `cluster.yaml:9:\d+: cannot pin`, result.stderr)
		assert.Contains(t, result.stderr, want)
		assert.Equal(t, before, tree(t, file))
	}
}
