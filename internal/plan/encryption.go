package plan

import "strings"

// encryptionReasons says that encryption is turned on or off, and which kept disks the new machine will then refuse.
func (c *Comparison) encryptionReasons() []string {
	if c.had.Encryption == c.Spec.Encryption {
		return nil
	}
	reason := "its encryption is turned on"
	if c.Spec.Encryption == "" {
		reason = "its encryption is turned off"
	}
	var kept []string
	for _, disk := range c.Spec.Disks {
		if _, isMounted := diskAt(c.had.Disks, disk.Path); isMounted && disk.Keep {
			kept = append(kept, disk.Path)
		}
	}
	if len(kept) > 0 {
		reason += " (the new machine will refuse what it keeps at " + strings.Join(kept, " and ") +
			"; copy that data away, and set keep: false)"
	}
	return []string{reason}
}
