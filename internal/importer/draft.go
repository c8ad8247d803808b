package importer

import (
	"net/netip"
	"strings"
	"unicode"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/importer/sourcetree"
)

// A text is a scalar with its position in the source. A nil text is unset.
type text = *sourcetree.Value

type draft struct {
	noteList
	access
	unread          repeatedNotes
	options         Options
	start           sourcetree.Place             // the position for notes that concern no particular line
	tool            string                       // the tool that the source was written for
	labelsAndTaints int                          // a running total, limited because group variables repeat on every host
	nodeGroups      map[string]*sourcetree.Value // the labels of each OpenShift node group
	scope           *variables                   // the host whose variables a reference means, in a Kubespray inventory
	given           map[string]string            // by variable, the value that the new cluster has with no setting of its own

	name, os, platform, version text
	host, port, vip, iface      text
	sans                        []text
	network                     network
	cni, dnsDomain              text
	withoutKubeProxy            text
	httpProxy, httpsProxy       text
	noProxy, ntp, trustedCAs    []text
	filesMirror                 text
	pointer, pointerFor         text
	hardening, metricsServer    text
	registries                  []pair
	nodes                       []*node
	bmcPasswordsDiffer          bool
}

type node struct {
	sourcetree.Place
	name, address, secondAddress text
	mac, disk, os, arch          text
	controlPlane, etcd, worker   bool
	labels                       []pair
	taints                       []text
	static                       static
	bmc                          bmc
}

type pair struct {
	key   string
	value text
}

func (n *node) roles() (roles []string) {
	for _, role := range []struct {
		held bool
		name cluster.Role
	}{{n.controlPlane, cluster.RoleControlPlane}, {n.etcd, cluster.RoleEtcd}, {n.worker, cluster.RoleWorker}} {
		if role.held {
			roles = append(roles, string(role.name))
		}
	}
	return roles
}

// usable reports whether a value is set and can be read without running Ansible.
// It warns about Vault-encrypted values and Jinja expressions.
func (d *draft) usable(setting string, v *sourcetree.Value) bool {
	switch {
	case v == nil || v.Kind == sourcetree.Null:
	case v.Kind == sourcetree.Encrypted:
		d.warn(v.Place, setting+" is left behind, as Ansible Vault has encrypted it", "Put its value into cluster.yaml yourself.")
	case sourcetree.IsTemplate(v.Text):
		d.warn(v.Place, setting+" is left behind, as it is a Jinja expression, which is never evaluated", "Check this setting in cluster.yaml, and enter its value if needed.")
	default:
		return true
	}
	return false
}

// usableCollection reports whether a value is usable and is a list or a mapping. It warns about plain text.
func (d *draft) usableCollection(setting string, v *sourcetree.Value) bool {
	if !d.usable(setting, v) {
		return false
	}
	if v.String() != "" {
		d.warn(v.Place, setting+" is left behind, as it is text and not a list or a mapping", "Write it as YAML, in group_vars.")
	}
	return v.Kind != sourcetree.Scalar
}

// text returns a usable, non-empty scalar without surrounding spaces, or else nil.
func (d *draft) text(setting string, v *sourcetree.Value) text {
	switch v = d.followReferences(v); {
	case !d.usable(setting, v):
	case v.Kind != sourcetree.Scalar:
		d.noteLeftBehind(v.Place, setting+", which should be a single value")
	case strings.TrimSpace(v.Text) != "":
		return v.Place.Text(strings.TrimSpace(v.Text))
	}
	return nil
}

// words returns the items of a list, or of text that stands for a list, such as "a, b" or an INI file's unquoted [a, b].
func (d *draft) words(setting string, v *sourcetree.Value) (words []text) {
	for _, item := range v.Elements() {
		whole := d.text(setting, item).String()
		if strings.HasPrefix(whole, "[") && strings.HasSuffix(whole, "]") {
			whole = whole[1 : len(whole)-1]
		}
		for word := range strings.FieldsFuncSeq(whole, func(r rune) bool { return r == ',' || r == '"' || r == '\'' || unicode.IsSpace(r) }) {
			words = append(words, item.Place.Text(word))
		}
	}
	return words
}

// pairs returns the entries of a mapping, or of a list of KEY=VALUE words.
func (d *draft) pairs(setting string, v *sourcetree.Value) (pairs []pair) {
	if !v.Is(sourcetree.Mapping) {
		if strings.HasPrefix(v.String(), "{") && d.usable(setting, v) {
			d.warn(v.Place, setting+" is left behind, as it is text and not a mapping", `On a host's line, quote it whole: key="{'a': 'b'}".`)
			return nil
		}
		for _, word := range d.words(setting, v) {
			key, value, _ := strings.Cut(word.Text, "=")
			pairs = append(pairs, pair{key, word.Place.Text(value)})
		}
		return uniqueKeys(pairs)
	}
	for _, field := range v.Fields {
		field.Read = true
		name := setting + "." + strictyaml.Printable(field.Key)
		switch value := field.Value; {
		case !d.usable(setting, field.Text(field.Key)):
		case value.Kind == sourcetree.Null || value.Kind == sourcetree.Scalar && value.Text == "":
			pairs = append(pairs, pair{field.Key, field.Text("")})
		default:
			if value := d.text(name, value); value != nil {
				pairs = append(pairs, pair{field.Key, value})
			}
		}
	}
	return pairs
}

// uniqueKeys keeps the last value of each key.
func uniqueKeys(pairs []pair) (unique []pair) {
	index := map[string]int{}
	for _, p := range pairs {
		if i, ok := index[p.key]; ok {
			unique[i] = p
		} else {
			index[p.key], unique = len(unique), append(unique, p)
		}
	}
	return unique
}

// url returns the URL without credentials, and with the given scheme if it has none.
func (d *draft) url(what string, v text, scheme string) text {
	if v == nil {
		return nil
	}
	rest := v.Text
	for _, known := range []string{"http", "https", "socks5", "socks5h", "ftp"} {
		if strings.HasPrefix(strings.ToLower(rest), known+"://") {
			scheme, rest = known, rest[len(known+"://"):]
		}
	}
	if i := strings.LastIndex(rest, "@"); i >= 0 {
		rest = rest[i+1:]
		d.warn(v.Place, "the credentials for "+what+" are left behind, as passwords are never imported", "If nodes need the credentials, add them to the URL in cluster.yaml.")
	}
	return v.Place.Text(scheme + "://" + rest)
}

func (d *draft) setProxy(http, https text, noProxy ...text) {
	d.httpProxy, d.httpsProxy = d.url("the proxy", http, "http"), d.url("the proxy", https, "http")
	if http != nil || https != nil {
		d.noProxy = noProxy
	} else if len(noProxy) > 0 {
		d.noteLeftBehind(noProxy[0].Place, "the hosts that bypass the proxy, as there is no proxy")
	}
}

// parseIP returns the IP address in v, or the zero address if v is not an IP address.
func parseIP(v text) netip.Addr {
	address, _ := netip.ParseAddr(strings.Trim(v.String(), "[]"))
	return address.Unmap()
}
