package contract

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/topology"
)

const (
	nodesPath  = "/api/v1/nodes"
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

	// requestTimeout outlasts etcd's own, so that a real member gets to give its reason.
	requestTimeout = 15 * time.Second
)

func configMapsPath(namespace string) string {
	return "/api/v1/namespaces/" + namespace + "/configmaps"
}

func podPath(namespace, name string) string {
	return "/api/v1/namespaces/" + namespace + "/pods/" + name
}

// restConfig uses one of the administrator's certificates, or none for "".
func (s *suite) restConfig(server Node, certificate string) *rest.Config {
	files := s.Admin.Files
	return &rest.Config{
		Host:  topology.URL(server.Address, kube.APIPort),
		Dial:  s.Dial,
		Proxy: http.ProxyURL(nil),
		QPS:   -1,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: "kubernetes",
			CAData:     []byte(files["ca.crt"]),
			CertData:   []byte(files[certificate+".crt"]),
			KeyData:    []byte(files[certificate+".key"]),
		},
	}
}

// An apiClient asks for protobuf first, as bootsmith does, and never retries.
type apiClient struct{ *rest.RESTClient }

func (s *suite) apiClient(t *testing.T, config *rest.Config) *apiClient {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)))
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.ContentType = runtime.ContentTypeJSON
	client, err := rest.UnversionedRESTClientFor(config)
	require.NoError(t, err)
	t.Cleanup(client.Client.CloseIdleConnections)
	return &apiClient{client}
}

func (c *apiClient) request(method, path string) *rest.Request {
	return c.Verb(method).AbsPath(path).MaxRetries(0).Timeout(requestTimeout)
}

func (c *apiClient) get(ctx context.Context, path string, into runtime.Object) error {
	return c.request(http.MethodGet, path).Do(ctx).Into(into)
}

// check gets a path only to see whether that succeeds.
func (c *apiClient) check(ctx context.Context, path string) error {
	return c.request(http.MethodGet, path).Do(ctx).Error()
}

func (c *apiClient) list(ctx context.Context, path string, options metav1.ListOptions, into runtime.Object) error {
	return withOptions(c.request(http.MethodGet, path), options).Do(ctx).Into(into)
}

func (c *apiClient) watch(ctx context.Context, t *testing.T, path string, options metav1.ListOptions) <-chan watch.Event {
	t.Helper()
	options.Watch = true
	watcher, err := withOptions(c.Get().AbsPath(path), options).Watch(ctx)
	require.NoError(t, err)
	t.Cleanup(watcher.Stop)
	return watcher.ResultChan()
}

func withOptions(request *rest.Request, options metav1.ListOptions) *rest.Request {
	return request.SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (c *apiClient) send(ctx context.Context, request *rest.Request, contentType string, body any) rest.Result {
	data, _ := json.Marshal(body) // the suite sends only API types and literals
	return request.SetHeader("Content-Type", contentType).Body(data).Do(ctx)
}

func (c *apiClient) apply(ctx context.Context, collection string, object metav1.Object) rest.Result {
	request := c.request(http.MethodPatch, collection+"/"+object.GetName()).Param("fieldManager", "contract").Param("force", "true")
	return c.send(ctx, request, string(types.ApplyYAMLPatchType), object)
}

func (c *apiClient) merge(ctx context.Context, path, patch string) rest.Result {
	return c.send(ctx, c.request(http.MethodPatch, path), string(types.MergePatchType), json.RawMessage(patch))
}

func (c *apiClient) delete(ctx context.Context, path string, options metav1.DeleteOptions) error {
	return c.send(ctx, c.request(http.MethodDelete, path), runtime.ContentTypeJSON, options).Error()
}

// next returns a watch's next event, and fails the test if the watch ends first.
func next(t *testing.T, events <-chan watch.Event) watch.Event {
	t.Helper()
	event, open := <-events
	require.True(t, open, "the watch ended")
	return event
}

func requireStatus(t require.TestingT, err error, code int32, reason metav1.StatusReason) metav1.Status {
	var failure *apierrors.StatusError
	require.ErrorAs(t, err, &failure)
	status := failure.Status()
	require.Equal(t, code, status.Code, status.Message)
	require.Equal(t, reason, status.Reason, status.Message)
	return status
}

// An etcdClient speaks to one member's JSON gateway.
type etcdClient struct {
	url       string
	transport *http.Transport
}

func (s *suite) etcdClient(t *testing.T, member Node) *etcdClient {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.Admin.Files["etcd/ca.crt"]))
	config := &tls.Config{Certificates: s.keyPair(t, "etcd/admin"), RootCAs: roots, ServerName: "localhost"}
	return &etcdClient{topology.URL(member.Address, 2379), &http.Transport{TLSClientConfig: config, DialContext: s.Dial, DisableKeepAlives: true}}
}

func (s *suite) keyPair(t *testing.T, name string) []tls.Certificate {
	pair, err := tls.X509KeyPair([]byte(s.Admin.Files[name+".crt"]), []byte(s.Admin.Files[name+".key"]))
	require.NoError(t, err)
	return []tls.Certificate{pair}
}

// An etcdError is a refusal by the gateway.
type etcdError struct {
	HTTPStatus int
	Code       int
	Message    string
}

func (e etcdError) Error() string { return e.Message }

func (c *etcdClient) post(ctx context.Context, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/v3/"+path, bytes.NewBufferString(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: c.transport, Timeout: requestTimeout}).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusOK {
		return answer, err
	}
	refusal := etcdError{HTTPStatus: response.StatusCode}
	if err := json.Unmarshal(answer, &refusal); err != nil {
		return nil, err
	}
	return nil, refusal
}

// An etcdAnswer has the fields of all the calls here. Its IDs are strings, so a number fails to decode.
type etcdAnswer struct {
	Header struct {
		ClusterID string `json:"cluster_id"`
		MemberID  string `json:"member_id"`
	}
	Version     string
	Leader      string
	DBSize      int64 `json:"dbSize,string"`
	DBSizeInUse int64 `json:"dbSizeInUse,string"`
	Errors      []string
	Members     []etcdMember
}

type etcdMember struct {
	ID         string
	Name       string
	PeerURLs   []string
	ClientURLs []string
	IsLearner  bool
}

func (c *etcdClient) call(ctx context.Context, path, body string) (answer etcdAnswer, err error) {
	text, err := c.post(ctx, path, body)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

func (c *etcdClient) status(ctx context.Context) (etcdAnswer, error) {
	return c.call(ctx, "maintenance/status", "{}")
}

func (c *etcdClient) members(ctx context.Context) ([]etcdMember, error) {
	answer, err := c.call(ctx, "cluster/member/list", `{"linearizable": true}`)
	return answer.Members, err
}

func (c *etcdClient) remove(ctx context.Context, id string) ([]etcdMember, error) {
	answer, err := c.call(ctx, "cluster/member/remove", `{"ID": "`+id+`"}`)
	return answer.Members, err
}

func (c *etcdClient) transferLeadership(ctx context.Context, id string) error {
	_, err := c.call(ctx, "maintenance/transfer-leadership", `{"targetID": "`+id+`"}`)
	return err
}
