package cli_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
)

const (
	newFCOS      = "44.20261215.3.0"
	fcosBuild    = "builds.coreos.fedoraproject.org/prod/streams/stable/builds/" + newFCOS + "/x86_64/fedora-coreos-" + newFCOS
	runcReleases = "api.github.com/repos/opencontainers/runc/releases"
)

// publishers is a server on loopback that answers for every host.
type publishers struct {
	*testing.T
	server *httptest.Server
	// pages is by HOST/PATH. An empty page is missing, and any other download holds its own HOST/PATH.
	pages map[string]string
	// handle, if it is set, sees each request first, and returns whether it has answered.
	handle func(http.ResponseWriter, *http.Request) bool
}

// githubReleases lists tags as GitHub's API does. A tag may end in " draft" or " prerelease".
func githubReleases(tags ...string) string {
	var releases []string
	for _, entry := range tags {
		tag, kind, _ := strings.Cut(entry, " ")
		const release = `{"id": 1, "tag_name": %q, "name": "Release", "draft": %t, "prerelease": %t, "assets": [], "body": null}`
		releases = append(releases, fmt.Sprintf(release, tag, kind == "draft", kind == "prerelease"))
	}
	return "[" + strings.Join(releases, ",") + "]"
}

func fcosStream() string {
	file := func(name string) string {
		return fmt.Sprintf(`{"location": "https://%s", "signature": "https://%[1]s.sig", "sha256": %q}`, fcosBuild+name, sum(fcosBuild+name))
	}
	return fmt.Sprintf(`{"stream": "stable", "metadata": {"last-modified": "2026-12-29T14:07:12Z"}, "architectures": {"x86_64":
		{"artifacts": {"metal": {"release": %q, "formats": {"pxe": {"kernel": %s, "initramfs": %s, "rootfs": %s}}}}}}}`,
		newFCOS, file("-live-kernel.x86_64"), file("-live-initramfs.x86_64.img"), file("-live-rootfs.x86_64.img"))
}

func flatcarVersion(version string) string {
	return "FLATCAR_BUILD=4757\nFLATCAR_VERSION=" + version + "\nFLATCAR_VERSION_ID=" + version +
		"\nFLATCAR_BUILD_ID=\"2026-09-11-1651\"\nFLATCAR_SDK_VERSION=4757.0.0\n"
}

func newPublishers(t *testing.T) *publishers {
	t.Setenv("GITHUB_TOKEN", "")
	const github = "api.github.com/repos/"
	p := &publishers{T: t, pages: map[string]string{
		"dl.k8s.io/release/stable-1.36.txt": "v1.36.8",
		"registry.k8s.io/v2/etcd/tags/list": `{"child": [], "manifest": {}, "name": "k8s-artifacts-prod/images/etcd",
			"tags": ["3.6.8-0", "3.7.0-0", "sha256-00.sig", "v3.6.12", "v3.6.14", "v3.6.15-arm64", "v3.6.9"]}`,
		"builds.coreos.fedoraproject.org/streams/stable.json":            fcosStream(),
		"stable.release.flatcar-linux.net/amd64-usr/current/version.txt": flatcarVersion("4757.2.1"),
		"stable.release.flatcar-linux.net/arm64-usr/current/version.txt": flatcarVersion("4757.2.0"),

		runcReleases: githubReleases("v1.5.2", "v1.4.7 draft", "v1.4.6 prerelease", "v1.4.6-rc.1", "v1.4.5", "v1.4.3"),
		github + "containerd/containerd/releases":          githubReleases("api/v2.3.99", "v2.4.0", "v2.3.9", "v2.3.10", "v2.2.8"),
		github + "containernetworking/plugins/releases":    githubReleases("v1.9.1", "v1.9.0"),
		github + "flannel-io/flannel/releases":             githubReleases("v0.29.0", "v0.28.10"),
		github + "projectcalico/calico/releases":           githubReleases("v3.32.3"),
		github + "cilium/cilium/releases":                  githubReleases("v1.21.0-pre.1 prerelease", "v1.20.7"),
		github + "helm/helm/releases":                      githubReleases("v3.21.0", "v4.2.5"),
		github + "kube-vip/kube-vip/releases":              githubReleases("v1.2.4"),
		github + "kubernetes-sigs/metrics-server/releases": githubReleases("v3.13.9", "metrics-server-helm-chart-3.13.1"),
	}}
	p.server = httptest.NewUnstartedServer(p)
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{publishersCertificate(t)}}
	p.server.StartTLS()
	t.Cleanup(p.server.Close)
	return p
}

