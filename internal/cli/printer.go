package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// printer remembers a failed write, so that a lost result is not a success.
type printer struct {
	io.Writer
	err error
}

func (p *printer) printf(format string, args ...any) {
	_, err := fmt.Fprintf(p.Writer, format, args...)
	p.err = cmp.Or(p.err, err)
}

const maxListed = 20

func (p *printer) list(prefix string, lines []string) {
	for _, line := range lines[:min(len(lines), maxListed)] {
		p.printf("%s%s\n", prefix, line)
	}
	if len(lines) > maxListed {
		p.printf("%s... and %d more\n", prefix, len(lines)-maxListed)
	}
}

func (p *printer) json(value any) {
	encoder := json.NewEncoder(p.Writer)
	encoder.SetIndent("", "  ")
	p.err = cmp.Or(p.err, encoder.Encode(value))
}

func (p *printer) table(rows [][]string) {
	table := tabwriter.NewWriter(p.Writer, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // it writes when it is flushed
	}
	p.err = cmp.Or(p.err, table.Flush())
}
