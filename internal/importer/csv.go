package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/importer/sourcetree"
)

// columnTitles lists the accepted titles of each column, in normalized form.
// If a sheet has several titles for one column, the earliest in this list wins.
var columnTitles = map[string][]string{
	"name":    {"hostname", "nodename", "name", "host", "node", "servername", "server", "machinename", "machine", "fqdn"},
	"address": {"privateip", "privateaddress", "internalip", "ipaddress", "ip", "address", "ipaddr", "ipv4", "ipv4address", "nodeip", "hostip", "ipv6", "ipv6address"},
	"mac":     {"mac", "macaddress", "macaddr", "bootmac", "pxemac", "hwaddr", "hardwareaddress"},
	"netmask": {"netmask", "subnetmask", "mask", "prefix", "prefixlength"},
	"gateway": {"gateway", "defaultgateway", "gw", "router"},
	"dns":     {"nameservers", "nameserver", "dns", "dnsservers", "dnsserver"},
	"disk":    {"disk", "installdisk", "bootdisk", "rootdisk", "osdisk", "device"},
	"role":    {"role", "roles", "noderole", "noderoles", "nodetype", "function", "type"},
	"labels":  {"labels", "label", "nodelabels"},
	"taints":  {"taints", "taint"},
	"arch":    {"arch", "architecture"},

	"bmc":          bmcTitles("url", "address", "ipaddress", "ip", "ipaddr", "ipv4", "hostname", "host", "fqdn", ""),
	"bmc username": bmcTitles("username", "user", "login"),
	"bmc password": bmcTitles("password", "pass", "passwd", "pwd"),
}

var (
	notInTitle  = regexp.MustCompile(`\(.*\)|[^a-z0-9]`)
	secretTitle = regexp.MustCompile(`(?i)pass|pwd|secret|token|credential`)
)

// Longer text cannot be a title or a role, so it is not run through the slow regular expression.
const maxTitleBytes = 1024

func normalizeTitle(title string) string {
	if len(title) > maxTitleBytes {
		return title
	}
	return notInTitle.ReplaceAllString(strings.ToLower(title), "")
}

// A sheet is a CSV file whose header has been found.
type sheet struct {
	*rowReader
	header  []text
	columns map[string]int
	// aboveHeader holds the positions of the title rows.
	aboveHeader []sourcetree.Place
	// hosts counts the host rows, including hosts that are not nodes. words counts the items in their lists.
	hosts, words int
	// bmcPassword is that of the first BMC that has one. It is only compared with the others'.
	bmcPassword string
}

const (
	maxRowsAboveHeader = 50
	separators         = ",;\t|"
)

var spacesAfterQuote = regexp.MustCompile(`" +([` + separators + `\n]|$)`)

// findHeader tries each separator, and returns the sheet whose header has the most known titles.
func findHeader(file sourcetree.File) (best *sheet, err error) {
	// encoding/csv does not end a cell at a quote that has spaces after it.
	file.Text = spacesAfterQuote.ReplaceAllString(file.Text, `"$1`)
	var tooLong error
	var strayQuotes []error
	for _, separator := range separators {
		s := &sheet{rowReader: newRowReader(file, separator)}
		for rows := 0; rows < maxRowsAboveHeader && !s.isHeader() && !s.rowTooLong; rows++ {
			if i := slices.IndexFunc(s.header, isFilled); i >= 0 && !strings.HasPrefix(s.header[i].Text, "sep=") {
				s.aboveHeader = append(s.aboveHeader, s.header[i].Place)
			}
			// A row that cannot be parsed is not the header, so the search continues.
			if s.header, err = s.row(); s.rowTooLong && tooLong == nil {
				tooLong = err
			}
			s.findColumns()
		}
		if s.isHeader() && (best == nil || len(s.columns) > len(best.columns)) {
			best = s
		}
		strayQuotes = append(strayQuotes, s.strayQuote)
	}
	if best == nil {
		// With the wrong separator, any quoted cell seems to run on.
		if !slices.Contains(strayQuotes, nil) {
			return nil, strayQuotes[0]
		}
		return nil, cmp.Or(tooLong, sourcetree.Start(file.Path).Refuse("there is no header row", "Name the columns, as in hostname,ip_address,role, with commas, semicolons or tabs between them."))
	}
	return best, nil
}

func (s *sheet) findColumns() {
	s.columns = map[string]int{}
	titles := make([]string, len(s.header))
	for i, cell := range s.header {
		titles[i] = normalizeTitle(cell.Text)
	}
	for column, known := range columnTitles {
		for _, title := range slices.Backward(known) {
			if i := slices.Index(titles, title); i >= 0 {
				s.columns[column] = i
			}
		}
	}
}

