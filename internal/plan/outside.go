package plan

import (
	"slices"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/inspect/explain"
)

// withChangesOutsideFiles adds what happens to the SSH keys, the data disks and the running sysctls.
func (c *Comparison) withChangesOutsideFiles(changes []explain.Change, d difference) []explain.Change {
	keys := c.describeSSHKeys()
	if len(keys) > 0 {
		// These hold the keys, and would only say that something secret has changed.
		repeated := []string{nodefiles.InventoryPath, "passwd.users", "ssh_authorized_keys"}
		changes = slices.DeleteFunc(changes, func(change explain.Change) bool {
			return slices.Contains(repeated, change.Subject)
		})
	}
	return slices.Concat(changes, keys, c.describeDisks(), c.sysctlChange(d).describe())
}
