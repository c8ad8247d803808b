package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/plan"
)

// Stage fetches what a change needs, while the node still runs its workloads. It changes nothing that the node uses.
func (h Host) Stage(ctx context.Context, c *plan.Comparison) error {
	if update := c.OSUpdate(); update != "" {
		if err := h.StageOS(ctx, c.Spec.Node.OS, update); err != nil {
			return err
		}
	}
	if input := c.DownloadInput(); input != nil {
		if _, err := h.Run(ctx, "download", wire.Archive(input)); err != nil {
			return fmt.Errorf("downloading: %w", err)
		}
	}
	if c.CanDerive() {
		return nil // Inspect has done that
	}
	return h.derive(ctx, c)
}

// A RollbackError says that a node was not healthy after a change, and has gone back to its previous files.
type RollbackError struct {
	Reason string
	// Unhealthy means that the node is not healthy with those either.
	Unhealthy bool
}

func (e *RollbackError) Error() string { return e.Reason }

// StartSwitch hands a staged change to the node. Unless it is confirmed, the node then goes back by itself.
func (h Host) StartSwitch(ctx context.Context, input []nodefiles.File) error {
	input = append(input, nodefiles.File{Path: "helper.json", Mode: 0o600, Content: h.Manifest()})
	for name, text := range wire.SwitchScripts() {
		input = append(input, nodefiles.File{Path: name, Mode: 0o600, Content: text})
	}
	_, err := h.Run(ctx, "start", wire.Archive(input))
	if _, refused := errors.AsType[*wire.ExitError](err); refused {
		return err
	}
	return nil // if only the connection failed, the switch may have begun
}

// Confirmation is what a node waits for once it has passed its own checks.
const Confirmation = "confirmation"

// ErrNoSwitch means that the node knows of no switch.
var ErrNoSwitch = errors.New("the connection failed before the change began")

// A SilenceError means that the node could not be asked.
type SilenceError struct{ error }

// FollowSwitch confirms a switch, if asked to, and waits a few seconds for its end. It returns what the node still waits
// for, or "" if the switch has ended.
func (h Host) FollowSwitch(ctx context.Context, confirm bool) (waitsFor string, err error) {
	var args []string
	if confirm {
		args = []string{"confirm"}
	}
	attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	output, err := h.Run(attempt, "result", nil, args...)
	if err != nil {
		_ = parallel.Sleep(ctx, time.Second) // the caller notices an interruption
		return "", SilenceError{errors.New(strings.TrimSpace(wire.ShortReason(err)))}
	}
	switch outcome, detail, _ := strings.Cut(wire.Printable(output), " "); outcome {
	case "applied":
		return "", nil
	case "reverted", "stuck":
		return "", &RollbackError{explain.Mask(detail), outcome == "stuck"}
	case "none":
		return "", ErrNoSwitch
	default:
		return cmp.Or(explain.Mask(detail), "the switch to begin"), nil
	}
}

// Renew replaces the helper pod, and tries until the context ends whether a program runs in the new one.
func (h Host) Renew(ctx context.Context) error {
	h.Close()
	return h.conn.Await(ctx, "a new helper pod", 2*time.Second, func() error {
		return h.Exec(ctx, []string{"/usr/bin/true"}, nil, io.Discard)
	})
}

// A SwitchRequest is a node's request for a confirmation, as proof.sh writes it on the Node.
type SwitchRequest string

func (r SwitchRequest) IsOpen() bool { return strings.HasPrefix(string(r), "confirm ") }

// NeedsPodNetwork reports whether the command that began the switch had found the node's pod network working.
func (r SwitchRequest) NeedsPodNetwork() bool { return strings.HasSuffix(string(r), " true") }

// SwitchRequest reads a node's request. It is not open if the Node cannot be read.
func (c *Cluster) SwitchRequest(ctx context.Context, node live.Node) SwitchRequest {
	ctx, cancel := context.WithTimeout(ctx, 2*wire.ProbeTimeout)
	defer cancel()
	if node, err := c.live.Refresh(ctx, node); err == nil {
		return SwitchRequest(node.Object().Annotations[live.SwitchAnnotation])
	}
	return ""
}

// RejectSwitch tells a node not to wait for a confirmation, unless it has given up that request.
func (c *Cluster) RejectSwitch(ctx context.Context, name string, request SwitchRequest) error {
	return c.UpdateNode(ctx, name, func(node *core.Node) {
		if node.Annotations[live.SwitchAnnotation] == string(request) {
			node.Annotations[live.SwitchAnnotation] = "rejected"
		}
	})
}
