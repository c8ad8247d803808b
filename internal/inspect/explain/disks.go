package explain

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// InstallDisk says what a network boot does to the node's install disk, which the config itself does not name.
func InstallDisk(device string) string {
	return "A network boot ERASES " + Printable(device) + " to install the OS, unless that disk already holds this cluster."
}

func encryption(m unpack.Machine) []string {
	if m.Setting("ENCRYPTION") == "" {
		return nil
	}
	return []string{"It encrypts its root and any data disks, which then open with the machine's TPM 2.0 or with its recovery key."}
}

// otherPurpose describes a part of a config that is neither a file nor a unit.
func otherPurpose(m unpack.Machine, key string) string {
	if m.Setting("ENCRYPTION") != "" && (key == "storage.luks" || key == "storage.filesystems") {
		return "the encrypted root, and any from your patches"
	}
	return "yours, from sshKeys or a patch"
}

// dataDisks says what disks.sh does to each data disk at the node's first boot.
func dataDisks(m unpack.Machine) (lines []string) {
	for entry := range strings.Lines(m.Files["/etc/bootsmith/disks"]) {
		var device, path, filesystem, label string
		var keep, wipe bool
		if _, err := fmt.Sscan(entry, &device, &path, &filesystem, &label, &keep, &wipe); err != nil {
			continue
		}
		var action string
		switch {
		case wipe && keep:
			action = "It ERASES %s, unless that holds an %s filesystem that bootsmith made, and mounts it at %s."
		case wipe:
			action = "It ERASES %s, whatever that holds, formats it as %s and mounts it at %s."
		case keep:
			action = "It formats %s as %s if that disk is blank, and mounts it at %s."
		default:
			action = "It formats %s as %s if that disk is blank, ERASES what an earlier install left on it, and mounts it at %s."
		}
		lines = append(lines, fmt.Sprintf(action, device, filesystem, path))
	}
	return lines
}

// patchedDisks names the devices that Butane and cloud-init patches hand to a partitioner or to mkfs.
func patchedDisks(m unpack.Machine) (lines []string) {
	var tables map[string]any
	_ = json.Unmarshal([]byte(m.Other["disk_setup"]), &tables) // most configs lack the key
	devices := slices.Collect(maps.Keys(tables))
	for _, key := range []string{"storage.disks", "storage.raid", "storage.luks", "storage.filesystems", "fs_setup"} {
		var entries []struct {
			Device  string
			Devices []string
		}
		_ = json.Unmarshal([]byte(m.Other[key]), &entries) // likewise
		for _, entry := range entries {
			devices = append(append(devices, entry.Device), entry.Devices...)
		}
	}
	slices.Sort(devices)
	for _, device := range slices.Compact(devices) {
		isRoot := device == m.Setting("ROOT_DEVICE") || device == "/dev/mapper/"+m.Setting("ROOT_VOLUME")
		if device != "" && !isRoot {
			lines = append(lines, "A patch may partition, format or ERASE "+device+".")
		}
	}
	return lines
}
