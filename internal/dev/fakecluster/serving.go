package fakecluster

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodespec"
)

// A kubelet that has no IP address in its config must request a serving certificate. The fake keeps only that
// certificate, as a file. It has no admission policies, so every approval goes through unless a test refuses them all.

// RefuseApprovals makes the API servers deny every approval of a certificate request, with this message, unless it is "".
func (c *Cluster) RefuseApprovals(message string) { c.locked(func() { c.approvalRefusal = message }) }

func (m *Machine) hasText(file, text string) bool {
	return strings.Contains(m.files[file].Content, text)
}

func (m *Machine) signServingCertificate(signer *Machine) {
	certificate := certificateFrom(firstSubject(signer.config.pki["ca.crt"]))
	m.files[nodespec.ServingCertificate] = nodefiles.File{Path: nodespec.ServingCertificate, Mode: 0o600, Content: string(certificate)}
}

// verifyKubelet returns the API server's error if it does not accept the kubelet. It first stands in for approve.sh.
func (m *Machine) verifyKubelet(host *Machine) error {
	if host.config.raw == nil || net.ParseIP(host.config.address) != nil {
		return nil
	}
	requests := host.hasText(nodespec.KubeletDropIn, "serverTLSBootstrap: true")
	approver := slices.IndexFunc(m.cluster.apiServers, func(server *Machine) bool {
		return server.apiServerWorks() && server.hasText(nodespec.EtcDir+"approve.sh", "approve")
	})
	if requests && approver >= 0 && !host.hasText(nodespec.ServingCertificate, "CERTIFICATE") {
		host.signServingCertificate(m.cluster.apiServers[approver])
	}
	served := host.servingCertificate()
	switch {
	case served == nil && requests:
		return errors.New("error dialing backend: remote error: tls: internal error")
	case !m.hasText(kubeadmConfig, kubeadm.KubeletCAFlag):
	case served == nil || !hasSubject(m.config.pki["ca.crt"], served.RawIssuer):
		return errors.New(`error sending request: Post "https://10.0.0.9:10250/exec": tls: failed to verify certificate: x509: unknown authority`)
	}
	return nil
}

func (m *Machine) servingCertificate() *x509.Certificate {
	return kube.FirstCertificate(m.files[nodespec.ServingCertificate].Content)
}

// startCertifying stands in for certify.sh, up to the kubelet's request.
func (m *Machine) startCertifying(store *store, pod *corev1.Pod) {
	store.put(certificateRequests, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "csr-" + pod.Name},
		Spec:       certificatesv1.CertificateSigningRequestSpec{SignerName: certificatesv1.KubeletServingSignerName, Username: "system:node:" + m.Name()},
	})
}

// approve also signs the request, and ends the pod that waits for that.
func (m *Machine) approve(call apiCall) (int, any, error) {
	name := strings.TrimPrefix(call.name, "csr-")
	pod, _ := call.store.get(pods, metav1.NamespaceSystem, name).(*corev1.Pod)
	if pod != nil && m.cluster.machines[pod.Spec.NodeName] != nil {
		pod = pod.DeepCopy()
		if pod.Status.Phase = corev1.PodFailed; m.cluster.approvalRefusal == "" {
			pod.Status.Phase = corev1.PodSucceeded
			m.cluster.machines[pod.Spec.NodeName].signServingCertificate(m)
		}
		call.store.put(pods, pod)
	}
	if refusal := m.cluster.approvalRefusal; refusal != "" {
		return 0, nil, apierrors.NewForbidden(certificateRequests.groupResource(), call.name, fmt.Errorf("denied request: %s", refusal))
	}
	call.store.remove(certificateRequests, "", call.name)
	return http.StatusOK, struct{}{}, nil
}
