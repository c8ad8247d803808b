package cli_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admission "k8s.io/api/admissionregistration/v1"
	certificates "k8s.io/api/certificates/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/dev/csrtest"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

const (
	twoPools     = "pools: [{name: general}, {name: vault, labels: {node-role.kubernetes.io/vault: ''}}]\n"
	vaultLabel   = "node-role.kubernetes.io/vault"
	proofLabel   = "bootsmith/pool-proof"
	policyPath   = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/bootsmith-reservations"
	requestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
)

func (s *site) poolConfig(pool string) []byte {
	return []byte(Read(s, outPath(s.file, "pools", pool+".ign")))
}

func (s *site) reservations() manifests.Reservations {
	stored, policy := s.fake.Object("ValidatingAdmissionPolicy", "", manifests.ReservationsPolicy), &admission.ValidatingAdmissionPolicy{}
	require.NotNil(s, stored)
	require.NoError(s, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, policy))
	return manifests.ReadReservations(policy)
}

func (s *site) reservedNames() []string { return s.reservations().Names }

func (s *site) countRequests(method, path string) int {
	return len(slices.DeleteFunc(s.fake.Requests(), func(r fakecluster.Request) bool { return r.Method != method || r.Path != path }))
}

func (s *site) setLabel(node, key, value string) {
	s.fake.UpdateNode(node, func(n *core.Node) { n.Labels[key] = value })
}

func TestNamesAreReservedFromPoolsUntilTheirNodesAreRemoved(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, Pair+twoPools)
		assert.Contains(t, s.ok("wait"), "so that no pool can use them: cp1, w1\n")
		assert.Equal(t, 1, s.countRequests(http.MethodPatch, policyPath))
		assert.NotContains(t, s.ok("wait"), "node names")

		outdate := setAside(t, s.file, "cluster.yaml", "state", "out")
		s.edit(Pair + "  - {name: w2}\n" + twoPools)
		s.ok("render")
		s.fails("wait --timeout 0s", "w2: it has not registered", "no pool can use them: w2\n")
		outdate()
		s.ok("wait")
		assert.Equal(t, []string{"cp1", "w1", "w2"}, s.reservedNames(), "an outdated copy releases no name")

		s.ok("remove w1")
		assert.Contains(t, s.reservedNames(), "w1", "cluster.yaml still lists it")
		s.edit(Header + "nodes:\n  - {name: cp1, address: 10.0.0.11, roles: [control-plane]}\n" + twoPools)
		assert.Contains(t, s.ok("wait"), "so that a pool can use them: w1\n")
		assert.Equal(t, []string{"cp1", "w2"}, s.reservedNames())
	})
}

func TestCommandsThatRevokeAlsoReserveNames(t *testing.T) {
	for _, command := range []string{"revoke general", "replace w1 --force", "remove w1"} {
		t.Run(command, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := bootSite(t, Pair+twoPools)
				s.ok("rotate general")
				s.ok(command)
				assert.Equal(t, []string{"cp1", "w1"}, s.reservedNames())
			})
		})
	}
}

func TestUnlistedPoolsAndNodesStillCountForReservedNames(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, Pair+"  - {name: w2}\n"+twoPools)
		s.edit(Pair)
		s.ok("wait")
		assert.Equal(t, []string{"cp1", "w1", "w2"}, s.reservedNames())
	})
}

