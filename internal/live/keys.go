package live

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live/wire"
)

// AppliedRecord is, like kube.KeysRecord, a record that bootsmith keeps in a ConfigMap of kube-system.
const AppliedRecord = "bootsmith-applied"

const (
	// SystemConfigMapsPath is the collection of kube-system's ConfigMaps.
	SystemConfigMapsPath = "/api/v1/namespaces/kube-system/configmaps"
	// ClientCAsPath is where API servers publish their client CAs, for aggregated API servers.
	ClientCAsPath = SystemConfigMapsPath + "/extension-apiserver-authentication"

	secretsPerPage = 100 // each may hold a megabyte
)

// ReadKeyHistory returns the cluster's copy of the history of its keys, which is empty if they were never rotated.
func (c *Client) ReadKeyHistory(ctx context.Context) (history lifecycle.KeyHistory, err error) {
	err = c.ReadRecord(ctx, kube.KeysRecord, &history)
	return history, err
}

// AwaitPublishedCAs waits until pods and aggregated API servers are given these CA certificates, either of which may be "".
// It returns the API server's time then.
func (c *Client) AwaitPublishedCAs(ctx context.Context, clusterCA, frontProxyCA string) (time.Time, error) {
	lacks := func(configMap *core.ConfigMap, key, ca string) error {
		if strings.Contains(configMap.Data[key], strings.TrimSpace(ca)) {
			return nil
		}
		return fmt.Errorf("the ConfigMap %s/%s lacks the new CA", configMap.Namespace, configMap.Name)
	}
	err := parallel.Retry(ctx, time.Second, func() error {
		var clientCAs core.ConfigMap
		if err := c.conn.Get(ctx, ClientCAsPath, &clientCAs); err != nil {
			return errors.Join(err, c.conn.Connect(ctx))
		}
		var missing error
		_, err := wire.List[core.ConfigMapList](ctx, c.conn, "/api/v1/configmaps", meta.ListOptions{FieldSelector: "metadata.name=kube-root-ca.crt"}, func(item runtime.Object) {
			if missing == nil {
				missing = lacks(item.(*core.ConfigMap), "ca.crt", clusterCA)
			}
		})
		return errors.Join(err, missing, lacks(&clientCAs, "client-ca-file", clusterCA), lacks(&clientCAs, "requestheader-client-ca-file", frontProxyCA))
	})
	// The Date header has whole seconds.
	return c.conn.Now().Add(time.Second).UTC().Truncate(time.Second), err
}

// HasEtcdCAs reports whether a member accepts exactly the CAs of a PEM bundle, and has its certificate from the first.
func (c *Client) HasEtcdCAs(ctx context.Context, address, bundle string) (bool, error) {
	wanted, err := cert.ParseCertsPEM([]byte(bundle))
	if err != nil {
		return false, err
	}
	served, accepted, err := c.conn.EtcdHandshake(ctx, address)
	if err != nil {
		return false, err
	}
	refused := func(ca *x509.Certificate) bool {
		return !slices.ContainsFunc(accepted, func(subject []byte) bool { return bytes.Equal(subject, ca.RawSubject) })
	}
	return bytes.Equal(served.RawIssuer, wanted[0].RawSubject) && len(accepted) == len(wanted) && !slices.ContainsFunc(wanted, refused), nil
}

// EtcdCertificate returns the certificate that a member serves.
func (c *Client) EtcdCertificate(ctx context.Context, address string) (*x509.Certificate, error) {
	served, _, err := c.conn.EtcdHandshake(ctx, address)
	return served, err
}

// ReadRecord decodes one of the records, if the cluster has it.
func (c *Client) ReadRecord(ctx context.Context, name string, into any) error {
	var stored core.ConfigMap
	if err := c.conn.Get(ctx, SystemConfigMapsPath+"/"+name, &stored); err != nil {
		return wire.IgnoreNotFound(err)
	}
	if err := json.Unmarshal([]byte(stored.Data["record"]), into); err != nil {
		return fmt.Errorf("the ConfigMap kube-system/%s is damaged: %w\n  Delete it", name, err)
	}
	return nil
}

// SecretsNotUnder reads etcd itself, and lists as NAMESPACE/NAME the Secrets that are not encrypted with the named key.
func (c *Client) SecretsNotUnder(ctx context.Context, keyName string) (others []string, err error) {
	members := c.SurveyEtcd(ctx).Members
	i := slices.IndexFunc(members, func(m Member) bool { return m.Healthy })
	if i < 0 {
		return nil, errors.New("no etcd member is healthy and has a quorum")
	}
	request := struct {
		Key   []byte `json:"key"`
		End   []byte `json:"range_end"`
		Limit int    `json:"limit"`
	}{[]byte(kube.SecretsPrefix), []byte(strings.TrimSuffix(kube.SecretsPrefix, "/") + "0"), secretsPerPage} // 0 follows /
	for {
		var page struct {
			KVs  []struct{ Key, Value []byte }
			More bool
		}
		if err := c.conn.AskEtcdWithin(ctx, wire.RequestTimeout, members[i].ClientURL, "kv/range", request, &page); err != nil {
			return nil, fmt.Errorf("reading the Secrets in etcd: %w", err)
		}
		for _, pair := range page.KVs {
			if request.Key = slices.Concat(pair.Key, []byte{0}); kube.SecretsKeyOf(pair.Value) != keyName {
				others = append(others, strings.TrimPrefix(string(pair.Key), kube.SecretsPrefix))
			}
		}
		if !page.More {
			return others, nil
		}
	}
}

// LegacyTokens lists, as NAMESPACE/NAME, the token Secrets whose token this service account key has signed.
func (c *Client) LegacyTokens(ctx context.Context, keyID string) (keys []string, err error) {
	_, err = wire.List[core.SecretList](ctx, c.conn, "/api/v1/secrets", meta.ListOptions{FieldSelector: "type=" + string(core.SecretTypeServiceAccountToken)}, func(item runtime.Object) {
		if secret := item.(*core.Secret); kube.TokenKeyID(string(secret.Data[core.ServiceAccountTokenKey])) == keyID {
			keys = append(keys, secret.Namespace+"/"+secret.Name)
		}
	})
	return keys, err
}
