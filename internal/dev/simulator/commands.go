package simulator

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// workflow is what a careful operator does: pull, work and push. The others forget one end, or both.
func (a author) workflow(who int, steps ...event) []event {
	if !a.oneIn(5) {
		steps[0] = together(pull(who), steps[0])
	}
	if last := len(steps) - 1; !a.oneIn(5) {
		steps[last] = together(steps[last], push(who))
	}
	return steps
}

func together(events ...event) event { return func(w *world) { w.perform(events...) } }

func pull(who int) event {
	return by(who, func(w *world, o *operator) {
		if o.base != len(w.commits)-1 {
			w.note("%s: git stash && git pull", o.name)
			w.pull(o)
		}
	})
}

func push(who int) event { return by(who, (*world).push) }

func (a author) sync() []event {
	who := a.operator()
	return []event{pick(a.dice, pull(who), push(who))}
}

// command runs a command, now and then with a mishap. The operator then mostly takes the steps that it prints.
func (a author) command(who int, line string) event {
	return commandEvent(who, line, a.mishap(who), !a.oneIn(5))
}

func commandEvent(who int, line string, m mishap, followsUp bool) event {
	return by(who, func(w *world, o *operator) {
		line := strings.Replace(line, "NEWEST", w.newestBackup(""), 1)
		if strings.HasPrefix(line, "arm ") {
			w.plugIntoBMC(strings.Fields(line)[1])
			w.run(o, "render", mishap{})
		}
		c := w.run(o, line, m)
		if c.status == 0 && followsUp {
			w.followUp(c)
		} else if followsUp && problemInFile.MatchString(c.lastWords()) {
			w.undo(o)
		}
		w.unlocked(c.link.company.Wait)
	})
}

var problemInFile = regexp.MustCompile(`cluster\.yaml:\d+:\d+: `)

func (a author) mishap(who int) mishap {
	m := mishap{afterChanges: pick(a.dice, 0, 0, 1, 1, 2, 3, a.IntN(12)), afterRequests: pick(a.dice, 0, a.IntN(6), a.IntN(40))}
	colleague := a.colleagueOf(who)
	colleagues := func() []event {
		line := pick(a.dice, a.applyLine, a.takeDownLine, a.takeDownLine, a.anyLine)()
		return []event{pull(colleague), a.setting().by(colleague), commandEvent(colleague, line, mishap{}, true)}
	}
	switch a.IntN(24) {
	case 0:
		m.kind = interrupted
	case 1, 2:
		m.kind = killed
	case 3:
		m.kind, m.meanwhile = asleep, colleagues()
	case 4:
		m.kind, m.meanwhile = accompanied, colleagues()
	case 5, 6:
		m.kind, m.meanwhile = accompanied, pick(a.dice, a.machineFault, a.machineFault, a.networkFault, a.meddle)()
	}
	return m
}

// followUp takes the steps that a command prints under "Next".
func (w *world) followUp(c *command) {
	o := c.operator
	switch name := c.name(); {
	case name == "arm" && c.has("--boot"), name == "replace" && w.bootThroughBMC(o, c.words[1]):
		w.run(o, "wait --timeout 0s", mishap{})
	case name == "replace", name == "arm":
		w.bootByHand(o, c.words[1])
		w.run(o, "wait --timeout 0s", mishap{})
	case name == "upgrade" && isPoolMachine(c.retiredNode()):
		w.discard(c.retiredNode())
		w.addPoolMachine(o)
	case name == "upgrade" && c.retiredNode() != "":
		w.bootByHand(o, c.retiredNode())
		w.run(o, "wait --timeout 0s", mishap{})
	case name == "remove":
		w.discard(c.words[1])
		if o.spec.node(c.words[1]) != nil {
			w.edit(o, unlist(c.words[1]))
		}
	case name == "restore":
		w.reinstall(o, func(n node) bool { return n.roles != worker })
	case name == "refound":
		if w.run(o, "render", mishap{}).status == 0 {
			w.reinstall(o, func(node) bool { return true })
		}
	}
}

func bootByHand(who int, name string) event {
	return by(who, func(w *world, o *operator) { w.bootByHand(o, name) })
}

func (w *world) bootByHand(o *operator, name string) {
	w.disturb()
	w.note("%s: boots a new %s", o.name, name)
	w.boot(o, name)
}

// discard powers a machine off for good.
func (w *world) discard(name string) {
	if m := w.fake.Truth().Machine(name).Machine; m != nil {
		w.disturb()
		w.note("  the machine %s is switched off for good", name)
		m.PowerOff()
		w.dead[m] = true
	}
}

// reinstall powers off every control plane and etcd member, and boots some nodes from the operator's configs.
func (w *world) reinstall(o *operator, chosen func(node) bool) {
	w.disturb()
	for _, m := range w.fake.Truth().Machines {
		if m.IsControlPlane || m.RunsEtcd {
			m.Machine.PowerOff()
			w.dead[m.Machine] = true
		}
	}
	w.note("%s: wipes the control planes and etcd members, and boots their new configs", o.name)
	for _, n := range o.spec.nodes {
		if chosen(n) {
			w.boot(o, n.name)
		}
	}
	w.sleep(10 * time.Second)
	w.run(o, "wait --timeout 0s", mishap{})
}

// newestBackup returns the path of the newest backup of a cluster, or of any.
func (w *world) newestBackup(uid string) string {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(w.backups))) {
		if uid == "" || w.backups[name] == uid {
			return "BACKUPS/" + name
		}
	}
	return noBackup
}

