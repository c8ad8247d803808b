package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
)

const (
	// HelperLabel marks the helper pods.
	HelperLabel = "bootsmith/helper"
	// The kubelet ends a helper pod after this long, in case its command was killed. A Host replaces its pod at half that.
	helperLifetime = 30 * time.Minute
	helperStart    = 90 * time.Second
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
	pod       string
	started   time.Time
}

// Host returns the host of a Node. It must be closed.
func (c *Conn) Host(node, kubeletVersion string, makeRoom bool) *Host {
	return &Host{conn: c, node: node, pauseImage: kube.PauseImage(kube.Release(kubeletVersion)), makesRoom: makeRoom}
}

// An ExitError is a program that ran on a node and failed.
type ExitError struct{ Message string }

func (e *ExitError) Error() string { return e.Message }

// Exec runs a program in the host's namespaces. Its arguments reach the API server's audit log, so secrets belong in stdin.
// An error that is no ExitError means that the connection failed, and the program may or may not have run.
func (h *Host) Exec(ctx context.Context, argv []string, stdin []byte, stdout io.Writer) error {
	if h.pod == "" || time.Since(h.started) > helperLifetime/2 {
		if err := h.start(ctx); err != nil {
			return fmt.Errorf("starting a helper pod: %w", err)
		}
	}
	request := h.conn.rest().Post().AbsPath(SystemPodsPath, h.pod, "exec").Param("stdin", "true").Param("stdout", "true").Param("stderr", "true")
	for _, word := range slices.Concat(strings.Fields("/usr/bin/nsenter -t 1 -m -u -i -n -p --"), argv) {
		request.Param("command", word)
	}
	executor, err := h.conn.executor(request.URL())
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: bytes.NewReader(stdin), Stdout: stdout, Stderr: &stderr})
	// A status above 128 is a signal, as when the machine shuts down.
	if exit, ran := errors.AsType[exec.CodeExitError](err); ran && exit.Code < 128 {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		return &ExitError{Printable(strings.Join(lines[max(0, len(lines)-3):], "; "))}
	} else if err != nil {
		h.started = time.Time{} // the pod may be gone
	}
	return err
}

// executor tries WebSocket and then SPDY, as kubectl does. Only SPDY can be given a dialer.
func (c *Conn) executor(address *url.URL) (remotecommand.Executor, error) {
	if c.hasOwnDialer {
		config, err := rest.TLSConfigFor(c.restConfig)
		if err != nil {
			return nil, err
		}
		transport, err := spdy.NewRoundTripperWithConfig(spdy.RoundTripperConfig{UpgradeTransport: &http.Transport{TLSClientConfig: config, DialContext: c.options.Dial}})
		if err != nil {
			return nil, err
		}
		return remotecommand.NewSPDYExecutorForTransports(transport, clientspdy.NewUpgraderForStreaming(transport), http.MethodPost, address)
	}
	websocket, err := remotecommand.NewWebSocketExecutor(c.restConfig, http.MethodGet, address.String())
	if err != nil {
		return nil, err
	}
	plain, err := remotecommand.NewSPDYExecutor(c.restConfig, http.MethodPost, address)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, plain, func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })
}

func (h *Host) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, helperStart)
	defer cancel()
	var node core.Node
	var pod core.Pod
	err := h.conn.Connect(ctx)
	if err == nil {
		err = h.conn.Get(ctx, NodesPath+"/"+h.node, &node)
	}
	if err != nil {
		return err
	}
	h.Close()
	wanted := helperPod(&node, h.pauseImage)
	if h.makesRoom {
		// A kubelet admits such a pod under pressure too, and evicts others if the node is full.
		wanted.Spec.PriorityClassName = "system-node-critical"
	}
	if err := h.conn.Request(http.MethodPost, SystemPodsPath).Body(wanted).Do(ctx).Into(&pod); err != nil {
		return err
	}
	h.pod = pod.Name
	err = parallel.Retry(ctx, 100*time.Millisecond, func() error {
		if err := h.conn.Get(ctx, SystemPodsPath+"/"+h.pod, &pod); err != nil || pod.Status.Phase == core.PodRunning {
			return err
		}
		reason := pod.Status.Message
		for _, status := range pod.Status.ContainerStatuses {
			if waiting := status.State.Waiting; waiting != nil {
				reason = waiting.Reason + " " + waiting.Message
			}
		}
		if pod.Status.Phase == core.PodFailed {
			cancel()
		}
		return errors.New(strings.TrimSuffix("the kubelet has not started it: "+Printable(strings.TrimSpace(reason)), ": "))
	})
	if err == nil {
		h.started = time.Now()
	} else if pod.Status.Phase == core.PodFailed {
		return fmt.Errorf("its kubelet refused it: %s. With the --make-room of apply or logs, the kubelet evicts another pod if it must",
			strings.TrimSuffix(Printable(pod.Status.Message), "."))
	}
	return err
}

func helperPod(node *core.Node, pauseImage string) *core.Pod {
	if !slices.ContainsFunc(node.Status.Images, func(image core.ContainerImage) bool { return slices.Contains(image.Names, pauseImage) }) {
		for _, image := range node.Status.Images {
			if i := slices.IndexFunc(image.Names, func(name string) bool { return strings.Contains(name, "/pause:") }); i >= 0 {
				pauseImage = image.Names[i]
			}
		}
	}
	container := core.Container{Name: "helper", Image: pauseImage, ImagePullPolicy: core.PullIfNotPresent, SecurityContext: &core.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}}
	pod := &core.Pod{
		ObjectMeta: meta.ObjectMeta{GenerateName: "bootsmith-helper-", Labels: map[string]string{HelperLabel: "true"}},
		Spec: core.PodSpec{
			NodeName: node.Name, HostPID: true, HostNetwork: true, Tolerations: []core.Toleration{{Operator: core.TolerationOpExists}},
			RestartPolicy: core.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(helperLifetime.Seconds())), TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		},
	}
	// The image holds nothing but /pause, so nsenter and its libraries are the host's.
	dirs := []string{"usr", "lib"}
	if node.Status.NodeInfo.Architecture == "amd64" {
		dirs = append(dirs, "lib64")
	}
	for _, dir := range dirs {
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: dir, VolumeSource: core.VolumeSource{HostPath: &core.HostPathVolumeSource{Path: "/" + dir}}})
		container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{Name: dir, MountPath: "/" + dir, ReadOnly: true})
	}
	pod.Spec.Containers = []core.Container{container}
	return pod
}

// Close deletes the helper pod. It also works after the command was interrupted.
func (h *Host) Close() {
	if h.pod == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*ProbeTimeout)
	defer cancel()
	// If this fails, DeleteHelperPods or the pod's own deadline ends it.
	_ = h.conn.Request(http.MethodDelete, SystemPodsPath+"/"+h.pod).Param("gracePeriodSeconds", "0").Do(ctx).Error()
	h.pod = ""
}
