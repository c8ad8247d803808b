package live

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/opensslfile"
)

func read(answer, name string) *Bootstrap {
	return readBootstrap(strings.NewReader(answer), name, slices.Values([]string{"newest key", "older key"}))
}

// seal returns the answer of status.sh in the step addons.
func seal(t testing.TB, key, fields string) string {
	var file bytes.Buffer
	padded := fmt.Sprintf("status\n%-4096s", fields)
	require.NoError(t, opensslfile.Encrypt(&file, strings.NewReader(padded), key, opensslfile.Salt{1}))
	return "step:addons\nsealed:" + base64.StdEncoding.EncodeToString(file.Bytes())
}

func TestOperatorReadsWhatTheStatusPortHasSealed(t *testing.T) {
	const stale = "node:cp1\nerror:cannot apply\nprivate:cannot install: Error: no"
	for answer, want := range map[string]string{
		seal(t, "newest key", "node:cp1\nmessage:applying flannel"):     "step addons: applying flannel",
		seal(t, "newest key", "node:cp1\nerror:\x1b[2Jno")[:200]:        "step addons failed: [2Jno",
		seal(t, "older key", "node:cp1\ncrash:etcd keeps crashing: no"): "etcd keeps crashing: no",
		seal(t, "older key", stale):                                     "step addons failed: cannot apply",
		seal(t, "older key", "node:w2"):                                 "step start failed: the machine at this address has the config of w2",
		"step:addons\nsealed:":                                          "step addons: it needs openssl to tell more; see its console",
	} {
		assert.Equal(t, want, Survey{}.notReadyReason(Node{Bootstrap: read(answer, "cp1")}))
	}
	assert.Contains(t, read(seal(t, "another key", "node:cp1"), "cp1").Error, "a config that this state does not know")
}

func TestHelmsErrorIsShownToTheOperatorButNotPassedOn(t *testing.T) {
	answer := seal(t, "newest key", "node:cp1\nerror:cannot install\nprivate:cannot install: Error: hunter2 ")
	node := Node{Bootstrap: read(answer, "cp1")}
	node.Reason = Survey{}.notReadyReason(node)
	assert.Equal(t, "step addons failed: cannot install: Error: hunter2", node.Reason)

	survey := Survey{Nodes: []Node{node, {}}}
	survey.DropPrivateErrors()
	assert.Equal(t, "step addons failed: cannot install", survey.Nodes[0].Reason)
	assert.Equal(t, "cannot install", survey.Nodes[0].Bootstrap.Error)
}

// These answers are those of a node that an older release has booted.
func TestStatusPortIsReadAsUntrustedText(t *testing.T) {
	for answer, want := range map[string]string{
		"node:w1\nstep:install\nmessage:downloading https://a/b\n":   "step install: downloading https://a/b",
		"node:w1\nstep:join\nmessage:step join\n":                    "step join",
		"node:w1\nstep:join\nerror:first\nerror:\x1b[2Jlast\r\x00\n": "step join failed: [2Jlast",
		"node:w2\nstep:join\n":                                       "step start failed: the machine at this address has the config of w2",
		"":                                                           "step start: it is up, but has told nothing yet",
	} {
		assert.Equal(t, want, Survey{}.notReadyReason(Node{Bootstrap: read(answer, "w1")}))
	}
}

func FuzzStatusPort(f *testing.F) {
	f.Add("node:w1\nstep:join\nerror:\x1b[2J")
	f.Add(seal(f, "older key", "node:w1\nerror:\x1b[2J"))
	f.Fuzz(func(t *testing.T, answer string) {
		reason := Survey{}.notReadyReason(Node{Bootstrap: read(answer, "w1")})
		assert.False(t, strings.ContainsFunc(reason, unicode.IsControl), reason)
	})
}

func TestControlPlaneIsNotReadyWithoutItsAPIServer(t *testing.T) {
	object := &core.Node{Status: core.NodeStatus{Conditions: []core.NodeCondition{{Type: core.NodeReady, Status: core.ConditionTrue}}}}
	survey := Survey{API: API{Ready: true}, unreadyAPIServers: []string{"cp2"}}
	notReadyReason := func(name string, role cluster.Role) string {
		return survey.notReadyReason(Node{Name: name, Roles: []cluster.Role{role}, object: object, kubelet: kubeletRenewing})
	}
	assert.Empty(t, notReadyReason("cp1", cluster.RoleControlPlane))
	assert.Equal(t, "its API server is not ready", notReadyReason("cp2", cluster.RoleControlPlane))
	assert.Empty(t, notReadyReason("w1", cluster.RoleWorker))
}

func TestUnreachableAndUnhealthyMembersHaveDifferentReasons(t *testing.T) {
	const silent, unwell = "its etcd member does not answer", "it is not a healthy member of etcd"
	for _, test := range []struct {
		members []Member
		want    string
	}{
		{[]Member{{Name: "e1", Version: "3.6.5", Healthy: true}}, ""},
		{nil, silent},
		{[]Member{{Name: "e1"}}, silent},
		{[]Member{{Name: "e1", Version: "3.6.5"}}, unwell},
		{[]Member{{Name: "e1", Learner: true}}, unwell},
		{[]Member{{Name: "e2", Version: "3.6.5", Healthy: true}}, unwell},
	} {
		assert.Equal(t, test.want, Survey{Etcd: Etcd{Members: test.members}}.notReadyReason(Node{Name: "e1", Roles: []cluster.Role{cluster.RoleEtcd}}), test)
	}
}

func TestCrashOutranksTheStepThatItHoldsUp(t *testing.T) {
	const crash = "kube-apiserver keeps crashing: Error: unknown flag: --nope"
	for _, answer := range []string{"node:cp1\nstep:control-plane\nerror:kubeadm init: timed out\n", "node:cp1\n"} {
		node := Node{Name: "cp1", Bootstrap: read(answer+"crash:"+crash+"\n", "cp1")}
		assert.Equal(t, crash, Survey{}.notReadyReason(node))
	}
}
