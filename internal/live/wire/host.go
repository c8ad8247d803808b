package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"example.com/bootsmith/internal/base/kube"
)

// A Host runs programs on a node's own system, through a privileged pod that it starts when first needed.
// The pod is made from the pause image, which every node has. A Host is not safe for concurrent use.
type Host struct {
	conn *Conn
	node string
	// pauseImage is used if the Node lists none.
	pauseImage string
	// makesRoom lets the kubelet evict a pod for the helper pod.
	makesRoom bool
	// onPodNetwork makes it an ordinary pod, which has only the host's programs.
	onPodNetwork bool

	manifest     *core.Pod
	pod, address string
	started      time.Time
}

// Host returns the host of a Node. It must be closed.
func (c *Conn) Host(node, kubeletVersion string, makeRoom bool) *Host {
	return &Host{conn: c, node: node, pauseImage: kube.PauseImage(kube.Release(kubeletVersion)), makesRoom: makeRoom}
}

// PodOn returns a Host whose programs see the network as any pod on that Node does. It must be closed.
func (c *Conn) PodOn(node, kubeletVersion string) *Host {
	pod := c.Host(node, kubeletVersion, false)
	pod.onPodNetwork = true
	return pod
}

// An ExitError is a program that ran on a node and failed.
type ExitError struct {
	Message string
	Status  int
}

func (e *ExitError) Error() string { return e.Message }

var enterHost = strings.Fields("/usr/bin/nsenter -t 1 -m -u -i -n -p --")

// Exec runs a program in the host's namespaces. Its arguments reach the API server's audit log, so secrets belong in stdin.
// An error that is no ExitError means that the connection failed, and the program may or may not have run.
func (h *Host) Exec(ctx context.Context, argv []string, stdin []byte, stdout io.Writer) error {
	if h.pod == "" || time.Since(h.started) > helperLifetime/2 {
		if err := h.start(ctx); err != nil {
			return fmt.Errorf("starting a helper pod: %w", err)
		}
	}
	request := h.conn.rest().Post().AbsPath(SystemPodsPath, h.pod, "exec").Param("stdin", "true").Param("stdout", "true").Param("stderr", "true")
	if !h.onPodNetwork {
		argv = slices.Concat(enterHost, argv)
	}
	for _, word := range argv {
		request.Param("command", word)
	}
	executor, err := h.conn.executor(request.URL())
	if err == nil {
		err = h.conn.beforeChange(ctx)
	}
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: bytes.NewReader(stdin), Stdout: stdout, Stderr: &stderr})
	// A status above 128 is a signal, as when the machine shuts down.
	if exit, ran := errors.AsType[exec.CodeExitError](err); ran && exit.Code < 128 {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		return &ExitError{Printable(strings.Join(lines[max(0, len(lines)-3):], "; ")), exit.Code}
	} else if err != nil {
		h.started = time.Time{} // the pod may be gone
		return errors.New(commandInURL.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

// The API server quotes its request to the kubelet, which holds a whole script.
var commandInURL = regexp.MustCompile(`\?command=[^\s"]*`)

// executor tries WebSocket and then SPDY, as kubectl does.
func (c *Conn) executor(address *url.URL) (remotecommand.Executor, error) {
	websocket, err := remotecommand.NewWebSocketExecutor(c.restConfig, http.MethodGet, address.String())
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, lazySPDY{c.restConfig, address}, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// A lazySPDY makes its executor only when it is used, as that parses the keys again and is rarely needed.
type lazySPDY struct {
	config  *rest.Config
	address *url.URL
}

func (l lazySPDY) Stream(options remotecommand.StreamOptions) error {
	return l.StreamWithContext(context.Background(), options)
}

func (l lazySPDY) StreamWithContext(ctx context.Context, options remotecommand.StreamOptions) error {
	executor, err := remotecommand.NewSPDYExecutor(l.config, http.MethodPost, l.address)
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, options)
}
