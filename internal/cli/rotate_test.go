package cli_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/pki"
)

var keyFiles = map[string]string{"ca": "ca.crt", "etcd-ca": "etcd/ca.crt", "front-proxy-ca": "front-proxy-ca.crt", "service-account": "sa.pub", "secrets": "encryption.yaml"}

func (s *site) keysOnNode() map[string]string {
	keys := map[string]string{}
	for name, file := range keyFiles {
		keys[name] = s.fake.Machine("cp1").Keys(file)
	}
	return keys
}

// checkRotated checks that exactly the named keys are new, that the old ones are gone, and that nothing was ever refused.
func (s *site) checkRotated(before map[string]string, names string) {
	s.Helper()
	for name, now := range s.keysOnNode() {
		if strings.Contains(" "+names+" ", " "+name+" ") {
			assert.NotContains(s, now, before[name], name)
			assert.NotContains(s, now, "key1")
			assert.Less(s, strings.Count(now, "BEGIN")+strings.Count(now, "secret:"), 2, name)
		} else {
			assert.True(s, now == before[name], name)
		}
	}
	assert.Empty(s, s.fake.Outages())
	assert.Contains(s, s.ok("apply"), "Nothing to do.")
	assert.NotContains(s, s.ok("status"), "Unfinished")
	s.ok("verify")
}

var firstSeed = flag.Uint64("seed", 1, "the seed from which an interrupted rotation picks its older states")

const allKeys = "ca etcd-ca front-proxy-ca service-account secrets"

func TestRotationResumesAfterAnInterruptionAtEveryStep(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		before, random := s.keysOnNode(), rand.New(rand.NewPCG(*firstSeed, 0))
		var mutex sync.Mutex
		interrupted := map[string]bool{}
		var olderStates []func()
		for {
			ctx, cancel := context.WithCancel(t.Context())
			s.fake.OnRequest(func(r fakecluster.Request) {
				node, script := r.Script()
				step := node + " " + script
				if script == "" && r.Method != http.MethodGet && (strings.Contains(r.Path, "/configmaps/") || strings.Contains(r.Path, "/secrets/")) {
					step = r.Method + " " + r.Path
				} else if !slices.Contains([]string{"download", "start", "result", "keys scrub ca", "cluster cluster-info"}, script) {
					return
				}
				if record := s.fake.ConfigMap("kube-system", "bootsmith-keys"); record != nil {
					step += record.Data["record"][:len(`{"epoch":1`)]
				}
				mutex.Lock()
				defer mutex.Unlock()
				if !interrupted[step] && ctx.Err() == nil {
					interrupted[step] = true
					cancel()
				}
			})
			r := s.runUntil(ctx, "certs rotate --yes")
			wasInterrupted := ctx.Err() != nil
			if cancel(); r.status == 0 {
				break
			}
			require.True(t, wasInterrupted, "seed %d: %s", *firstSeed, r.stderr)
			require.Less(t, len(interrupted), 200)
			// A colleague goes on, from a clone that was pulled at any earlier time of this rotation.
			if strings.Contains(r.stdout+r.stderr, "Going on with") {
				olderStates = append(olderStates, setAside(t, s.file, "state", "cluster.lock"))
			}
			if len(olderStates) > 0 && random.IntN(4) == 0 {
				olderStates[random.IntN(len(olderStates))]()
				require.NoError(t, os.RemoveAll(outPath(s.file)))
			}
		}
		s.fake.OnRequest(nil)
		t.Logf("interrupted at %d steps", len(interrupted))
		assert.Greater(t, len(interrupted), 40)
		s.checkRotated(before, allKeys)
	})
}

func TestEachKeyRotatesAlone(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		for name := range keyFiles {
			before := s.keysOnNode()
			assert.Contains(t, s.ok("certs rotate --yes "+name), "Rotated")
			s.checkRotated(before, name)
		}
	})
}

func TestRotationPausesAndCanBeAbandoned(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		before := s.keysOnNode()
		s.refuses("certs rotate --abandon", "no rotation is under way")
		said := s.pauses("certs rotate")
		for _, want := range []string{"Paused", "Every kubeconfig", "Encrypted 1 Secret again"} {
			assert.Contains(t, said, want)
		}
		for _, command := range []string{"status", "certs"} {
			assert.Contains(t, s.ok(command), "pass 2 of 3")
			assert.Contains(t, s.ok(command+" --json"), `"pass": "issue"`)
		}
		s.ok("render")
		s.ok("verify")
		time.Sleep(time.Second) // the rotation has saved a backup, which is named after this second
		s.ok("backup")
		s.refuses("certs rotate secrets", "is not finished")
		assert.Contains(t, s.ok("certs rotate --abandon"), "Abandoned")
		s.checkRotated(before, "")
	})
}

