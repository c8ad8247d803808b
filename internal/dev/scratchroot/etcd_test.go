//go:build linux

package scratchroot

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/nodeconfig/assets"
)

const (
	// The script runs on cp1.
	cp1, cp2, cp3 = "192.0.2.11", "192.0.2.12", "192.0.2.13"
	apiEndpoint   = "192.0.2.10:6443"

	beaconName = "bootsmith-waiting-f00d"
	founders   = "cp1=https://192.0.2.11:2380,cp2=https://192.0.2.12:2380,cp3=https://192.0.2.13:2380"
	etcdLog    = "/var/lib/etcd/member/wal/0.wal"

	// The forms in which etcd starts, as "pod state cluster".
	asBeacon  = "etcd-beacon new " + beaconName + "=https://192.0.2.11:2380"
	asFounder = "etcd-founder new " + founders
	asJoiner  = "etcd existing m2=https://192.0.2.12:2380,m3=https://192.0.2.13:2380,cp1=https://192.0.2.11:2380"
	asMember  = "etcd existing cp1=https://192.0.2.11:2380"
)

const etcdTemplate = `metadata:
  name: AT_BOOT_POD
spec:
  containers:
  - env:
    - name: CLUSTER
      value: AT_BOOT_CLUSTER
    - name: PORT
      value: AT_BOOT_PORT
    - name: STATE
      value: AT_BOOT_STATE
`

// A member is in the form of etcd's gRPC gateway. One that has never run has no client URLs.
type member struct {
	ID         string   `json:"ID"`
	Name       string   `json:"name,omitempty"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs,omitempty"`
	IsLearner  bool     `json:"isLearner,omitempty"`
}

func newMember(id, name, host string) member {
	return member{
		ID:         id,
		Name:       name,
		PeerURLs:   []string{"https://" + host + ":2380"},
		ClientURLs: []string{"https://" + host + ":2379"},
	}
}

// An etcdNode is the machine cp1, and what it can reach of the others.
type etcdNode struct {
	*root
	env variables

	// beacons has the name of the beacon at each host that runs one.
	beacons map[string]string
	members []member
	// serving lists the hosts that run a member.
	serving     []string
	lacksQuorum bool
	isRevoked   bool
	apiAnswers  bool

	pod string
	// starts lists the forms in which etcd has started here, and changes what was done to the members.
	starts, changes []string
}

func newEtcdNode(t *testing.T) *etcdNode {
	e := &etcdNode{root: newRoot(t), beacons: map[string]string{}, pod: absent}
	e.env = variables{
		"NODE_NAME":          "cp1",
		"ADDRESS":            cp1,
		"NODE_IP":            cp1,
		"ETCD_MEMBERS":       cp1 + " " + cp2 + " " + cp3,
		"ETCD_TAG":           "",
		"KUBERNETES_VERSION": "1.36.4",
		"FOUNDING_ID":        "f00d",
		"FOUNDERS":           founders,
		"FOUND_UNTIL":        strconv.FormatInt(e.now.Add(24*time.Hour).Unix(), 10),
		"API_ENDPOINTS":      apiEndpoint,
		"REVOCATION_KEY":     "a2V5",
	}
	e.afterSleep = e.runKubelet
	e.play("curl", e.curl)
	e.play("systemctl", succeed)
	e.play("kubeadm", func(call) reply { return prints("registry.k8s.io/etcd:3.6.5-0") })
	e.write("/etc/bootsmith/etcd.yaml", etcdTemplate)
	e.write("/etc/bootsmith/quorum.sh", e.rewrite(assets.Read("scripts/quorum.sh")))
	return e
}

func (e *etcdNode) peersAreEmpty() {
	e.beacons[cp2], e.beacons[cp3] = beaconName, beaconName
}

// peersRunACluster makes cp2 and cp3 a cluster, with some more members that are down.
func (e *etcdNode) peersRunACluster(down ...member) {
	e.members = slices.Concat(down, []member{newMember("2", "cp2", cp2), newMember("3", "cp3", cp3)})
	e.serving = []string{cp2, cp3}
}

func (e *etcdNode) startEtcdScript() *process {
	e.write("/etc/bootsmith/node.env", e.environmentFile(e.env, nil))
	// systemd would read the file.
	return e.startScript("set -a; . /etc/bootsmith/node.env; set +a\n"+assets.Read("scripts/etcd.sh"), nil)
}

