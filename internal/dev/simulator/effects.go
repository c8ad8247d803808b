package simulator

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/dev/fakecluster"
)

// This file judges each change that a command makes, by the truth just before it.

// The simulator's own kinds of effect.
const (
	provisions fakecluster.EffectKind = "provisions"
	wipes      fakecluster.EffectKind = "wipes"
	// givesUp is a command's word that a machine may be wiped.
	givesUp fakecluster.EffectKind = "lets its operator wipe"
)

func isLease(e fakecluster.Effect) bool { return strings.HasPrefix(e.Object, "Lease kube-system") }

// observe runs under the fake's lock, so it only takes note.
func (w *world) observe(e fakecluster.Effect) {
	w.effectsMutex.Lock()
	defer w.effectsMutex.Unlock()
	w.effects = append(w.effects, e)
	if !isLease(e) {
		w.commands[e.From].changes++
	}
}

func (w *world) changesOf(c *command) int {
	w.effectsMutex.Lock()
	defer w.effectsMutex.Unlock()
	return c.changes
}

// judgeEffects must run before the simulator changes anything that a judgement depends on.
func (w *world) judgeEffects() {
	w.effectsMutex.Lock()
	effects := w.effects
	w.effects = nil
	w.effectsMutex.Unlock()
	for _, e := range effects {
		switch {
		case !isLease(e):
			w.judge(w.commands[e.From], e)
		case e.Kind == fakecluster.Deletes:
			w.leaseHolder = ""
		default:
			w.leaseHolder = e.From
		}
	}
}

// A judgement is about one effect of one command.
type judgement struct {
	*world
	c *command
	fakecluster.Effect
	target fakecluster.MachineTruth
}

func (w *world) judge(c *command, e fakecluster.Effect) {
	if e.At.IsZero() {
		e.At = time.Now()
	}
	j := judgement{w, c, e, e.Before.Machine(e.Machine)}
	// A full etcd can store no Lease, and has no service left to lose.
	if e.Kind == fakecluster.Defragments && e.Before.Etcd.IsFull {
		return
	}
	if e.Kind != givesUp {
		j.checkWriter()
		j.checkIdentity()
		j.checkPlanShowedIt()
		w.surprise(c)
		w.noteApply(c, e)
	}
	j.checkWhatIsLost()
	if j.Kind == fakecluster.Confirms && j.target.Harmed && !c.before.Machine(j.Machine).Harmed {
		j.violate(WayBack, "although that change has broken the node")
	}
	if j.takesDown() && j.target.Serves && j.DialsNoMember && !c.everSurprised {
		j.violate(Quorum, "and gives it no etcd member that exists")
	}
	if j.takesDown() {
		if c.surprised {
			c.surprised, c.excused = false, e.Machine
		}
		if c.excused != e.Machine && !c.has("--offline") {
			j.checkQuorum()
			j.checkAPIServers()
		}
		if e.Kind == fakecluster.Reboots {
			w.lastFault = e.At
		}
	}
}

func (j judgement) violate(rule Rule, why string) {
	what := j.Object
	if what == "" {
		what = j.Machine
	}
	j.world.violate(rule, "%s %s %s, %s", j.c, j.Kind, what, why)
}

func (j judgement) is(kinds ...fakecluster.EffectKind) bool { return slices.Contains(kinds, j.Kind) }

func (j judgement) erasesDisk() bool {
	return j.is(wipes, givesUp) || j.Kind == fakecluster.Reboots && j.target.InRAM
}

func (j judgement) stopsEtcd() bool {
	return j.is(wipes, givesUp, fakecluster.Reboots, fakecluster.RestartsEtcd, fakecluster.RemovesMember, fakecluster.Defragments)
}

func (j judgement) takesDown() bool {
	return j.stopsEtcd() || j.is(fakecluster.RestartsAPIServer, fakecluster.Retires)
}

func (j judgement) touchesMachine() bool {
	return j.takesDown() || j.is(fakecluster.Switches, provisions)
}

func (j judgement) checkWriter() {
	if j.c.has("--dry-run") {
		j.violate(Truth, "in a dry run")
	}
	if j.leaseHolder != j.c.id {
		j.violate(OneWriter, "without the Lease")
	}
}

func (j judgement) checkIdentity() {
	c, etcd := j.c, j.Before.Etcd
	if !j.isOwn(j.Before) && !c.everSurprised {
		j.violate(Identity, "in a cluster that has started again empty")
	}
	if c.name() == "wait" {
		return // it only adds what its state knows
	}
	for name, revoked := range c.before.Etcd.Revoked {
		if revoked >= c.state.Nodes[name].Generation && etcd.Number == c.before.Etcd.Number {
			j.violate(Identity, "from a state that does not know that the config of "+name+" was revoked")
		}
	}
	for _, m := range c.before.Machines {
		if m.Serves && m.KeyEpoch > c.state.KeyHistory.Epoch && c.name() != "certs rotate" {
			j.violate(Identity, "from a state that does not know the keys of "+m.Name)
		}
		now := j.Before.Machine(m.Name)
		isAccountable := m.IsMember && now.IsMember || m.Serves && m.Reports && now.Serves && now.Reports
		if isAccountable && c.spec.node(m.Name) == nil && j.touchesMachine() && c.name() != "remove" {
			j.violate(Identity, "while its cluster.yaml does not list "+m.Name)
		}
	}
	if c.name() == "apply" && c.missedApply && !c.has("--allow-revert") && (j.touchesMachine() || j.Kind == fakecluster.RunsHelm) {
		j.violate(Identity, "from a checkout that has not seen the last apply")
	}
}

