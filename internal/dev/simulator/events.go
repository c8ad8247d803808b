package simulator

import "example.com/bootsmith/internal/dev/fakecluster"

// An eventKind makes up one event, or a few that belong together.
type eventKind struct {
	weight int
	// always means that every history has this kind.
	always bool
	make   func(author) []event
}

var eventKinds = []eventKind{
	{5, true, author.editAndApply},
	{3, true, author.sync},
	{2, true, func(author) []event { return []event{(*world).endFaults} }},

	{4, false, author.edit},
	{3, false, author.undo},
	{3, false, author.badChangeAndUndo},
	{3, false, author.changeNodes},
	{1, false, author.moveEtcd},
	{3, false, author.trap},
	{2, false, author.anyCommand},
	{3, false, author.takeDown},
	{2, false, author.keys},
	{2, false, author.backUp},
	{1, false, author.restore},
	{1, false, author.useBucket},
	{1, false, author.etcdGrows},
	{1, false, author.upgrade},
	{1, false, author.pools},
	{2, false, author.offline},
	{1, false, author.mishandleFiles},

	{4, false, author.machineFault},
	{3, false, author.faultAndCommand},
	{2, false, author.networkFault},
	{2, false, author.oldMachine},
	{1, false, author.rebuildAll},
	{2, false, author.meddle},
	{2, false, author.timePasses},
}

// An author makes up events that are likely to matter in the world as it is now.
type author struct {
	dice
	w *world
}

// operator returns an index. The first operator does most of the work, so that some checkout is often up to date.
func (a author) operator() int {
	if a.oneIn(2) {
		return 0
	}
	return a.IntN(len(a.w.operators))
}

func (a author) colleagueOf(who int) int {
	count := len(a.w.operators)
	return (who + 1 + a.IntN(count-1)) % count
}

// machine returns the name of a listed machine, and more often of one that the cluster depends on.
func (a author) machine() string {
	var names []string
	for _, m := range a.w.fake.Truth().Machines {
		if names = append(names, m.Name); m.IsControlPlane || m.RunsEtcd {
			names = append(names, m.Name)
		}
	}
	return pick(a.dice, names...)
}

// node returns the name of any machine but a pool's.
func (a author) node() string {
	if name := a.machine(); !isPoolMachine(name) {
		return name
	}
	return "w1"
}

// maybe returns the text once in so many times, and otherwise "".
func (a author) maybe(times int, text string) string {
	if a.oneIn(times) {
		return text
	}
	return ""
}

// by returns an event of one operator. A checkout in which a command runs is left alone.
func by(who int, do func(*world, *operator)) event {
	return func(w *world) {
		if o := w.operators[who]; !o.busy {
			do(w, o)
		}
	}
}

// to returns an event that happens to the machine that then has this name.
func to(name, what string, do func(*world, fakecluster.MachineTruth)) event {
	return func(w *world) {
		if m := w.fake.Truth().Machine(name); m.Machine != nil {
			w.disturb()
			w.note("%s %s", name, what)
			do(w, m)
		}
	}
}
