package plan

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/render"
)

func motd(text string) *render.Config {
	return &render.Config{Data: fmt.Appendf(nil, "#cloud-config\nwrite_files: [{path: /etc/motd, content: \"%s\\n\"}]\n", text)}
}

func TestDiffNodeComparesWithTheLastRecordedRender(t *testing.T) {
	first, second, third := motd("first"), motd("second"), motd("third")
	recorded := output.Digest(second.Data)
	booting := func(boot string) *render.Config { return &render.Config{Data: second.Data, Boot: []byte(boot)} }
	for name, test := range map[string]struct {
		node    Node
		verdict Verdict
		out     OutStatus
		says    string
	}{
		"never rendered":           {Node{Next: second}, New, OutMissing, "New, to be provisioned: w1\n"},
		"fresh clone, same digest": {Node{Rendered: true, RecordedDigest: recorded, Next: second}, Unchanged, OutMissing, "No config has changed since the last render.\nout lacks 1 "},
		"fresh clone, new digest":  {Node{Rendered: true, RecordedDigest: recorded, Next: third}, Changed, OutMissing, "render the earlier cluster.yaml first"},
		"fresh clone, no digest":   {Node{Rendered: true, Next: second}, Unknown, OutMissing, "Cannot tell whether these changed: w1\n"},
		"fresh clone, not listed":  {Node{Rendered: true}, Removed, OutMissing, "`bootsmith remove`: w1\n"},
		"pool not listed":          {Node{Rendered: true, Pool: true}, Removed, OutMissing, "`bootsmith revoke`: w1\n"},
		"removed but listed":       {Node{Retired: true, Next: second}, Retired, OutMissing, "Retired, but still listed: w1\n"},
		"colleague removed it":     {Node{Out: first}, Unchanged, OutBehind, "out is behind the state"},
		"colleague rendered":       {Node{Rendered: true, RecordedDigest: recorded, Out: first, Next: second}, Unchanged, OutBehind, "out is behind the state"},
		"and it changed again":     {Node{Rendered: true, RecordedDigest: recorded, Out: first, Next: third}, Changed, OutBehind, "Changed since the last render: w1\n"},
		"and it was reverted":      {Node{Rendered: true, RecordedDigest: recorded, Out: first, Next: first}, Changed, OutBehind, "Changed since the last render: w1\n"},
		"up to date":               {Node{Rendered: true, RecordedDigest: recorded, Out: second, Next: second}, Unchanged, OutPresent, "A render would change nothing in out.\n"},
		"edited":                   {Node{Rendered: true, RecordedDigest: recorded, Out: second, Next: third}, Reprovision, OutPresent, "    - second\n    + third\n"},
		"edited, no digest":        {Node{Rendered: true, Out: second, Next: third}, Reprovision, OutPresent, "    - second\n    + third\n"},
		"mac taken out":            {Node{Rendered: true, Out: booting(`{"macs":["a"]}`), Next: second}, Delivery, OutPresent, "Changed only in how the config reaches them"},
		"another disk":             {Node{Rendered: true, Out: booting(`{"disk":"/dev/sda"}`), Next: booting(`{"disk":"/dev/sdb"}`)}, Reprovision, OutPresent, "install disk: /dev/sdb, was /dev/sda"},
		"another image":            {Node{Rendered: true, Out: booting(`{"assets":[{"path":"1"}]}`), Next: booting(`{"assets":[{"path":"2"}]}`)}, Reprovision, OutPresent, "OS image: changed"},
	} {
		t.Run(name, func(t *testing.T) {
			test.node.Name = "w1"
			diff, err := DiffNode(test.node)
			require.NoError(t, err)
			assert.Equal(t, test.verdict, diff.Verdict)
			assert.Equal(t, test.out, diff.Out)

			report := NewReport([]NodeDiff{diff}, true)
			assert.Equal(t, test.verdict != Unchanged || test.out == OutBehind, report.Differs)
			text := report.Text("out", "bootsmith render")
			assert.Contains(t, text, test.says)
			assert.Equal(t, test.verdict == Reprovision, strings.Contains(text, "Running machines need this change"), text)
			asJSON, err := json.Marshal(report)
			require.NoError(t, err)
			assert.NotContains(t, string(asJSON), "null")
		})
	}
}
