package change

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/plan"
)

// Stage fetches what a change needs, while the node still runs its workloads. It changes nothing that the node uses.
func (h Host) Stage(ctx context.Context, c *plan.Comparison) error {
	if update := c.OSUpdate(); update != "" {
		if err := h.do(ctx, "system", c.Spec.Node.OS, update); err != nil {
			return fmt.Errorf("staging %s %s: %w", c.Spec.Node.OS, update, err)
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

// StartSwitch hands a staged change to the node. From then on the node needs no help.
func (h Host) StartSwitch(ctx context.Context, input []nodefiles.File) error {
	input = append(input,
		nodefiles.File{Path: "switch.sh", Mode: 0o600, Content: wire.Script("switch")},
		nodefiles.File{Path: "overlap.sh", Mode: 0o600, Content: assets.Read("scripts/overlap.sh")},
		nodefiles.File{Path: "crashes.sh", Mode: 0o600, Content: assets.Read("scripts/crashes.sh")},
		nodefiles.File{Path: "bootsmith-apply.service", Mode: 0o644, Content: assets.Read("host/bootsmith-apply.service")})
	_, err := h.Run(ctx, "start", wire.Archive(input))
	if _, refused := errors.AsType[*wire.ExitError](err); refused {
		return err
	}
	return nil // if only the connection failed, the switch may have begun
}

// AwaitSwitch follows a switch to its end, and tells what the node waits for. The change may cut the connection, so it
// keeps trying for as long as the node may need to go forward and back.
func (h Host) AwaitSwitch(ctx context.Context, deadline time.Duration, waiting func(what string)) error {
	for {
		var output string
		err := parallel.RetryFor(ctx, 3*deadline, func() (err error) {
			attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
			defer cancel()
			if output, err = h.Run(attempt, "result", nil); err != nil {
				waiting("the node to answer again")
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("it has not answered for %s, and finishes or undoes the change by itself: %w", 3*deadline, err)
		}
		switch outcome, detail, _ := strings.Cut(strings.TrimSpace(output), " "); outcome {
		case "applied":
			return nil
		case "reverted", "stuck":
			return &RollbackError{explain.Mask(detail), outcome == "stuck"}
		case "none":
			return errors.New("the connection failed before the change began")
		default:
			waiting(explain.Mask(detail))
		}
	}
}
