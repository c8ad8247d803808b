package simulator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// Counts says how each command's runs have ended, so that a number of histories cannot hide that all were refusals.
type Counts map[string]Count

// A Count is of one command. Finished runs exit with 0, and Changed ones have changed the cluster on the way to that.
type Count struct{ Runs, Finished, Changed int }

func (counts Counts) add(c *command) {
	one := Count{Runs: 1}
	if c.status == 0 {
		one.Finished, one.Changed = 1, min(c.changes, 1)
	}
	counts.Add(Counts{c.name(): one})
}

// Add adds those of another history.
func (counts Counts) Add(other Counts) {
	for name, more := range other {
		sum := counts[name]
		counts[name] = Count{sum.Runs + more.Runs, sum.Finished + more.Finished, sum.Changed + more.Changed}
	}
}

func (counts Counts) String() string {
	var text strings.Builder
	rows := []string{"COMMAND\tRUNS\tRAN TO ITS END\tAND WROTE TO THE CLUSTER"}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%d", name, counts[name].Runs, counts[name].Finished, counts[name].Changed))
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.Join(rows, "\n")) // nothing can fail in memory
	_ = table.Flush()
	return text.String()
}
