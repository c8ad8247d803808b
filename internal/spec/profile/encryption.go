package profile

// Encryption says how an OS puts its root on LUKS, and opens it with a TPM.
type Encryption struct {
	// Since is the first version of the OS that can, if an earlier one is still to be had.
	Since string `json:"since"`
	// Device is the root's partition, and Volume its name under /dev/mapper.
	Device string `json:"device"`
	Volume string `json:"volume"`
	// The OS finds its root by the filesystem's Label.
	Filesystem string `json:"filesystem"`
	Label      string `json:"label"`
	// Binding is the program that enrols the TPM: clevis or systemd.
	Binding string `json:"binding"`
	// InstalledConfig is where a booted node finds the installer's unencrypted copy of its config.
	InstalledConfig string `json:"installedConfig"`
	// NeedsGrowing means that the OS does not grow an encrypted root to fill its disk.
	NeedsGrowing bool `json:"needsGrowing"`
	// Files are added to the OS's own.
	Files map[string]string `json:"files"`
}
