package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// HelperLabel marks the helper pods.
	HelperLabel  = "bootsmith/helper"
	helperPrefix = "bootsmith-helper-"
	// The kubelet ends a helper pod after this long, in case its command was killed. A Host replaces its pod at half that.
	helperLifetime = 30 * time.Minute
	helperStart    = 90 * time.Second
)

func (h *Host) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, helperStart)
	defer cancel()
	if err := h.createPod(ctx, nil); err != nil {
		return err
	}
	var pod core.Pod
	err := h.conn.Await(ctx, "a pod on "+h.node, 100*time.Millisecond, func() error {
		if err := h.conn.Get(ctx, SystemPodsPath+"/"+h.pod, &pod); err != nil || pod.Status.Phase == core.PodRunning {
			return err
		}
		reason := h.conn.WhyNotReady(ctx, &pod)
		if pod.Status.Phase != core.PodFailed {
			return errors.New("the kubelet has not started it: " + reason)
		}
		return FinalError{fmt.Errorf("its kubelet refused it: %s", strings.TrimSuffix(reason, "."))}
	})
	if refused, isRefused := errors.AsType[FinalError](err); isRefused {
		return fmt.Errorf("%w. With the --make-room of apply or logs, the kubelet evicts another pod if it must", refused.Cause)
	} else if err == nil {
		h.started, h.address = time.Now(), pod.Status.PodIP
	}
	return err
}

// createPod replaces the helper pod. With no command, the new one only waits for Exec.
func (h *Host) createPod(ctx context.Context, command []string) error {
	var node core.Node
	err := h.conn.Connect(ctx)
	if err == nil {
		err = h.conn.Get(ctx, NodesPath+"/"+h.node, &node)
	}
	if err != nil {
		return err
	}
	h.Close()
	h.manifest = h.helperPod(&node)
	for _, word := range command {
		// The kubelet would expand $(...).
		h.manifest.Spec.Containers[0].Command = append(h.manifest.Spec.Containers[0].Command, strings.ReplaceAll(word, "$", "$$"))
	}
	var pod core.Pod
	err = h.conn.Request(http.MethodPost, SystemPodsPath).Body(h.manifest).Do(ctx).Into(&pod)
	h.pod, h.started = pod.Name, time.Time{}
	return err
}

// Launch starts a script of templates/host as a helper pod's own command, which needs no connection to the kubelet.
func (h *Host) Launch(ctx context.Context, name string, args ...string) error {
	return h.createPod(ctx, slices.Concat(enterHost, scriptCommand(name, args)))
}

// Phase tells how far the script that Launch started is.
func (h *Host) Phase(ctx context.Context) (core.PodPhase, error) {
	var pod core.Pod
	err := h.conn.Get(ctx, SystemPodsPath+"/"+h.pod, &pod)
	return pod.Status.Phase, err
}

func (h *Host) helperPod(node *core.Node) *core.Pod {
	container := core.Container{Name: "helper", Image: pauseImageOf(node, h.pauseImage), ImagePullPolicy: core.PullIfNotPresent}
	pod := &core.Pod{
		TypeMeta: meta.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: meta.ObjectMeta{
			Namespace: meta.NamespaceSystem, GenerateName: helperPrefix, Labels: map[string]string{HelperLabel: "true"},
		},
		Spec: core.PodSpec{
			NodeName:                      node.Name,
			Tolerations:                   []core.Toleration{{Operator: core.TolerationOpExists}},
			RestartPolicy:                 core.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(helperLifetime.Seconds())),
			TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
		},
	}
	if h.onPodNetwork {
		// SELinux would not let an ordinary container run the host's programs.
		container.SecurityContext = &core.SecurityContext{SELinuxOptions: &core.SELinuxOptions{Type: "spc_t"}}
	} else {
		container.SecurityContext = &core.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
		pod.Spec.HostPID, pod.Spec.HostNetwork = true, true
	}
	if h.makesRoom {
		// A kubelet admits such a pod under pressure too, and evicts others if the node is full.
		pod.Spec.PriorityClassName = "system-node-critical"
	}
	// The image holds nothing but /pause, so the programs and their libraries are the host's.
	dirs := []string{"usr", "lib"}
	if node.Status.NodeInfo.Architecture == "amd64" {
		dirs = append(dirs, "lib64")
	}
	for _, dir := range dirs {
		source := core.VolumeSource{HostPath: &core.HostPathVolumeSource{Path: "/" + dir}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: dir, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{Name: dir, MountPath: "/" + dir, ReadOnly: true})
	}
	pod.Spec.Containers = []core.Container{container}
	return pod
}

// pauseImageOf returns a pause image that the node has, and prefers the usual one.
func pauseImageOf(node *core.Node, usual string) string {
	found := usual
	for _, image := range node.Status.Images {
		if slices.Contains(image.Names, usual) {
			return usual
		}
		if i := slices.IndexFunc(image.Names, func(name string) bool { return strings.Contains(name, "/pause:") }); i >= 0 {
			found = image.Names[i]
		}
	}
	return found
}

// Manifest returns the JSON of the last pod that the Host has asked for.
func (h *Host) Manifest() string {
	text, _ := json.Marshal(h.manifest) // of plain values
	return string(text)
}

// Address returns the IP address of the running pod.
func (h *Host) Address() string { return h.address }

// Close deletes the helper pod. It also works after the command was interrupted. The next Exec starts a new pod.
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
