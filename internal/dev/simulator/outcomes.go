package simulator

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// This file judges what is so once a command has ended.

func (w *world) checkOutcome(c *command) {
	truth := w.fake.Truth()
	if c.status == 2 {
		w.t.Errorf("the simulator has misused a command: %s: %s", c, c.output)
	}
	if c.has("--catch-up") {
		clear(w.givenUp) // the state that knew of them is lost
	}
	w.checkDataSurvives(c, truth)
	w.checkBackups(c, truth)
	w.checkBucket(c, truth)
	w.checkKeysOpen(c, truth)
	w.checkRemovedStayOut(truth)
	if c.status != 0 {
		// It may have recorded this before it was killed.
		if c.name() == "refound" && c.has("--force") {
			w.clusterUID = ""
		}
		return
	}
	switch c.name() {
	case "wait", "backup", "status":
		if !w.isOwn(truth) && !c.everSurprised && !c.has("--force") {
			w.violate(Identity, "%s takes a cluster that has started again empty for the real one", c)
		}
	case "apply":
		w.checkApplied(c, truth)
	case "replace", "remove", "upgrade":
		w.checkRetirement(c, truth)
	case "revoke":
		w.checkRevoked(c, poolName, w.stateOf(c.operator).Nodes[poolName].Generation-1, truth)
	case "arm":
		if !c.has("--boot") && !c.restoresOver(truth.Machine(c.words[1]).Machine) {
			w.judge(c, fakecluster.Effect{Kind: givesUp, Machine: c.words[1], Before: truth})
		}
		w.checkConfigsAreCurrent(c, c.words[1])
	case "render", "certs renew", "verify":
		w.checkConfigsAreCurrent(c, c.spec.names()...)
	case "certs rotate":
		w.checkRotated(c, truth)
	case "restore":
		w.checkRestore(c, truth)
	case "refound":
		if w.clusterUID != "" && !c.has("--force") {
			w.violate(Data, "%s lets a second, empty cluster start, and nobody has agreed to that", c)
		}
		w.clusterUID = ""
	}
}

func (s spec) names() (names []string) {
	for _, n := range s.nodes {
		names = append(names, n.name)
	}
	return names
}

func (w *world) checkDataSurvives(c *command, truth fakecluster.Truth) {
	if c.has("--prune") || c.everSurprised || truth.Etcd.Number != c.before.Etcd.Number {
		return
	}
	for _, data := range c.before.Etcd.Data {
		if !slices.Contains(truth.Etcd.Data, data) {
			w.violate(Data, "%s has deleted the %s, and nobody has agreed to that", c, data)
		}
	}
}

func (w *world) checkBackups(c *command, truth fakecluster.Truth) {
	if c.name() != "backup" {
		return
	}
	entries, _ := os.ReadDir(w.backupDir) // it exists
	present := map[string]string{}
	for _, entry := range entries {
		if uid, known := w.backups[entry.Name()]; known {
			present[entry.Name()] = uid
		} else if !strings.HasPrefix(entry.Name(), ".") && entry.Name() != futureBackup {
			present[entry.Name()] = truth.Etcd.UID
		}
	}
	for name, uid := range w.backups {
		if _, kept := present[name]; !kept && uid != truth.Etcd.UID && !c.everSurprised {
			w.violate(Data, "%s has deleted %s, a backup of an earlier cluster", c, name)
		}
	}
	w.checkRetention(c, present, truth.Etcd.UID)
	w.backups = present
}

// holdsKeysOf reports whether a state has a CA that the machine trusts, for each of its purposes.
func (s storedState) holdsKeysOf(m *fakecluster.Machine) bool {
	return !slices.ContainsFunc([]string{"ca", "etcd/ca", "front-proxy-ca"}, func(ca string) bool {
		trusted := m.Keys(ca + ".crt")
		return trusted != "" && (s.Authorities[ca].Certificate == "" || !strings.Contains(trusted, s.Authorities[ca].Certificate))
	})
}

// copiesIn returns the state, and the copies of it that a restore has kept.
func (f files) copiesIn() (states []storedState) {
	for name, text := range f {
		if strings.HasPrefix(name, stateDir+"/state.json") {
			states = append(states, files{stateDir + "/state.json": text}.state())
		}
	}
	return states
}

