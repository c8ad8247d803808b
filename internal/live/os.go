package live

import (
	"slices"
	"strings"

	"example.com/bootsmith/internal/live/wire"
)

// osAnnotation is where report.sh puts a line with the boot ID, and then the output of the OS profile's updateFacts.
const osAnnotation = "bootsmith/os"

// The values of OS.Updates.
const (
	UpdatesAutomatic = "automatic"
	UpdatesNone      = "none"
	UpdatesUnknown   = "unknown"
)

// OS is a node's operating system.
type OS struct {
	// Image is the name and the version, as in /etc/os-release.
	Image  string `json:"image"`
	Kernel string `json:"kernel"`
	// Updates says whether the node installs updates by itself.
	Updates        string `json:"updates"`
	RebootRequired bool   `json:"rebootRequired"`
}

// ReportedOS returns what a node says of its operating system, or nil if it has no Node.
func (n Node) ReportedOS() *OS {
	if n.object == nil {
		return nil
	}
	info := n.object.Status.NodeInfo
	system := &OS{Image: wire.Printable(info.OSImage), Kernel: wire.Printable(info.KernelVersion)}
	system.Updates, system.RebootRequired = readOSReport(n.object.Annotations[osAnnotation], info.BootID)
	return system
}

func readOSReport(report, bootID string) (updates string, rebootRequired bool) {
	facts := strings.Split(report, "\n")
	// The Node keeps the report of the boot before for a while, and that update has had its reboot.
	if report == "" || facts[0] != bootID {
		return UpdatesUnknown, false
	}
	rebootRequired = slices.ContainsFunc(facts[1:], func(fact string) bool { return strings.HasPrefix(fact, "/") })
	if slices.Contains(facts[1:], "active") {
		return UpdatesAutomatic, rebootRequired
	}
	return UpdatesNone, rebootRequired
}