func (e *etcdNode) runToHealth() {
	ended := e.startEtcdScript().wait()
	require.Zero(e.t, ended.status, ended.stderr)
	assert.Contains(e.t, e.serving, cp1)
}

// runWhileItWaits lets the script go round a few times, and returns what it has said.
func (e *etcdNode) runWhileItWaits() string {
	script := e.startEtcdScript()
	until := e.now.Add(oversleep * 7 * time.Second)
	isWaiting := script.runUntil(func(call) bool { return e.now.After(until) })
	script.kill()
	require.True(e.t, isWaiting, "it has ended: %s", &script.stderr)
	return script.stderr.String()
}

var quoted = regexp.MustCompile(`"(.*)"`)

// runKubelet starts etcd in the form that its manifest has.
func (e *etcdNode) runKubelet() {
	content := e.read(manifest("etcd"))
	if content == e.pod {
		return
	}
	e.pod = content
	e.reap("etcd")
	delete(e.beacons, cp1)
	e.serving = slices.DeleteFunc(e.serving, func(host string) bool { return host == cp1 })
	if content == absent {
		return
	}
	values := quoted.FindAllStringSubmatch(content, -1)
	require.Len(e.t, values, 4, content)
	pod, cluster, port, state := values[0][1], values[1][1], values[2][1], values[3][1]
	e.starts = append(e.starts, pod+" "+state+" "+cluster)
	e.spawn("etcd")
	if port != "2379" {
		e.beacons[cp1], _, _ = strings.Cut(cluster, "=")
		return
	}
	if state == "new" {
		e.peersRunACluster(newMember("1", "cp1", cp1))
	}
	e.write(etcdLog, "peerURLs")
	e.serving = append(e.serving, cp1)
}

func (e *etcdNode) curl(c call) reply {
	refused := reply{status: 7, stderr: "curl: (7) Connection refused\n"}
	if c.has("::" + apiEndpoint) {
		if e.apiAnswers {
			return reply{}
		}
		return refused
	}
	target, err := url.Parse(c.last())
	require.NoError(e.t, err)
	host := target.Hostname()
	isPeerQuery := target.Port() == "2380" && target.Path == "/members"
	switch {
	case isPeerQuery && e.beacons[host] != "":
		return e.peerView([]member{newMember("99", e.beacons[host], host)})
	case !slices.Contains(e.serving, host):
		return refused
	case isPeerQuery:
		return e.peerView(e.members)
	case e.lacksQuorum:
		return reply{status: 22, stdout: `{"code":14,"message":"etcdserver: request timed out"}`}
	case target.Path == "/health":
		return prints(`{"health":"true"}`)
	}
	return e.serveGateway(c, target.Path)
}

var gatewayID = regexp.MustCompile(`"ID":"(\d+)"`)

// peerView answers on the peer port, where an ID is a number under another key.
func (e *etcdNode) peerView(members []member) reply {
	return prints(gatewayID.ReplaceAllString(e.toJSON(members), `"id":$1`))
}

func (e *etcdNode) serveGateway(c call, path string) reply {
	var request member
	require.NoError(e.t, json.Unmarshal([]byte(c.after("-d")[0]), &request))
	isRequested := func(m member) bool { return m.ID == request.ID }
	switch path {
	case "/v3/kv/range":
		if e.isRevoked {
			return prints(`{"header":{},"kvs":[{"key":"a2V5"}],"count":"1"}`)
		}
		return prints(`{"header":{}}`)
	case "/v3/cluster/member/list":
	case "/v3/cluster/member/add":
		e.changes = append(e.changes, fmt.Sprintf("add %s learner=%t", request.PeerURLs[0], request.IsLearner))
		request.ID = "7"
		e.members = append(e.members, request)
	case "/v3/cluster/member/remove":
		e.changes = append(e.changes, "remove "+request.ID)
		e.members = slices.DeleteFunc(e.members, isRequested)
	case "/v3/cluster/member/promote":
		e.changes = append(e.changes, "promote "+request.ID)
		e.members[slices.IndexFunc(e.members, isRequested)].IsLearner = false
	default:
		return e.unexpected(c)
	}
	return prints(`{"header":{},"members":` + e.toJSON(e.members) + "}")
}

func (e *etcdNode) toJSON(members []member) string {
	data, err := json.Marshal(members)
	require.NoError(e.t, err)
	return string(data)
}

const addsLearner = "add https://192.0.2.11:2380 learner=true"