// checkKeysOpen looks at the checkout of a command that has changed the state or the cluster, if it had the keys before.
func (w *world) checkKeysOpen(c *command, truth fakecluster.Truth) {
	var copies []storedState
	for _, m := range truth.Machines {
		if !m.Serves {
			continue
		}
		for _, key := range truth.Etcd.SecretsKeys {
			if !slices.Contains(m.Machine.SecretsKeys(), key) && c.name() == "certs rotate" && c.before.Machine(m.Name).Reports {
				w.violate(Keys, "after %s, the API server of %s cannot decrypt every Secret", c, m.Name)
			}
		}
		if !c.hadKeysOf[m.Machine] || c.everSurprised {
			continue
		}
		if copies == nil {
			copies = w.read(c.operator, stateDir).copiesIn()
		}
		if !slices.ContainsFunc(copies, func(s storedState) bool { return s.holdsKeysOf(m.Machine) }) {
			w.violate(Keys, "after %s, no state that the operator can open has the keys of %s", c, m.Name)
		}
	}
}

func (w *world) checkApplied(c *command, truth fakecluster.Truth) {
	if c.everSurprised || len(c.words) > 1 && !strings.HasPrefix(c.words[1], "-") {
		return
	}
	c.operator.applySeen = w.applies
	if differences := w.differences(c.spec, truth); len(differences) > 0 {
		w.violate(Truth, "%s exits with 0, but %s", c, strings.Join(differences, ", and "))
	}
}

// differences lists how the cluster differs from a cluster.yaml.
func (w *world) differences(s spec, truth fakecluster.Truth) (found []string) {
	differs := func(applies bool, format string, args ...any) {
		if applies {
			found = append(found, fmt.Sprintf(format, args...))
		}
	}
	for _, n := range s.nodes {
		m := truth.Machine(n.name)
		if differs(!m.HasBooted, "%s has no machine that has booted", n.name); !m.HasBooted {
			continue
		}
		differs(m.Address != n.address(), "%s is at %s", n.name, m.Address)
		differs(m.IsControlPlane != n.roles.hasControlPlane() || m.RunsEtcd != s.isMember(n), "%s has other roles", n.name)
		differs(slices.Contains(truth.Etcd.Voters, n.name) != s.isMember(n), "%s is an etcd member, or fails to be", n.name)
		differs(m.Machine.File(firstBootPath) != n.firstBootFile, "%s has another %s", n.name, firstBootPath)
		differs(m.Version != s.version, "%s runs %s", n.name, m.Version)
		differs(m.Machine.File(motdPath) != s.motd, "%s has another %s", n.name, motdPath)
		differs(m.Machine.File(modprobePath) != s.modprobe, "%s has another %s", n.name, modprobePath)
		differs(isWorker(n) && m.Machine.File(workerPath) != s.workerFile, "%s has another %s", n.name, workerPath)
		differs(m.Switching, "%s is in the middle of a change", n.name)
		object := w.fake.Node(n.name)
		if differs(object == nil && n.roles != etcdHost, "%s has no Node", n.name); object != nil {
			_, labelled := object.Labels["node-role.kubernetes.io/control-plane"]
			differs(n.roles.hasControlPlane() && !labelled, "%s lacks its role label", n.name)
			// Nothing tells the label of a Node's earlier machine, or of a backup's Node, from an admin's.
			mayBeLeftOver := n.rack == "" && (w.inheritedNode[m.Machine] || truth.Etcd.Number > 1)
			differs(object.Labels["rack"] != n.rack && !mayBeLeftOver, "%s has another label", n.name)
		}
	}
	for _, m := range truth.Machines {
		differs(s.pool && isPoolMachine(m.Name) && m.Reports && m.Machine.File(motdPath) != s.motd, "%s has another %s", m.Name, motdPath)
	}
	var image string
	if app := w.fake.Object("Deployment", "default", "app"); app != nil {
		containers, _, _ := unstructured.NestedSlice(app.Object, "spec", "template", "spec", "containers")
		image, _, _ = unstructured.NestedString(containers[0].(map[string]any), "image")
	}
	differs(image != s.image, "the Deployment has the image %q", image)
	differs(slices.Contains(truth.Etcd.Data, "volume claim default/data") != s.claim, "the volume claim is there, or is missing")
	for _, name := range releaseNames {
		release := w.fake.Release("shop", name)
		differs((release != nil) != (name == s.release), "the release %s is there, or is missing", name)
		differs(release != nil && release.Values["persistent"] != s.persistent, "the release %s has other values", name)
	}
	return found
}