const noBackup = "BACKUPS/none.db"

// overrides returns the flags of an operator in a hurry.
func (a author) overrides() string {
	return a.maybe(6, " --evict-bare-pods") + a.maybe(12, " --allow-api-outage")
}

func (a author) applyLine() string {
	return "apply" + a.maybe(10, " "+a.node()) + " --yes" + a.maybe(2, " --provision") + a.maybe(4, " --prune") + a.maybe(8, " --allow-revert") +
		a.maybe(6, " --force") + a.maybe(6, " --max-unavailable 100%") + a.overrides()
}

func (a author) takeDownLine() string { return a.takeDownOf(a.node()) }

func (a author) takeDownOf(name string) string {
	line := pick(a.dice, "replace "+name, "replace "+name+" --force", "replace "+name+" --force", "remove "+name, "reboot "+name, "reboot "+name)
	switch listed := a.w.operators[0].spec.node(name); {
	case a.oneIn(12):
		return "replace " + name + " --offline"
	case listed != nil && listed.boot != fromUserData && a.oneIn(4):
		return "arm " + name + " --boot"
	case listed != nil && listed.boot == fromNetworkToDisk && a.oneIn(2):
		return "arm " + name + " --reinstall"
	case listed != nil && listed.boot == fromNetworkToRAM && a.oneIn(3):
		return "arm " + name
	}
	return line + a.overrides() + a.maybe(25, " --allow-quorum-loss")
}

func (a author) rotateLine() string {
	keys := pick(a.dice, "", " secrets", " ca", " etcd-ca", " service-account")
	return "certs rotate" + pick(a.dice, keys+" --yes", keys+" --yes", keys+" --yes", keys, " --abandon") + a.maybe(2, " --provision")
}

func (a author) anyLine() string {
	return pick(a.dice, "wait --timeout 0s", "wait --timeout 0s", "status", "apply --dry-run",
		"backup --to BACKUPS", "upgrade --next", "refound", "etcd defrag", "revoke "+poolName)
}

func (a author) one(line string) []event {
	who := a.operator()
	return a.workflow(who, a.command(who, line))
}

func (a author) anyCommand() []event { return a.one(a.anyLine()) }
func (a author) takeDown() []event   { return a.one(a.takeDownLine()) }

// keys mostly runs `apply` first, as a rotation refuses a cluster that differs from cluster.yaml.
func (a author) keys() []event {
	if who := a.operator(); !a.oneIn(3) {
		return a.workflow(who, a.command(who, "apply --yes"), a.command(who, a.rotateLine()))
	}
	return a.one(a.rotateLine())
}

func (a author) backUp() []event {
	backUp := a.one("backup --to BACKUPS" + pick(a.dice, "", " --keep 1", " --keep 2", " --force"))
	if a.oneIn(4) {
		return append([]event{misdateBackup}, backUp...)
	}
	return backUp
}

func (a author) restore() []event {
	restore := a.one("restore NEWEST" + pick(a.dice, "", "", " --force", " --force", " --offline"))
	if len(a.w.backups) == 0 {
		return append(a.backUp(), restore...)
	}
	return restore
}

func (a author) upgrade() []event {
	who := a.operator()
	return a.workflow(who, pick(a.dice, a.version(), toNewest).by(who), a.command(who, "upgrade --next"), a.command(who, pick(a.dice, "upgrade --next", a.applyLine())))
}

func (a author) pools() []event {
	who := a.operator()
	scale := by(who, func(w *world, o *operator) {
		w.disturb()
		w.note("the pool boots a machine from the config of %s", o.name)
		w.addPoolMachine(o)
	})
	listed := set("a pool", true, func(s *spec) *bool { return &s.pool }).by(who)
	steps := []event{together(listed, a.command(who, "render")), scale}
	if a.oneIn(2) {
		steps = append(steps, a.command(who, "rotate "+poolName), a.command(who, "revoke "+poolName))
	}
	return a.workflow(who, steps...)
}

// offline runs a command that only writes files, and may be killed between two of them.
func (a author) offline() []event {
	who := a.operator()
	line := pick(a.dice, "render", "render", "render --catch-up",
		"render "+a.node(), "certs renew", "verify", "replace "+a.node()+" --offline")
	var m mishap
	if a.oneIn(4) {
		m.lost = pick(a.dice, []string{outDir}, []string{outDir, lockFile})
	}
	return a.workflow(who, commandEvent(who, line, m, a.oneIn(2)))
}

func (a author) mishandleFiles() []event {
	who, age := a.operator(), 1+a.IntN(3)
	return []event{by(who, pick(a.dice,
		func(w *world, o *operator) {
			w.note("%s: rm -r out", o.name)
			require.NoError(w.t, os.RemoveAll(o.path(outDir)))
		},
		func(w *world, o *operator) {
			w.note("%s: puts back the state from %d commits ago", o.name, age)
			w.stashes = append(w.stashes, w.commitOf(o))
			w.write(o, w.commits[max(len(w.commits)-1-age, 0)].files, stateDir)
		},
		func(w *world, o *operator) {
			state := w.read(o, stateDir)
			if kept := state[state.stateName()+".before-restore"]; kept != "" {
				w.note("%s: puts back the state from before the restore", o.name)
				w.stashes = append(w.stashes, w.commitOf(o))
				w.write(o, files{state.stateName(): kept}, state.stateName())
			}
		},
	))}
}
