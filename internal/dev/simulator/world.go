package simulator

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/dev/fakebmc"
	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/pki"
)

// A world is one cluster, its operators, and what the checks remember of its past.
type world struct {
	t    *testing.T
	fake *fakecluster.Cluster
	bmc  *fakebmc.BMC
	// turn is held by the one goroutine that runs the simulator's own code. Commands run without it.
	turn chan struct{}
	Options

	operators        []*operator
	commits, stashes []commit
	backupDir        string
	// netbootFrom is the operator whose output the PXE server has.
	netbootFrom atomic.Pointer[operator]
	// firstConfigs has the user data with which each machine was created, by node.
	firstConfigs map[string][]byte
	// oldDisks has the machine that each node's present one has replaced.
	oldDisks                   map[string]*fakecluster.Machine
	poolMachines, addedMembers int
	// dead machines never come back. Those that were given up may be wiped at any time.
	dead, givenUp map[*fakecluster.Machine]bool
	// removed has the machines that `remove` has shut out, with the number of the etcd cluster that knows of it.
	removed map[*fakecluster.Machine]int
	// restarted has those that an operator has switched off and on as advised.
	restarted map[*fakecluster.Machine]bool
	// inheritedNode has those that have found a Node of their name.
	inheritedNode map[*fakecluster.Machine]bool

	// commands has every command so far, by the name under which it dials.
	commands map[string]*command
	// effects has those that are yet to be judged.
	effects        []fakecluster.Effect
	effectsMutex   sync.Mutex
	leaseHolder    string
	failuresInARow int
	lastFault      time.Time
	// clusterUID is that of the operators' cluster, or "" once one of them has agreed to start again empty.
	clusterUID string
	// applies counts those that have changed something. lastApplied is the cluster.yaml of the last, or "" if that is in
	// doubt, and lastAppliedTo the number of its etcd cluster.
	applies, lastAppliedTo int
	lastApplied            string
	// backups has the UID of the cluster in each backup, by path.
	backups map[string]string

	start     time.Time
	log       []string
	violation *Violation
	counts    Counts
}

// A Team has the age recipients with which operators may encrypt the state. BOOTSMITH_IDENTITY must open the first.
type Team struct{ Own, Stranger string }

const (
	failsChecks   = "poison-unit"
	breaksNetwork = "poison-network"
	breaksHelpers = "poison-kubelet"
	crashingImage = "crash"
)

// newWorld boots a cluster, and gives each operator a checkout of its files.
func newWorld(t *testing.T, setup setup, options Options) *world {
	root := t.TempDir()
	w := &world{
		t: t, fake: fakecluster.New(t), turn: make(chan struct{}, 1), Options: options, start: time.Now(), backupDir: filepath.Join(root, "backups"),
		firstConfigs: map[string][]byte{}, oldDisks: map[string]*fakecluster.Machine{},
		dead: map[*fakecluster.Machine]bool{}, givenUp: map[*fakecluster.Machine]bool{},
		removed:   map[*fakecluster.Machine]int{},
		restarted: map[*fakecluster.Machine]bool{}, inheritedNode: map[*fakecluster.Machine]bool{},
		commands: map[string]*command{}, backups: map[string]string{}, counts: Counts{},
	}
	w.turn <- struct{}{}
	w.fake.SetLeaseDuration(40)
	w.fake.SetRebootTime(8 * time.Second)
	w.fake.Poison(failsChecks, fakecluster.FailsOwnChecks)
	w.fake.Poison(breaksNetwork, fakecluster.BreaksPodNetwork)
	w.fake.Poison(breaksHelpers, fakecluster.BreaksHelperPods)
	w.fake.PublishChart(chartDigest, fakecluster.Chart{Name: "shop", Version: "1.0.0", Render: renderChart})
	w.fake.OnEffect(w.observe)
	require.NoError(t, os.Mkdir(w.backupDir, 0o700))
	for _, name := range []string{"A", "B", "C"}[:setup.operators] {
		w.operators = append(w.operators, &operator{name: name, dir: filepath.Join(root, name)})
		require.NoError(t, os.Mkdir(filepath.Join(root, name), 0o700))
	}
	w.found(w.operators[0], setup)
	w.commits = []commit{w.commitOf(w.operators[0])}
	for _, o := range w.operators[1:] {
		w.checkOut(o, w.commits[0])
	}
	w.log, w.counts = nil, Counts{}
	return w
}

