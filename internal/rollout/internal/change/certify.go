package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	certificates "k8s.io/api/certificates/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// CertifyKubelet restarts a kubelet so that it requests a serving certificate, and approves that request, as the control
// planes may not do so yet. Without a certificate in a minute, the node goes back by itself.
func (c *Cluster) CertifyKubelet(ctx context.Context, host Host, node string) error {
	ctx, cancel := context.WithTimeout(ctx, 4*time.Minute)
	defer cancel()
	if err := host.Launch(ctx, "certify", kube.RequestServingCertificate); err != nil {
		return err
	}
	var refusal error
	return c.conn.Await(ctx, "the serving certificate of "+node, 500*time.Millisecond, func() error {
		switch phase, err := host.Phase(ctx); {
		case err != nil || phase == core.PodSucceeded:
			return err
		case phase == core.PodFailed:
			refusal = cmp.Or(refusal, errors.New("no request of its was signed"))
			return wire.FinalError{Cause: fmt.Errorf("its kubelet got no serving certificate: %w", refusal)}
		}
		refusal = c.approveServingRequests(ctx, node)
		return errors.New("its kubelet has none yet")
	})
}

// approveServingRequests does for one node what approve.sh does. The admission policies decide.
func (c *Cluster) approveServingRequests(ctx context.Context, name string) error {
	var pending []*certificates.CertificateSigningRequest
	options := meta.ListOptions{FieldSelector: "spec.signerName=" + certificates.KubeletServingSignerName}
	_, err := wire.List[certificates.CertificateSigningRequestList](ctx, c.conn, live.CertificateRequestsPath, options, func(item runtime.Object) {
		request := item.(*certificates.CertificateSigningRequest)
		if request.Spec.Username == "system:node:"+name && len(request.Status.Conditions) == 0 {
			pending = append(pending, request.DeepCopy())
		}
	})
	if err != nil || len(pending) == 0 {
		return err
	}
	addresses, err := c.claimedAddresses(ctx, name)
	if err != nil {
		return err
	}
	for _, request := range pending {
		request.Status.Conditions = []certificates.CertificateSigningRequestCondition{{
			Type: certificates.CertificateApproved, Status: core.ConditionTrue,
			Reason: manifests.ApprovalReason, Message: strings.Join(addresses, " "),
		}}
		approval := c.conn.JSON(http.MethodPut, live.CertificateRequestsPath+"/"+request.Name+"/approval")
		err = errors.Join(err, wire.Send(ctx, approval, runtime.ContentTypeJSON, request))
	}
	return err
}

// claimedAddresses returns a Node's addresses, as manifests.ApprovalReason describes them.
func (c *Cluster) claimedAddresses(ctx context.Context, name string) (addresses []string, err error) {
	owners := map[string]string{}
	_, err = wire.List[core.NodeList](ctx, c.conn, wire.NodesPath, meta.ListOptions{}, func(item runtime.Object) {
		node := item.(*core.Node)
		isReady := slices.ContainsFunc(node.Status.Conditions, func(c core.NodeCondition) bool {
			return c.Type == core.NodeReady && c.Status == core.ConditionTrue
		})
		for _, address := range node.Status.Addresses {
			if host := strings.ToLower(address.Address); node.Name == name {
				// With a space in it, one address would read as two.
				addresses = append(addresses, strings.ReplaceAll(host, " ", "+"))
			} else if isReady {
				owners[host], owners[node.Name] = "="+node.Name, "="+node.Name
			}
		}
	})
	for i, address := range addresses {
		addresses[i] += owners[address]
	}
	return addresses, err
}
