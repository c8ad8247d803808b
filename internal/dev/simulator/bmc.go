package simulator

import (
	"net/http"
	"path"
	"strings"

	"example.com/bootsmith/internal/dev/fakebmc"
	"example.com/bootsmith/internal/dev/fakecluster"
)

const bmcAddress = "10.0.9.1"

// startBMC returns the fingerprint of a BMC that has a system for each node. One request restarts a machine, and is judged.
func (w *world) startBMC() string {
	w.bmc = fakebmc.New(w.t, bmcAddress, fakebmc.Quirks{ResetTypes: []string{"ForceRestart"}})
	w.bmc.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if system, restarts := strings.CutSuffix(r.URL.Path, "/Actions/ComputerSystem.Reset"); restarts {
			w.locked(func() { w.powerCycle(w.commands[r.RemoteAddr], path.Base(system)) })
		}
		return false
	})
	go w.bmc.Serve(w.fake.Listen(bmcAddress + ":443"))
	return w.bmc.Fingerprint()
}

func (w *world) plugIntoBMC(name string) { w.bmc.Add(fakebmc.Machine{ID: name, IsOn: true}) }

// bootThroughBMC reports whether the operator has booted a new machine so.
func (w *world) bootThroughBMC(o *operator, name string) bool {
	if listed := o.spec.node(name); listed == nil || listed.boot == fromUserData {
		return false
	}
	w.plugIntoBMC(name)
	return w.run(o, "arm "+name+" --boot", mishap{}).status == 0
}

func (w *world) powerCycle(c *command, name string) {
	w.judgeEffects()
	w.note("  the BMC boots %s for %s", name, c.operator.name)
	truth := w.fake.Truth()
	effect := fakecluster.Effect{From: c.id, Kind: wipes, Machine: name, Before: truth}
	// No Lease can be had before there is a cluster, or in a full etcd.
	if c.state.Founding.ClusterUID == "" || truth.Etcd.IsFull {
		effect.Kind = givesUp
	}
	if !c.restoresOver(truth.Machine(name).Machine) {
		w.judge(c, effect)
	}
	w.surprise(c)
	w.boot(c.operator, name)
}

// restoresOver reports whether a restore has had its operator's consent to wipe a machine of the old etcd.
func (c *command) restoresOver(old *fakecluster.Machine) bool {
	return old != nil && c.state.Founding.Snapshot != nil && !c.state.holdsKeysOf(old) && c.state.Founding.ClusterUID == ""
}