func publishersCertificate(t *testing.T) tls.Certificate {
	certificate, key, err := cert.GenerateSelfSignedCertKey("mirror.example.com", nil, strings.Fields(`dl.k8s.io registry.k8s.io
		github.com api.github.com raw.githubusercontent.com get.helm.sh helm.cilium.io builds.coreos.fedoraproject.org
		stable.release.flatcar-linux.net`))
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(t, err)
	return pair
}

func (p *publishers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.handle != nil && p.handle(w, r) {
		return
	}
	url := r.Host + r.URL.Path
	page, listed := p.pages[url]
	if file, isChecksum := strings.CutSuffix(url, ".sha256"); !listed && isChecksum {
		page = sum(file)
	} else if !listed && r.Host != "mirror.example.com" {
		page = url
	}
	if page == "" {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write([]byte(page))
}

// write saves a cluster.yaml, which must list ca.pem under trustedCAs.
func (p *publishers) write(text string) (file string) {
	file = Write(p, text)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.TLS.Certificates[0].Certificate[1]})
	require.NoError(p, os.WriteFile(filepath.Join(filepath.Dir(file), "ca.pem"), ca, 0o644))
	return file
}

func (p *publishers) lock(file string, args ...string) result {
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return onlyLoopback(ctx, network, p.server.Listener.Addr().String())
	}
	return runIn(p.Context(), cli.Environment{DialPublishers: dial}, file, append([]string{"lock"}, args...)...)
}

func (p *publishers) update(file string, args ...string) string {
	p.Helper()
	r := p.lock(file, append(args, "--update")...)
	require.Zero(p, r.status, r.stderr)
	return r.stdout + r.stderr
}

const (
	trusting = Pair + "trustedCAs: [{file: ca.pem}]\n"

	commented = `# Production. Ask before you edit.
apiVersion: bootsmith/v1
name: test
os: debian
platform: metal
kubernetes:
    version: "v1.36.4"   # was 1.35.8

versions:   # keep these in step with staging
    # for the GPUs
    runc: '1.4.3'
    calico: 3.31.0 # unused
trustedCAs: [{file: ca.pem}]
nodes:
  - {name: cp1, roles: [control-plane], address: 10.0.0.11}
`
)

func TestUpdateMovesAndPinsTheVersionsAndKeepsTheLayout(t *testing.T) {
	want := strings.NewReplacer(
		"v1.36.4", "v1.36.8", "1.4.3", "1.4.5",
		"staging\n", "staging\n    containerd: 2.3.10\n    etcd: v3.6.14\n    flannel: 0.28.10\n",
	).Replace(commented)
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for before, after := range map[string]string{commented: want, windows(commented): windows(want)} {
		p := newPublishers(t)
		file := p.write(before)
		require.NoError(t, os.Chmod(file, 0o600))
		said := p.update(file)
		assert.Equal(t, after, Read(t, file))
		assert.Contains(t, said, "kubernetes.version: 1.36.4 -> 1.36.8\nversions.containerd: 2.3.4 -> 2.3.10\n")
		kubelet := sum("dl.k8s.io/release/v1.36.8/bin/linux/amd64/kubelet")
		assert.Contains(t, said, "kubelet 1.36.8 (amd64): sha256:"+kubelet+", as its published checksum says")

		updated := tree(t, file)
		assert.Regexp(t, "^-rw------- ", updated["cluster.yaml"])
		assert.Contains(t, p.update(file), "No version has a newer release")
		assert.Equal(t, updated, tree(t, file))
		mustRun(t, file, "render")
		assert.Contains(t, Read(t, outPath(file, "nodes", "cp1.yaml")), kubelet)
	}
}

