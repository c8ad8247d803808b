package simulator

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/dev/fakecluster"
)

// A piece of advice is some words of a message, and what an operator does who reads them.
// follow reports whether the command has succeeded in the end.
type piece struct {
	says   *regexp.Regexp
	follow func(advised) bool
}

func on(pattern string, follow func(advised) bool) piece {
	return piece{regexp.MustCompile(pattern), follow}
}

func addFlag(a advised) bool { return a.try(a.line + " --" + a.subject) }

func first(line string) func(advised) bool {
	return func(a advised) bool { return a.again(a.try(line)) }
}

// advice is in the order in which it is looked for. It is set in init, because following it looks for more.
var advice []piece

func init() {
	advice = []piece{
		on(`To continue anyway, add --(prune|allow-revert|evict-bare-pods|force)`, addFlag),
		on("run `bootsmith render --catch-up`", first("render --catch-up")),
		on("Run `bootsmith etcd defrag`", first("etcd defrag")),
		// With a wrong address in cluster.yaml, every member looks dead, so this explains the other messages.
		on(`Put the etcd members' addresses back|Check the members' addresses`, func(a advised) bool {
			a.listMembers(a.fake.Truth())
			return a.again(true)
		}),
		on("Power off the other members", func(a advised) bool { return a.again(a.restore()) }),
		on(`Put the newest state back`, func(a advised) bool { return a.again(a.fetchNewestCopy()) }),
		on("`bootsmith wait --catch-up` records", func(a advised) bool {
			if caughtUp := a.run(a.o, "wait --catch-up --timeout 0s", mishap{}); strings.Contains(caughtUp.output, "List your own public key") {
				return a.listTeamKey()
			}
			return a.again(true)
		}),
		on("`bootsmith certs rotate` catches it up", func(a advised) bool {
			return a.again(a.pullLaterRotation() || a.try("certs rotate --yes --provision"))
		}),
		on("Run `bootsmith certs rotate` to finish", first("certs rotate --yes --provision")),
		on("Run `bootsmith restore` on a backup|Finish the restore|run `bootsmith restore` again", func(a advised) bool {
			return a.again(a.restore())
		}),
		on(`Fix the API server first|has other keys than the state|has another CA than the state|If the API server is up but unreachable`, func(a advised) bool {
			return a.again(a.mendAPI())
		}),

		on(`BACKUPS/(\S+?):? (?:it is a snapshot of another cluster|has Secrets under|is from after a rotation)`, func(a advised) bool {
			delete(a.backups, a.subject)
			return a.restoreBackup()
		}),
		on("If its machine runs, restart it, .*`bootsmith replace (\\S+)`", func(a advised) bool {
			if m := a.fake.Truth().Machine(a.subject); m.HasBooted && !m.Off && !m.Retired && !a.restarted[m.Machine] {
				a.restarted[m.Machine] = true
				to(a.subject, "is switched off and on", powerCycle)(a.world)
				return a.again(true)
			}
			return a.again(a.replace(a.subject, ""))
		}),
		on("Run `bootsmith apply` again, now that", func(a advised) bool { return a.again(true) }),
		on(`Give the boot server the new config`, func(a advised) bool {
			a.netbootFrom.Store(a.o)
			return a.again(true)
		}),
		on("If cluster.yaml is the cause, correct it. If `bootsmith apply (\\S+)`", func(a advised) bool {
			a.edit(a.o, edit{"takes out the bad change", (*spec).dropPoison})
			a.run(a.o, "apply "+a.subject+" --yes", mishap{})
			return a.again(!a.fake.Truth().Machine(a.subject).Harmed || a.replace(a.subject, ""))
		}),
		on("Correct cluster.yaml, and run `bootsmith apply` again", func(a advised) bool {
			return a.correct("takes out the bad change", (*spec).dropPoison)
		}),
		on(`Give 1, 3 or 5 nodes the etcd role`, func(a advised) bool {
			a.listMember()
			return a.again(true)
		}),
		on(`Keep their etcd role|no node is a control plane|the file lacks nodes`, func(a advised) bool {
			if truth := a.fake.Truth(); !a.listMembers(truth) {
				a.listControlPlanes(truth)
			}
			return a.again(true)
		}),
		on(`(?m)network.nodeMask|node mask`, func(a advised) bool {
			return a.correct("changes network.nodeMask back", func(s *spec) { s.nodeMask = 25 - s.nodeMask })
		}),
		on(`is already used on line`, func(a advised) bool {
			return a.correct("keeps one of the nodes that have the same name or address", a.dropDuplicates)
		}),
		on(`List your own public key|Put the recipients back`, advised.listTeamKey),
		on(`the snapshot is of Kubernetes ([\d.]+),`, func(a advised) bool {
			return a.correct("names the version of the snapshot", func(s *spec) { s.version = a.subject })
		}),
		on(`cluster.yaml:5:\d+: `, func(a advised) bool {
			return a.correct("names the version that runs", func(s *spec) { s.version = a.runningVersion() })
		}),
		on("Run `bootsmith remove (\\S+)` again", func(a advised) bool { return a.again(a.try("remove " + a.subject)) }),
		on(`(\S+) was removed, but`, func(a advised) bool { return a.correct("deletes "+a.subject, unlist(a.subject).change) }),
		on("Otherwise put (\\S+) back in cluster.yaml, or run `bootsmith remove", func(a advised) bool {
			if m := a.fake.Truth().Machine(a.subject); m.Votes || m.Serves {
				a.putBack(a.subject)
				return a.again(true)
			}
			return a.again(a.try("remove " + a.subject))
		}),

		on("Run `bootsmith replace (\\S+) --force` again", func(a advised) bool { return a.again(a.replace(a.subject, " --force")) }),
		on(`Fix, disarm or finish replacing the other etcd members first`, func(a advised) bool {
			return a.again(a.mendMachines(" --force", func(n node, m machine) bool { return m.RunsEtcd || a.o.spec.isMember(n) }))
		}),
		on(`(?:Add|fix) (?:the other|another) control planes? first|Fix the other control planes first`, func(a advised) bool {
			if a.mendMachines(" --force", func(n node, _ machine) bool { return n.roles.hasControlPlane() }) {
				return a.again(true)
			}
			return !strings.Contains(a.line, "remove") && a.try(a.line+" --allow-api-outage")
		}),
		on(`Add a third member first|[Aa]dd two etcd members first`, func(a advised) bool { return a.again(a.addMember()) }),
		on("Run `bootsmith backup`, then `bootsmith restore FILE --force", func(a advised) bool {
			return a.again(a.try("backup --to BACKUPS") && a.try("restore "+a.newestBackup("")+" --force"))
		}),
		on("Run `bootsmith apply( \\S+)?` first", func(a advised) bool { return a.again(a.try("apply" + a.subject + " --yes")) }),
		on("run `bootsmith replace (\\S+)`", func(a advised) bool { return a.again(a.replace(a.subject, "")) }),
		on(`(\S+) was not changed: .*\n\s*This needs the node's kubelet`, func(a advised) bool { return a.again(a.replace(a.subject, "")) }),
		on(`(\S+) must be replaced: .*\n\s*Put the new config in the instance template`, func(a advised) bool {
			return a.again(a.replace(a.subject, ""))
		}),
		on("delete the machine and run `kubectl delete node (\\S+)`", func(a advised) bool { return a.again(a.replace(a.subject, "")) }),
		// The command has done all else, and the next one has --provision.
		on("`bootsmith apply --provision COMMAND` provisions machines", func(a advised) bool { return len(a.tried) > 1 }),
		on(`Nodes keep trying: fix the cause`, func(a advised) bool {
			return a.again(a.mendMachines(" --force", func(node, machine) bool { return true }))
		}),
		on("To add it, run `bootsmith render`", first("render")),
		on(`Run this command again to finish`, func(a advised) bool { return a.again(true) }),
	}
}

