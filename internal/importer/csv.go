package importer

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/source"
	"example.com/bootsmith/internal/strict"
)

// columnTitles has, for each column, its titles without spaces or punctuation. The first that a sheet has wins.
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
}

var (
	notInTitle  = regexp.MustCompile(`\(.*\)|[^a-z0-9]`)
	secretTitle = regexp.MustCompile(`(?i)pass|pwd|secret|token|credential`)
)

func plainTitle(title string) string { return notInTitle.ReplaceAllString(strings.ToLower(title), "") }

// A sheet is a CSV file whose header has been found.
type sheet struct {
	path    string
	reader  *csv.Reader
	header  []text
	columns map[string]int
}

const maxRowsAboveHeader = 50

// findHeader tries each separator, and takes the one that shows the most known titles.
func findHeader(file source.File) (best *sheet) {
	for _, separator := range ",;\t|" {
		s := &sheet{path: file.Path, reader: csv.NewReader(strings.NewReader(file.Text))}
		s.reader.Comma, s.reader.FieldsPerRecord, s.reader.LazyQuotes, s.reader.TrimLeadingSpace = separator, -1, true, separator != '\t'
		for rows := 0; rows < maxRowsAboveHeader && !s.isHeader(); rows++ {
			s.header, _ = s.row() // a row that cannot be read is no header
			s.findColumns()
		}
		if s.isHeader() && (best == nil || len(s.columns) > len(best.columns)) {
			best = s
		}
	}
	return best
}

func (s *sheet) findColumns() {
	s.columns = map[string]int{}
	titles := make([]string, len(s.header))
	for i, cell := range s.header {
		titles[i] = plainTitle(cell.Text)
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

// isCSV is for a file whose name does not say so. An inventory's comment is no header.
func isCSV(file source.File) bool {
	s := findHeader(file)
	return s != nil && !strings.HasPrefix(s.header[0].Text, "#") && !strings.HasPrefix(file.Text, ";") && !strings.Contains(file.Text, "\n[")
}

const maxColumns = 16384 // a spreadsheet's

func (s *sheet) row() ([]text, error) {
	record, err := s.reader.Read()
	if fault, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, source.Place{File: s.path, Line: fault.Line, Column: fault.Column}.Refuse("not valid CSV: "+fault.Err.Error(), "Save the sheet again.")
	}
	var cells []text
	for i, cell := range record {
		line, column := s.reader.FieldPos(i)
		cells = append(cells, source.Place{File: s.path, Line: line, Column: column}.Text(strings.TrimSpace(cell)))
		if i == maxColumns {
			return nil, cells[0].Refuse(fmt.Sprintf("this row has more cells than the limit of %d", maxColumns), "Put each host on a line of its own.")
		}
	}
	return cells, err
}

func (d *draft) readCSV(file source.File) error {
	d.tool, d.network.defaults = "a CSV host list", ownRanges
	s := findHeader(file)
	if s == nil {
		return d.start.Refuse("there is no header row", "Name the columns, as in hostname,ip_address,role, with commas, semicolons or tabs between them.")
	}
	if err := d.checkColumns(s); err != nil {
		return err
	}
	for {
		cells, err := s.row()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = d.readRow(s, cells)
		}
		if err != nil {
			return err
		}
		if len(d.nodes) > maxNodes {
			return tooManyNodes(cells[0].Place)
		}
	}
}

func (d *draft) checkColumns(s *sheet) error {
	used, titles := map[int]bool{}, map[string]bool{}
	for _, i := range s.columns {
		used[i], titles[plainTitle(s.header[i].Text)] = true, true
	}
	for i, title := range s.header {
		switch name := "the column " + strict.Printable(title.Text); {
		case used[i] || title.Text == "":
		case titles[plainTitle(title.Text)]:
			return title.Refuse(name+" is there twice", "Rename or delete the one that does not count.")
		case secretTitle.MatchString(title.Text):
			d.leave(title.Place, name+", as passwords are never carried over")
		default:
			d.leave(title.Place, name)
		}
	}
	if !s.has("role") && !s.has("labels") {
		return s.header[0].Refuse("no column says which hosts are control planes", "Add a column role, with control-plane or worker in each row.")
	}
	return nil
}

// fits says whether a row's cells are under their titles. One that has
// slipped could put a password where a message would quote it.
func (s *sheet) fits(cells []text) bool {
	if len(cells) >= len(s.header) {
		return !slices.ContainsFunc(cells[len(s.header):], func(cell text) bool { return cell.Text != "" })
	}
	missing := slices.ContainsFunc(s.header[len(cells):], func(title text) bool { return title.Text != "" })
	return !missing || !slices.ContainsFunc(s.header, func(title text) bool { return secretTitle.MatchString(title.Text) })
}
