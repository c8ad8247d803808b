//go:build shell

package e2e

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

var (
	shellOS            = flag.String("os", "flatcar", "the OS of the shell's cluster")
	shellControlPlanes = flag.Int("control-planes", 1, "how many control planes the shell's cluster has")
	shellWorkers       = flag.Int("workers", 1, "how many workers the shell's cluster has")
)

func init() { needs[lab.ShellTest] = uses(parts.Helm) }

// TestShell is `make lab-shell`: it keeps a cluster up for commands from standard input.
func TestShell(t *testing.T) {
	require.Contains(t, systems, *shellOS, "OS")
	require.Positive(t, *shellControlPlanes, "CONTROL_PLANES")
	require.GreaterOrEqual(t, *shellWorkers, 0, "WORKERS")

	site := lab.NewSite(t)
	publishWidgets(t, site)
	nodes := append(controlPlanes(*shellControlPlanes), workers(*shellWorkers)...)
	c := site.NewCluster(t, lab.Spec{OS: *shellOS, Nodes: nodes})
	c.PowerOn()
	c.WaitReady(t)
	c.Shell()
}
