package fakecluster

import (
	"crypto/sha256"
	"fmt"

	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/csrtest"
)

// BootPoolMachine boots one machine from a pool's config, and leaves its approved certificate request in the
// newest etcd cluster. The machine has no address that Dial knows. No admission policy applies to it.
func (c *Cluster) BootPoolMachine(config []byte, name string) *Machine {
	c.t.Helper()
	parsed, image, err := parseConfig(config)
	require.NoError(c.t, err)
	enrol, err := parsed.keyPair("enrol")
	require.NoError(c.t, err)
	request := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "csr-" + name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: csrtest.Kubelet(c.t, name), SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Username: enrol.Leaf.Subject.CommonName, Groups: enrol.Leaf.Subject.Organization,
		},
		Status: certificatesv1.CertificateSigningRequestStatus{
			Conditions: []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}},
		},
	}
	c.locked(func() { c.newest().store.put(certificateRequests, request) })

	parsed.labels[kube.PoolLabel] = parsed.name
	parsed.labels[kube.PoolProofLabel] = fmt.Sprintf("%.16x", sha256.Sum256([]byte(parsed.pki["enrol.key"]+name)))
	parsed.name = name
	defer c.runControllers()
	return c.boot(parsed, image)
}

// UpdateCertificateRequest edits the request of a pool's machine. The function must not call the Cluster.
func (c *Cluster) UpdateCertificateRequest(machine string, edit func(*certificatesv1.CertificateSigningRequest)) {
	c.locked(func() {
		store := c.newest().store
		request, ok := store.get(certificateRequests, "", "csr-"+machine).(*certificatesv1.CertificateSigningRequest)
		if !ok {
			c.t.Errorf("fakecluster: %s has no certificate request", machine)
			return
		}
		request = request.DeepCopy()
		edit(request)
		store.put(certificateRequests, request)
	})
}

// ExpireCertificateRequests deletes every request, as the controller manager does an hour after approving one.
func (c *Cluster) ExpireCertificateRequests() {
	c.locked(func() {
		store := c.newest().store
		for _, request := range store.all(certificateRequests) {
			store.remove(certificateRequests, "", request.GetName())
		}
	})
}