func TestUpdateMovesEachComponentInUse(t *testing.T) {
	const mac = "mac: '52:54:00:00:00:01'"
	for _, test := range []struct {
		name, nodes, more string
		want, not         []string
	}{
		{name: "Fedora CoreOS gets a pin", want: []string{"versions.fcos: not pinned -> " + newFCOS}, not: []string{"fcos-live", "runc"}},
		{name: "netboot images", nodes: "{name: w2, " + mac + "}", want: []string{
			sum(fcosBuild+"-live-rootfs.x86_64.img") + ", as its published checksum says",
		}},
		{name: "Flatcar updates itself", nodes: "{name: w2, os: flatcar}", not: []string{"flatcar"}},
		{
			name: "Flatcar on two architectures", nodes: "{name: w2, os: flatcar, " + mac + "}\n  - {name: w3, os: flatcar, arch: arm64}",
			want: []string{"versions.flatcar: 4593.2.5 -> 4757.2.0", "Pinned flatcar-pxe-kernel 4757.2.0", "now also pins w3"},
		},
		{
			name: "another channel", nodes: "{name: w2, os: flatcar}", more: "versions: {flatcar: 4081.3.10}",
			want: []string{"flatcar stays at 4081.3.10, because that is not a release of the stable channel"},
		},
		{
			name: "no downgrade", more: "versions: {fcos: 45.20270301.3.0, flannel: 0.28.11, etcd: kubeadm}",
			not: []string{"versions.fcos:", "versions.flannel:", "versions.etcd:"},
		},
		{name: "preinstalled", nodes: "{name: w2, binaries: preinstalled}", want: []string{"kubernetes stays at 1.36.4"}, not: []string{"1.36.8"}},
		{name: "Calico", more: "network: {cni: calico}\nendpoint: {vip: 10.0.0.10}", want: []string{"-> 3.32.3", "kubeVIP: 1.2.3 -> 1.2.4"}},
		{name: "charts", more: "network: {cni: cilium}\naddons: [metrics-server]", want: []string{
			"Pinned cilium 1.20.7", "Pinned helm 4.2.5", "Pinned metrics-server 3.13.1",
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, text := newPublishers(t), trusting+test.more
			if test.nodes != "" {
				text = strings.Replace(text, "nodes:\n", "nodes:\n  - "+test.nodes+"\n", 1)
			}
			file := p.write(text)
			said := p.update(file)
			for _, want := range test.want {
				assert.Contains(t, said, want)
			}
			for _, not := range test.not {
				assert.NotContains(t, said, not)
			}
			assert.NoDirExists(t, filepath.Join(filepath.Dir(file), "bundle"))
			mustRun(t, file, "render")
		})
	}
}

func TestUpdateWritesNothingIfAnyStepFails(t *testing.T) {
	const kubelet = "dl.k8s.io/release/v1.36.8/bin/linux/amd64/kubelet"
	for _, test := range []struct{ url, page, want string }{
		{"dl.k8s.io/release/stable-1.36.txt", "", ":5:23: cannot find the newest kubernetes: https://dl.k8s.io/release/stable-1.36.txt: HTTP 404"},
		{"dl.k8s.io/release/stable-1.36.txt", "<html>Sign in", "does not hold a version"},
		{"dl.k8s.io/release/stable-1.36.txt", "v1.37.3", "lists no release of 1.36"},
		{runcReleases, `{"message": "Moved"}`, "add --keep runc"},
		{"builds.coreos.fedoraproject.org/streams/stable.json", "{}", "names no release for amd64"},
		{kubelet, "", "cannot pin kubelet 1.36.8"},
		{kubelet, "tampered", "says " + sum(kubelet)},
		{fcosBuild + "-live-kernel.x86_64", "tampered", "says " + sum(fcosBuild+"-live-kernel.x86_64")},
	} {
		p := newPublishers(t)
		p.pages[test.url] = test.page
		file := p.write(strings.Replace(trusting, "name: w1,", "name: w1, mac: '52:54:00:00:00:01',", 1) + "pools: [{name: p, os: debian}]\n")
		mustRun(t, file, "render")
		before := tree(t, file)
		r := p.lock(file, "--update")
		assert.Equal(t, 1, r.status)
		assert.Contains(t, r.stderr, test.want)
		assert.Empty(t, r.stdout)
		assert.Equal(t, before, tree(t, file))
	}
}

func TestUpdateKeepsAnEditThatIsMadeMeanwhile(t *testing.T) {
	p := newPublishers(t)
	file := p.write(commented)
	p.handle = func(http.ResponseWriter, *http.Request) bool {
		assert.NoError(t, os.WriteFile(file, []byte(commented+"# new\n"), 0o644))
		return false
	}
	assert.Contains(t, p.lock(file, "--update").stderr, "was edited during the downloads")
	assert.Equal(t, commented+"# new\n", Read(t, file))
	assert.NoFileExists(t, filepath.Join(filepath.Dir(file), "cluster.lock"))
}

func TestUpdateKeepsWhatItIsToldTo(t *testing.T) {
	p := newPublishers(t)
	file := p.write(commented)
	assert.Equal(t, 2, p.lock(file, "--keep", "runc").status)
	assert.Contains(t, p.lock(file, "--update", "--keep", "k8s").stderr, "kubeVIP, kubernetes")
	p.update(file, "--keep", "Kubernetes,etcd,containerd", "--keep", "flannel")
	assert.Equal(t, strings.Replace(commented, "1.4.3", "1.4.5", 1), Read(t, file))
}

