package simulator

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/fakecluster"
)

// A recovery is an operator who wants a healthy cluster that matches cluster.yaml, and does what the messages say.
// Where a message says to look at a machine, they can see whether it is off, and read its console.
type recovery struct {
	*world
	o *operator
	// commandsLeft ends advice that goes round in a circle.
	commandsLeft int
	// tried has the commands that are waiting for some advice to be carried out.
	tried []string
	// copies has the copies of the files that are left to try.
	copies []commit
	// stuck says why the operator has given up.
	stuck string
}

func (w *world) recoverByAdvice() {
	w.endFaults()
	r := &recovery{world: w, o: w.operators[0], commandsLeft: 40}
	w.note("%s: sets out to mend the cluster", r.o.name)
	r.fetchNewestCopy()
	if slices.ContainsFunc(w.fake.Truth().Machines, func(m machine) bool { return m.Harmed }) {
		w.edit(r.o, edit{"takes out the bad change", (*spec).dropPoison})
	}
	if r.pursue() {
		r.uncordonAll()
		r.checkHealthy()
	} else {
		w.violate(Recovery, "%s", cmp.Or(r.stuck, "the advice does not lead to a healthy cluster"))
	}
}

// pursue reports whether `apply` and `wait` have succeeded in the end.
func (r *recovery) pursue() bool {
	for r.mayGoOn() {
		if r.try("apply --yes --provision") && r.finishRotation() && r.try("wait --timeout 0s") {
			return true
		}
		r.sleep(time.Minute)
	}
	return false
}

func (r *recovery) mayGoOn() bool { return r.commandsLeft > 0 && r.stuck == "" && r.violation == nil }

// fetchNewestCopy takes the newest files that the operator has not tried yet. It reports whether there were any.
func (r *recovery) fetchNewestCopy() bool {
	if r.copies == nil {
		r.copies = r.copiesByAge()
	}
	if len(r.copies) == 0 {
		return false
	}
	r.note("%s: fetches the newest state that anyone has", r.o.name)
	r.stashes = append(r.stashes, r.commitOf(r.o))
	r.checkOut(r.o, r.copies[0])
	r.write(r.o, nil, outDir)
	r.copies = r.copies[1:]
	return true
}

// pullLaterRotation fetches the next copy that has seen more passes of a rotation than the operator's.
func (r *recovery) pullLaterRotation() bool {
	own := r.stateOf(r.o).KeyHistory.Epoch
	later := slices.IndexFunc(r.copies, func(c commit) bool { return c.files.state().KeyHistory.Epoch > own })
	if later < 0 {
		return false
	}
	r.copies = r.copies[later:]
	return r.fetchNewestCopy()
}

// copiesByAge prefers a state that has the keys of the running control planes, and then the one that has seen the most.
func (w *world) copiesByAge() []commit {
	truth := w.fake.Truth()
	rank := func(c commit) []int {
		state := c.files.state()
		var machines, generations int
		for _, m := range truth.Machines {
			if m.IsControlPlane && m.HasBooted && !w.dead[m.Machine] && w.isOwn(truth) && state.holdsKeysOf(m.Machine) {
				machines++
			}
		}
		for _, n := range state.Nodes {
			generations += n.Generation
		}
		isThisCluster := 0
		if state.Founding.ClusterUID == truth.Etcd.UID {
			isThisCluster = 1
		}
		return []int{min(len(state.Authorities), 1), machines, isThisCluster * machines, state.KeyHistory.Epoch, generations, c.applySeen}
	}
	copies := w.everyCopy()
	slices.Reverse(copies)
	for i := range copies {
		copies[i].rank = rank(copies[i])
	}
	slices.SortStableFunc(copies, func(a, b commit) int { return slices.Compare(b.rank, a.rank) })
	return slices.CompactFunc(copies, func(a, b commit) bool { return maps.Equal(a.files, b.files) })
}

func (r *recovery) finishRotation() bool {
	return r.stateOf(r.o).KeyHistory.Rotation == nil || r.try("certs rotate --yes --provision")
}

func (r *recovery) checkHealthy() {
	truth := r.fake.Truth()
	problems := r.differences(r.o.spec, truth)
	for _, n := range r.o.spec.nodes {
		m := truth.Machine(n.name)
		switch {
		case m.Harmed, m.RunsEtcd && !m.Votes, m.IsControlPlane && !m.Serves, n.roles != etcdHost && !m.Ready:
			problems = append(problems, n.name+" is not healthy")
		case m.Cordoned:
			problems = append(problems, n.name+" is cordoned")
		}
	}
	if len(problems) > 0 {
		r.violate(Recovery, "`apply` and `wait` exit with 0, but %s", strings.Join(problems, ", and "))
	}
}

// try runs a command, and takes the steps that it prints. If it fails, try follows its advice, and returns false.
func (r *recovery) try(line string) (succeeded bool) {
	if !r.mayGoOn() || slices.Contains(r.tried, line) {
		return false
	}
	r.commandsLeft--
	r.tried = append(r.tried, line)
	defer func() { r.tried = r.tried[:len(r.tried)-1] }()
	c := r.run(r.o, line, mishap{})
	if c.status == 0 {
		r.followUp(c)
		return true
	}
	for _, a := range advice {
		if match := a.says.FindStringSubmatch(c.lastWords()); match != nil {
			return a.follow(advised{r, line, match[len(match)-1]})
		}
	}
	r.stuck = c.String() + " gives no advice that the simulator knows"
	return false
}

