package simulator

import "example.com/bootsmith/internal/dev/fakecluster"

// A trap is a few events that meet too seldom by chance. Each leads up to one of the gate's refusals.

func (a author) trap() []event {
	set := pick(a.dice, a.drainBarePod, a.renameWorker, a.moveMember, a.driftDuringApply,
		a.rotateWithoutOne, a.restoreWhileCutOff, a.sleepInAnAction)
	return set(a.operator())
}

func (a author) drainBarePod(who int) []event {
	name := a.node()
	return a.workflow(who, addBarePod(name), a.command(who, a.takeDownOf(name)))
}

func (a author) renameWorker(who int) []event {
	rename := ofNode("w1", "is renamed to n1", func(n *node) { n.name = "n1" })
	return a.workflow(who, rename.by(who), a.command(who, "apply --yes --provision"))
}

func (a author) moveMember(who int) []event {
	move := ofNode("e1", "moves to 10.0.0.99", func(n *node) { n.host = 99 })
	return a.workflow(who, move.by(who), a.command(who, a.applyLine()), undo(who))
}

func (a author) driftDuringApply(who int) []event {
	drift := mishap{kind: accompanied, afterChanges: 1, meanwhile: []event{editByHand(a.node())}}
	motd := set("motd", a.value(), func(s *spec) *string { return &s.motd })
	return a.workflow(who, motd.by(who), commandEvent(who, "apply --yes", drift, true))
}

func (a author) rotateWithoutOne(who int) []event {
	forget := unlist(pick(a.dice, "cp2", "cp3", a.node())).by(who)
	return a.workflow(who, forget, a.command(who, "apply --yes"), a.command(who, "certs rotate --yes"), undo(who))
}

func (a author) restoreWhileCutOff(who int) []event {
	var cutOff []event
	for _, m := range a.w.fake.Truth().Machines {
		cutOff = append(cutOff, partition(m.Name))
	}
	return a.workflow(who, a.command(who, "backup --to BACKUPS"), together(cutOff...), a.command(who, "restore NEWEST"), (*world).endFaults)
}

func (a author) sleepInAnAction(who int) []event {
	colleague := a.colleagueOf(who)
	nap := mishap{kind: asleep, afterChanges: 1 + a.IntN(3), meanwhile: []event{pull(colleague), a.command(colleague, "apply --yes")}}
	return a.workflow(who, commandEvent(who, pick(a.dice, a.takeDownLine, a.applyLine)(), nap, true))
}

func addBarePod(name string) event {
	return to(name, "gets a pod that has no controller", func(w *world, _ machine) {
		w.fake.AddPod(fakecluster.Pod{Name: "bare-" + name, Node: name})
	})
}
