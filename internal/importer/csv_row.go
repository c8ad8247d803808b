package importer

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.com/bootsmith/internal/base/strictyaml"
)

var (
	roleSeparators = regexp.MustCompile(`(?i)[|;,+&/]|\band\b`)
	threeOctets    = regexp.MustCompile(`^(?:\d+\.){3}([^.]+)$`)
	bareDisk       = regexp.MustCompile(`^([shv]d|xvd|nvme|mmcblk)[a-z0-9]+$`)
)

func isListSeparator(r rune) bool { return strings.ContainsRune("|;, \t\n\f\r", r) }

func isFilled(cell text) bool { return cell.Text != "" }

// cell returns a row's value in the named column, or nil if it is empty.
func (s *sheet) cell(cells []text, column string) text {
	if i, ok := s.columns[column]; ok && i < len(cells) && isFilled(cells[i]) {
		return cells[i]
	}
	return nil
}

// value returns a row's value in the named column, or nil if it is empty or a placeholder.
func (s *sheet) value(cells []text, column string) text {
	if cell := s.cell(cells, column); cell != nil && !isPlaceholder(column, cell.Text) {
		return cell
	}
	return nil
}

var totalWord = regexp.MustCompile(`(?i)(^|\s)((sub-?)?totals?|sum|count|summe|gesamt)($|[\s:(=])`)

// isTotal reports whether a row sums up others. A host may be named total too, but then has an address, or a role and no count.
func (s *sheet) isTotal(cells, filled []text) bool {
	heading := s.value(cells, "name")
	if !strings.ContainsFunc(heading.String(), unicode.IsLetter) {
		heading = filled[0]
	}
	if len(heading.Text) > maxTitleBytes || !totalWord.MatchString(heading.Text) {
		return false
	}
	ip, _, _ := strings.Cut(s.value(cells, "address").String(), "/")
	hasAddress := net.ParseIP(ip) != nil || strings.ContainsAny(s.value(cells, "mac").String(), ":-.")
	hasCount := slices.ContainsFunc(filled, func(cell text) bool { return digits.MatchString(cell.Text) })
	return !hasAddress && (hasCount || !isRole(s.value(cells, "role").String()))
}

// describeOtherRow says what a row is, if it is not a host. filled holds its cells that are not empty.
func (s *sheet) describeOtherRow(cells, filled []text) string {
	name, address, mac := s.value(cells, "name"), s.value(cells, "address"), s.value(cells, "mac")
	first := filled[0]
	isCommentedOut := func(cell text) bool {
		return strings.HasPrefix(cell.String(), "#") && !spreadsheetError.MatchString(cell.Text)
	}
	// In a column that is not imported, # may start a row's number.
	startsInKnownColumn := slices.Contains(slices.Collect(maps.Values(s.columns)), slices.Index(cells, first))
	switch {
	case isCommentedOut(first) && (len(cells) < len(s.header) || startsInKnownColumn), isCommentedOut(name):
		return "a row that starts with #"
	case s.isTotal(cells, filled):
		return "a row of totals"
	case len(filled) == 1 && (strings.Contains(first.Text, " ") || isRole(first.Text) || cmp.Or(name, address) == nil):
		return "a row that is a comment, not a host"
	case cmp.Or(name, address, mac) == nil:
		return "a row with no name, address or MAC address"
	}
	return ""
}

func (d *draft) readRow(s *sheet, cells []text) error {
	filled := slices.DeleteFunc(slices.Clone(cells), func(cell text) bool { return !isFilled(cell) })
	if len(filled) == 0 || slices.EqualFunc(cells, s.header, func(a, b text) bool { return strings.EqualFold(a.Text, b.Text) }) {
		return nil
	}
	if other := s.describeOtherRow(cells, filled); other != "" {
		d.unread.count(cells[0].Place, other)
		return nil
	}
	if !s.alignsWithHeader(cells) {
		return cells[0].Refuse(fmt.Sprintf("this row has %d cells, and the header %d", len(cells), len(s.header)), "Quote any cell that contains the separator, and do not omit empty cells.")
	}
	for i, cell := range cells[:min(len(cells), len(s.header))] {
		if isFilled(cell) && !isFilled(s.header[i]) {
			d.unread.count(cell.Place, "a cell in a column with no title")
		}
	}
	return d.readHost(s, cells)
}

