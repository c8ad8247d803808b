package cli_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func TestStatusReportsEachKindOfFailure(t *testing.T) {
	for _, test := range []struct {
		name   string
		harm   func(*site)
		status int
		want   []string
	}{
		{"none", func(*site) {}, 0, []string{`cp2 .* Ready`, `etcd has a quorum: 3 of 3`}},
		{"slow", func(s *site) { s.fake.Machine("cp2").Slow(300 * time.Millisecond) }, 0, []string{`cp2 .* Ready`, `3 of 3`}},
		{"API server refuses", func(s *site) { s.fake.Machine("cp2").StopAPIServer() }, 0, []string{`cp2 .* its API server is not ready`}},
		{"API server says no", func(s *site) { s.fake.Machine("cp2").FailReadyz() }, 0, []string{`cp2 .* its API server is not ready`}},
		{"API server hangs", func(s *site) { s.fake.Machine("cp2").Slow(time.Minute) }, 0, []string{`cp2 .* does not answer`, `2 of 3`}},
		{"API server out of reach", func(s *site) { s.fake.Machine("cp2").Partition(6443) }, 0, []string{`cp2 .* Ready`}},
		{"etcd hangs", func(s *site) { s.fake.Machine("cp2").HangEtcd() }, 0, []string{`cp2 .* its etcd member does not answer`, `2 of 3`}},
		{"etcd out of reach", (*site).partitionEtcd, 0, []string{`etcd is out of reach, but it works`}},
		{"no quorum", func(s *site) { s.kill("cp1", "cp2") }, 1, []string{`etcd has NO quorum`}},
		{"all off", func(s *site) { s.kill("cp1", "cp2", "cp3") }, 1, []string{`No etcd member answers`}},
		{"just died", func(s *site) {
			s.fake.Machine("w1").PowerOff()
			s.fake.AgeLease("w1", time.Minute)
		}, 0, []string{`w1 .* its kubelet has stopped reporting`}},
		{"stuck at boot", func(s *site) { s.fake.Machine("w1").SetBootstrap("install", "", "cannot download") }, 0, []string{`w1 .* step install failed: cannot download`}},
	} {
		t.Run(test.name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := runningSite(t, highlyAvailable)
				test.harm(s)
				before, r := tree(t, s.file), s.run("status")
				assert.Equal(t, test.status, r.status, r.stderr)
				for _, want := range test.want {
					assert.Regexp(t, want, r.stdout)
				}
				assert.Equal(t, before, tree(t, s.file))
			})
		})
	}
}

func TestWaitRevokesAndLabelsOnceTheAPIAnswers(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, strings.Replace(highlyAvailable, "name: w1,", "name: w1, labels: {node-role.kubernetes.io/db: ''},", 1))
		s.ok("replace w1 --offline")
		s.kill("cp1", "cp2", "cp3")
		s.refuses("wait --timeout 0s", "not Ready after", "the API: https://10.0.0.11:6443: no answer", "bootsmith refound")
		for _, name := range []string{"cp1", "cp2", "cp3"} {
			s.fake.Machine(name).PowerOn()
		}
		s.provision("w1")
		s.fake.Machine("w1").SetNodeReady(false, "no CNI")
		s.fails("wait --timeout 0s", "w1: its Node is not Ready: no CNI", "w1: revoked config 1", "w1: labelled node-role.kubernetes.io/db")
		s.refuses("refound", "recorded as running")

		// The Node becomes Ready while no watch is open, and the changes since are compacted.
		time.AfterFunc(time.Second, func() {
			s.fake.DropWatches()
			s.fake.Machine("w1").SetNodeReady(true, "")
			s.fake.Compact()
		})
		assert.Contains(t, s.ok("wait --timeout 30s"), "test is up: 4 nodes Ready")
	})
}

func TestWaitLearnsRevocationsThatTheStateLacks(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.fake.SetConfigMap("bootsmith", "revoked.w1.3", nil)
		assert.Contains(t, s.ok("wait --catch-up"), "w1: the cluster has revoked config 3")
		s.ok("render")
		assert.Contains(t, s.ok("explain w1"), "Config 4 of w1")
	})
}

