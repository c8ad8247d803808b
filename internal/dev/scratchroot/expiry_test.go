//go:build linux

package scratchroot

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/nodeconfig/assets"
)

const (
	kubeletPEM       = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	enrolCertificate = "/etc/kubernetes/pki/enrol.crt"
	enrolKubeconfig  = "/etc/bootsmith/enrol.conf"
	spareKubeconfig  = "/etc/kubernetes/bootstrap-kubelet.conf"
)

// writeCertificate goes by the host's clock, as the real openssl does.
func writeCertificate(r *root, path string, left time.Duration) {
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(r.t, err)
	template := &x509.Certificate{NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(left)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	require.NoError(r.t, err)
	r.write(path, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

func TestAWorkerSaysWhenItCannotGetACertificate(t *testing.T) {
	t.Parallel()
	const stuck = "the kubelet's certificate expired, and this config is expired or revoked; replace this machine"
	const named = stuck + " with bootsmith replace w1\n"
	expireEnrolment := func(r *root) { writeCertificate(r, enrolCertificate, -time.Hour) }
	revoke := func(r *root) { r.play("kubectl", succeed) }
	for _, test := range []struct {
		name, address string
		left          time.Duration
		harm          func(*root)
		want          string
	}{
		{"it can enrol again", "10.0.0.21", -time.Hour, func(*root) {}, ""},
		{"it has no need to enrol", "10.0.0.21", time.Hour, expireEnrolment, ""},
		{"its enrolment has expired", "10.0.0.21", -time.Hour, expireEnrolment, named},
		{"a rotation has deleted its enrolment", "10.0.0.21", -time.Hour, func(r *root) { r.remove(enrolCertificate) }, named},
		{"its config is revoked", "10.0.0.21", -time.Hour, revoke, named},
		{"its pool's config is revoked", "", -time.Hour, revoke, stuck + "\n"},
		{"it has yet to join", "10.0.0.21", time.Hour, func(r *root) { revoke(r); r.remove(kubeletPEM) }, ""},
		{"it has no openssl", "10.0.0.21", time.Hour, func(r *root) { revoke(r); r.remove("/usr/bin/openssl") }, ""},
		{"it is a control plane", "10.0.0.21", -time.Hour, func(r *root) { r.remove(enrolCertificate); r.remove(enrolKubeconfig) }, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRoot(t)
			r.install("openssl")
			r.play("systemctl", func(call) reply { return prints("running") })
			r.play("kubectl", func(c call) reply {
				assert.Equal(t, "revoked.w1.1", c.last())
				return fails("not found in the cluster")
			})
			r.write(enrolKubeconfig, "")
			writeCertificate(r, enrolCertificate, time.Hour)
			writeCertificate(r, kubeletPEM, test.left)
			test.harm(r)
			settings := "NODE_NAME=w1 REVOCATION=revoked.w1.1 ADDRESS=" + test.address + "\n"
			assert.Equal(t, test.want, r.run(settings+assets.Read("scripts/crashes.sh"), nil).stdout)
		})
	}
}

func TestOnlyAWorkerThatHasJoinedGivesItsKubeletTheEnrolment(t *testing.T) {
	t.Parallel()
	r := newRoot(t)
	r.play("ip", func(call) reply { return prints("eth0 10.0.0.21") })
	r.write("/var/lib/bootsmith/address", "10.0.0.21\n")
	r.write("/etc/bootsmith/hosts.sh", "")
	refresh := func() {
		result := r.run("ROLES=worker ADDRESS=10.0.0.21 IP_FAMILY=4\n"+assets.Read("scripts/refresh.sh"), nil)
		require.Zero(t, result.status, result.stderr)
	}

	r.write(enrolKubeconfig, "enrolment")
	refresh()
	assert.Equal(t, absent, r.read(spareKubeconfig), "kubeadm has yet to write that file")

	r.write("/var/lib/bootsmith/done", "")
	refresh()
	r.write(enrolKubeconfig, "with a new endpoint")
	assert.Equal(t, "with a new endpoint", r.read(spareKubeconfig))

	r.remove(enrolKubeconfig)
	r.write(spareKubeconfig, "a control plane's own")
	refresh()
	assert.Equal(t, "a control plane's own", r.read(spareKubeconfig))
}