func (a advised) listTeamKey() bool {
	return a.correct("lists the team's key", func(s *spec) { s.recipients = a.Team.Own })
}

func (s *spec) dropPoison() {
	for _, text := range []*string{&s.motd, &s.workerFile, &s.image} {
		if slices.Contains([]string{failsChecks, breaksNetwork, breaksHelpers, crashingImage, "missing"}, *text) {
			*text = ""
		}
	}
}

// dropDuplicates prefers a node that has a machine.
func (r *recovery) dropDuplicates(s *spec) {
	truth := r.fake.Truth()
	var exist, others []node
	for _, n := range s.nodes {
		if truth.Machine(n.name).Address == n.address() {
			exist = append(exist, n)
		} else {
			others = append(others, n)
		}
	}
	s.nodes = nil
	for _, n := range slices.Concat(exist, others) {
		if !slices.ContainsFunc(s.nodes, func(kept node) bool { return kept.name == n.name || kept.host == n.host }) {
			s.nodes = append(s.nodes, n)
		}
	}
}

// listMember adds an etcd member to cluster.yaml, and returns its name.
func (r *recovery) listMember() string {
	r.addedMembers++
	added := node{name: fmt.Sprint("x", r.addedMembers), roles: stacked, host: 200 + r.addedMembers}
	r.edit(r.o, edit{"adds the member " + added.name, func(s *spec) {
		for i, n := range s.nodes {
			if n.roles == controlPlane && r.o.spec.isMember(n) {
				s.nodes[i].roles = stacked
			}
		}
		s.nodes = append(s.nodes, added)
	}})
	return added.name
}

func (r *recovery) addMember() bool {
	name := r.listMember()
	if !r.try("render") {
		return false
	}
	r.bootByHand(r.o, name)
	r.run(r.o, "wait --timeout 0s", mishap{})
	return true
}

// nodeOf returns the entry of cluster.yaml that describes a machine.
func nodeOf(m fakecluster.MachineTruth) node {
	n := node{name: m.Name, roles: worker}
	n.host, _ = strconv.Atoi(m.Address[strings.LastIndex(m.Address, ".")+1:]) // a pool's machine has none
	switch {
	case m.IsControlPlane && m.RunsEtcd:
		n.roles = stacked
	case m.IsControlPlane:
		n.roles = controlPlane
	case m.RunsEtcd && m.RunsKubelet:
		n.roles = workerMember
	case m.RunsEtcd:
		n.roles = etcdHost
	}
	if m.InRAM {
		n.boot = fromNetworkToRAM
	}
	return n
}