// checkRetirement follows a command that has told its operator to wipe a machine.
func (w *world) checkRetirement(c *command, truth fakecluster.Truth) {
	name := c.retiredNode()
	m := truth.Machine(name)
	if m.Machine == nil || isPoolMachine(name) {
		return
	}
	if c.name() != "remove" {
		w.judge(c, fakecluster.Effect{Kind: givesUp, Machine: name, Before: truth})
	}
	if !c.has("--offline") {
		w.givenUp[m.Machine] = true
		w.checkRevoked(c, name, c.state.Nodes[name].Generation, truth)
	}
	if c.name() == "remove" && !c.everSurprised && m.HasBooted {
		w.removed[m.Machine] = truth.Etcd.Number
		if m.RunsKubelet && !m.Retired && !slices.Contains(truth.Etcd.ShutOut, name) {
			w.violate(Keys, "%s exits with 0, but the kubelet of %s could register again", c, name)
		}
	}
}

// checkRemovedStayOut excuses a machine once another has had its name, as both then have one identity.
func (w *world) checkRemovedStayOut(truth fakecluster.Truth) {
	for machine, etcd := range w.removed {
		if m := truth.Machine(machine.Name()); m.Machine != machine || etcd != truth.Etcd.Number {
			delete(w.removed, machine)
		} else if m.Reports {
			w.violate(Keys, "%s was removed, and is back in the cluster", m.Name)
		}
	}
}

// retiredNode returns the node of `replace` or `remove`, or the one that `upgrade --next` has chosen, or "".
func (c *command) retiredNode() string {
	if c.name() != "upgrade" {
		return c.words[1]
	}
	for _, step := range []string{"Power off ", "Delete the machine "} {
		if _, rest, found := strings.Cut(c.stdout, step); found {
			name, _, _ := strings.Cut(rest, ",")
			return name
		}
	}
	return ""
}

func (w *world) checkRevoked(c *command, name string, generation int, truth fakecluster.Truth) {
	if c.name() == "remove" {
		generation = w.stateOf(c.operator).Nodes[name].Generation - 1
	}
	if truth.Etcd.Revoked[name] < generation && !c.everSurprised {
		w.violate(Keys, "%s exits with 0, but config %d of %s still works", c, generation, name)
	}
}

// checkConfigsAreCurrent finds a config in the output that the checkout's own cluster.lock showed as retired.
func (w *world) checkConfigsAreCurrent(c *command, names ...string) {
	for _, name := range names {
		config := c.operator.config(name)
		if c.lockedGenerations[name] < 2 || config == nil || strings.Contains(c.output, "that restore is undone") {
			continue
		}
		image, _ := unpack.Config(config) // `verify` would have refused one that cannot be read
		if _, generation, _ := kube.ParseRevocation(image.Setting("REVOCATION")); generation < c.lockedGenerations[name] {
			w.violate(Keys, "%s hands out config %d of %s, which is retired", c, generation, name)
		}
	}
}

func (w *world) checkRotated(c *command, truth fakecluster.Truth) {
	if c.has("--abandon") || c.everSurprised {
		return
	}
	after := w.stateOf(c.operator)
	for ca, old := range c.state.Authorities {
		for _, m := range truth.Machines {
			isInCluster := m.IsMember && ca == "etcd/ca" || m.Reports && (m.Serves || m.IsMember)
			if isInCluster && old != after.Authorities[ca] && strings.Contains(m.Machine.Keys(ca+".crt"), old.Certificate) {
				w.violate(Keys, "%s exits with 0, but %s still trusts the old %s", c, m.Name, ca)
			}
		}
	}
}

func (w *world) checkRestore(c *command, truth fakecluster.Truth) {
	if truth.Etcd.HasQuorum && c.before.Etcd.HasQuorum && !c.has("--force") && !c.has("--offline") {
		w.violate(Data, "%s lets its operator wipe a cluster that runs, and nobody has agreed to that", c)
	}
}
