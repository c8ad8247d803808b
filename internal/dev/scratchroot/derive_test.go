//go:build linux

package scratchroot

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/live/wire"
)

const derivedManifest = "a manifest from kubeadm"

// A deriver is a node on which derive.sh runs.
type deriver struct {
	*root
	// mounts has the directory that hides each of the node's own.
	mounts map[string]string
	phases []call
}

func newDeriver(t *testing.T) *deriver {
	d := &deriver{root: newRoot(t), mounts: map[string]string{}}
	d.play("systemctl", succeed)
	d.play("kubeadm", d.kubeadm)
	d.play("mount", func(c call) reply {
		d.mounts[c.last()] = c.dir + "/" + strings.Replace(c.args[1], "root", "root"+d.dir, 1)
		return reply{}
	})
	return d
}

func (d *deriver) kubeadm(c call) reply {
	switch {
	case c.is("kubeadm init phase"):
		d.phases = append(d.phases, c)
		require.Contains(d.t, d.mounts, "/etc/kubernetes/manifests", "or kubeadm would change the node")
		d.write(d.mounts["/etc/kubernetes/manifests"]+"/kube-apiserver.yaml", derivedManifest)
		return reply{}
	case c.is("kubeadm version"):
		return prints("v1.36.4")
	case c.is("kubeadm config images list"):
		return prints("registry.k8s.io/etcd:3.6.5-0")
	}
	return d.unexpected(c)
}

func (d *deriver) derive() result {
	input := wire.Archive([]nodefiles.File{{Path: "kubeadm.yaml", Mode: 0o600}})
	ended := d.run(wire.Script("derive"), input, "kubeadm", "control-plane all")
	left, err := filepath.Glob(d.path("/var/lib/bootsmith/*/*"))
	require.NoError(d.t, err)
	assert.Empty(d.t, left)
	return ended
}

func TestDeriveWorksUnderVarLibBootsmith(t *testing.T) {
	t.Parallel()
	d := newDeriver(t)
	d.remove("/tmp")
	ended := d.derive()

	require.Zero(t, ended.status, ended.stderr)
	assert.Contains(t, ended.stdout, derivedManifest)
	require.Len(t, d.phases, 1)
	phase := d.phases[0]
	assert.Equal(t, "kubeadm init phase control-plane all --config kubeadm.yaml", phase.String())
	assert.Regexp(t, `^/var/lib/bootsmith/scratch/\w+$`, phase.dir)
	assert.True(t, strings.HasPrefix(phase.searchPath, phase.dir+"/bin:"), "kubeadm must find the fake systemctl first")
}

// kubeadm would find the real systemctl instead, and restart the kubelet.
func TestDeriveStopsIfItsFakeSystemctlCannotRun(t *testing.T) {
	t.Parallel()
	d := newDeriver(t)
	// Running a file without its execute bit fails with the same error as on a noexec mount, for root too.
	d.play("chmod", succeed)
	ended := d.derive()

	assert.Equal(t, 1, ended.status)
	assert.Equal(t, "programs cannot run from /var/lib/bootsmith; is it mounted noexec?\n", ended.stderr)
	assert.Empty(t, d.ran("kubeadm"))
}
