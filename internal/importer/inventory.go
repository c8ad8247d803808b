package importer

import (
	"cmp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/importer/ansible"
	"example.com/bootsmith/internal/importer/sourcetree"
)

// A dialect describes the groups and variables that one installer, such as Kubespray, uses in an inventory.
type dialect struct {
	tool                       string
	controlPlane, etcd, worker groupSet
	// readCluster sees the variables of the first control plane, and runs before readNode.
	readCluster func(variables)
	readNode    func(*node, variables)
	// lostFeatures lists the variables whose loss deserves a warning rather than a note.
	lostFeatures []lostFeature
}

// A groupSet is a set of group names. Matching ignores letter case, and treats - as _.
type groupSet []string

func (s groupSet) has(group string) bool {
	return slices.Contains(s, strings.ReplaceAll(strings.ToLower(group), "-", "_"))
}

type variables struct {
	*draft
	host *ansible.Host
}

// get returns the name and value of the first of the variables that is set.
func (v variables) get(names ...string) (string, *sourcetree.Value) {
	for _, name := range names {
		if field := v.host.Variable(name); field != nil {
			if field.Read = true; !field.Value.Is(sourcetree.Null) {
				return name, field.Value
			}
		}
	}
	return names[0], nil
}

func (v variables) text(names ...string) text { return v.draft.text(v.get(names...)) }

// flag returns a variable that is true, or else nil. It warns about a value that is not a boolean.
func (v variables) flag(names ...string) text {
	name, written := v.get(names...)
	value := v.draft.text(name, written)
	if _, isBool := value.Bool(); value != nil && !isBool {
		v.warn(value.Place, name+" is left behind, as it is neither true nor false", "Write true or false, and import again.")
	}
	if !value.True() {
		return nil
	}
	return value
}

func (v variables) words(names ...string) []text { return v.draft.words(v.get(names...)) }

// address returns the value of the first of the variables that is set and is not a loopback address.
func (v variables) address(names ...string) (address text) {
	for _, name := range names {
		field := v.host.Variable(name)
		if field == nil {
			continue
		}
		switch value := v.followReferences(field.Value); {
		case address != nil:
			field.Read = field.Read || strings.EqualFold(value.String(), address.Text)
		case parseIP(value).IsLoopback() || value.String() == "localhost":
		default:
			address = v.text(name)
		}
	}
	return address
}

// connectionAddresses are in the order of precedence of Ansible's SSH connection plugin.
var connectionAddresses = []string{"ansible_ssh_host", "ansible_host"}

func (d *draft) readInventory(inv *ansible.Inventory, err error) error {
	if err != nil {
		return err
	}
	if d.options.TerraformOutput != "" {
		return d.start.Refuse("--tfjson needs a KubeOne manifest, but this is an Ansible inventory", "Remove --tfjson.")
	}
	dialect, err := d.chooseDialect(inv)
	if err != nil {
		return err
	}
	d.tool = dialect.tool
	for _, skipped := range inv.Skipped {
		d.warn(sourcetree.Place{File: skipped.File, Line: skipped.Line, Column: skipped.Column}, "left behind: "+skipped.Message, skipped.Fix)
	}
	var hosts []*ansible.Host
	for _, host := range inv.Hosts {
		n := &node{Place: host.Place, name: host.Text(host.Name)}
		n.controlPlane, n.etcd, n.worker = host.In(dialect.controlPlane.has), host.In(dialect.etcd.has), host.In(dialect.worker.has)
		switch {
		case len(n.roles()) > 0:
			d.nodes, hosts = append(d.nodes, n), append(hosts, host)
		case host.In(groupSet{"ungrouped"}.has):
			// Any stray line, even a password, parses as an ungrouped host, so the name is not shown.
			d.unread.count(host.Place, "a host that is in no group, and so is not a node")
		default:
			d.unread.count(host.Place, "the host "+strictyaml.Printable(host.Name)+", which is not in a control plane, etcd or worker group")
		}
	}
	dialect.readCluster(variables{d, hosts[slices.IndexFunc(d.nodes, func(n *node) bool { return n.controlPlane })]})
	for i, host := range hosts {
		dialect.readNode(d.nodes[i], variables{d, host})
		if d.labelsAndTaints += len(d.nodes[i].labels) + len(d.nodes[i].taints); d.labelsAndTaints > strictyaml.MaxValues {
			return tooLarge(host.Place)
		}
	}
	d.warnOfLostFeatures(dialect.lostFeatures, inv.Settings, hosts)
	d.noteUnusedSettings(inv.Settings)
	return nil
}

// chooseDialect resolves the inventory, and returns the first dialect whose control plane group has a host.
func (d *draft) chooseDialect(inv *ansible.Inventory) (dialect, error) {
	if err := inv.Resolve(kubesprayGroups); err != nil {
		return dialect{}, err
	}
	for _, dialect := range []dialect{d.kubespray(), d.openShift()} {
		if slices.ContainsFunc(inv.Hosts, func(h *ansible.Host) bool { return h.In(dialect.controlPlane.has) }) {
			return dialect, nil
		}
	}
	if len(inv.Hosts) == 0 {
		return dialect{}, d.start.Refuse("there are no hosts here", "Give an Ansible inventory, a KubeOne manifest or its Terraform output, or a CSV list with a header row.")
	}
	return dialect{}, inv.Hosts[0].Refuse("no host is a control plane", "Put at least one host in the group kube_control_plane, kube-master or masters.")
}

// noteUnusedSettings notes each variable that was never read, unless an imported variable has the same name and value.
func (d *draft) noteUnusedSettings(settings []*sourcetree.Field) {
	taken := map[[2]string]bool{}
	for _, field := range settings {
		if field.Read && field.Value.Is(sourcetree.Scalar) {
			taken[[2]string{field.Key, field.Value.Text}], taken[[2]string{field.Key}] = true, true
		}
	}
	for _, field := range settings {
		name := strictyaml.Printable(field.Key)
		switch {
		case field.Read, d.isGiven(field):
		case field.Value.Is(sourcetree.Scalar) && taken[[2]string{field.Key, field.Value.Text}]:
		case sourcetree.IsTemplate(field.Value.String()):
			d.unread.count(field.Place, name+", a Jinja expression")
		case taken[[2]string{field.Key}]:
			d.unread.count(field.Place, name+", with the value given here")
		default:
			d.unread.count(field.Place, name)
		}
	}
}

// orDefault returns v if it is set. Otherwise it returns the source tool's default, and notes the guess.
func (d *draft) orDefault(v text, setting, fallback string) text {
	if v == nil {
		d.noteGuess(d.start, setting+" is "+fallback+", the default of "+d.tool)
	}
	return cmp.Or(v, d.start.Text(fallback))
}
