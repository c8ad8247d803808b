package nodefiles

import (
	"maps"
	"slices"
	"strings"
)

const InventoryPath = "/etc/bootsmith/inventory"

const (
	Enabled = "enabled"
	Masked  = "masked"
)

// An Inventory lists what a config has put on a node, so that a later config can take it away again.
type Inventory struct {
	// FirstBoot is a digest of the settings that only a first boot applies.
	FirstBoot string
	Paths     []string
	// Units maps a unit's name to Enabled or Masked.
	Units map[string]string
}

// String writes a line for each entry. report.sh takes the lines that start with a slash for the paths.
func (i Inventory) String() string {
	lines := []string{"first-boot " + i.FirstBoot}
	for _, name := range slices.Sorted(maps.Keys(i.Units)) {
		lines = append(lines, i.Units[name]+" "+name)
	}
	return strings.Join(append(lines, i.Paths...), "\n") + "\n"
}

// ParseInventory reads what String wrote, and skips any other line.
func ParseInventory(text string) Inventory {
	inventory := Inventory{Units: map[string]string{}}
	for line := range strings.SplitSeq(text, "\n") {
		switch kind, value, _ := strings.Cut(line, " "); {
		case strings.HasPrefix(line, "/"):
			inventory.Paths = append(inventory.Paths, line)
		case kind == "first-boot":
			inventory.FirstBoot = value
		case (kind == Enabled || kind == Masked) && value != "":
			inventory.Units[value] = kind
		}
	}
	return inventory
}
