package importer

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
)

// A bmc has no password: cluster.yaml names an environment variable for it.
type bmc struct {
	url      text
	username string
}

// bmcTitles returns titles such as idracip, for each ending and each name of a BMC.
func bmcTitles(endings ...string) (titles []string) {
	for _, ending := range endings {
		for _, kind := range []string{"bmc", "redfish", "ipmi", "idrac", "drac", "ilo", "xcc", "imm", "cimc", "irmc", "oob"} {
			titles = append(titles, kind+ending)
		}
	}
	return titles
}

const bmcPasswordVariable = "BMC_PASSWORD"

func (d *draft) setBMC(s *sheet, n *node, cells []text, address text) {
	url := bmcURL(address.Text)
	if url == "" {
		d.unread.count(address.Place, "a BMC that is not given as an address, a host's name or a Redfish URL")
		return
	}
	// People write a whole login as ADMIN/secret or root:secret.
	username := strings.TrimSpace(passwordInLogin.ReplaceAllString(s.value(cells, "bmc username").String(), ""))
	n.bmc = bmc{url: address.Place.Text(url), username: cmp.Or(username, "admin")}
	if username == "" {
		d.unread.countNote(Note{Place: address.Place, Kind: Guess, Message: "this BMC's user is admin"})
	}
	if password := s.cell(cells, "bmc password"); password != nil {
		s.bmcPassword = cmp.Or(s.bmcPassword, password.Text)
		d.bmcPasswordsDiffer = d.bmcPasswordsDiffer || password.Text != s.bmcPassword
	}
}

// bmcURL returns the https URL of what a cell names, with no login, or "" if the cell is a word such as yes.
func bmcURL(cell string) string {
	scheme, rest, hasScheme := strings.Cut(cell, "://")
	if !hasScheme {
		rest = cell
	}
	rest = rest[strings.LastIndex(rest, "@")+1:]
	host, path, _ := strings.Cut(rest, "/")
	// Redfish is at another port than IPMI or plain http.
	if scheme = strings.ToLower(scheme); hasScheme && (scheme == "ipmi" || strings.HasSuffix(scheme, "http")) {
		host = portAtEnd.ReplaceAllString(host, "")
	}
	switch ip, err := netip.ParseAddr(host); {
	case err == nil && ip.Is6():
		host = "[" + host + "]"
	case !strings.ContainsAny(host, ".:-") && !hasScheme:
		return ""
	}
	// Anything else is a prefix length, or a page of the BMC's web interface.
	if strings.HasPrefix(path, "redfish/v1/Systems/") {
		return "https://" + host + "/" + path
	}
	return "https://" + host
}

var (
	portAtEnd       = regexp.MustCompile(`:\d+$`)
	passwordInLogin = regexp.MustCompile(`(?s)[:/\n].*`)
)

// noteBMCs says once where the passwords must be put.
func (d *draft) noteBMCs(s *sheet) {
	first := slices.IndexFunc(d.nodes, func(n *node) bool { return n.bmc.url != nil })
	if first < 0 {
		return
	}
	title, variable := s.header[s.columns["bmc"]], bmcPasswordVariable
	if s.has("bmc password") {
		title = s.header[s.columns["bmc password"]]
	}
	if d.bmcPasswordsDiffer {
		variable += "_ and its node's name"
	}
	d.noteLeftBehind(title.Place, "each BMC's password, which `bootsmith arm --boot` reads from the environment variable "+variable)
}

var notInVariable = regexp.MustCompile(`\W`)

// writeBMC leaves out a BMC that is wrong, as a cluster needs none.
func (d *draft) writeBMC(p *yamlWriter, n *node) {
	url := n.bmc.url
	if url == nil || p.dropped[url] || p.Len() > strictyaml.MaxFileBytes {
		return
	}
	variable := bmcPasswordVariable
	if d.bmcPasswordsDiffer {
		variable += "_" + notInVariable.ReplaceAllString(strings.ToUpper(n.name.Text), "_")
	}
	p.print("    bmc:", origin{url, true})
	p.putOptional("      url:", url)
	p.print("      username: "+scalar(n.bmc.username), origin{url, true})
	p.print("      password: {env: "+variable+"}", origin{url, true})
}
