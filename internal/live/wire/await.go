package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/parallel"
)

// A wait that ends this soon needs no explanation.
const quietWait = 2 * time.Second

// Each try has another helper pod or sandbox, whose name does not make its failure a new one.
var generatedName = regexp.MustCompile(helperPrefix + `[a-z0-9]+|[0-9a-f]{64}`)

// A FinalError ends a wait at once, because no waiting mends it.
type FinalError struct{ Cause error }

func (e FinalError) Error() string { return e.Cause.Error() }

func (e FinalError) Unwrap() error { return e.Cause }

// Await is parallel.Retry, but it tells the operator each new reason for which it waits.
func (c *Conn) Await(ctx context.Context, what string, longestPause time.Duration, try func() error) error {
	start, told := time.Now(), map[string]bool{}
	var final error
	err := parallel.Retry(ctx, longestPause, func() error {
		err := try()
		if _, isFinal := errors.AsType[FinalError](err); isFinal {
			final = err
			return nil
		}
		if err == nil || ctx.Err() != nil || time.Since(start) <= quietWait {
			return err
		}
		if reason := generatedName.ReplaceAllString(err.Error(), ""); !told[reason] {
			told[reason] = true
			c.Progress("Waiting for %s: %s", what, Printable(err.Error()))
		}
		return err
	})
	return cmp.Or(final, err)
}

// IsReady reports whether a pod is Ready, and is not being deleted.
func IsReady(pod *core.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c core.PodCondition) bool {
		return c.Type == core.PodReady && c.Status == core.ConditionTrue
	})
}

// WhyNotReady returns the reason that Kubernetes gives for a pod that is not Ready.
func (c *Conn) WhyNotReady(ctx context.Context, pod *core.Pod) string {
	if reason := reasonInStatus(pod); reason != "" {
		return Printable(reason)
	}
	// A sandbox, a volume or a probe that fails shows only in the Events.
	var events core.EventList
	_ = c.Request(http.MethodGet, "/api/v1/namespaces/"+pod.Namespace+"/events").
		Param("fieldSelector", "involvedObject.uid="+string(pod.UID)).Do(ctx).Into(&events) // the phase says enough
	for _, event := range slices.Backward(events.Items) {
		if event.Type == core.EventTypeWarning {
			return Printable(event.Reason + ": " + event.Message)
		}
	}
	return "it is " + string(cmp.Or(pod.Status.Phase, core.PodPending)) + ", and not Ready"
}

func reasonInStatus(pod *core.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "it is stopping"
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := status.State.Waiting, status.State.Terminated
		if waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			return strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")
		} else if ended != nil && ended.ExitCode != 0 {
			return strings.TrimSuffix(fmt.Sprintf("%s exited with status %d: %s", status.Name, ended.ExitCode, ended.Message), ": ")
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
			return condition.Reason + ": " + condition.Message
		}
	}
	return pod.Status.Message
}
