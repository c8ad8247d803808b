package nodefiles

import (
	"fmt"
	"regexp"
)

// CardName returns the name of the card at an index of a node's interfaces. Only cloud-init and
// NetworkManager's initramfs rename the card; elsewhere it only names files.
func CardName(index int) string { return fmt.Sprint("nic", index) }

func BondName(index int) string { return fmt.Sprint("bond", index) }

// BondMemberName is CardName for a member of that bond.
func BondMemberName(index, member int) string { return fmt.Sprintf("bond%dp%d", index, member) }

func VLANName(id int) string { return fmt.Sprint("vlan", id) }

// LinkNamePattern is a regular expression that matches the start of all those names.
const LinkNamePattern = `(nic|bond|vlan)[0-9]`

var virtualLinkName = regexp.MustCompile(`^` + LinkNamePattern + `|\.[0-9]+$`)

// IsConfiguredName reports whether an interface's name is of a form that the kernel never gives to a card,
// such as bond1 or eno1.100. Such an interface exists only if a network config makes it.
func IsConfiguredName(name string) bool { return virtualLinkName.MatchString(name) }
