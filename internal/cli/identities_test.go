package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/pki"
)

const withDHCPWorker = Pair + "  - {name: w2}\npools: [{name: general}]\n"

// siteWithoutApprover is a cluster as the last release booted it: its API server verifies no kubelet.
func siteWithoutApprover(t *testing.T) *site {
	s := &site{t, renderedCluster(t, withDHCPWorker), fakecluster.New(t)}
	c, err := cluster.Load(s.file)
	require.NoError(t, err)
	state, err := pki.Open(beside(s.file, "state"), c)
	require.NoError(t, err)
	lifecycle.Of(state).Approver = false
	require.NoError(t, state.Save(beside(s.file, "state")))
	s.ok("render")
	s.fake.BootAll(outPath(s.file))
	s.ok("wait")
	s.fake.BootPoolMachine(s.poolConfig("general"), "m")
	return s
}

func TestApplyCertifiesKubeletsBeforeAnyAPIServerVerifiesThem(t *testing.T) {
	for _, command := range []string{"apply --yes", "apply --yes cp1"} {
		t.Run(command, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := siteWithoutApprover(t)
				shown := s.ok("apply --dry-run")
				assert.Contains(t, shown, "First, the kubelets of w2, m restart")
				assert.Contains(t, shown, "Could break workloads:\n  The API server verifies kubelets.")
				assert.Empty(t, s.fake.Machine("m").File(nodespec.ServingCertificate))

				assert.Regexp(t, `(?s)w2: its kubelet has a serving.*m: its kubelet has a serving.*cp1: up to date, after`, s.ok(command))
				assert.NotContains(t, s.ok("apply --yes"), "serving certificate")
				assert.Contains(t, s.ok("apply"), "Nothing to do.")
			})
		})
	}
}

func TestARefusedServingCertificateStopsApplyBeforeTheControlPlanes(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := siteWithoutApprover(t)
		s.fake.RefuseApprovals("10.0.0.9 belongs to the Node other")
		s.fails("apply --yes", "w2", "got no serving certificate", "10.0.0.9 belongs to the Node other")
		assert.NotContains(t, s.fake.Machine("cp1").File(nodespec.KubeadmConfig), "kubelet-certificate-authority")
		s.fake.RefuseApprovals("")
		s.ok("apply --yes")
	})
}

func TestApplyMendsAKubeletThatWasOffWhenVerificationBegan(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := siteWithoutApprover(t)
		s.kill("w2")
		s.fails("apply --yes", "w2 was not changed")
		s.fake.Machine("w2").PowerOn()
		s.fails("apply --yes", "w2: its kubelet has a serving certificate", "w2 was not changed")
		s.ok("apply --yes")
	})
}

func TestRotationReplacesRequestedServingCertificates(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withDHCPWorker)
		s.ok("certs rotate ca --yes")
		served := kube.FirstCertificate(s.fake.Machine("w2").File(nodespec.ServingCertificate))
		assert.Equal(t, kube.FirstCertificate(s.fake.Machine("cp1").Keys("ca.crt")).RawSubject, served.RawIssuer)
		assert.Empty(t, s.fake.Outages())
	})
}

func TestAMachineThatWasRemovedWhileOffStaysOutUntilItsNameIsProvisioned(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.kill("w1")
		s.ok("remove w1")
		s.fake.Machine("w1").PowerOn()
		assert.Nil(t, s.fake.Node("w1"))

		s.ok("render")
		s.fails("wait --timeout 1s", "w1: ")
		assert.NotNil(t, s.fake.Object("RoleBinding", kube.RemovalNamespace, "w1"), "a new config alone does not let the old machine in")
		s.provision("w1")
		s.ok("wait")
		assert.Nil(t, s.fake.Object("RoleBinding", kube.RemovalNamespace, "w1"))
	})
}

func TestApplyReservesANewNodeBeforeItBoots(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.edit(Pair + "  - {name: w2, address: 10.0.0.22}\n")
		s.fails("apply --yes", "w2 must be provisioned")
		assert.Equal(t, []string{"cp1", "w1", "w2"}, s.reservedNames())
		assert.Contains(t, s.reservations().Addresses, "10.0.0.22 w2")
	})
}

func TestTheLastReleasesPoliciesAreReplacedAndNothingTheyRefusedIsLetIn(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, Pair+twoPools)
		kinds := []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
		names := []string{"bootsmith-revoked-configs", "bootsmith-reserved-names"}
		for _, kind := range kinds {
			for _, name := range names {
				s.fake.ApplyAs("bootsmith", "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: "+kind+", metadata: {name: "+name+"}}")
			}
		}
		s.fake.SetConfigMap("bootsmith", "reserved-names", map[string]string{"names": "cp1\nunknown-here"})
		s.fake.SetConfigMap("bootsmith", "revoked.unknown-here.1", nil)
		s.fake.SetConfigMap("bootsmith", "enrolment-paused.1", map[string]string{"paused": ""})

		assert.Contains(t, s.ok("wait"), "the cluster has revoked configs of unknown-here")
		assert.Equal(t, []string{"cp1", "unknown-here", "w1"}, s.reservedNames())
		assert.NotNil(t, s.fake.Object("RoleBinding", "bootsmith", "revoked.unknown-here.1"))
		assert.NotNil(t, s.fake.Object(kinds[1], "", names[0]), "it enforces the pause, which a stale state may not lift")

		s.ok("wait --catch-up")
		assert.Equal(t, "true", s.fake.ConfigMap("bootsmith", "enrolment-paused.1").Data["resumed"])
		assert.Nil(t, s.fake.ConfigMap("bootsmith", "reserved-names"))
		for _, kind := range kinds {
			for _, name := range names {
				assert.Nil(t, s.fake.Object(kind, "", name), "%s %s", kind, name)
			}
		}
	})
}

func TestThePlanCautionsOfHardening(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.edit(Pair + "hardening: cis\n")
		assert.Contains(t, s.ok("apply --yes"), "Pod Security refuses new pods")
		s.edit(Pair + "hardening: cis\nexposeMetrics: true\n")
		assert.NotContains(t, s.ok("apply --dry-run"), "Could break")
	})
}
