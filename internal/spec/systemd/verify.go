package systemd

import (
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"example.com/bootsmith/internal/base/strictyaml"
)

// A Unit is the settings of a unit file and of its drop-ins, in the order in which systemd reads them.
type Unit struct {
	name     string
	settings []setting
}

func Load(name string, files ...*File) Unit {
	u := Unit{name: name}
	for _, file := range files {
		u.settings = append(u.settings, file.settings...)
	}
	return u
}

// list returns the settings of keys that add to one list, which an empty value of any of them clears.
func (u Unit) list(keys ...string) (list []setting) {
	for _, s := range u.settings {
		if !slices.Contains(keys, s.key) {
			continue
		}
		if list = append(list, s); s.value == "" {
			list = nil
		}
	}
	return list
}

func (u Unit) last(key string) setting {
	if list := u.list(key); len(list) > 0 {
		return list[len(list)-1]
	}
	return setting{key: key}
}

func (u Unit) isOn(key string) bool {
	on, _ := ParseBool(u.last(key).value)
	return on
}

func (u Unit) What() string { return u.last("What").value }

func (u Unit) Where() string {
	if where := u.last("Where").value; where != "" {
		return path.Clean(where)
	}
	return unit.UnitNamePathUnescape(strings.TrimSuffix(u.name, path.Ext(u.name)))
}

func (s setting) refusal(cause, fix string) *Finding {
	return &Finding{File: s.file, Line: s.line, Subject: s.key, Message: "systemd refuses to load it, because " + cause, Fix: fix}
}

var (
	watchKeys  = []string{"PathExists", "PathExistsGlob", "PathChanged", "PathModified", "DirectoryNotEmpty"}
	timerKeys  = []string{"OnCalendar", "OnActiveSec", "OnBootSec", "OnStartupSec", "OnUnitActiveSec", "OnUnitInactiveSec"}
	listenKeys = []string{"ListenStream", "ListenSequentialPacket", "ListenDatagram", "ListenFIFO", "ListenNetlink", "ListenSpecial", "ListenMessageQueue", "ListenUSBFunction"}
)

// Verify returns the reason for which systemd refuses to load the unit, or nil. The unit must have its unit file.
func (u Unit) Verify() *Finding {
	switch unitType := TypeOf(u.name); unitType {
	case "service":
		return u.verifyService()
	case "socket":
		return u.verifySocket()
	case "timer":
		if len(u.list(timerKeys...)) == 0 && !u.isOn("OnClockChange") && !u.isOn("OnTimezoneChange") {
			return u.last("OnCalendar").refusal("it never elapses", "Add OnCalendar=, OnBootSec= or the like to [Timer].")
		}
	case "path":
		if len(u.list(watchKeys...)) == 0 {
			return u.last("PathExists").refusal("it watches no path", "Add PathExists=, PathChanged= or the like to [Path].")
		}
	case "mount", "automount":
		return u.verifyMount(unitType)
	case "swap":
		return u.verifyName(u.last("What"), unitType)
	case "slice":
		if stem := strings.TrimSuffix(u.name, ".slice"); stem != "-" && strings.Contains("-"+stem+"-", "--") {
			return setting{key: "name"}.refusal("a dash in the name of a slice must separate a parent from a child", "Remove the leading, final or doubled dash.")
		}
	}
	return nil
}

// secondStart returns the setting that gives a service its second command, if it has one.
func (u Unit) secondStart() (setting, bool) {
	count := 0
	for _, s := range u.list("ExecStart") {
		if count += s.commands; count > 1 {
			return s, true
		}
	}
	return setting{}, false
}

const clearStart = "To replace a command, put an empty ExecStart= before the new one."

func (u Unit) verifyService() *Finding {
	start, serviceType := u.last("ExecStart"), u.last("Type").value
	hasStart, hasBus := start.value != "", u.last("BusName").value != ""
	oneshot := serviceType == "oneshot" || serviceType == "" && !hasStart && !hasBus
	acts := !slices.Contains([]string{"", "none"}, u.last("SuccessAction").value)
	onlyStops := u.last("ExecStop").value != "" && u.isOn("RemainAfterExit")
	second, several := u.secondStart()
	switch restart := u.last("Restart"); {
	case !hasStart && (!oneshot || !acts && !onlyStops):
		return start.refusal("it has no ExecStart=", "Add one to [Service]. To change a unit of the image, write a drop-in at /etc/systemd/system/UNIT.d/50-NAME.conf.")
	case several && !oneshot:
		return second.refusal("it has more than one ExecStart= command and is not Type=oneshot", clearStart+" To run several, use ExecStartPre= or Type=oneshot.")
	case oneshot && (restart.value == "always" || restart.value == "on-success"):
		return restart.refusal("Type=oneshot does not allow Restart="+restart.value, "Use Restart=on-failure, or a timer.")
	case oneshot && u.last("ExitType").value == "cgroup":
		return u.last("ExitType").refusal("Type=oneshot does not allow ExitType=cgroup", "Remove one of the two.")
	case serviceType == "dbus" && !hasBus:
		return u.last("Type").refusal("it is Type=dbus and has no BusName=", "Add BusName=, or choose another type.")
	case serviceType == "forking" && u.isOn("PrivatePIDs"):
		return u.last("PrivatePIDs").refusal("Type=forking does not allow PrivatePIDs=yes", "Remove one of the two.")
	}
	return nil
}

