package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/butane"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/spec/systemd"
)

func (c *checker) checkButanePatch(here strictyaml.Path, config json.RawMessage, nodes selection) {
	systems := c.systemsForPatchFormat(here, true, nodes.systems())
	specs := map[profile.Butane]bool{}
	for _, system := range systems {
		if spec := *profile.OSes()[system].Butane; !specs[spec] {
			specs[spec] = true
			_, problems := butane.TranslatePatch(spec, config)
			for _, problem := range problems {
				c.fail(slices.Concat(here, problem.Path), "Butane: "+problem.Message, fmt.Sprintf("See Butane's %s %s specification.", spec.Variant, spec.Version))
			}
		}
	}
	c.checkWrittenPaths(here, patch.WrittenByButane(config), systems)
}

// butaneFields are the parts of a Butane patch that can run into the image or into other entries.
type butaneFields struct {
	Ignition struct{ Config struct{ Merge []struct{} } }
	Storage  butaneStorage
	Systemd  struct{ Units []butaneUnit }
	Passwd   struct {
		Users []struct {
			Name         string
			Groups       []string
			PrimaryGroup string `json:"primary_group"`
		}
		Groups []struct{ Name string }
	}
	KernelArguments struct {
		ShouldExist    []string `json:"should_exist"`
		ShouldNotExist []string `json:"should_not_exist"`
	} `json:"kernel_arguments"`
	BootDevice struct{ Mirror struct{ Devices []string } } `json:"boot_device"`
}

type butaneUnit struct {
	Name          string
	Contents      *string
	Mask, Enabled *bool
	Dropins       []struct {
		Name     string
		Contents *string
	}
}

func (x *extrasChecker) addButane(here strictyaml.Path, config json.RawMessage, nodes selection) {
	if config == nil || len(nodes.systems()) == 0 {
		return
	}
	fields := decodeFields[butaneFields](config)
	x.addButanePaths(here.At("storage"), fields.Storage, nodes)
	x.addButaneDisks(here.At("storage"), fields.Storage, nodes)
	for _, device := range fields.BootDevice.Mirror.Devices {
		x.deviceUses.add(device, deviceUse{kind: rebuildsSystem}, nodes)
	}
	for i, unit := range fields.Systemd.Units {
		x.addButaneUnit(here.At("systemd", "units", i), unit, nodes)
	}
	for _, group := range fields.Passwd.Groups {
		x.accounts.add(group.Name, accountEntry{}, nodes)
	}
	for i, user := range fields.Passwd.Users {
		x.accounts.add(user.Name, accountEntry{}, nodes)
		x.needGroup(here.At("passwd", "users", i, "primary_group"), user.PrimaryGroup, nodes)
		for j, group := range user.Groups {
			x.needGroup(here.At("passwd", "users", i, "groups", j), group, nodes)
		}
	}
	if len(fields.Ignition.Config.Merge) > 0 {
		x.makesAccounts.add(here, nodes)
	}
	for i, argument := range fields.KernelArguments.ShouldExist {
		x.addKernelArgument(here.At("kernel_arguments", "should_exist", i), argument, nodes)
	}
	for _, argument := range fields.KernelArguments.ShouldNotExist {
		if selectsCgroupV1(argument) {
			x.cgroup.add(kubeletEntry{withdraws: true}, nodes)
		}
	}
}

// needGroup records a group that is given to useradd, which also takes its number.
func (x *extrasChecker) needGroup(here strictyaml.Path, group string, nodes selection) {
	if strings.Trim(group, "0123456789") != "" {
		x.accounts.add(group, accountEntry{neededAt: here}, nodes)
	}
}

func (x *extrasChecker) addButaneUnit(here strictyaml.Path, unit butaneUnit, nodes selection) {
	if unit.Contents != nil || unit.Mask != nil && *unit.Mask || unit.Enabled != nil && !*unit.Enabled {
		x.rejectManagedUnit(here.At("name"), unit.Name)
	}
	if unit.Contents != nil && !managedUnit.MatchString(unit.Name) {
		x.addUnitFile(systemd.Place{Unit: unit.Name}, here.At("contents"), unit.Contents, nodes)
	}
	for i, dropIn := range unit.Dropins {
		if dropIn.Contents != nil && dropIn.Name != "" {
			x.addUnitFile(systemd.Place{Unit: unit.Name, DropIn: dropIn.Name}, here.At("dropins", i, "contents"), dropIn.Contents, nodes)
		}
	}
}