// uncordonAll does what an interrupted drain has told its operator, and `status` goes on showing.
func (r *recovery) uncordonAll() {
	var status struct {
		Nodes []struct {
			Name     string
			Cordoned bool
		}
	}
	_ = json.Unmarshal([]byte(r.run(r.o, "status --json", mishap{}).stdout), &status) // checkHealthy finds what is left
	for _, n := range status.Nodes {
		if n.Cordoned {
			r.note("%s: kubectl uncordon %s", r.o.name, n.Name)
			r.fake.UpdateNode(n.Name, func(node *core.Node) { node.Spec.Unschedulable = false })
		}
	}
}

// An advised operator has read the message of a command.
type advised struct {
	*recovery
	line string
	// subject is what the last group of the advice's pattern has matched.
	subject string
}

// again runs the command again, if what had to come first has succeeded.
func (a advised) again(ready bool) bool {
	if !ready || len(a.tried) == 1 {
		return false // the outermost command is run again anyway
	}
	waiting := a.tried
	a.tried = slices.Clone(waiting[:len(waiting)-1])
	defer func() { a.tried = waiting }()
	return a.try(a.line)
}

func (a advised) correct(text string, change func(*spec)) bool {
	a.edit(a.o, edit{text, change})
	return a.again(true)
}

// replace is step 2 of docs/dead-node.md.
func (r *recovery) replace(name, flags string) bool {
	if isPoolMachine(name) {
		r.discard(name)
		r.fake.DeleteNode(name)
		return true
	}
	if r.o.spec.node(name) == nil {
		return r.try("remove " + name)
	}
	return r.try("replace " + name + flags)
}

// isSound reports whether a look at the machine and its console shows nothing wrong.
func (r *recovery) isSound(n node, m fakecluster.MachineTruth) bool {
	works := m.HasBooted && !m.Off && !m.Retired && (!m.RunsEtcd || m.Votes)
	return works && (!m.IsControlPlane || m.Serves) && (n.roles == etcdHost || m.Reports)
}

// mendMachines replaces the first machine of some role that is not sound. Dead members come first.
func (r *recovery) mendMachines(flags string, matters func(node, fakecluster.MachineTruth) bool) bool {
	truth := r.fake.Truth()
	for _, n := range r.o.spec.nodes {
		if m := truth.Machine(n.name); matters(n, m) && (!r.isSound(n, m) || r.givenUp[m.Machine]) && r.replace(n.name, flags) {
			return true
		}
	}
	// `replace` may have written a config that no machine has booted yet.
	state := r.stateOf(r.o)
	for _, n := range r.o.spec.nodes {
		if m := truth.Machine(n.name); matters(n, m) && m.Generation < state.Nodes[n.name].Generation && r.try("render") {
			r.bootByHand(r.o, n.name)
			return true
		}
	}
	return false
}

// mendAPI follows docs/dead-node.md.
func (r *recovery) mendAPI() bool {
	truth := r.fake.Truth()
	state := r.stateOf(r.o)
	hasOtherCA := func(m machine) bool { return m.Votes && !state.holdsKeysOf(m.Machine) }
	if !truth.Etcd.HasQuorum || !r.isOwn(truth) || slices.ContainsFunc(truth.Machines, hasOtherCA) {
		return r.restore()
	}
	if r.listMembers(truth) {
		return true
	}
	return r.mendMachines(" --offline", func(n node, _ fakecluster.MachineTruth) bool { return n.roles == controlPlane }) ||
		r.mendMachines(" --offline", func(n node, _ fakecluster.MachineTruth) bool { return n.roles.hasControlPlane() })
}

// listMembers makes cluster.yaml list the control planes and etcd members as they are. It reports whether that took an edit.
func (r *recovery) listMembers(truth fakecluster.Truth) (edited bool) {
	for _, m := range truth.Machines {
		listed, real := r.o.spec.node(m.Name), nodeOf(m)
		isInCluster := m.IsMember || m.IsControlPlane && slices.Contains(truth.Etcd.Nodes, m.Name)
		if isInCluster && (listed == nil || listed.host != real.host || listed.roles != real.roles) {
			r.putBack(m.Name)
			edited = true
		}
	}
	return edited
}

// listControlPlanes is for a cluster.yaml that has none, while no Node shows which machines are.
func (r *recovery) listControlPlanes(truth fakecluster.Truth) {
	for _, m := range truth.Machines {
		if m.IsControlPlane && !m.Retired {
			r.putBack(m.Name)
		}
	}
}

func (r *recovery) putBack(name string) {
	real := nodeOf(r.fake.Truth().Machine(name))
	r.edit(r.o, edit{"lists " + name + " as it is", func(s *spec) {
		s.nodes = slices.DeleteFunc(s.nodes, func(n node) bool { return n.name != name && n.host == real.host })
		if listed := s.node(name); listed != nil {
			listed.host, listed.roles = real.host, real.roles
		} else {
			s.nodes = append(s.nodes, real)
		}
	}})
}

// restore takes the newest data that there is, or starts again empty if there is none.
func (r *recovery) restore() bool {
	truth := r.fake.Truth()
	if r.isOwn(truth) && slices.ContainsFunc(truth.Machines, func(m machine) bool { return m.Votes }) {
		r.run(r.o, "backup --to BACKUPS --force", mishap{})
	}
	return r.restoreBackup()
}

func (r *recovery) restoreBackup() bool {
	if backup := r.newestBackup(r.clusterUID); backup != noBackup {
		return r.try("restore " + backup + " --offline")
	}
	return r.try("refound --force")
}

// runningVersion returns the newest Kubernetes version of any control plane.
func (r *recovery) runningVersion() string {
	version := oldest
	for _, m := range r.fake.Truth().Machines {
		if m.IsControlPlane && m.HasBooted && kube.CompareVersions(m.Version, version) > 0 {
			version = m.Version
		}
	}
	return version
}
