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
	// FirstBoot is one digest of the next two fields. It is all that the inventory of an older release has of them.
	FirstBoot string
	Boot      BootSettings
	SSHKeys   []SSHKey
	Paths     []string
	// Units maps a unit's name to Enabled or Masked.
	Units map[string]string
}

// BootSettings are those that only a first boot applies.
type BootSettings struct {
	OS, Platform, Binaries string
	// Patches is a digest of the Butane or cloud-init patches.
	Patches string
}

// String writes a line for each entry. report.sh takes the lines that start with a slash for the paths.
func (i Inventory) String() string {
	lines := []string{"first-boot " + i.FirstBoot}
	if boot := i.Boot; boot != (BootSettings{}) {
		lines = append(lines, strings.Join([]string{"boot", boot.OS, boot.Platform, boot.Binaries, boot.Patches}, " "))
	}
	for _, key := range i.SSHKeys {
		lines = append(lines, strings.Join([]string{"ssh-key", key.Type, key.Fingerprint, key.LineDigest, key.Comment}, " "))
	}
	for _, name := range slices.Sorted(maps.Keys(i.Units)) {
		lines = append(lines, i.Units[name]+" "+name)
	}
	return strings.Join(append(lines, i.Paths...), "\n") + "\n"
}

// ParseInventory reads what String wrote, and skips any other line.
func ParseInventory(text string) Inventory {
	inventory := Inventory{Units: map[string]string{}}
	for line := range strings.SplitSeq(text, "\n") {
		kind, value, _ := strings.Cut(line, " ")
		switch fields := strings.SplitN(value, " ", 4); {
		case strings.HasPrefix(line, "/"):
			inventory.Paths = append(inventory.Paths, line)
		case kind == "first-boot":
			inventory.FirstBoot = value
		case kind == "boot" && len(fields) == 4:
			inventory.Boot = BootSettings{fields[0], fields[1], fields[2], fields[3]}
		case kind == "ssh-key" && len(fields) == 4:
			inventory.SSHKeys = append(inventory.SSHKeys, SSHKey{fields[0], fields[1], fields[2], fields[3]})
		case (kind == Enabled || kind == Masked) && value != "":
			inventory.Units[value] = kind
		}
	}
	return inventory
}