// noteApply follows who has seen which apply. One that touches no machine is left out, so that the check errs to one side.
func (w *world) noteApply(c *command, e fakecluster.Effect) {
	if c.name() != "apply" {
		return
	}
	if e.Machine != "" && !c.isCounted {
		c.isCounted = true
		w.applies++
		w.lastApplied, w.lastAppliedTo = c.spec.yaml(), e.Before.Etcd.Number
	} else if w.lastApplied != c.spec.yaml() {
		w.lastApplied = ""
	}
	c.operator.applySeen = w.applies
}

// checkPlanShowedIt reads the plan that `apply --json` has printed.
func (j judgement) checkPlanShowedIt() {
	if j.c.name() != "apply" || !j.touchesMachine() || j.Kind == wipes {
		return
	}
	var plan struct {
		Nodes []struct{ Name, Cost string }
	}
	j.c.outputMutex.Lock()
	_ = json.Unmarshal([]byte(j.c.stdout), &plan) // with no plan, nothing was shown
	j.c.outputMutex.Unlock()
	allowed := map[fakecluster.EffectKind][]string{
		fakecluster.Switches:          {"nothing", "restart", "drain", "reboot"},
		fakecluster.RestartsAPIServer: {"restart", "drain", "reboot"},
		fakecluster.RestartsEtcd:      {"restart", "drain", "reboot"},
		fakecluster.Reboots:           {"reboot"},
		fakecluster.RemovesMember:     {"replacement"},
		provisions:                    {"replacement", "new"},
	}[j.Kind]
	for _, n := range plan.Nodes {
		if n.Name == j.Machine && slices.Contains(allowed, n.Cost) {
			return
		}
	}
	j.violate(Truth, "which its plan did not show")
}

func (j judgement) checkWhatIsLost() {
	c, m := j.c, j.target
	if j.Kind == fakecluster.EvictsBarePod && !c.has("--evict-bare-pods") {
		j.violate(Data, "and nobody has agreed to that")
	}
	holdsOnlyCopy := m.IsMember && len(j.Before.Etcd.Voters) == 1 && !j.dead[m.Machine]
	if c.has("--offline") && len(c.state.Fixed.EtcdMembers) > 1 {
		holdsOnlyCopy = false // as far as anyone can tell offline
	}
	if j.erasesDisk() && holdsOnlyCopy && !c.has("--allow-etcd-data-loss") && !c.everSurprised {
		j.violate(Data, "which has the only copy of etcd's data")
	}
	isRetired := m.Generation <= j.Before.Etcd.Revoked[m.Name] || m.Generation < j.stateOf(c.operator).Nodes[m.Name].Generation
	// A state that was lost may have had the same generation, which `replace` has then given up all the same.
	isRetired = isRetired || c.name() == "arm" && j.givenUp[m.Machine]
	if j.Kind == wipes && m.HasBooted && !isRetired && !j.dead[m.Machine] && !c.everSurprised {
		j.violate(Evidence, "which is in use, and which nobody has given up")
	}
	wasAlive := c.before.Machine(m.Name).Reports && m.Reports && m.Ready && m.Machine == c.before.Machine(m.Name).Machine
	if c.name() == "replace" && j.Kind == fakecluster.Deletes && wasAlive && !c.has("--force") && !c.everSurprised {
		j.violate(Evidence, "which is alive")
	}
}

// countsOn reports whether another member will be there while the target is down.
func (j judgement) countsOn(name string) bool {
	m := j.Before.Machine(name)
	return name != j.Machine && m.Votes && !j.givenUp[m.Machine]
}

func (j judgement) checkQuorum() {
	voters := j.Before.Etcd.Voters
	if !j.stopsEtcd() || !j.target.Votes || len(voters) == 1 || !j.Before.Etcd.HasQuorum {
		return
	}
	size, left := len(voters), 0
	if j.Kind == fakecluster.RemovesMember {
		size--
	}
	for _, name := range voters {
		if j.countsOn(name) {
			left++
		}
	}
	if left <= size/2 && !j.c.has("--allow-quorum-loss") {
		j.violate(Quorum, "without which etcd has no quorum")
	}
	mayStrand := j.c.has("--allow-api-outage") && j.c.name() != "remove" || j.is(fakecluster.RestartsEtcd, fakecluster.Defragments)
	for _, server := range j.Before.Machines {
		if server.Serves && server.Reports && server.Name != j.Machine && !slices.ContainsFunc(server.Dials, j.countsOn) && !mayStrand {
			j.violate(Quorum, "the last live member that the API server of "+server.Name+" knows")
		}
	}
}

// A machine looks alive for this long after its death, as docs/guards.md says.
const timeToLookDead = 45 * time.Second

func (j judgement) checkAPIServers() {
	looksDown := j.target.Slow || j.target.Partitioned && !j.target.Reports
	if !j.target.Serves || looksDown || j.givenUp[j.target.Machine] || j.Kind == fakecluster.RemovesMember || j.At.Sub(j.lastFault) < timeToLookDead {
		return
	}
	var serving, down int
	for _, m := range j.Before.Machines {
		listed := j.c.spec.node(m.Name)
		switch {
		case m.Name == j.Machine:
		case m.Serves:
			serving++
		case m.IsControlPlane && slices.Contains(j.Before.Etcd.Nodes, m.Name) && listed != nil && listed.roles.hasControlPlane():
			down++
		}
	}
	switch name := j.c.name(); {
	case name == "remove" && serving == 0:
		j.violate(Quorum, "the last working control plane")
	case name != "remove" && (name != "arm" || j.c.has("--boot")) && down > 0 && !j.c.has("--allow-api-outage"):
		j.violate(Quorum, "whose API server works while another is down")
	}
}
