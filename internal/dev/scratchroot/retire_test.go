//go:build linux

package scratchroot

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/assets"
)

const pointedConfig = "/etc/cloud/cloud.cfg.d/zz-bootsmith.cfg"

// filesWith lists the node's files that have some text.
func (r *root) filesWith(text string) (paths []string) {
	require.NoError(r.t, filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(r.read(r.withoutRoot(path)), text) {
			paths = append(paths, r.withoutRoot(path))
		}
		return err
	}))
	return paths
}

func TestRetiredMachineKeepsItsDataAndNoSecret(t *testing.T) {
	t.Parallel()
	r := newRoot(t)
	const volumes = "/var/lib/kubelet/pods/1/volumes/kubernetes.io~"
	r.install("shred")
	for _, name := range []string{"systemctl", "umount", "fstrim"} {
		r.play(name, succeed)
	}
	r.play("containerd", func(call) reply { return prints("root = '" + r.path("/var/store") + "'") })
	r.play("findmnt", func(call) reply { return prints(r.path("/var/lib/etcd"), r.path(volumes+"secret/pin")) })
	for _, path := range []string{
		"/etc/site/licence", "/etc/containerd/config.toml", "/etc/bootsmith/proxy.env", "/etc/kubernetes/pki/encryption.yaml",
		"/etc/bootsmith/recovery.key", "/var/lib/bootsmith/recovery-keys/1",
		"/var/lib/kubelet/pki/client.pem", "/etc/cni/net.d/calico-kubeconfig",
		"/var/lib/bootsmith/originals/etc/a", "/var/lib/bootsmith/apply/old/etc/a", "/var/lib/bootsmith/scratch/1/a",
		volumes + "secret/pin/pin", volumes + "projected/api/token", volumes + "empty-dir/copy/pin",
		"/var/store/io.containerd.metadata.v1.bolt/meta.db", "/var/store/io.containerd.snapshotter.v1.overlayfs/1/pin",
		"/run/containerd/task/config.json", "/run/ignition.json", "/oem/config.ign", "/var/lib/waagent/ovf-env.xml",
		"/var/lib/cloud/instances/i-1/obj.pkl", "/var/lib/cloud/instances/i-0/boothooks/part-001",
		"/var/lib/cloud/seed/nocloud/user-data", "/run/cloud-init/combined-cloud-config.json", pointedConfig,
	} {
		r.write(path, secret)
	}
	kept := []string{
		"/etc/ssh/sshd_config", "/var/lib/cloud/instances/i-1/sem/config_write_files", "/var/lib/etcd/member/snap/db",
		volumes + "csi/data/mount/table", volumes + "local-volume/data/table", "/var/store/other",
	}
	for _, path := range kept {
		r.write(path, "kept")
	}
	require.NoError(t, os.Chmod(r.path("/etc/site/licence"), 0o640))
	r.write("/etc/bootsmith/inventory", r.path("/etc/site/licence")+"\n"+r.path("/etc/ssh/sshd_config")+"\n")

	require.Zero(t, r.run(wire.Script("retire"), nil).status)
	assert.Empty(t, r.filesWith(secret))
	assert.ElementsMatch(t, kept, r.filesWith("kept"))
	assert.Equal(t, []string{"umount -lc " + volumes + "secret/pin"}, r.ran("umount"))
	r.assertRanInOrder("disable --now kubelet", "stop *kubepods.slice", "disable --now containerd", "umount")
	assert.Empty(t, r.read("/etc/cloud/cloud-init.disabled"))

	r.play("curl", r.unexpected)
	assert.Zero(t, r.run(assets.Read("scripts/pointer.sh"), nil).status, "the hook finds that it has nothing to fetch")
}

func TestMemberThatEtcdHasNotRemovedErasesNothing(t *testing.T) {
	t.Parallel()
	r := newRoot(t)
	r.play("systemctl", r.unexpected)
	r.write(manifest("etcd"), secret)
	script := strings.Replace(wire.Script("retire"), "-lt 600", "-lt 3", 1)
	assert.Equal(t, 1, r.run(script, nil).status)
	assert.Equal(t, secret, r.read(manifest("etcd")))
}

func TestScrubLeavesNoKeyInAPointersConfig(t *testing.T) {
	t.Parallel()
	r := newRoot(t)
	const pem, secretsKey = "MHcCAQEEIBase64+Of/AKey=", "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0MTI="
	config := `#cloud-config
ssh_authorized_keys: [ssh-ed25519 AAAA]
write_files:
- content: |
    STATUS_KEY="` + testKey + `"
    SNAPSHOT_KEY="` + testKey + `"
- content: |
    secret: ` + secretsKey + `
- content: |
    -----BEGIN EC PRIVATE KEY-----
    ` + pem + `
    -----END EC PRIVATE KEY-----
`
	r.write(pointedConfig, config)
	require.Zero(t, r.run(wire.Script("keys"), nil, "scrub").status)

	want := config
	for _, key := range []string{testKey, strings.TrimSuffix(secretsKey, "="), pem} {
		want = strings.ReplaceAll(want, key, strings.Repeat("x", len(key)))
	}
	assert.Equal(t, want, r.read(pointedConfig)+"\n")
	assert.NoError(t, yaml.Unmarshal([]byte(r.read(pointedConfig)), new(json.RawMessage)))
}
