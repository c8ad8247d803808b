package parts

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Versions of what the lab's mirror serves.
const (
	ContainerdVersion = "2.3.4"
	RuncVersion       = "1.4.1"
	CNIPluginsVersion = "1.3.0"
	FlannelVersion    = "0.28.9"
	HelmVersion       = "4.2.4"
	AgeVersion        = "1.3.1"
	RcloneVersion     = "1.73.3"
	CiliumVersion     = "1.20.5"
	FlannelPluginTag  = "v1.9.1-flannel3"

	// MetricsServerVersion is that of the module, which holds the chart of MetricsServerChartVersion.
	MetricsServerVersion      = "0.8.1"
	MetricsServerChartVersion = "3.13.0"
)

// PackagedKubernetes lists the versions that conda-forge has, oldest first.
var PackagedKubernetes = []string{"1.31.4", "1.32.3", "1.33.4", "1.34.3"}

const ignitionMain = "github.com/coreos/ignition/v2/internal"

// Every part keeps its binaries in bin/, but for the CNI plugins in lib/cni/.
var (
	NodeTools   = conda("node-tools-"+CNIPluginsVersion+"-"+RuncVersion, "cni-plugins="+CNIPluginsVersion, "runc="+RuncVersion)
	Shellcheck  = conda("shellcheck-0.11.0", "shellcheck=0.11.0")
	BackupTools = conda("backup-tools-"+AgeVersion+"-"+RcloneVersion, "age="+AgeVersion, "rclone="+RcloneVersion)
	MinIO       = conda("minio-2025.01.20", "minio-server=2025.01.20.14.49.07", "minio-client=2025.08.13.08.35.41")
	OpenTofu    = conda("opentofu-1.11.5", "opentofu=1.11.5")

	// conda-forge's is older than the default.
	Helm = goBuild{
		module: "helm.sh/helm/v4", version: HelmVersion, name: "helm", binaries: map[string]string{"helm": "cmd/helm"},
		ldflags: "-X helm.sh/helm/v4/internal/version.version=v" + HelmVersion,
	}.part()
	// The lab has no SELinux policy to relabel with.
	Ignition = goBuild{
		module: "github.com/coreos/ignition/v2", version: "2.26.0", name: "ignition", cgo: true,
		binaries: map[string]string{"ignition": "internal", "ignition-validate": "validate"},
		ldflags:  "-X " + ignitionMain + "/distro.selinuxRelabel=false",
	}.part()
	Containerd = goBuild{
		module: "github.com/containerd/containerd/v2", version: ContainerdVersion, name: "containerd-with-ctr",
		binaries: map[string]string{"containerd": "cmd/containerd", "ctr": "cmd/ctr", "containerd-shim-runc-v2": "cmd/containerd-shim-runc-v2"},
	}.part()
	// CiliumChart has the chart's source in cilium/.
	CiliumChart = goBuild{module: "github.com/cilium/cilium", version: CiliumVersion, name: "cilium-chart", files: []string{"install/kubernetes/cilium"}}.part()
	Flannel     = goBuild{
		module: "github.com/flannel-io/flannel", version: FlannelVersion, name: "flannel",
		binaries: map[string]string{"flanneld": ".", "install-conf": "cmd/install_conf"},
		files:    []string{"Documentation/kube-flannel.yml"},
		// Only VXLAN is used. One of these needs a large cloud SDK, the other cgo.
		dropImports: []string{"pkg/backend/tencentvpc", "pkg/backend/udp"},
	}.part()
	// MetricsServer also has its chart's source, in metrics-server/.
	MetricsServer = goBuild{
		module: "sigs.k8s.io/metrics-server", version: MetricsServerVersion, name: "metrics-server",
		binaries: map[string]string{"metrics-server": "cmd/metrics-server"},
		files:    []string{"charts/metrics-server"},
		ldflags:  "-X k8s.io/client-go/pkg/version.gitVersion=v" + MetricsServerVersion,
	}.part()
	// KubeBench also has the benchmarks, in cfg/.
	KubeBench = goBuild{
		module: "github.com/aquasecurity/kube-bench", version: "0.16.0", name: "kube-bench",
		binaries: map[string]string{"kube-bench": "."},
		files:    []string{"cfg"},
	}.part()
)

