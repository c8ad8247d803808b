//go:build soak

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

var (
	soakSeed   = flag.Uint64("seed", uint64(time.Now().Unix()), "picks the events")
	soakEvents = flag.Int("events", 50, "how many events to run")
	soakKinds  = flag.String("kinds", "", "names of events, with commas between, to run in turn instead of at random")
)

type soak struct {
	*testing.T
	cluster *lab.Cluster
	random  *rand.Rand
}

func (s soak) pause() { time.Sleep(time.Duration(5+s.random.IntN(25)) * time.Second) }

func pick[T any](s soak, from []T) T { return from[s.random.IntN(len(from))] }

// An event is over when it returns. No machine is repaired, and a bad edit is only undone.
type event struct {
	name string
	run  func(s soak, m *lab.Machine)
}

var events = []event{
	{"power cut", func(_ soak, m *lab.Machine) {
		m.PowerOff()
		m.PowerOn()
	}},
	{"power cut of all machines", func(s soak, _ *lab.Machine) {
		for _, m := range s.cluster.Machines {
			m.PowerOff()
		}
		s.cluster.PowerOn()
	}},
	{"wipe", func(s soak, m *lab.Machine) { provisionAgain(s.cluster, m.Name) }},
	{"partition", func(s soak, m *lab.Machine) {
		m.Unplug()
		s.pause()
		m.Plug()
	}},
	{"hang", func(s soak, m *lab.Machine) {
		daemons := []string{"kubelet", "containerd"}
		if m.Name != "w1" {
			daemons = append(daemons, "etcd", "etcd", "kube-apiserver")
		}
		daemon := pick(s, daemons)
		s.Logf("%s hangs", daemon)
		m.Hang(daemon)
		s.pause()
		on(s, m, "pkill -CONT -x "+daemon)
	}},
	{"new address", func(s soak, m *lab.Machine) { bootAtNewAddress(s.T, s.cluster, m.Name, (m.Host+50)%200) }},
	{"replacement", func(s soak, m *lab.Machine) {
		m.PowerOff()
		replaceDead(s.T, s.cluster, m.Name)
		provisionAgain(s.cluster, m.Name)
	}},
	{"bad node edit", func(s soak, _ *lab.Machine) { s.failApply(pick(s, badNodeEdits)) }},
	{"bad cluster edit", func(s soak, _ *lab.Machine) { s.failApply(pick(s, badClusterEdits)) }},
	{"killed bad apply", func(s soak, _ *lab.Machine) { s.stopApply(pick(s, badEdits), os.Kill) }},
	{"interrupted bad apply", func(s soak, _ *lab.Machine) { s.stopApply(pick(s, badEdits), os.Interrupt) }},
}

var (
	badNodeEdits    = []badEdit{blockedAPI, wrongDNS}
	badClusterEdits = []badEdit{crashingKubeProxy, missingFlannel, missingCoreDNS}
	badEdits        = slices.Concat(badNodeEdits, badClusterEdits)
)

func (s soak) failApply(e badEdit) {
	good := s.makeEdit(e)
	e.checkApplyFails(s.T, s.cluster)
	s.undoEdit(good)
}

func (s soak) stopApply(e badEdit, signal os.Signal) {
	good := s.makeEdit(e)
	before := s.lastApply()
	stop := s.cluster.SpawnBootsmith(impatientApply...)
	lab.Eventually(s, 2*time.Minute, "the rollout to begin", func() error {
		if s.lastApply() == before {
			return errors.New("cluster.lock records no new apply")
		}
		return nil
	})
	s.pause()
	err := stop(signal)
	s.Logf("apply ended with %v", err)
	// A rollback may be over before the signal comes, so even a killed apply may have exited 1.
	if signal == os.Kill {
		require.Regexp(s, "^(signal: killed|exit status 1):", err)
	} else {
		require.Regexp(s, "^exit status 1:", err)
	}
	s.undoEdit(good)
}

func (s soak) lastApply() string {
	return regexp.MustCompile(`lastApply: \d+`).FindString(read(s.T, s.cluster.Dir, "cluster.lock"))
}