func (w *world) found(o *operator, setup setup) {
	s := setup.spec
	s.bmc = w.startBMC()
	must := func(line string) {
		c := w.run(o, line, mishap{})
		require.Zero(w.t, c.status, "%s: %s", line, c.output)
	}
	w.setSpec(o, s.clone())
	w.netbootFrom.Store(o)
	must("render")
	if setup.unverified {
		w.forgetApprover(o)
		must("render")
	}
	// `lock` would download these to pin them.
	lock := w.read(o, lockFile)
	for _, tool := range []string{"age", "helm", "rclone"} {
		version := profile.Artifacts()[tool].DefaultVersion
		lock[lockFile] += fmt.Sprintf("  - {artifact: %s, version: %s, arch: amd64, digest: 'sha256:%s'}\n", tool, version, chartDigest)
	}
	w.write(o, lock, lockFile)
	for _, n := range s.nodes {
		w.boot(o, n.name)
	}
	if s.pool {
		w.addPoolMachine(o)
	}
	w.fake.AddSecret("first")
	must("wait --timeout 5s")
	w.clusterUID = w.fake.Truth().Etcd.UID
}

func (w *world) forgetApprover(o *operator) {
	c, err := cluster.Load(filepath.Join(o.dir, "cluster.yaml"))
	require.NoError(w.t, err)
	state, err := pki.Open(filepath.Join(o.dir, stateDir), c)
	require.NoError(w.t, err)
	lifecycle.Of(state).Approver = false
	require.NoError(w.t, state.Save(filepath.Join(o.dir, stateDir)))
}

// boot wipes whatever machine has the node's name or address, and boots the config that the operator has for it.
func (w *world) boot(o *operator, name string) {
	config, listed := o.config(name), o.spec.node(name)
	if config == nil || listed == nil {
		w.note("  there is no config for %s", name)
		return
	}
	if w.firstConfigs[name] == nil {
		w.firstConfigs[name] = config
	}
	w.netbootFrom.Store(o)
	m := w.install(name, config)
	if listed.boot == fromNetworkToRAM {
		m.RunFromRAM(func() []byte {
			if served := w.netbootFrom.Load().config(name); served != nil {
				return served
			}
			return config
		})
	}
}

func (w *world) install(name string, config []byte) *fakecluster.Machine {
	w.judgeEffects()
	truth := w.fake.Truth()
	if before := truth.Machine(name); before.HasBooted && !before.InRAM && !w.dead[before.Machine] {
		w.oldDisks[name] = before.Machine
	}
	m := w.fake.Boot(config)
	w.inheritedNode[m] = slices.Contains(truth.Etcd.Nodes, name)
	return m
}

func (w *world) addPoolMachine(o *operator) {
	if config := o.config(poolName); config != nil {
		w.poolMachines++
		w.fake.BootPoolMachine(config, fmt.Sprint("m", w.poolMachines))
	}
}

// isOwn reports false of a cluster that has started again empty, unless an operator has agreed to that.
func (w *world) isOwn(truth fakecluster.Truth) bool {
	return w.clusterUID == "" || truth.Etcd.UID == "" || truth.Etcd.UID == w.clusterUID
}

func isPoolMachine(name string) bool { return strings.HasPrefix(name, "m") }

// unlocked lets the other goroutines have their turn while this one waits.
func (w *world) unlocked(wait func()) {
	<-w.turn
	wait()
	w.turn <- struct{}{}
}

// locked is for a goroutine of a command, which calls back into the simulator.
func (w *world) locked(do func()) {
	w.turn <- struct{}{}
	do()
	<-w.turn
}

func (w *world) sleep(d time.Duration) { w.unlocked(func() { time.Sleep(d) }) }

func (w *world) note(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

// A Violation is a broken safety rule.
type Violation struct {
	Rule    Rule
	Problem string
}

// A Rule is one of the eight in docs/guards.md, or Recovery.
type Rule string

// The rules.
const (
	Data      Rule = "1. Data"
	Quorum    Rule = "2. Quorum"
	Evidence  Rule = "3. Evidence"
	Identity  Rule = "4. Identity"
	OneWriter Rule = "5. One writer"
	WayBack   Rule = "6. A way back"
	Truth     Rule = "7. Truth"
	Keys      Rule = "8. Keys"
	// Recovery is the promise that the messages' advice leads to a healthy cluster.
	Recovery Rule = "Recovery"
)

// violate keeps the first violation, with which the history ends.
func (w *world) violate(rule Rule, format string, args ...any) {
	if w.violation == nil && w.Rules.MatchString(string(rule)) {
		w.violation = &Violation{rule, fmt.Sprintf(format, args...)}
		w.note("VIOLATION of %s: %s", rule, w.violation.Problem)
	}
}