func TestPoolLabelsNeedEvidence(t *testing.T) {
	withoutProof := func(s *site) {
		s.fake.BootPoolMachine(s.poolConfig("vault"), "m")
		s.fake.UpdateNode("m", func(n *core.Node) { delete(n.Labels, proofLabel) })
	}
	fromOtherPool := func(s *site) {
		s.fake.BootPoolMachine(s.poolConfig("general"), "m")
		s.setLabel("m", "bootsmith/pool", "vault")
	}
	withEditedRequest := func(edit func(*site, *certificates.CertificateSigningRequest)) func(*site) {
		return func(s *site) {
			withoutProof(s)
			s.fake.UpdateCertificateRequest("m", func(r *certificates.CertificateSigningRequest) { edit(s, r) })
		}
	}
	for _, test := range []struct {
		name     string
		boot     func(*site)
		labelled bool
	}{
		{"the proof alone", func(s *site) {
			s.fake.BootPoolMachine(s.poolConfig("vault"), "m")
			s.fake.ExpireCertificateRequests()
		}, true},
		{"the request alone", withoutProof, true},
		{"the request of an older config", func(s *site) {
			s.fake.BootPoolMachine(s.poolConfig("vault"), "m")
			s.ok("rotate vault")
		}, true},
		{"neither", func(s *site) {
			withoutProof(s)
			s.fake.ExpireCertificateRequests()
		}, false},
		{"a revoked config", func(s *site) {
			m := s.fake.BootPoolMachine(s.poolConfig("vault"), "m")
			s.fake.DeleteNode("m") // or `revoke` would keep it in the pool
			s.ok("rotate vault")
			s.ok("revoke vault")
			m.PowerOn()
		}, false},
		{"another pool's config", fromOtherPool, false},
		{"another machine's proof", func(s *site) {
			fromOtherPool(s)
			s.fake.BootPoolMachine(s.poolConfig("vault"), "genuine")
			s.setLabel("m", proofLabel, s.fake.Node("genuine").Labels[proofLabel])
		}, false},
		{"a proof from no key, for a pool that has none yet", func(s *site) {
			fromOtherPool(s)
			s.replaceText("name: vault", "name: new")
			s.setLabel("m", "bootsmith/pool", "new")
			s.setLabel("m", proofLabel, fmt.Sprintf("%.16x", sha256.Sum256([]byte("m"))))
		}, false},
		{"a pending request", withEditedRequest(func(_ *site, r *certificates.CertificateSigningRequest) { r.Status.Conditions = nil }), false},
		{"a request to another signer", withEditedRequest(func(_ *site, r *certificates.CertificateSigningRequest) {
			r.Spec.SignerName = certificates.KubeletServingSignerName
		}), false},
		{"a request for another name", withEditedRequest(func(s *site, r *certificates.CertificateSigningRequest) {
			r.Spec.Request = csrtest.Kubelet(s, "other")
		}), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := runningSite(t, Pair+twoPools)
				test.boot(s)
				said := s.ok("wait")
				_, labelled := s.fake.Node("m").Labels[vaultLabel]
				assert.Equal(t, test.labelled, labelled)
				assert.Equal(t, !test.labelled, strings.Contains(said, "only an admin may set: m.\n"), said)
			})
		})
	}
}

func TestWaitWarnsOnceOfANodeWithoutEvidence(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+twoPools)
		s.fake.BootPoolMachine(s.poolConfig("general"), "m")
		s.setLabel("m", "bootsmith/pool", "vault")
		s.fake.Machine("w1").SetNodeReady(false, "no CNI")
		said := s.fails("wait --timeout 1s", "kubectl label node")
		assert.Equal(t, 1, strings.Count(said, "claim to be in the pool vault"))
		assert.Equal(t, 1, s.countRequests(http.MethodGet, requestsPath))
	})
}

func TestWaitAcceptsThePoolProofThatTheScriptWrites(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+twoPools)
		config, err := unpack.Config(s.poolConfig("vault"))
		require.NoError(t, err)
		root := t.TempDir()
		rooted := strings.NewReplacer("/etc/", root+"/etc/", "/var/", root+"/var/")
		require.NoError(t, os.MkdirAll(root+"/var/lib/bootsmith", 0o700))
		for _, path := range []string{"/etc/bootsmith/lib.sh", "/etc/bootsmith/name.sh", "/etc/kubernetes/pki/enrol.key"} {
			require.NoError(t, os.MkdirAll(filepath.Dir(root+path), 0o700))
			require.NoError(t, os.WriteFile(root+path, []byte(rooted.Replace(config.Files[path])), 0o600))
		}
		said, err := exec.Command("sh", "-c", `uname() { echo Rack_4; }; NAME_URL= NAME_FIRST_LABEL=; . "$0"`, root+"/etc/bootsmith/name.sh").CombinedOutput()
		require.NoError(t, err, string(said))
		proof, found := strings.CutPrefix(Read(t, root+"/var/lib/bootsmith/kubelet-flags"), "--node-labels="+proofLabel+"=")
		require.True(t, found)

		s.fake.BootPoolMachine(s.poolConfig("vault"), "rack-4")
		s.fake.ExpireCertificateRequests()
		s.setLabel("rack-4", proofLabel, strings.TrimSpace(proof))
		assert.Contains(t, s.ok("wait"), "rack-4: labelled "+vaultLabel)
	})
}
