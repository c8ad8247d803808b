package simulator

import (
	"fmt"
	"slices"
)

var releaseNames = []string{"shop", "store"}

// An edit changes cluster.yaml.
type edit struct {
	text   string
	change func(*spec)
}

func (e edit) by(who int) event {
	return by(who, func(w *world, o *operator) { w.edit(o, e) })
}

func (w *world) edit(o *operator, e edit) {
	w.note("%s: edits cluster.yaml: %s", o.name, e.text)
	edited := o.spec.clone()
	e.change(&edited)
	o.undo = append(o.undo, o.spec)
	w.setSpec(o, edited)
}

func undo(who int) event { return by(who, (*world).undo) }

func (w *world) undo(o *operator) {
	if last := len(o.undo) - 1; last >= 0 {
		w.note("%s: undoes the last edit", o.name)
		w.setSpec(o, o.undo[last])
		o.undo = o.undo[:last]
	}
}

func set[T any](key string, value T, field func(*spec) *T) edit {
	return edit{fmt.Sprintf("%s: %#v", key, value), func(s *spec) { *field(s) = value }}
}

func ofNode(name, text string, change func(*node)) edit {
	return edit{name + " " + text, func(s *spec) {
		if n := s.node(name); n != nil {
			change(n)
		}
	}}
}

func (a author) value() string { return pick(a.dice, "", "one", "two", "three") }

// setting returns an edit that `apply` can carry out in place, unless it is one that can never be.
func (a author) setting() edit {
	rack := a.value()
	return pick(a.dice,
		set("motd", a.value(), func(s *spec) *string { return &s.motd }),
		set("motd", a.value(), func(s *spec) *string { return &s.motd }),
		set("a file that needs a reboot", a.value(), func(s *spec) *string { return &s.modprobe }),
		set("the kubelet's maxPods", pick(a.dice, 0, 50, 60), func(s *spec) *int { return &s.maxPods }),
		set("etcd's snapshot-count", pick(a.dice, 0, 5000, 6000), func(s *spec) *int { return &s.snapshotCount }),
		set("a Deployment's image", a.value(), func(s *spec) *string { return &s.image }),
		set("a volume claim", !a.oneIn(3), func(s *spec) *bool { return &s.claim }),
		set("a Helm release", pick(a.dice, "", "shop", "shop", "store"), func(s *spec) *string { return &s.release }),
		pick(a.dice,
			set("hardening", a.oneIn(2), func(s *spec) *bool { return &s.hardened }),
			set("the release has a volume claim", a.oneIn(2), func(s *spec) *bool { return &s.persistent }),
			ofNode(a.node(), fmt.Sprintf("has the label %q", rack), func(n *node) { n.rack = rack }),
			ofNode(a.node(), fmt.Sprintf("has the first-boot file %q", rack), func(n *node) { n.firstBootFile = rack }),
		),
		pick(a.dice,
			a.version(),
			set("a pool", a.oneIn(2), func(s *spec) *bool { return &s.pool }),
			set("network.nodeMask", pick(a.dice, 0, 0, 25), func(s *spec) *int { return &s.nodeMask }),
			a.recipients(),
		),
	)
}

var toNewest = set("Kubernetes", newest, func(s *spec) *string { return &s.version })

func (a author) version() edit {
	return set("Kubernetes", pick(a.dice, oldest, older, newest, newest, newest), func(s *spec) *string { return &s.version })
}

func (a author) recipients() edit {
	own, stranger := a.w.Team.Own, a.w.Team.Stranger
	chosen := pick(a.dice,
		[2]string{"no recipient", ""}, [2]string{"the team's key", own},
		[2]string{"the team's key and another", own + ", " + stranger}, [2]string{"a key that the team lacks", stranger})
	return edit{"the state is encrypted to " + chosen[0], func(s *spec) { s.recipients = chosen[1] }}
}

// badSetting returns an edit that breaks a node or a workload.
func (a author) badSetting() edit {
	poison := pick(a.dice, failsChecks, breaksNetwork, breaksHelpers)
	return pick(a.dice,
		set("motd", poison, func(s *spec) *string { return &s.motd }),
		set("a file on the workers", poison, func(s *spec) *string { return &s.workerFile }),
		set("a Deployment's image", pick(a.dice, crashingImage, "missing"), func(s *spec) *string { return &s.image }),
	)
}

func add(n node) edit {
	return edit{fmt.Sprintf("adds %s, as %s at %s", n.name, n.roles, n.address()), func(s *spec) {
		if s.node(n.name) == nil {
			s.nodes = append(s.nodes, n)
		}
	}}
}

func unlist(name string) edit { return edit{"deletes " + name, func(s *spec) { s.unlist(name) }} }

// nodeEdit returns an edit of the list of nodes.
func (a author) nodeEdit() edit {
	name, number := a.node(), 2+a.IntN(3)
	newName, host := fmt.Sprint("n", number), 100+a.IntN(5)
	newRoles := pick(a.dice, stacked, controlPlane, etcdHost, worker, workerMember)
	return pick(a.dice,
		add(node{name: fmt.Sprint("w", number), roles: worker, host: 20 + number}),
		add(node{name: fmt.Sprint("cp", number), roles: pick(a.dice, stacked, stacked, controlPlane), host: 10 + number}),
		add(node{name: fmt.Sprint("e", number), roles: etcdHost, host: 30 + number}),
		unlist(name),
		unlist(name),
		ofNode(name, "is renamed to "+newName, func(n *node) { n.name = newName }),
		ofNode(name, fmt.Sprint("moves to 10.0.0.", host), func(n *node) { n.host = host }),
		ofNode(name, "has the roles "+string(newRoles), func(n *node) { n.roles = newRoles }),
	)
}

func (a author) edit() []event {
	return []event{pick(a.dice, a.setting, a.setting, a.setting, a.nodeEdit, a.badSetting)().by(a.operator())}
}

func (a author) undo() []event {
	who := a.operator()
	return []event{undo(who), a.command(who, a.applyLine())}
}

func (a author) editAndApply() []event {
	who := a.operator()
	return a.workflow(who, a.setting().by(who), a.command(who, a.applyLine()))
}

func (a author) badChangeAndUndo() []event {
	who := a.operator()
	return a.workflow(who, a.badSetting().by(who), a.command(who, "apply --yes"), undo(who), a.command(who, "apply --yes"))
}

func (a author) changeNodes() []event {
	who := a.operator()
	next := pick(a.dice, "apply --yes --provision", "apply --yes --provision", "apply --yes --provision", a.takeDownLine(), a.rotateLine())
	return a.workflow(who, a.nodeEdit().by(who), a.command(who, next))
}

// moveEtcd adds two members and removes one, as docs/guards.md says, but may forget the `apply` in between.
func (a author) moveEtcd() []event {
	who := a.operator()
	steps := []event{
		add(node{name: "e4", roles: etcdHost, host: 34}).by(who), add(node{name: "e5", roles: etcdHost, host: 35}).by(who),
		a.command(who, "render"), bootByHand(who, "e4"), bootByHand(who, "e5"),
	}
	if a.oneIn(2) {
		steps = append(steps, a.command(who, "apply --yes"))
	}
	leaving := pick(a.dice, slices.Concat(a.w.fake.Truth().Etcd.Voters, []string{"e1"})...)
	return a.workflow(who, append(steps, a.command(who, "remove "+leaving))...)
}
