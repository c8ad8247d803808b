package live

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	certificates "k8s.io/api/certificates/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
)

const CertificateRequestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// ProvesPool reports whether a Node has the label that name.sh derives from the Node's name and a key of the pool that
// is not revoked. The label is public, but useless under another name: half of the digest is cut off, so it cannot be
// extended either.
func (c *Client) ProvesPool(node Node, pool string) bool {
	return slices.ContainsFunc(c.life.Keyring().PoolKeys(pool), func(key string) bool {
		return node.Registered() && node.object.Labels[kube.PoolProofLabel] == PoolProof(key, node.Name)
	})
}

func PoolProof(key, node string) string {
	digest := sha256.Sum256([]byte(key + node))
	return hex.EncodeToString(digest[:16])
}

// An enrolment is a pool's approved request for a kubelet certificate.
type enrolment struct{ pool, node string }

// enrolments lists the requests of pool configs that are not retired. Kubernetes deletes a request an hour after approving it.
func (c *Client) enrolments(ctx context.Context) (map[enrolment]bool, error) {
	life := c.life
	oldest, found := life.Generations(), map[enrolment]bool{}
	_, err := wire.List[certificates.CertificateSigningRequestList](ctx, c.conn, CertificateRequestsPath, meta.ListOptions{}, func(item runtime.Object) {
		request := item.(*certificates.CertificateSigningRequest)
		pool, fromPool := strings.CutPrefix(request.Spec.Username, kube.PoolUserPrefix)
		if !fromPool {
			return
		}
		for generation := oldest[pool]; generation <= life.Newest(pool); generation++ {
			if slices.Contains(request.Spec.Groups, kube.EnrolGroup(pool, generation)) {
				found[enrolment{pool, approvedName(request)}] = true
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("reading the certificate requests: %w", err)
	}
	return found, nil
}

// approvedName returns the node name in an approved request for a kubelet certificate, or "" for any other request.
func approvedName(request *certificates.CertificateSigningRequest) string {
	approved := slices.ContainsFunc(request.Status.Conditions, func(c certificates.CertificateSigningRequestCondition) bool {
		return c.Type == certificates.CertificateApproved
	})
	block, _ := pem.Decode(request.Spec.Request)
	if !approved || block == nil || request.Spec.SignerName != certificates.KubeAPIServerClientKubeletSignerName {
		return ""
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return ""
	}
	if name, ok := strings.CutPrefix(parsed.Subject.CommonName, "system:node:"); ok {
		return name
	}
	return ""
}