// VerifyDropIns is Verify for the drop-ins of a unit whose unit file is in the image, and so is unknown.
func (u Unit) VerifyDropIns() *Finding {
	starts, serviceType := u.list("ExecStart"), u.last("Type").value
	clears := slices.ContainsFunc(u.settings, func(s setting) bool { return s.key == "ExecStart" && s.value == "" })
	if len(starts) == 0 || clears || serviceType == "oneshot" {
		return nil
	}
	return &Finding{File: starts[0].file, Line: starts[0].line, Subject: "ExecStart", Doubtful: true, Fix: clearStart,
		Message: "this adds a second ExecStart= command, which systemd refuses unless the image's unit is Type=oneshot"}
}

func (u Unit) verifySocket() *Finding {
	ports, accept := u.list(listenKeys...), u.isOn("Accept")
	takesNoConnections := func(s setting) bool { return s.key != "ListenStream" && s.key != "ListenSequentialPacket" }
	nodes := 0
	for _, port := range ports {
		if port.key == "ListenFIFO" || slices.Contains(listenKeys[:3], port.key) && (port.value[0] == '/' || port.value[0] == '%') {
			nodes++
		}
	}
	switch {
	case len(ports) == 0:
		return u.last("ListenStream").refusal("it listens on nothing", "Add ListenStream= or the like to [Socket].")
	case accept && u.last("MaxConnections").value == "0":
		return u.last("MaxConnections").refusal("it allows no connections", "Use 1 or more.")
	case accept && slices.ContainsFunc(ports, takesNoConnections):
		return u.last("Accept").refusal("Accept=yes needs sockets that take connections", "Remove Accept=, or use ListenStream=.")
	case accept && u.last("Service").value != "":
		return u.last("Service").refusal("Accept=yes does not allow Service=", "Remove Service=, and name the service after the socket, as NAME@.service.")
	case u.last("Symlinks").value != "" && nodes == 0:
		return u.last("Symlinks").refusal("Symlinks= has no socket or FIFO in the file system to point to", "Remove Symlinks=, or listen on a path.")
	}
	return nil
}

// apiMounts are the file systems that systemd mounts by itself.
var apiMounts = []string{"/dev", "/dev/pts", "/dev/shm", "/proc", "/run", "/sys", "/sys/firmware/efi/efivars", "/sys/fs/bpf", "/sys/fs/cgroup", "/sys/fs/pstore", "/sys/kernel/security"}

func (u Unit) verifyMount(unitType string) *Finding {
	where := u.last("Where")
	switch misnamed := u.verifyName(where, unitType); {
	case misnamed != nil:
		return misnamed
	case unitType == "automount" && u.Where() == "/":
		return where.refusal("the root directory cannot be automounted", "Remove the unit.")
	case unitType == "mount" && slices.Contains(apiMounts, u.Where()):
		return where.refusal("systemd mounts "+u.Where()+" by itself", "Remove the unit. To change the mount's options, use /etc/fstab.")
	case unitType == "mount" && u.What() == "" && u.Where() != "/":
		return u.last("What").refusal("it has no What=", "Add the device to [Mount].")
	}
	return nil
}

// verifyName checks that the unit is named after the path in a setting. Without the setting, the name gives the path.
func (u Unit) verifyName(s setting, unitType string) *Finding {
	if strings.Contains(u.name, "@") {
		return setting{key: "name"}.refusal("a ."+unitType+" unit cannot be a template or an instance", "Name it as `systemd-escape --path` writes its path.")
	}
	if want := NameFor(s.value, unitType); s.value != "" && !strings.Contains(s.value, "%") && want != u.name {
		return s.refusal("its name does not match its "+s.key+"=", "Name it "+printableName(want)+".")
	}
	return nil
}

// printableName leaves a name's backslashes single, so that it can be copied. Escaping has left nothing unprintable in it.
func printableName(name string) string {
	if len(name) > 255 {
		return strictyaml.Quote(name)
	}
	return name
}