func (s *sheet) has(column string) bool {
	_, ok := s.columns[column]
	return ok
}

func (s *sheet) isHeader() bool { return len(s.columns) >= 2 && (s.has("name") || s.has("address")) }

// isCSV detects CSV by its content. It does not mistake a comment in an INI inventory for a header.
func isCSV(file sourcetree.File) bool {
	s, err := findHeader(file)
	return err == nil && !strings.HasPrefix(s.header[0].Text, "#") && !strings.HasPrefix(file.Text, ";") && !strings.Contains(file.Text, "\n[")
}

func (d *draft) readCSV(file sourcetree.File) error {
	d.tool, d.network.defaults = "a CSV host list", bootsmithDefaults
	s, err := findHeader(file)
	if err != nil {
		return err
	}
	if err := s.checkQuotes(); err != nil {
		return err
	}
	if err := d.checkColumns(s); err != nil {
		return err
	}
	for _, title := range s.aboveHeader {
		d.unread.count(title, "a row above the header")
	}
	for {
		cells, err := s.row()
		if errors.Is(err, io.EOF) {
			d.noteBMCs(s)
			return nil
		}
		if err = cmp.Or(err, s.checkQuotes()); err == nil {
			err = d.readRow(s, cells)
		}
		if err != nil {
			return err
		}
		if s.hosts > maxNodes {
			return tooManyNodes(cells[0].Place)
		}
		if s.words > strictyaml.MaxValues {
			return cells[0].Refuse(fmt.Sprintf("the sheet has more labels, taints and addresses than the limit of %d", strictyaml.MaxValues), "Give the hosts fewer labels and taints.")
		}
	}
}

func (d *draft) checkColumns(s *sheet) error {
	used, titles := map[int]bool{}, map[string]bool{}
	if !s.has("bmc") {
		delete(s.columns, "bmc username")
		delete(s.columns, "bmc password")
	}
	for _, i := range s.columns {
		used[i], titles[normalizeTitle(s.header[i].Text)] = true, true
	}
	for i, title := range s.header {
		switch name := "the column " + strictyaml.Printable(title.Text); {
		case used[i] || title.Text == "":
		case titles[normalizeTitle(title.Text)]:
			return title.Refuse(name+" is there twice", "Rename or delete the column that should be ignored.")
		case secretTitle.MatchString(title.Text):
			d.noteLeftBehind(title.Place, name+", as passwords are never imported")
		default:
			d.noteLeftBehind(title.Place, name)
		}
	}
	if !s.has("role") && !s.has("labels") {
		return s.header[0].Refuse("no column says which hosts are control planes", "Add a column named role, with control-plane or worker in each row.")
	}
	return nil
}

// checkQuotes refuses a stray quote that hides hosts in the rows read so far. Two stray quotes can pair up into
// valid CSV, which differs from a note of several lines only in that its lines read as hosts.
func (s *sheet) checkQuotes() error {
	if s.strayQuote != nil {
		return s.strayQuote
	}
	for _, cell := range s.multiline {
		start := cell.column
		for line := range strings.Lines(cell.untrimmed) {
			if s.readsAsHost(line, start) {
				return refuseStrayQuote(cell.Place)
			}
			start = 0
		}
	}
	s.multiline = nil
	return nil
}

// readsAsHost reports whether a line that starts in the given column has an IP address or a role where a host's row does.
func (s *sheet) readsAsHost(line string, start int) bool {
	parts := strings.Split(line, string(s.reader.Comma))
	part := func(column string) string {
		if i, ok := s.columns[column]; ok && i >= start && i-start < len(parts) {
			return strings.TrimSpace(parts[i-start])
		}
		return ""
	}
	address, _, _ := strings.Cut(part("address"), "/")
	isWholeRow := len(parts) > 1 && start+len(parts) > max(s.columns["name"], s.columns["address"], s.columns["role"])
	return isWholeRow && (net.ParseIP(address) != nil || isRole(part("role")))
}

// alignsWithHeader reports whether a row's cells are under their titles. In a shifted
// row, a password could land in a column whose values are quoted in messages.
func (s *sheet) alignsWithHeader(cells []text) bool {
	if len(cells) >= len(s.header) {
		return !slices.ContainsFunc(cells[len(s.header):], isFilled)
	}
	missing := slices.ContainsFunc(s.header[len(cells):], isFilled)
	return !missing || !slices.ContainsFunc(s.header, func(title text) bool { return secretTitle.MatchString(title.Text) })
}
