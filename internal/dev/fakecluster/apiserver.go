package fakecluster

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"example.com/bootsmith/internal/base/kube"
)

var (
	statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

	errNoStorage = errors.New("etcdserver: request timed out")
)

// Throttle answers the next n API requests with 429, with or without Retry-After: 1.
func (c *Cluster) Throttle(n int, retryAfter bool) {
	c.locked(func() { c.throttled, c.retryAfter = n, retryAfter })
}

func (m *Machine) apiHandler(l *listener) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", m.serveReadyz)
	mux.HandleFunc("GET /version", m.serveVersion)
	mux.HandleFunc("GET /api/{version}", m.serveDiscovery)
	mux.HandleFunc("GET /apis/{group}", m.serveGroup)
	mux.HandleFunc("GET /apis/{group}/{version}", m.serveDiscovery)
	for _, r := range resources {
		m.route(mux, r)
	}
	const pod = "/api/v1/namespaces/{namespace}/pods/{name}"
	mux.Handle("GET /api/v1/namespaces/kube-system/pods/{name}", m.serve(pods, m.getSystemPod))
	mux.Handle("POST "+pod+"/eviction", m.serve(pods, m.evict))
	mux.Handle("POST /api/v1/namespaces/{namespace}/pods", m.serve(pods, m.createPod))
	mux.Handle("DELETE /api/v1/namespaces/kube-system/pods", m.serve(pods, deleteHelperPods))
	mux.Handle("PUT /apis/certificates.k8s.io/v1/certificatesigningrequests/{name}/approval", m.serve(certificateRequests, m.approve))
	mux.HandleFunc(pod+"/exec", m.serveExec)
	mux.HandleFunc(pod+"/portforward", m.servePortForward)
	mux.HandleFunc("/", m.serveCustomResources)
	return m.intercept(kube.APIPort, authenticate(l, m.cluster.throttle(mux)))
}

func (m *Machine) route(mux *http.ServeMux, r *resource) {
	root := "/apis/" + r.version.String()
	if r.version.Group == "" {
		root = "/api/v1"
	}
	collection := root + "/" + r.plural
	if r.namespaced {
		mux.Handle("GET "+collection, m.listOrWatch(r))
		collection = root + "/namespaces/{namespace}/" + r.plural
	}
	mux.Handle("GET "+collection, m.listOrWatch(r))
	mux.Handle("GET "+collection+"/{name}", m.serve(r, get))
	mux.Handle("PUT "+collection+"/{name}", m.serve(r, m.encrypting(update)))
	mux.Handle("PATCH "+collection+"/{name}", m.serve(r, m.encrypting(patch)))
	mux.Handle("DELETE "+collection+"/{name}", m.serve(r, m.delete))
	if r != pods { // a posted pod is a helper, which has its own route
		mux.Handle("POST "+collection, m.serve(r, m.encrypting(create)))
	}
}

func serveNotFound(w http.ResponseWriter, r *http.Request) {
	writeError(w, apierrors.NewGenericServerResponse(http.StatusNotFound, r.Method, schema.GroupResource{}, "", "", 0, false))
}

// authenticate lets every client of the cluster's CA do everything.
func authenticate(l *listener, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		chain := r.TLS.PeerCertificates
		if len(chain) > 0 && !l.acceptsClient(chain[0]) || len(chain) == 0 && r.URL.Path != "/readyz" {
			writeError(w, apierrors.NewUnauthorized("Unauthorized"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (c *Cluster) throttle(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var throttled, retryAfter bool
		c.locked(func() {
			throttled, retryAfter = c.throttled > 0, c.retryAfter
			c.throttled = max(c.throttled-1, 0)
		})
		if !throttled {
			next.ServeHTTP(w, r)
			return
		}
		if retryAfter {
			w.Header().Set("Retry-After", "1")
		}
		// API Priority and Fairness answers in plain text, not with a Status.
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	})
}

func (m *Machine) serveReadyz(w http.ResponseWriter, _ *http.Request) {
	var ready, reachesEtcd bool
	m.cluster.locked(func() { ready, reachesEtcd = m.apiServerReady(), m.reachesEtcd() })
	switch {
	case ready:
		_, _ = io.WriteString(w, "ok")
	case reachesEtcd:
		http.Error(w, "[+]ping ok\n[+]etcd ok\n[-]informer-sync failed: reason withheld\nreadyz check failed", http.StatusInternalServerError)
	default:
		http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed", http.StatusInternalServerError)
	}
}

func (m *Machine) serveVersion(w http.ResponseWriter, _ *http.Request) {
	var runs string
	m.cluster.locked(func() { runs = m.config.version })
	writeJSON(w, http.StatusOK, version.Info{Major: "1", Minor: strconv.Itoa(kube.Minor(runs)), GitVersion: "v" + runs})
}

// An apiCall is a request for a resource.
type apiCall struct {
	store           *store
	resource        *resource
	namespace, name string
	query           url.Values
	contentType     string
	userAgent       string
	body            []byte
	// writesStatus lets a test stand in for a controller that the fake lacks.
	writesStatus bool
}

// A verb runs under the lock, and returns a status code and a body.
type verb func(apiCall) (code int, body any, err error)

func (m *Machine) newCall(resource *resource, r *http.Request) apiCall {
	body, _ := io.ReadAll(r.Body) // intercept has put it in memory
	return apiCall{
		store:       m.etcd.store,
		resource:    resource,
		namespace:   r.PathValue("namespace"),
		name:        r.PathValue("name"),
		query:       r.URL.Query(),
		contentType: r.Header.Get("Content-Type"),
		userAgent:   r.UserAgent(),
		body:        body,
	}
}

// withStorage runs do under the lock, if the API server reaches etcd.
func (m *Machine) withStorage(do func() error) error {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	if !m.reachesEtcd() {
		return errNoStorage
	}
	defer m.etcd.store.runControllers()
	return do()
}

func (m *Machine) serve(resource *resource, handle verb) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var code int
		var body any
		err := m.withStorage(func() (err error) {
			if err := m.etcd.checkSpace(r); err != nil {
				return err
			}
			call := m.newCall(resource, r)
			tell := m.cluster.prepareFor(r, call)
			if code, body, err = handle(call); err == nil {
				tell()
			}
			return err
		})
		if err != nil {
			writeError(w, err)
			return
		}
		resource.writeAnswer(w, r, code, body)
	}
}

func statusOf(err error) *metav1.Status {
	status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = known.Status()
	}
	status.TypeMeta = statusType
	return &status
}

func writeError(w http.ResponseWriter, err error) {
	status := statusOf(err)
	writeJSON(w, int(status.Code), status)
}
