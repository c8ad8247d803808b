package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const updateGraph = `{"stream": "stable", "releases": [
  {"version": "43.20260413.3.2", "metadata": {"barrier": {"reason": "signing keys"}}},
  {"version": "44.20260707.3.1", "metadata": {"rollout": {"start_percentage": 1}}}
]}`

// awaitOSReports waits until `status` gives this for each node: its name, its updates, and whether one waits.
func awaitOSReports(t *testing.T, c *lab.Cluster, want string) {
	t.Helper()
	lab.Eventually(t, 2*time.Minute, "the nodes' reports", func() error {
		var status struct {
			Nodes []struct {
				Name string
				OS   struct {
					Updates        string
					RebootRequired bool
				}
			}
		}
		require.NoError(t, json.Unmarshal([]byte(c.Bootsmith("status", "--json")), &status))
		var reports []string
		for _, node := range status.Nodes {
			reports = append(reports, fmt.Sprint(node.Name, " ", node.OS.Updates, " ", node.OS.RebootRequired))
		}
		if got := strings.Join(reports, ", "); got != want {
			return fmt.Errorf("they report %s", got)
		}
		return nil
	})
}

func TestUpkeepReportsAndInstallsOSUpdates(t *testing.T) {
	c := lab.NewSite(t).NewCluster(t, lab.Spec{OS: "debian", Nodes: []lab.Node{
		{Name: "cp1", Roles: "control-plane", Host: 11}, {Name: "w1", Host: 21, OS: "fcos"}, {Name: "w2", Host: 22, OS: "flatcar"},
	}})
	cp1, w1, w2, step := c.Machines["cp1"], c.Machines["w1"], c.Machines["w2"], inOrder(t)
	w1.AddTraits(lab.RPMOSTree)
	w2.AddTraits(lab.FlatcarUpdate)
	c.PowerOn()
	waitReady(t, c)

	step("no node updates itself", func(t *testing.T) {
		awaitOSReports(t, c, "cp1 none false, w1 none false, w2 none false")
		said := c.Bootsmith("status")
		t.Log(said)
		assert.Regexp(t, `w1 +Fedora CoreOS 1.0.0 +\S+ +none\n`, said)
		assert.Contains(t, said, "The OS never updates itself on w1, w2.")
		assert.Contains(t, c.Bootsmith("reboot", "--pending"), "No node reports an update")
	})
	step("reboot --pending takes only the node with an update", func(t *testing.T) {
		on(t, cp1, `systemd-run -q --unit unattended-upgrades sleep infinity
			echo 'APT::Periodic::Unattended-Upgrade "1";' >/etc/apt/apt.conf.d/20auto-upgrades`)
		on(t, w1, "mkdir -p /run/ostree && touch /run/ostree/staged-deployment")
		awaitOSReports(t, c, "cp1 automatic false, w1 none true, w2 none false")
		assert.Equal(t, "w1: rebooted, and Ready", strings.TrimSpace(whileRunning(t, c, w1.FinishReboot, "reboot", "--pending")))
		assert.Contains(t, c.Bootsmith("reboot", "--pending"), "No node reports an update")
	})
	graph := filepath.Join(t.TempDir(), "stable.json")
	require.NoError(t, os.WriteFile(graph, []byte(updateGraph), 0o644))
	c.Mirror.Serve("builds.coreos.fedoraproject.org/updates/stable.json", graph)

	step("a deleted tag is named as the cause", func(t *testing.T) {
		c.Image = "43.20260105.3.0"
		c.WriteSpec()
		on(t, w1, "echo "+c.Image+" >/var/lib/deleted-tags")
		_, err := c.TryBootsmith("apply", "--yes", "w1")
		assert.ErrorContains(t, err, "quay.io has no image of Fedora CoreOS 43.20260105.3.0")
		assert.Empty(t, get(t, c, "default", "node/w1", "{..unschedulable}"))
	})
	step("an update passes a barrier, and replaces a staged update", func(t *testing.T) {
		on(t, w2, "flatcar-update --to-version 1.0.1 --disable-afterwards && ! flatcar-update --to-version 1.0.2 --disable-afterwards")
		awaitOSReports(t, c, "cp1 automatic false, w1 none false, w2 none true")
		c.Image = "44.20260707.3.1"
		whileRunning(t, c, func() {
			w1.FinishReboot()
			w1.FinishReboot()
			w2.FinishReboot()
		}, "apply", "--yes")
		assert.Equal(t, []string{"43.20260413.3.2", c.Image}, strings.Fields(on(t, w1, "cat /var/lib/staged-versions")))
		for _, name := range []string{"w1", "w2"} {
			assert.Regexp(t, c.Image+"$", get(t, c, "default", "node/"+name, "{..osImage}{..unschedulable}"))
		}
		checkUpToDate(t, c)
	})
}