func (d *draft) readHost(s *sheet, cells []text) error {
	unlessPlaceholder := func(column string, cell text) text {
		if cell != nil && isPlaceholder(column, cell.Text) {
			d.unread.count(cell.Place, "a placeholder in the column "+strictyaml.Printable(s.header[s.columns[column]].Text))
			return nil
		}
		return cell
	}
	get := func(column string) text {
		return d.text("the "+column, unlessPlaceholder(column, s.cell(cells, column)))
	}
	list := func(column string) (words []text) {
		cell := get(column)
		for word := range strings.FieldsFuncSeq(cell.String(), isListSeparator) {
			if item := unlessPlaceholder(column, cell.Place.Text(word)); item != nil {
				words = append(words, item)
			}
		}
		s.words += len(words)
		return words
	}
	s.hosts++
	n := &node{Place: cells[0].Place, name: get("name"), mac: get("mac"), disk: get("disk"), taints: list("taints")}
	for _, word := range list("labels") {
		key, value, _ := strings.Cut(word.Text, "=")
		n.labels = append(n.labels, pair{key, word.Place.Text(value)})
	}
	n.labels = uniqueKeys(n.labels)
	if isNode, err := d.setRoles(n, get("role")); !isNode || err != nil {
		return err
	}
	if bareDisk.MatchString(n.disk.String()) {
		n.disk.Text = "/dev/" + n.disk.Text
	}
	if n.arch = get("arch"); n.arch != nil {
		n.arch.Text = cmp.Or(map[string]string{"x86_64": "amd64", "x64": "amd64", "aarch64": "arm64"}[strings.ToLower(n.arch.Text)], n.arch.Text)
	}
	n.static = static{netmask: get("netmask"), gateways: list("gateway"), dns: list("dns")}
	if address := get("bmc"); address != nil {
		d.setBMC(s, n, cells, address)
	}
	d.nodes = append(d.nodes, n)
	return d.setAddress(n, d.text("the address", s.cell(cells, "address")), s.header[s.columns["address"]])
}

// setAddress sets the node's address, and its netmask if the cell has one, from a cell under the given title.
func (d *draft) setAddress(n *node, cell, title text) error {
	if cell == nil {
		return nil
	}
	address, prefix, hasPrefix := strings.Cut(cell.Text, "/")
	// No list has every placeholder, and most would pass as a DNS name.
	isWord := !strings.ContainsAny(cell.Text, ".:0123456789") && !strings.EqualFold(cell.Text, n.name.String())
	octets := threeOctets.FindStringSubmatch(address)
	switch {
	case isPlaceholder("address", cell.Text), octets != nil && strings.ContainsFunc(octets[1], unicode.IsLetter) && isPlaceholder("address", octets[1]),
		isWord && strings.Contains(strings.ToLower(title.Text), "ip"):
		d.noteLeftBehind(cell.Place, "a placeholder for this host's address, so other nodes reach it by its name")
		return nil
	case octets != nil && net.ParseIP(address) == nil:
		return cell.Refuse(strictyaml.Quote(cell.Text)+" is not an IP address", "Write one address, such as 10.0.0.21, and give each host a row of its own.")
	case isWord:
		d.noteGuess(cell.Place, "this address is a DNS name")
	case hasPrefix && net.ParseIP(address) != nil:
		if mask := n.static.netmask; mask != nil && prefixLength(mask.Text) != prefixLength(prefix) {
			return mask.Refuse("this netmask differs from the prefix length of the host's address", "Correct or remove one of them.")
		}
		cell, n.static.netmask = cell.Place.Text(address), cell.Place.Text(prefix)
	}
	n.address = cell
	return nil
}

var (
	controlPlaneWords = []string{"controlplane", "cp", "master", "control", "controller", "controlplanenode", "masternode", "kubecontrolplane", "kubemaster"}
	workerWords       = []string{"worker", "w", "wk", "node", "compute", "agent", "minion", "infra", "dp", "dataplane", "workernode", "kubenode"}
	nonNodeWords      = []string{"bastion", "jump", "jumphost", "lb", "loadbalancer", "haproxy", "nfs", "bootstrap", "spare"}
)

func isRole(words string) bool {
	return strings.ContainsFunc(words, unicode.IsLetter) && new(node).addRoles(words)
}

// addRoles parses text such as "Control Plane + etcd". If any word is unknown, the node is left unchanged.
func (n *node) addRoles(words string) (known bool) {
	with := *n
	for _, part := range roleSeparators.Split(words, -1) {
		if !with.addRole(part) && slices.ContainsFunc(strings.Fields(part), func(word string) bool { return !with.addRole(word) }) {
			return false
		}
	}
	*n = with
	return true
}

func (n *node) addRole(word string) (known bool) {
	word = normalizeTitle(word)
	is := func(words ...string) bool {
		return slices.Contains(words, word) || slices.Contains(words, strings.TrimSuffix(word, "s"))
	}
	n.controlPlane, n.etcd, n.worker = n.controlPlane || is(controlPlaneWords...), n.etcd || is("etcd"), n.worker || is(workerWords...)
	return is(slices.Concat(controlPlaneWords, workerWords, nonNodeWords, []string{"etcd"})...)
}

// setRoles sets the node's roles from the role column, or else from a label such as type=cp.
func (d *draft) setRoles(n *node, role text) (isNode bool, err error) {
	if role != nil && !n.addRoles(role.Text) {
		return false, role.Refuse(strictyaml.Quote(role.Text)+" is not a role", "Write control-plane, etcd or worker, or several with + between them. A bastion, lb or nfs host is left out.")
	}
	stated := role != nil
	n.labels = slices.DeleteFunc(n.labels, func(label pair) bool {
		givesRole := role == nil && slices.Contains(columnTitles["role"], normalizeTitle(label.key)) && label.value.Text != "" && n.addRoles(label.value.Text)
		stated = stated || givesRole
		return givesRole
	})
	if !stated {
		n.worker = true
		d.noteGuess(n.Place, "this host is a worker, as its row gives no role")
	} else if len(n.roles()) == 0 {
		d.noteLeftBehind(n.Place, "this host, as its role is not control-plane, etcd or worker")
	}
	return len(n.roles()) > 0, nil
}
