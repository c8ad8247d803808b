package plan

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// rendered returns what a render of this cluster.yaml gives w1.
func rendered(t *testing.T, state *pki.State, text string) Renders {
	c := testkit.Load(t, text)
	_, err := state.Update(c, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	require.NoError(t, err)
	renderer, err := render.New(c, state)
	require.NoError(t, err)
	config, err := renderer.Node(c.Nodes[1])
	require.NoError(t, err)
	describer, err := nodespec.NewDescriber(c, state)
	require.NoError(t, err)
	spec := func() (nodespec.Spec, error) { return describer.Spec(c.Nodes[1]) }
	return Renders{Name: "w1", Next: &config, Spec: spec, Image: c.PinnedImage(c.Nodes[1])}
}

func TestDiffComparesWithTheLastRecordedRender(t *testing.T) {
	var state pki.State
	motd := func(text string) Renders {
		return rendered(t, &state, testkit.Pair+"files: [{path: /etc/motd, content: \""+text+"\\n\"}]")
	}
	booting := func(keys, more string) Renders {
		return rendered(t, &state, strings.Replace(testkit.Pair, "name: w1", "name: w1"+keys, 1)+more)
	}
	const mac = ", mac: 52:54:00:00:00:01"
	first, second, third, gone := motd("first"), motd("second"), motd("third"), Renders{Name: "w1"}
	recorded, noDigest := lifecycle.Node{Generation: 1, Rendered: output.Digest(second.Next.Data)}, lifecycle.Node{Generation: 1}
	unpinned, never := lifecycle.Node{Generation: 1, Image: lifecycle.NoImage}, lifecycle.Node{}
	for name, test := range map[string]struct {
		recorded  lifecycle.Node
		last, now Renders
		kind      Kind
		out       OutStatus
		says      string
	}{
		"never rendered":           {never, gone, second, Added, OutMissing, "New, to be provisioned: w1\n"},
		"fresh clone, same digest": {recorded, gone, second, Same, OutMissing, "No config has changed since the last render.\nout lacks 1 "},
		"fresh clone, new digest":  {recorded, gone, third, Changed, OutMissing, "render the earlier cluster.yaml first"},
		"fresh clone, no digest":   {noDigest, gone, second, Incomparable, OutMissing, "Cannot tell whether these changed: w1\n"},
		"fresh clone, not listed":  {noDigest, gone, gone, Removed, OutMissing, "`bootsmith remove`: w1\n"},
		"pool not listed":          {noDigest, gone, Renders{Name: "w1", Pool: true}, Removed, OutMissing, "`bootsmith revoke`: w1\n"},
		"removed but listed":       {lifecycle.Node{Generation: 2, Removed: true}, gone, second, Retired, OutMissing, "Retired, but still listed: w1\n"},
		"colleague removed it":     {never, first, gone, Same, OutBehind, "out is behind the state"},
		"colleague rendered":       {recorded, first, second, Same, OutBehind, "out is behind the state"},
		"and it changed again":     {recorded, first, third, Changed, OutBehind, "Changed since the last render: w1\n"},
		"and it was reverted":      {recorded, first, first, Changed, OutBehind, "Changed since the last render: w1\n"},
		"up to date":               {recorded, second, second, Same, OutPresent, "A render would change nothing in out.\n"},
		"edited":                   {recorded, second, third, Reprovision, OutPresent, "    - second\n    + third\n"},
		"edited, no digest":        {noDigest, second, third, Reprovision, OutPresent, "each changes with no restart"},
		"another mac":              {noDigest, booting(mac, ""), booting(mac[:len(mac)-1]+"2", ""), Delivery, OutPresent, "Changed only in how the config reaches them"},
		"another disk":             {noDigest, booting(mac+", disk: /dev/sda", ""), booting(mac+", disk: /dev/sdb", ""), Reprovision, OutPresent, "install disk: /dev/sdb, was /dev/sda"},
		"another image":            {noDigest, booting(mac, "versions: {fcos: 44.20260707.3.1}"), booting(mac, "versions: {fcos: 44.20260802.3.1}"), Reprovision, OutPresent, "OS image: changed"},
		"a first pin":              {unpinned, booting("", ""), booting("", "versions: {fcos: 44.20260802.3.1}"), Reprovision, OutPresent, "each is drained and rebooted"},
	} {
		t.Run(name, func(t *testing.T) {
			renders := test.now
			renders.Recorded, renders.Out = test.recorded, test.last.Next
			diff, err := renders.Diff()
			require.NoError(t, err)
			assert.Equal(t, test.kind, diff.Kind)
			assert.Equal(t, test.out, diff.Out)

			report := NewReport([]NodeDiff{diff}, true)
			assert.Equal(t, test.kind != Same || test.out == OutBehind, report.Differs)
			text := report.Text("out", "bootsmith render")
			assert.Contains(t, text, test.says)
			assert.Equal(t, test.kind == Reprovision, strings.Contains(text, "Running machines need this change"), text)
			asJSON, err := json.Marshal(report)
			require.NoError(t, err)
			assert.NotContains(t, string(asJSON), "null")
		})
	}
}
