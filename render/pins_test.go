package render_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

func TestBuiltInPinsAreDistinctSHA256Digests(t *testing.T) {
	owners := map[string]string{}
	for name, artifact := range profile.Artifacts() {
		for version, pins := range artifact.Pins {
			for arch, digest := range pins {
				pin := fmt.Sprintf("%s %s (%s)", name, version, arch)
				assert.Regexp(t, `^sha256:[0-9a-f]{64}$`, digest, pin)
				assert.Empty(t, owners[digest], "%s repeats the digest of another pin", pin)
				owners[digest] = pin
			}
		}
	}
	assert.NotEmpty(t, owners)
}

func TestDefaultVersionsArePinnedForEveryArchitecture(t *testing.T) {
	artifacts := profile.Artifacts()
	for name, artifact := range artifacts {
		versions := []string{artifact.DefaultVersion}
		switch {
		case slices.Contains([]string{"sysext", "helm", "cilium", "metrics-server", "age", "rclone"}, name) || strings.HasPrefix(name, "flatcar-"):
			continue // bundle builds the sysext, and the others need `bootsmith lock`
		case name == "kubeadm" || name == "kubelet" || name == "kubectl":
			versions = profile.Names(artifacts["kubeadm"].Pins)
		case strings.HasPrefix(name, "fcos-live-"):
			versions = []string{artifacts["fcos-live-kernel"].DefaultVersion}
		}
		want := []string{"any"}
		if strings.Contains(artifact.URL, "{arch}") || strings.Contains(artifact.URL, "{machine}") {
			want = []string{"amd64", "arm64"}
		}
		for _, version := range versions {
			assert.Equal(t, want, profile.Names(artifact.Pins[version]), "%s %s", name, version)
		}
	}
}

func TestBuiltInPinsMatchTheRecordedDigests(t *testing.T) {
	files := ExtraInputs(t, "digests.tsv")
	if len(files) == 0 {
		t.Skip("needs digests.tsv in $" + InputsVariable)
	}
	recorded := Read(t, files[0])
	recordedNames := map[string]string{"containerd": "containerd-static", "flannel": "kube-flannel.yml", "calico": "calico.yaml"}
	for name, artifact := range profile.Artifacts() {
		if recordedName, ok := recordedNames[name]; ok {
			name = recordedName
		}
		for version, pins := range artifact.Pins {
			for arch, digest := range pins {
				assert.Contains(t, recorded, strings.Join([]string{name, version, arch, digest}, "\t"))
			}
		}
	}
}
