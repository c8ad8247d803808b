package wire

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	certificates "k8s.io/api/certificates/v1"
	coordination "k8s.io/api/coordination/v1"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"example.com/bootsmith/pki"
)

const (
	NodesPath      = "/api/v1/nodes"
	SystemPodsPath = "/api/v1/namespaces/kube-system/pods"
)

// client-go has one global logger, which would repeat every error that it also returns.
func init() { klog.SetLogger(logr.Discard()) }

// apiCodecs can decode only the API groups that bootsmith reads.
var apiCodecs = sync.OnceValues(func() (runtime.NegotiatedSerializer, error) {
	scheme := runtime.NewScheme()
	err := errors.Join(core.AddToScheme(scheme), coordination.AddToScheme(scheme), certificates.AddToScheme(scheme))
	return serializer.NewCodecFactory(scheme).WithoutConversion(), err
})

// initAPI creates a REST client for each server.
func (c *Conn) initAPI(admin pki.Credentials, servers []string) error {
	codecs, err := apiCodecs()
	if err != nil {
		return err
	}
	c.restConfig = &rest.Config{
		TLSClientConfig: rest.TLSClientConfig{
			CAData: []byte(admin.Files["ca.crt"]), CertData: []byte(admin.Files["admin.crt"]), KeyData: []byte(admin.Files["admin.key"]),
			// Every API server has this name in its certificate, whatever address leads to it.
			ServerName: "kubernetes",
			// HTTP/2 would keep sending probes down the connection to a server that has died.
			NextProtos: []string{"http/1.1"},
		},
		ContentConfig: rest.ContentConfig{
			GroupVersion: &core.SchemeGroupVersion, NegotiatedSerializer: codecs,
			AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON, ContentType: runtime.ContentTypeJSON,
		},
		UserAgent: "bootsmith", WarningHandler: rest.NoWarnings{},
		Dial: c.options.Dial, WrapTransport: c.options.WrapTransport,
		QPS: -1, // the API server's own flow control decides
	}
	config := rest.CopyConfig(c.restConfig)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return apiTransport{next, c} })
	if c.api, err = rest.HTTPClientFor(config); err != nil {
		return err
	}
	c.apiServers = map[string]*rest.RESTClient{}
	for _, server := range servers {
		config.Host = server
		if c.apiServers[server], err = rest.RESTClientForConfigAndClient(config, c.api); err != nil {
			return err
		}
	}
	return nil
}

// An apiTransport calls BeforeChange, reads the API server's clock, and has client-go retry every 429.
type apiTransport struct {
	next http.RoundTripper
	conn *Conn
}

func (o apiTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, LeasesPath) {
		if err := o.conn.beforeChange(request.Context()); err != nil {
			return nil, err
		}
	}
	response, err := o.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if serverTime, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		o.conn.clockOffset.Store(int64(time.Until(serverTime)))
	}
	// A proxy's rate limiter may leave this out, and client-go would then give up at once.
	if response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "" {
		response.Header.Set("Retry-After", "1")
	}
	return response, nil
}

// HTTPStatus returns the HTTP status of an API server error, or 0 for any other error.
func HTTPStatus(err error) int {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(refusal.Status().Code)
	}
	return 0
}

func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Delete deletes an object, if there is one.
func (c *Conn) Delete(ctx context.Context, path string) error {
	return IgnoreNotFound(c.Request(http.MethodDelete, path).Do(ctx).Error())
}

// Server returns the URL of the API server that Connect last found, or "".
func (c *Conn) Server() string {
	server, _ := c.found.Load().(string)
	return server
}

func (c *Conn) rest() *rest.RESTClient { return c.apiServers[c.Server()] }

// Request starts a request to the API server that Connect found.
func (c *Conn) Request(method, path string) *rest.Request {
	return c.rest().Verb(method).AbsPath(path).Timeout(RequestTimeout)
}

func (c *Conn) Get(ctx context.Context, path string, into runtime.Object) error {
	return c.Request(http.MethodGet, path).Do(ctx).Into(into)
}

// List reads a collection in pages, and returns the resourceVersion from which to watch it.
func List[List any, Pointer interface {
	*List
	runtime.Object
	meta.ListInterface
}](ctx context.Context, c *Conn, path string, selectors meta.ListOptions, take func(runtime.Object)) (string, error) {
	var resourceVersion string
	pages := pager.New(func(ctx context.Context, options meta.ListOptions) (runtime.Object, error) {
		page := Pointer(new(List))
		err := c.Request(http.MethodGet, path).SpecificallyVersionedParams(&options, meta.ParameterCodec, meta.SchemeGroupVersion).Do(ctx).Into(page)
		resourceVersion = page.GetResourceVersion()
		return page, err
	})
	err := pages.EachListItem(ctx, selectors, func(item runtime.Object) error {
		take(item)
		return nil
	})
	if err != nil {
		return "", err
	}
	return resourceVersion, nil
}

func Send(ctx context.Context, request *rest.Request, contentType string, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return request.SetHeader("Content-Type", contentType).Body(data).Do(ctx).Error()
}

// MergePatch changes an object with a JSON merge patch.
func (c *Conn) MergePatch(ctx context.Context, path string, patch any) error {
	return Send(ctx, c.Request(http.MethodPatch, path), string(types.MergePatchType), patch)
}

// Apply creates an object, or resets its fields, with server-side apply.
func (c *Conn) Apply(ctx context.Context, collection string, object meta.Object) error {
	request := c.Request(http.MethodPatch, collection+"/"+object.GetName()).Param("fieldManager", "bootsmith").Param("force", "true")
	return Send(ctx, request, string(types.ApplyPatchType), object)
}

// Watch watches a collection on one API server, for at most that many seconds.
func (c *Conn) Watch(ctx context.Context, server, path, resourceVersion string, seconds int) (watch.Interface, error) {
	return c.apiServers[server].Get().AbsPath(path).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", resourceVersion).Param("timeoutSeconds", strconv.Itoa(seconds)).Watch(ctx)
}