// Kubernetes holds kubeadm, kubelet, kubectl and the control plane of one
// version. One that conda-forge lacks is built from its Go module.
func Kubernetes(version string) Part {
	if slices.Contains(PackagedKubernetes, version) {
		return conda("kubernetes-"+version,
			"kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version)
	}
	build := kubernetesModule("kubernetes", version)
	for _, binary := range strings.Fields("kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy") {
		build.binaries[binary] = "cmd/" + binary
	}
	return build.part()
}

func kubernetesModule(name, version string) goBuild {
	minor := strings.Split(version, ".")[1]
	build := goBuild{module: "k8s.io/kubernetes", version: version, name: name, binaries: map[string]string{}}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		build.ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=v%s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s", pkg, version, minor)
	}
	build.stagingVersion = "v0" + strings.TrimPrefix(version, "1")
	return build
}

func conda(name string, packages ...string) Part {
	return Part{name: name, build: func(dir string) error {
		argv := []string{"micromamba", "create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		_, err := run("", nil, append(argv, packages...)...)
		return err
	}}
}

// goBuild makes binaries from their makers' Go module.
type goBuild struct {
	name, module, version string
	binaries              map[string]string // binary name to package: relative to the module, or the import path of a dependency
	tests                 map[string]string // the same, for test binaries
	files                 []string          // copied from the module to the top of the part
	ldflags               string
	dropImports           []string // blank imports to leave out of the module's top main.go
	main                  string   // replaces the module's top package
	cgo                   bool
	stagingVersion        string // of the modules that Kubernetes keeps in its own tree
}

func (b goBuild) part() Part { return Part{name: b.name + "-" + b.version, build: b.build} }

// build works in a module of its own, as `go install` refuses those with replace lines.
func (b goBuild) build(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	env := []string{"CGO_ENABLED=0", "GOFLAGS=-mod=mod -buildvcs=false", "GOWORK=off"}
	if b.cgo {
		env[0] = "CGO_ENABLED=1"
	}
	source, err := b.writeGoMod(dir, env)
	if err != nil {
		return err
	}
	for binary, pkg := range b.binaries {
		output, target := filepath.Join(dir, "bin", binary), path.Join(b.module, pkg)
		if strings.Contains(pkg, ".io/") || strings.Contains(pkg, ".com/") {
			target = pkg
		}
		if pkg == "." && (len(b.dropImports) > 0 || b.main != "") {
			if err := b.writeMain(source, dir); err != nil {
				return err
			}
			target = "."
		}
		if _, err := run(dir, env, "go", "build", "-ldflags", "-s -w "+b.ldflags, "-o", output, target); err != nil {
			return err
		}
	}
	for binary, pkg := range b.tests {
		if _, err := run(dir, env, "go", "test", "-c", "-vet=off", "-ldflags", "-s -w "+b.ldflags, "-o", filepath.Join(dir, "bin", binary), path.Join(b.module, pkg)); err != nil {
			return err
		}
	}
	for _, file := range b.files {
		if _, err := run(dir, nil, "cp", "-r", "--no-preserve=mode", filepath.Join(source, file), "."); err != nil {
			return err
		}
	}
	return nil
}

func (b goBuild) writeMain(source, dir string) error {
	if b.main != "" {
		return os.WriteFile(filepath.Join(dir, "main.go"), []byte(b.main), 0o644)
	}
	text, err := os.ReadFile(filepath.Join(source, "main.go"))
	if err != nil {
		return err
	}
	kept := string(text)
	for _, pkg := range b.dropImports {
		kept = strings.Replace(kept, fmt.Sprintf("_ %q", path.Join(b.module, pkg)), "", 1)
	}
	return os.WriteFile(filepath.Join(dir, "main.go"), []byte(kept), 0o644)
}

var (
	moduleDir     = regexp.MustCompile(`"Dir": "([^"]+)"`)
	stagingModule = regexp.MustCompile(`(\S+) => \./staging/`)
)

// writeGoMod downloads the module and returns where its source is.
func (b goBuild) writeGoMod(dir string, env []string) (string, error) {
	out, err := run(dir, env, "go", "mod", "download", "-json", b.module+"@v"+b.version)
	if err != nil {
		return "", err
	}
	source := moduleDir.FindStringSubmatch(out)[1]
	theirs, err := os.ReadFile(filepath.Join(source, "go.mod"))
	if err != nil {
		return "", err
	}
	goMod := fmt.Sprintf("module part\n\ngo 1.26.0\n\nrequire %s v%s\n", b.module, b.version)
	for _, match := range stagingModule.FindAllSubmatch(theirs, -1) {
		goMod += fmt.Sprintf("replace %[1]s => %[1]s %s\n", match[1], b.stagingVersion)
	}
	return source, os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o644)
}