func TestUpdateAsksTheMirrorFirstAndGivesOnlyGitHubItsToken(t *testing.T) {
	p := newPublishers(t)
	t.Setenv("GITHUB_TOKEN", "s3cret")
	p.pages["mirror.example.com/dl.k8s.io/release/stable-1.36.txt"] = "v1.36.7\n"
	p.handle = func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Equal(t, r.Host == "api.github.com", r.Header.Get("Authorization") == "Bearer s3cret", r.Host)
		return false
	}
	said := p.update(p.write(commented + "mirrors: {files: 'https://mirror.example.com'}\n"))
	assert.Contains(t, said, "1.36.4 -> 1.36.7")
	assert.Contains(t, said, "nodes need runc 1.4.5 (amd64) in the mirror before")
	assert.NotContains(t, said, "s3cret")
}

func TestUpdateReadsGitHubsPagesAndNamesItsLimit(t *testing.T) {
	p, limited := newPublishers(t), true
	p.handle = func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Host+r.URL.Path != runcReleases, r.URL.Query().Get("page") == "2":
			return false
		case limited:
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.WriteHeader(http.StatusForbidden)
		default:
			_, _ = w.Write([]byte(githubReleases(slices.Repeat([]string{"v1.5.2"}, 100)...)))
		}
		return true
	}
	file := p.write(commented)
	assert.Contains(t, p.lock(file, "--update").stderr, "GitHub's hourly limit is used up; GITHUB_TOKEN raises it")
	limited = false
	assert.Contains(t, p.update(file), "runc: 1.4.3 -> 1.4.5")
}

func TestALockKeepsTheHelmThatWasTheDefault(t *testing.T) {
	file := Write(t, Pair+"addons: [metrics-server]\n")
	assert.Contains(t, run(file, "validate").stderr, "no digest is pinned for helm 4.2.4")
	putFile(t, filepath.Dir(file), "cluster.lock", "version: 1\ndownloads:\n"+helmPin)
	assert.NotContains(t, run(file, "validate").stderr, "for helm")
}

func TestCommandsWarnOfOldVersions(t *testing.T) {
	text := strings.Replace(Pair, "1.36.4", "1.34.11", 1) + "  - {name: w2, os: debian}\nversions: {fcos: 44.20260707.3.1}\n"
	file := Write(t, text)
	on := func(year int, command string) string {
		r := runIn(t.Context(), cli.Environment{Today: time.Date(year, time.January, 4, 0, 0, 0, 0, time.UTC)}, file, command)
		assert.Zero(t, r.status, r.stderr)
		return r.stderr
	}
	for _, command := range []string{"validate", "render", "lock"} {
		said := on(2027, command)
		assert.Contains(t, said, ":5:23: warning: Kubernetes 1.34 reached its end of life on 2026-10-27")
		assert.Contains(t, said, ":10:18: warning: Fedora CoreOS 44.20260707.3.1 is 6 months old")
		assert.Equal(t, command == "lock", strings.Contains(said, "containerd 2.3.4 lacks security fixes"), "it is a default")
	}
	assert.Empty(t, on(2026, "validate"))
}

// Renovate matches with RE2, as Go does.
func TestTheManualsRenovateRuleFindsTheVersions(t *testing.T) {
	block := regexp.MustCompile("(?s)```json\n(.*?)```").FindStringSubmatch(Read(t, "../../docs/patching.md"))
	var config struct {
		CustomManagers []struct{ ManagerFilePatterns, MatchStrings []string }
	}
	require.NoError(t, json.Unmarshal([]byte(block[1]), &config))
	manager := config.CustomManagers[0]
	assert.Regexp(t, strings.Trim(manager.ManagerFilePatterns[0], "/"), "prod/cluster.yaml")
	rule := regexp.MustCompile(manager.MatchStrings[0])

	example := regexp.MustCompile("(?s)```yml\n(kubernetes:.*?)```").FindStringSubmatch(Read(t, "../../docs/patching.md"))[1]
	for _, text := range []string{example, strings.ReplaceAll(example, "\n", "\r\n"), strings.ReplaceAll(example, "1.36.4", `"v1.36.4"`)} {
		var found []string
		for _, match := range rule.FindAllStringSubmatchIndex(text, -1) {
			found = append(found, string(rule.ExpandString(nil, "$datasource $depName $registryUrl $currentValue", text, match)))
		}
		assert.Equal(t, []string{
			"github-releases kubernetes/kubernetes  1.36.4",
			"github-releases containerd/containerd  2.3.9",
			"helm cert-manager https://charts.jetstack.io 1.19.1",
		}, found)
	}
}