func TestANodeThatIsDownStopsARotationUntilItIsReplaced(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		before := s.keysOnNode()
		s.kill("w1")
		s.fails("certs rotate", "w1 cannot get the new keys", "bootsmith replace w1", "bootsmith remove w1")
		assert.NotContains(t, s.ok("status"), "Unfinished")
		s.fake.Machine("w1").PowerOn()
		s.pauses("certs rotate")
		s.kill("cp2")
		s.fails("certs rotate --yes", "cp2 cannot get the new keys")
		s.ok("replace cp2")
		s.provision("cp2")
		s.ok("wait --timeout 30s")
		s.ok("certs rotate --yes")
		s.checkRotated(before, allKeys)
	})
}

func TestRotationRefusesToCarryOtherChanges(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.edit(Pair + "files: [{path: /etc/motd, content: a}]")
		before := tree(t, s.file)
		s.fails("certs rotate", "would apply that difference too", "bootsmith apply")
		assert.Equal(t, before, tree(t, s.file))
	})
}

func TestStatesFromBeforeARotationOrOfAnotherClusterAreRefused(t *testing.T) {
	for _, key := range []string{"ca", "secrets"} {
		t.Run(key, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := changeableSite(t, Pair)
				oldState, oldClone := setAside(t, s.file, "state"), setAside(t, s.file, "state", "cluster.lock", "out")
				s.ok("certs rotate --yes " + key)
				require.NoError(t, os.RemoveAll(outPath(s.file)))
				oldState()
				s.refuses("render", "cluster.lock")
				copyPath(t, beside(renderedCluster(t, Pair), "state"), beside(s.file, "state"))
				s.refuses("render", "another cluster")
				oldClone()
				s.fails("apply --yes", map[string]string{"ca": "certificate", "secrets": "rotated with another copy of the state"}[key])
				assert.Empty(t, s.fake.Outages())
			})
		})
	}
}

func TestABackupFromBeforeARotationRestores(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		backup := strings.TrimSpace(s.run("backup").stdout)
		s.ok("certs rotate --yes")
		s.kill("cp1")
		said := s.ok(fmt.Sprintf("restore %s --offline --url https://example.com/", backup))
		assert.Contains(t, said, "certs rotate")
		s.ok("verify")
	})
}

func TestAStateIsRecoveredAfterARotationButNotDuringOne(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		recoverFromConfig := func() result {
			lost := Write(t, Pair)
			copyPath(t, beside(s.file, "cluster.lock"), beside(lost, "cluster.lock"))
			r := run(lost, "recover", outPath(s.file, "nodes", "cp1.ign"), outPath(s.file, "nodes", "w1.ign"))
			if r.status == 0 {
				assert.Contains(t, (&site{t, lost, s.fake}).ok("apply"), "Nothing to do.")
			}
			return r
		}
		s.pauses("certs rotate")
		assert.Contains(t, recoverFromConfig().stderr, "from the middle of a rotation")
		s.ok("certs rotate --yes")
		r := recoverFromConfig()
		assert.Zero(t, r.status, r.stderr)
	})
}

func TestCertsWarnsAYearBeforeACAExpires(t *testing.T) {
	for months, warns := range map[int]bool{13: false, 11: true} {
		file := Write(t, Pair)
		c, err := cluster.Load(file)
		require.NoError(t, err)
		var state pki.State
		_, err = state.Update(c, time.Now().AddDate(-10, months, 0))
		require.NoError(t, err)
		require.NoError(t, state.Save(beside(file, "state")))
		mustRun(t, file, "render")
		r := run(file, "certs", "--offline")
		assert.Zero(t, r.status, r.stderr)
		assert.Equal(t, warns, strings.Contains(r.stderr, "run `bootsmith certs rotate"), r.stderr)
	}
}

func TestRotationWaitsForAControlPlaneWhoseAPIServerHasJustRestarted(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, highlyAvailable)
		s.fake.Machine("cp2").MarkNotReady()
		time.AfterFunc(2*time.Second, func() { s.fake.Machine("cp2").SetNodeReady(true, "") })
		assert.Contains(t, s.pauses("certs rotate secrets"), "Paused")
	})
}

// pauses runs a rotation that must stop before the drop, with the exit status that says so.
func (s *site) pauses(command string) string {
	s.Helper()
	r := s.run(command)
	require.Equal(s, 3, r.status, r.stderr)
	return r.stdout + r.stderr
}