func (s soak) makeEdit(e badEdit) (good lab.Spec) {
	// What an earlier event has left broken is not held against a change, so the edit could pass.
	awaitAddons(s.T, s.cluster)
	s.Logf("the edit is %s", e.name)
	return e.write(s.cluster)
}

func (s soak) undoEdit(good lab.Spec) {
	s.cluster.Spec = good
	s.Log(applyNow(s.T, s.cluster))
	checkUpToDate(s.T, s.cluster)
	checkHealthy(s.T, s.cluster)
}

func eventsNamed(t *testing.T, names string) (named []event) {
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ',' }) {
		i := slices.IndexFunc(events, func(e event) bool { return e.name == strings.TrimSpace(name) })
		require.NotEqual(t, -1, i, "-kinds: no event is named %q", name)
		named = append(named, events[i])
	}
	return named
}

func TestSoak(t *testing.T) {
	inTurn := eventsNamed(t, *soakKinds)
	t.Logf("seed %d", *soakSeed)
	t.Cleanup(func() {
		switch {
		case t.Failed() && len(inTurn) > 0:
			t.Logf("repeat this with: -seed %d -events %d -kinds %q", *soakSeed, *soakEvents, *soakKinds)
		case t.Failed():
			t.Logf("repeat this with: make soak SEED=%d EVENTS=%d", *soakSeed, *soakEvents)
		}
	})
	site := lab.NewSite(t).Favoured()
	c := site.NewCluster(t, lab.Spec{OS: "flatcar", Nodes: byDNSName(t, site, append(controlPlanes(3), workers(1)...))})
	c.PowerOn()
	waitReady(t, c)
	id := checkOneCluster(t, c, "cp1", "cp2", "cp3")
	s, acknowledged := soak{t, c, rand.New(rand.NewPCG(*soakSeed, 0))}, keepWriting(t, c)

	for i := 1; i <= *soakEvents; i++ {
		event, m := pick(s, events), c.Machines[pick(s, c.Nodes).Name]
		if len(inTurn) > 0 {
			event = inTurn[(i-1)%len(inTurn)]
		}
		t.Logf("event %d: %s (%s)", i, event.name, m.Name)
		event.run(s, m)
		c.WaitReady(t)
		require.Equal(t, id, checkOneCluster(t, c, "cp1", "cp2", "cp3"))
		for _, node := range c.Nodes[:3] {
			checkStored(t, c, node, acknowledged())
		}
		require.False(t, t.Failed(), "event %d has failed a check", i)
	}
	checkServiceAcrossNodes(t, c, "cp1", "w1")
	t.Logf("%d writes were acknowledged, and all are stored", len(acknowledged()))
	require.Greater(t, len(acknowledged()), *soakEvents)
}

// keepWriting creates a ConfigMap every second, through each control plane in turn. It returns a function that lists those that were acknowledged.
func keepWriting(t *testing.T, c *lab.Cluster) (acknowledged func() []string) {
	var mutex sync.Mutex
	var names []string
	client, hosts := apiClient(t, c), []string{c.Nodes[0].Address, c.Nodes[1].Address, c.Nodes[2].Address}
	go func(ctx context.Context) {
		for i := 0; ctx.Err() == nil; i++ {
			name := fmt.Sprint("write-", i)
			if send(client, http.MethodPost, hosts[i%len(hosts)], "", "application/json", `{"metadata": {"name": "`+name+`"}}`) == nil {
				mutex.Lock()
				names = append(names, "configmap/"+name)
				mutex.Unlock()
			}
			time.Sleep(time.Second)
		}
	}(t.Context())
	return func() []string {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(names)
	}
}

func checkStored(t *testing.T, c *lab.Cluster, through lab.Node, names []string) {
	var listed string
	lab.Eventually(t, lab.Patience, through.Name+" to list the writes", func() (err error) {
		listed, err = c.Kubectl("--server", "https://"+through.Address+":6443", "get", "configmaps", "--output", "name", "--chunk-size", "0")
		return err
	})
	stored := slices.Sorted(strings.FieldsSeq(listed))
	lost := slices.DeleteFunc(names, func(name string) bool {
		_, found := slices.BinarySearch(stored, name)
		return found
	})
	require.Empty(t, lost, "%s has lost acknowledged writes", through.Name)
}
