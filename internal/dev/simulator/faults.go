package simulator

import (
	"fmt"
	"time"

	"example.com/bootsmith/internal/dev/fakecluster"
)

type machine = fakecluster.MachineTruth

func (a author) machineFault() []event { return []event{a.faultOf(a.machine())} }

func (a author) faultOf(name string) event {
	return pick(a.dice,
		to(name, "loses its power", func(_ *world, m machine) { m.Machine.PowerOff() }),
		to(name, "loses its power", func(_ *world, m machine) { m.Machine.PowerOff() }),
		to(name, "dies, and its disk with it", func(w *world, m machine) {
			m.Machine.PowerOff()
			w.dead[m.Machine] = true
		}),
		to(name, "has a hung etcd", func(_ *world, m machine) { m.Machine.HangEtcd() }),
		to(name, "has no API server", func(_ *world, m machine) { m.Machine.StopAPIServer() }),
		to(name, "answers slowly", func(_ *world, m machine) { m.Machine.Slow(3500 * time.Millisecond) }),
	)
}

func (a author) networkFault() []event {
	name, skew := a.machine(), pick(a.dice, -time.Hour, -time.Minute, time.Minute, time.Hour)
	return []event{pick(a.dice,
		partition(name),
		to(name, "has its etcd port blocked for the operators", func(_ *world, m machine) { m.Machine.Partition(2379) }),
		to(name, "is cut off from the other machines", func(_ *world, m machine) { m.Machine.Isolate() }),
		to(name, fmt.Sprint("has a clock that is off by ", skew), func(_ *world, m machine) { m.Machine.SkewClock(skew) }),
	)}
}

func partition(name string) event {
	return to(name, "is out of the operators' reach", func(_ *world, m machine) { m.Machine.Partition() })
}

// faultAndCommand is an operator who reacts to a fault, at once or later, and perhaps on the wrong machine.
func (a author) faultAndCommand() []event {
	name, who := a.node(), a.operator()
	fault := pick(a.dice, a.faultOf(name), a.faultOf(name), a.networkFault()[0], deleteNode(name))
	line := pick(a.dice, a.takeDownOf(name), a.takeDownLine(), a.takeDownLine(), "apply --yes --provision")
	return a.workflow(who, together(fault, wait(pick(a.dice, 0, time.Minute, time.Minute))), a.command(who, line))
}

func (a author) oldMachine() []event {
	name := a.node()
	return []event{pick(a.dice,
		to(name, "boots the disk of its predecessor", func(w *world, m machine) {
			if old := w.oldDisks[name]; old != nil {
				old.PowerOn()
				if w.oldDisks[name] = nil; !m.InRAM && !w.dead[m.Machine] {
					w.oldDisks[name] = m.Machine
				}
			}
		}),
		rebuild(name),
		to(name, "is wiped, and boots its config again", func(w *world, m machine) {
			if !w.dead[m.Machine] && !m.InRAM {
				w.install(name, m.Machine.Config())
			}
		}),
	)}
}

func rebuild(name string) event {
	return to(name, "is rebuilt from its first user data", func(w *world, m machine) {
		if first := w.firstConfigs[name]; first != nil && !m.InRAM {
			w.install(name, first)
		}
	})
}

// rebuildControlPlanes is a cloud that creates every control plane and etcd member again, after which the backups matter.
func (a author) rebuildControlPlanes() event {
	var all []event
	for _, m := range a.w.fake.Truth().Machines {
		if m.IsControlPlane || m.RunsEtcd {
			all = append(all, rebuild(m.Name))
		}
	}
	return together(all...)
}

func (a author) rebuildAll() []event {
	next := pick(a.dice, "wait --timeout 0s", "backup --to BACKUPS --keep 1", a.applyLine(), "refound --force")
	who := a.operator()
	steps := []event{a.command(who, "backup --to BACKUPS"), a.rebuildControlPlanes(), a.command(who, next)}
	return a.workflow(who, append(steps, a.command(who, "backup --to BACKUPS --keep 1"))...)
}

func deleteNode(name string) event {
	return to(name, "has its Node deleted", func(w *world, _ machine) { w.fake.DeleteNode(name) })
}

func powerCycle(w *world, m machine) {
	if !w.dead[m.Machine] {
		m.Machine.PowerOff()
		m.Machine.PowerOn()
	}
}

// meddle is what other people do with kubectl, Helm and SSH.
func (a author) meddle() []event {
	name, secret := a.machine(), fmt.Sprint("secret-", a.IntN(100))
	return []event{pick(a.dice,
		deleteNode(name),
		together(deleteNode(name), to(name, "is switched off and on", powerCycle)),
		addBarePod(name),
		to(name, "gets a pod that its disruption budget protects", func(w *world, _ machine) {
			w.fake.AddPod(fakecluster.Pod{Name: "guarded-" + name, Node: name, Controller: "StatefulSet", Guarded: true})
		}),
		editByHand(name),
		func(w *world) {
			w.note("someone stores a Secret")
			w.fake.AddSecret(secret)
		},
		func(w *world) {
			if w.disturb(); w.fake.Object("Deployment", "default", "app") != nil {
				w.note("someone deletes the Deployment")
				w.fake.DeleteObject("Deployment", "default", "app")
			}
		},
	)}
}

// editByHand changes a file whose repair costs a reboot.
func editByHand(name string) event {
	return to(name, "has containerd's config edited by hand", func(_ *world, m machine) {
		m.Machine.SetFile("/etc/containerd/config.toml", "root = '/elsewhere'")
	})
}

func wait(d time.Duration) event {
	return func(w *world) {
		if d > 0 {
			w.note("%s pass", d)
			w.sleep(d)
		}
	}
}

const day = 24 * time.Hour

// The first CAs last ten years. A history stops short of that.
const longestLife = 9 * 365 * day

func (a author) timePasses() []event {
	days := pick(a.dice, 1, 40, 400, 1000)
	return []event{pick(a.dice, wait(time.Minute), func(w *world) {
		if d := time.Duration(days) * day; time.Since(w.start)+d < longestLife {
			w.sleep(time.Minute)
			w.note("%d days pass", days)
			w.fake.Skip(d)
		}
	})}
}

// mend ends the faults and follows a little advice, so that a history does not spend the rest of its events on refusals.
func (a author) mend() []event {
	who := a.operator()
	return a.workflow(who, by(who, func(w *world, o *operator) {
		w.endFaults()
		(&recovery{world: w, o: o, commandsLeft: 5}).pursue()
		w.failuresInARow = 0
	}))
}

// endFaults repairs all that can be repaired without bootsmith.
func (w *world) endFaults() {
	w.disturb()
	w.note("the faults end")
	for _, m := range w.fake.Truth().Machines {
		m.Machine.Heal()
		m.Machine.Slow(0)
		m.Machine.SkewClock(0)
		m.Machine.StartEtcd()
		m.Machine.StartAPIServer()
	}
	for _, m := range w.fake.Truth().Machines {
		if m.Off && !w.dead[m.Machine] && w.fake.Truth().Machine(m.Name).Machine == m.Machine {
			m.Machine.PowerOn()
		}
	}
	w.sleep(time.Minute)
}