func TestEtcdFoundsAClusterWhenEveryFounderIsEmpty(t *testing.T) {
	t.Parallel()
	e := newEtcdNode(t)
	e.peersAreEmpty()
	e.runToHealth()
	// Left as a founder, it would found another cluster if its data were deleted.
	assert.Equal(t, []string{asBeacon, asFounder, asMember}, e.starts)
	assert.Empty(t, e.changes)
}

func TestEtcdFollowsFoundersThatAreAhead(t *testing.T) {
	t.Parallel()
	e := newEtcdNode(t)
	neverRan := newMember("1", "cp1", cp1)
	neverRan.ClientURLs = nil
	e.peersRunACluster(neverRan)
	e.runToHealth()
	assert.Equal(t, []string{asBeacon, asFounder, asMember}, e.starts)
	assert.Empty(t, e.changes)
}

func TestEtcdJoinsAsALearner(t *testing.T) {
	t.Parallel()
	e := newEtcdNode(t)
	e.peersRunACluster()
	e.runToHealth()
	assert.Equal(t, []string{asBeacon, asJoiner}, e.starts)
	assert.Equal(t, []string{addsLearner, "promote 7"}, e.changes)
}

func TestEtcdReplacesItsOldMember(t *testing.T) {
	t.Parallel()
	for name, old := range map[string]member{
		"of the same name and address": newMember("1", "cp1", cp1),
		"at another address":           newMember("1", "cp1", "192.0.2.99"),
		"of another name":              newMember("1", "earlier", cp1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEtcdNode(t)
			e.peersRunACluster(old)
			e.runToHealth()
			assert.Equal(t, []string{asBeacon, asJoiner}, e.starts)
			assert.Equal(t, []string{"remove 1", addsLearner, "promote 7"}, e.changes)
		})
	}
}

func TestEtcdWithDataOnlyStarts(t *testing.T) {
	t.Parallel()
	e := newEtcdNode(t)
	e.write(etcdLog, "peerURLs")
	e.peersRunACluster(newMember("1", "cp1", cp1))
	e.runToHealth()
	assert.Equal(t, []string{asMember}, e.starts)
	assert.Empty(t, e.changes)
}

// Each case spoils one thing about a node that would found a cluster.
func TestEtcdNeverFoundsASecondCluster(t *testing.T) {
	t.Parallel()
	for why, spoil := range map[string]func(*etcdNode){
		"this config can only join": func(e *etcdNode) {
			e.env["FOUNDERS"] = ""
		},
		"the founding window ended on 2030-03-01": func(e *etcdNode) {
			e.env["FOUND_UNTIL"] = strconv.FormatInt(e.now.Unix(), 10)
		},
		"the cluster exists, as " + apiEndpoint + " answers": func(e *etcdNode) {
			e.apiAnswers = true
		},
		cp3 + " does not answer": func(e *etcdNode) {
			delete(e.beacons, cp3)
		},
		cp3 + " has data or another config": func(e *etcdNode) {
			e.beacons[cp3] = "bootsmith-waiting-beef"
		},
		cp2 + " has data or another config, and no quorum answers": func(e *etcdNode) {
			delete(e.beacons, cp2)
			e.peersRunACluster(newMember("1", "cp1", cp1))
			e.serving = []string{cp2}
			e.lacksQuorum = true
		},
		"etcd peers that are not in this config are connecting": func(e *etcdNode) {
			e.write("/var/log/pods/kube-system_etcd-beacon-cp1_1/etcd/0.log", "request cluster ID mismatch")
		},
		"another cp1 still runs at 192.0.2.99": func(e *etcdNode) {
			clear(e.beacons)
			e.peersRunACluster(newMember("1", "cp1", "192.0.2.99"))
			e.serving = append(e.serving, "192.0.2.99")
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			e := newEtcdNode(t)
			e.peersAreEmpty()
			spoil(e)
			assert.Contains(t, e.runWhileItWaits(), "etcd can neither bootstrap nor join a cluster: "+why)
			assert.Equal(t, []string{asBeacon}, e.starts)
			assert.Empty(t, e.changes)
		})
	}
}

func TestEtcdWithARevokedConfigNeitherFoundsNorJoins(t *testing.T) {
	t.Parallel()
	e := newEtcdNode(t)
	e.peersRunACluster(newMember("1", "cp1", cp1))
	e.isRevoked = true
	ended := e.startEtcdScript().wait()

	assert.Equal(t, 3, ended.status)
	assert.Contains(t, ended.stderr, "this config was revoked")
	assert.Equal(t, []string{asBeacon}, e.starts)
	assert.Empty(t, e.changes)
}
