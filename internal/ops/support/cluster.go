package support

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
)

// Each reason may take a request.
const explainedPods = 200

// addPodsAndEvents lists every pod and every warning, and adds the logs of the add-ons' pods on the chosen machines.
// It takes no pod's spec, whose variables may hold secrets.
func addPodsAndEvents(ctx context.Context, client *live.Client, files map[string]string, mask mask, machines []live.Node) {
	pods, err := client.Pods(ctx, "", meta.ListOptions{})
	explained := 0
	files["pods.txt"] = mask.known(table("NAMESPACE\tPOD\tNODE\tSTATE", err, pods, func(pod *core.Pod) string {
		state := "not Ready"
		if explained < explainedPods || (live.APIClientPod{Pod: pod}).IsAddon() {
			state = client.PodState(ctx, pod)
		}
		if state != "Ready" {
			explained++
		}
		return strings.Join([]string{pod.Namespace, pod.Name, pod.Spec.NodeName, mask.all(state)}, "\t")
	}))
	events, err := client.Warnings(ctx)
	files["events.txt"] = mask.known(table("LAST SEEN\tNAMESPACE\tOBJECT\tREASON\tMESSAGE", err, events, func(e *core.Event) string {
		object := e.InvolvedObject.Kind + "/" + e.InvolvedObject.Name
		message := mask.all(explain.Printable(mask.known(e.Message)))
		return strings.Join([]string{e.LastTimestamp.UTC().Format(time.RFC3339), e.Namespace, object, e.Reason, message}, "\t")
	}))

	for _, pod := range pods {
		isReachable := func(machine live.Node) bool { return machine.Name == pod.Spec.NodeName && machine.MayRunPods() }
		if !(live.APIClientPod{Pod: pod}).IsAddon() || !slices.ContainsFunc(machines, isReachable) {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			log, err := client.PodLog(ctx, pod, container.Name, supportLines)
			if err != nil {
				log = fmt.Sprintf("bootsmith could not read this log: %v\n", err)
			}
			files["logs/"+pod.Spec.NodeName+"/"+pod.Name+"/"+container.Name+".log"] = mask.all(log)
		}
	}
}

func table[Item any](heading string, err error, items []Item, row func(Item) string) string {
	var text strings.Builder
	writer := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	// Nothing can fail in memory.
	_, _ = fmt.Fprintln(writer, heading)
	for _, item := range items {
		_, _ = fmt.Fprintln(writer, row(item))
	}
	_ = writer.Flush()
	if err != nil {
		fmt.Fprintf(&text, "bootsmith could not read this list: %v\n", err)
	}
	return text.String()
}
