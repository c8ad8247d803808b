//go:build linux

package scratchroot

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A firewall plays iptables, ip6tables and nft.
type firewall struct {
	*root
	// tables has the policies and rules of each table, under a name such as "iptables filter".
	tables    map[string][]string
	nftTables []string
}

func newFirewall(r *root) *firewall {
	f := &firewall{root: r}
	for _, tool := range []string{"iptables", "ip6tables"} {
		r.play(tool+"-save", func(call) reply { return f.save(tool) })
		r.play(tool+"-restore", func(c call) reply { return f.restore(tool, c) })
	}
	r.play("nft", f.nft)
	return f
}

// reset loads the rules of the OS.
func (f *firewall) reset() {
	f.tables = map[string][]string{
		"iptables filter":  {":INPUT ACCEPT", ":FORWARD DROP", "-A INPUT -p tcp --dport 22 -j ACCEPT"},
		"iptables nat":     {":POSTROUTING ACCEPT"},
		"ip6tables filter": {":INPUT ACCEPT"},
	}
	f.nftTables = []string{"table ip filter", "table inet site"}
}

func (f *firewall) add(table, rule string) { f.tables[table] = append(f.tables[table], rule) }

// addRulesOfAUnit also adds what Kubernetes and a CNI might at the same time.
func (f *firewall) addRulesOfAUnit() {
	f.tables["iptables filter"][0] = ":INPUT DROP"
	f.add("iptables filter", `-A INPUT -p tcp --dport 10250 -m comment --comment "no kubelet" -j DROP`)
	f.add("iptables nat", "-A POSTROUTING -j MASQUERADE")
	f.add("ip6tables filter", "-A INPUT -j DROP")
	f.nftTables = append(f.nftTables, "table inet lockdown")

	f.add("iptables filter", "-A FORWARD -j cali-FORWARD")
	f.add("iptables nat", "-A POSTROUTING -j KUBE-POSTROUTING")
	f.add("iptables mangle", "-A BOOTSMITH-PODS -m cgroup --path new.slice -j RETURN")
	f.nftTables = append(f.nftTables, "table ip kube-proxy", "table ip6 nat")
}

func (f *firewall) save(tool string) reply {
	lines := []string{"# Generated on " + f.now.String()}
	for _, key := range slices.Sorted(maps.Keys(f.tables)) {
		table, isOfTool := strings.CutPrefix(key, tool+" ")
		if !isOfTool {
			continue
		}
		lines = append(lines, "*"+table)
		for _, line := range f.tables[key] {
			if strings.HasPrefix(line, ":") {
				line += f.now.Format(" [4:5]") // packet counters, which change
			}
			lines = append(lines, line)
		}
		lines = append(lines, "COMMIT")
	}
	return prints(lines...)
}

func (f *firewall) restore(tool string, c call) reply {
	require.Equal(f.t, []string{"--noflush"}, c.args, "or Kubernetes loses its rules")
	var table string
	var rules []string
	for line := range strings.Lines(c.stdin) {
		line = strings.TrimSuffix(line, "\n")
		switch {
		case strings.HasPrefix(line, "*"):
			table = tool + " " + line[1:]
			rules = slices.Clone(f.tables[table])
		case strings.HasPrefix(line, ":"):
			words := strings.Fields(line)
			i := slices.IndexFunc(rules, func(rule string) bool { return strings.HasPrefix(rule, words[0]+" ") })
			rules[i] = words[0] + " " + words[1]
		case strings.HasPrefix(line, "-D"):
			i := slices.Index(rules, "-A"+line[2:])
			if i < 0 {
				return fails("Bad rule (does a matching rule exist in that chain?)")
			}
			rules = slices.Delete(rules, i, i+1)
		case line == "COMMIT":
			f.tables[table] = rules
		default:
			return f.unexpected(c)
		}
	}
	return reply{}
}

func (f *firewall) nft(c call) reply {
	switch {
	case c.is("nft list tables"):
		return prints(f.nftTables...)
	case c.is("nft delete table"):
		deleted := strings.Join(c.after("delete"), " ")
		f.nftTables = slices.DeleteFunc(f.nftTables, func(table string) bool { return table == deleted })
		return reply{}
	}
	return f.unexpected(c)
}

func TestWayBackRemovesNewFirewallRulesButNotThoseOfKubernetes(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	c := addUnit(addsFirewallRules)
	c.onNew = isGone
	n.apply(c).assertWentBack("reverted no new helper pod")

	assert.Equal(t, map[string][]string{
		"iptables filter": {
			":INPUT ACCEPT",
			":FORWARD DROP",
			"-A INPUT -p tcp --dport 22 -j ACCEPT",
			"-A FORWARD -j cali-FORWARD",
		},
		"iptables nat":     {":POSTROUTING ACCEPT", "-A POSTROUTING -j KUBE-POSTROUTING"},
		"iptables mangle":  {"-A BOOTSMITH-PODS -m cgroup --path new.slice -j RETURN"},
		"ip6tables filter": {":INPUT ACCEPT"},
	}, n.firewall.tables)
	assert.Equal(t,
		[]string{"table ip filter", "table inet site", "table ip kube-proxy", "table ip6 nat"},
		n.firewall.nftTables)
	assert.Zero(t, n.reboots())
	n.assertRanInOrder("iptables-save", "start -- agent.service", "disable --now -- agent.service", "iptables-restore")
}

func TestKeptChangeKeepsItsFirewallRules(t *testing.T) {
	t.Parallel()
	n := newWorker(t, nil)
	n.apply(addUnit(addsFirewallRules)).assertKept()
	assert.Contains(t, n.firewall.tables["ip6tables filter"], "-A INPUT -j DROP")
	assert.Contains(t, n.firewall.nftTables, "table inet lockdown")
}
