package fakecluster

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	tunnel "k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// servePortForward plays both the API server and the kubelet of an etcd pod.
func (m *Machine) servePortForward(w http.ResponseWriter, r *http.Request) {
	var target *Machine
	err := m.withStorage(func() (err error) {
		target, err = m.hostOfEtcdPod(r.PathValue("namespace"), r.PathValue("name"))
		return err
	})
	if err != nil {
		writeError(w, err)
		return
	}
	if !httpstream.IsUpgradeRequest(r) {
		writeError(w, apierrors.NewBadRequest("Upgrade request required"))
		return
	}
	session := &portForwardSession{from: r.RemoteAddr, target: target, unpaired: map[string]openingStream{}}
	if conn := upgrade(w, r, session.accept); conn != nil {
		<-conn.CloseChan()
		_ = conn.Close()
	}
}

func (m *Machine) hostOfEtcdPod(namespace, pod string) (*Machine, error) {
	name, isEtcd := strings.CutPrefix(pod, "etcd-")
	host := m.cluster.machines[name]
	switch {
	case namespace != metav1.NamespaceSystem || !isEtcd || host == nil || !host.config.runsEtcd || host.registeredIn != m.etcd || host.node() == nil:
		return nil, apierrors.NewNotFound(pods.groupResource(), pod)
	case !m.reaches(host):
		return nil, fmt.Errorf("error dialing backend: dial tcp %s: i/o timeout", net.JoinHostPort(host.config.address, "10250"))
	}
	return host, nil
}

// upgrade speaks SPDY, inside a WebSocket or not. It returns nil after it has answered with an error.
func upgrade(w http.ResponseWriter, r *http.Request, accept httpstream.NewStreamHandler) httpstream.Connection {
	if !websocket.IsWebSocketUpgrade(r) {
		if _, err := httpstream.Handshake(r, w, []string{tunnel.PortForwardV1Name}); err != nil {
			return nil
		}
		return spdy.NewResponseUpgrader().UpgradeResponse(w, r, accept)
	}
	upgrader := websocket.Upgrader{Subprotocols: []string{tunnel.WebsocketsSPDYTunnelingPortForwardV1}}
	socket, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil
	}
	conn, err := spdy.NewServerConnection(portforward.NewTunnelingConnection("server", socket), accept)
	if err != nil {
		return nil
	}
	return conn
}

// A portForwardSession pairs each data stream with its error stream. Like a kubelet, it forwards nothing until it has both.
type portForwardSession struct {
	from     string
	target   *Machine
	mu       sync.Mutex
	unpaired map[string]openingStream // by request ID
}

type openingStream struct {
	httpstream.Stream
	replySent <-chan struct{}
}

func (s *portForwardSession) accept(stream httpstream.Stream, replySent <-chan struct{}) error {
	headers := stream.Headers()
	port, err := strconv.Atoi(headers.Get(corev1.PortHeader))
	if err != nil {
		return fmt.Errorf("the port header: %w", err)
	}
	streamType := headers.Get(corev1.StreamType)
	if streamType != corev1.StreamTypeData && streamType != corev1.StreamTypeError {
		return fmt.Errorf("invalid stream type %q", streamType)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	id, this := headers.Get(corev1.PortForwardRequestIDHeader), openingStream{stream, replySent}
	other, paired := s.unpaired[id]
	if !paired {
		s.unpaired[id] = this
		return nil
	}
	delete(s.unpaired, id)
	if streamType == corev1.StreamTypeData {
		go s.forward(port, this, other)
	} else {
		go s.forward(port, other, this)
	}
	return nil
}

func (s *portForwardSession) forward(port int, data, errorStream openingStream) {
	<-data.replySent
	<-errorStream.replySent
	defer func() { _, _ = errorStream.Close(), data.Close() }()
	var conn net.Conn
	var err error
	s.target.cluster.locked(func() { conn, err = s.target.connect(s.from, port) })
	if err != nil {
		_, _ = fmt.Fprintf(errorStream, "error forwarding port %d to pod etcd-%s: %v", port, s.target.config.name, err)
		return
	}
	splice(data, conn)
}
