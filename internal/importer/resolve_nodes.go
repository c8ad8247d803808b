package importer

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
)

func (d *draft) resolveNodes() error {
	d.nameNodes()
	var problems cluster.Problems
	var controlPlanes, members []*node
	for _, n := range d.nodes {
		if n.controlPlane {
			controlPlanes = append(controlPlanes, n)
		}
		if n.etcd {
			members = append(members, n)
		}
		if length := len(n.name.Text); length > maxNameLength && len(problems) < strictyaml.MaxFindings {
			problems = append(problems, n.name.Problem(fmt.Sprintf("%s is a hostname longer than 63 characters: it has %d", strictyaml.Quote(n.name.Text), length),
				"Shorten the name, as a Node's hostname label holds at most 63 characters. The long name can stay as the host's address."))
		}
	}
	if len(controlPlanes) == 0 {
		return d.start.Refuse("no host is a control plane", "Give at least one host the role control-plane.")
	}
	if len(members) == 0 {
		members = controlPlanes
		d.noteGuess(members[0].Place, "the control planes run etcd")
	}
	for _, n := range members {
		n.etcd = true
	}
	if count := len(members); count%2 == 0 {
		problems = append(problems, members[count-1].Problem(fmt.Sprintf("there is an even number of etcd members (%d), which tolerates no more failures than %d", count, count-1),
			"Use 1, 3 or 5 etcd members. If no host has the etcd role, every control plane runs etcd."))
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// nameNodes normalizes the nodes' names. A node with no usable name gets one from its role and its order in the source.
func (d *draft) nameNodes() {
	taken, counts := map[string]bool{}, map[string]int{}
	for _, n := range d.nodes {
		taken[strings.ToLower(n.name.String())] = true
	}
	for _, n := range d.nodes {
		kind := "w"
		if n.controlPlane {
			kind = "cp"
		} else if !n.worker {
			kind = "etcd"
		}
		counts[kind]++
		if parseIP(n.name).Is6() { // an inventory may use an IPv6 address as a name, but a Node's name cannot have colons
			n.address = cmp.Or(n.address, n.name)
			n.name = nil
		} else if n.name.String() == "localhost" {
			n.name = nil
		}
		if n.name != nil {
			n.name = n.name.Place.Text(strings.TrimSuffix(strings.ToLower(n.name.Text), "."))
			continue
		}
		name := ""
		for ; taken[name] || name == ""; counts[kind]++ {
			suffix := fmt.Sprintf("-%s%d", kind, counts[kind])
			name = strings.TrimRight(d.name.Text[:min(len(d.name.Text), maxNameLength-len(suffix))], "-") + suffix
		}
		counts[kind]--
		taken[name], n.name = true, n.Text(name)
		d.warn(n.Place, "this host has no name, so it gets the hostname "+name, "If the machine has a different hostname, change the name in cluster.yaml.")
	}
}