func TestWaitWatchesFiveThousandNodes(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := bootSite(t, Pair)
		s.fake.SetLeaseDuration(40)
		text, names := Pair, make([]string, 5000)
		for i := range names {
			names[i] = fmt.Sprint("n", i)
			text += "  - {name: " + names[i] + "}\n"
		}
		s.fake.AddWorkers(names, "1.36.4")
		s.edit(text + "network: {pods: [100.64.0.0/10]}")
		s.fake.Machine("w1").SetNodeReady(false, "no CNI")
		polls := 0
		s.fake.OnRequest(func(r fakecluster.Request) {
			if r.Path == "/v3/maintenance/status" {
				if polls++; polls == 3 {
					s.fake.Machine("w1").SetNodeReady(true, "")
				}
			}
		})
		said := s.ok("wait --timeout 1m")
		assert.Contains(t, said, "5002 nodes Ready")
		assert.Less(t, strings.Count(said, "\n"), 100)
		lists := slices.DeleteFunc(s.fake.Requests(), func(r fakecluster.Request) bool {
			return r.Path != "/api/v1/nodes" || r.Query.Has("watch") || r.Query.Has("continue")
		})
		assert.Len(t, lists, 1)

		var status struct{ Nodes []struct{ Ready bool } }
		require.NoError(t, json.Unmarshal([]byte(s.run("status --json").stdout), &status))
		assert.Equal(t, slices.Repeat([]struct{ Ready bool }{{true}}, 5002), status.Nodes)
	})
}

func TestThrottledRequestsAreTriedAgain(t *testing.T) {
	for _, retryAfter := range []bool{true, false} {
		t.Run(fmt.Sprint("Retry-After ", retryAfter), func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := runningSite(t, Pair)
				s.fake.Throttle(1, retryAfter)
				s.ok("status")
				throttled := map[string]bool{}
				s.fake.OnRequest(func(r fakecluster.Request) {
					if kind := r.Method + r.Path; strings.HasPrefix(r.Path, "/api/v1/nodes") && !throttled[kind] {
						throttled[kind] = true
						s.fake.Throttle(1, retryAfter)
					}
				})
				s.ok("remove w1")
				assert.Nil(t, s.fake.Node("w1"))
			})
		})
	}
}

func TestEveryConnectionGoesThroughTheProxy(t *testing.T) {
	t.Parallel()
	s := runningSite(t, highlyAvailable)
	s.fake.Endpoint("api.invalid:6443")
	for command, want := range map[string]string{"status": "etcd has a quorum: 3 of 3", "certs": "api.invalid:6443", "backup": "backups"} {
		said, err := s.process(command + " --server api.invalid").CombinedOutput()
		assert.NoError(t, err, string(said))
		assert.Contains(t, string(said), want)
	}
}

func TestCertsChecksEveryEndpoint(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		assert.Regexp(t, `cp2 +etcd/server +10.0.0.12:2379 +20`, s.ok("certs"))
		s.fake.Machine("cp2").Partition(2379)
		s.refuses("certs", "10.0.0.12:2379: no answer")
		s.ok("certs" + s.viaAPI("cp1"))
	})
}

func TestEnrolChecksAnAdoptedCluster(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		theirs := runningSite(t, Pair)
		theirs.refuses("enrol", "was not adopted")
		s := &site{t, Write(t, Pair), theirs.fake}
		s.ok("adopt " + disk(t, configs(t, theirs.file)["cp1.ign"], "bootsmith", "kubelet-server", "encryption"))
		s.replaceText("1.36.4", olderVersion)
		s.refuses("enrol", "a worker must join with the same minor version")
		s.edit(Pair)
		s.fake.SetConfigMap("kube-system", "kube-proxy", map[string]string{"kubeconfig.conf": "server: https://127.0.0.1:6443"})
		s.refuses("enrol", "through a proxy on each node")
		s.fake.SetConfigMap("kube-system", "kube-proxy", nil)
		assert.Equal(t, 5, strings.Count(s.ok("enrol"), "Applied "))
		s.refuses("backup", "was adopted")
		s.kill("cp1")
		s.refuses("enrol", "no API server is ready")
	})
}
