package change

import (
	"context"
	"encoding/json"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// RevokeKeyEpochs makes the configs of control planes and etcd members from before an epoch refuse to boot.
func (c *Cluster) RevokeKeyEpochs(ctx context.Context, before int) error {
	namespace := manifests.Namespace(kube.RevocationNamespace)
	err := c.conn.Apply(ctx, namespace.Collection, namespace.Object)
	for epoch := 0; epoch < before && err == nil; epoch++ {
		err = c.conn.Apply(ctx, live.RevocationsPath, &core.ConfigMap{TypeMeta: meta.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: meta.ObjectMeta{Name: kube.KeysRevocation(epoch)}})
	}
	return err
}

// WithdrawOldCAs has the API servers publish their client CAs afresh. By themselves, they only ever add to that list.
func (c *Cluster) WithdrawOldCAs(ctx context.Context) error {
	if err := c.conn.Delete(ctx, live.ClientCAsPath); err != nil {
		return err
	}
	_, err := c.live.AwaitPublishedCAs(ctx, "", "")
	return err
}

// WriteRecord stores what live.Client.ReadRecord reads.
func (c *Cluster) WriteRecord(ctx context.Context, name string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return c.conn.Apply(ctx, live.SystemConfigMapsPath, &core.ConfigMap{
		TypeMeta: meta.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: meta.ObjectMeta{Name: name}, Data: map[string]string{"record": string(data)},
	})
}
