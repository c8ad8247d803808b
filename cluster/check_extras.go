package cluster

import (
	"cmp"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/spec/systemd"
)

// An extrasChecker follows what files, units, Butane and cloud-init do to a node together, wherever each is given.
type extrasChecker struct {
	*checker
	unitFiles    perKey[unitFile] // by the unit's name
	parsedUnits  map[unitText]*systemd.File
	accounts     perKey[accountEntry] // by the user's or group's name
	deviceUses   perKey[deviceUse]    // by device
	mounts       perKey[mount]        // by mount point
	dataDisks    perNode[int]         // indexes into Disks
	swap, cgroup perNode[kubeletEntry]
	identities   map[identity]bool
	// makesAccounts has the patches that may create accounts without naming them, as a package does.
	makesAccounts perNode[strictyaml.Path]
	reported      map[string]bool
}

func (c *checker) checkExtras() {
	x := &extrasChecker{checker: c, parsedUnits: map[unitText]*systemd.File{}, identities: map[identity]bool{}, reported: map[string]bool{}}
	x.addDisks()
	for i := range c.Files {
		x.addFile(at("files", i), &c.Files[i])
	}
	for i := range c.Units {
		u, here := &c.Units[i], at("units", i)
		if nodes := c.checkSelector(here, &u.Selector); c.checkUnit(here, u, nodes) {
			x.addUnitFile(systemd.Place{Unit: u.Name}, textPath(here, u.Text), &u.Content, nodes)
		}
	}
	x.addNetbootArguments()
	for i, p := range c.Patches {
		if p.Butane != nil || p.CloudInit != nil || p.Kubelet != nil {
			nodes := c.index.resolve(p.Selector)
			x.addButane(at("patches", i, "butane"), p.Butane, nodes.only(readsIgnition))
			x.addCloudInit(at("patches", i, "cloudInit"), p.CloudInit, nodes.only(readsCloudInit))
			x.addKubeletSettings(p.Kubelet, nodes)
		}
	}
	x.verifyUnits()
	x.checkAccounts()
	x.checkMounts()
	x.checkDataDisks()
	x.checkInstallDisks()
	x.checkSwap()
	x.checkCgroupVersion()
}

func (x *extrasChecker) addFile(here strictyaml.Path, file *File) {
	if file.Secret != nil {
		if file.Mode = cmp.Or(file.Mode, "0600"); !strings.HasSuffix(file.Mode, "0") {
			x.fail(here.At("mode"), "with the mode "+file.Mode+", every user of the node could read this secret", "Use 0600 or 0640.")
		}
	}
	if file.Mode = cmp.Or(file.Mode, "0644"); file.Mode > "0777" {
		x.fail(here.At("mode"), "Ignition drops the setuid, setgid and sticky bits of "+file.Mode, "Use 0777 or less, and set those bits from a unit.")
	}
	nodes, content := x.checkSelector(here, &file.Selector), &file.Content
	x.checkNodePath(here.At("path"), file.Path, nodes.systems())
	switch {
	case file.Secret != nil:
		x.addSecretText(here, file.Secret, file.Text != Text{}, secretFile)
		content = nil
	case file.File != "" && !x.loadText(here, &file.Text):
		content = nil
	case file.File != "" && agefile.IsEncrypted([]byte(file.Content)):
		x.doubt("files:encrypted", here.At("file"), quote(file.File)+" is an age file, and nodes would get it still encrypted", "To give nodes its content, write secret: {file: NAME} in place of file.")
	case file.File != "" && windowsScript.MatchString(file.Content):
		x.fail(here.At("file"), quote(file.File)+" is a script with a byte order mark or CRLF line ends, which Linux cannot run", "Save it as plain UTF-8 with LF line ends.")
	}
	x.addWrittenFile(writtenFile{file.Path, here.At("path"), content, textPath(here, file.Text)}, nodes)
}

var windowsScript = regexp.MustCompile("^(\ufeff#!|#![^\n]*\r\n)")

func textPath(entry strictyaml.Path, text Text) strictyaml.Path {
	if text.File != "" {
		return entry.At("file")
	}
	return entry.At("content")
}

func readsIgnition(n Node) bool { return profile.OSes()[n.OS].Butane != nil }

func readsCloudInit(n Node) bool {
	os, known := profile.OSes()[n.OS]
	return known && os.Butane == nil
}

// firstReport reports whether a check has not yet found fault with a place, so that one mistake on many nodes is told once.
func (x *extrasChecker) firstReport(check string, here strictyaml.Path) bool {
	key := check + " " + here.String()
	first := !x.reported[key]
	x.reported[key] = true
	return first
}
