package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
)

var (
	osVersion = regexp.MustCompile(`^[0-9]{1,5}(\.[0-9]{1,8}){2,3}$`)
	// Only characters that are not special to iPXE, or to a shell that reads the kernel command line.
	kernelArgument  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.,:=/@+-]*$`)
	managedArgument = regexp.MustCompile(`^(ignition\.|coreos\.inst|coreos\.live\.|flatcar\.first_boot|bootsmith\.|initrd=)`)
)

// The kernel cuts its command line at 2,047 bytes, and bootsmith's own arguments take up to half.
const maxKernelArgumentBytes = 512

// NetworkBoots reports whether the node gets its OS from a boot server. On a hypervisor, a MAC address alone only names a card.
func (c *Cluster) NetworkBoots(node Node) bool {
	hasKernel := profile.OSes()[node.OS].Netboot.Kernel != ""
	return node.MAC != "" && hasKernel && (node.Disk != "" || profile.Platforms()[c.Platform].NetworkBoots)
}

// RunsFromRAM reports whether the node fetches its OS and its config at every boot.
func (c *Cluster) RunsFromRAM(node Node) bool { return c.NetworkBoots(node) && node.Disk == "" }

// PinnedImage returns the OS version that a node should run: the one set under versions or, if the node
// network-boots, the default. It returns "" for any other node.
func (c *Cluster) PinnedImage(node Node) string {
	if !c.NetworkBoots(node) && !c.imageGiven[node.OS] {
		return ""
	}
	return c.OSVersion(node)
}

// OSVersion returns the version of its OS that bootsmith would boot or install on a node, or "" if there is none.
func (c *Cluster) OSVersion(node Node) string {
	return map[string]string{"fcos": c.Versions.FCOS, "flatcar": c.Versions.Flatcar}[node.OS]
}

func (c *checker) checkNetboot() {
	c.imageGiven = map[string]bool{"fcos": c.Versions.FCOS != "", "flatcar": c.Versions.Flatcar != ""}
	for system, version := range map[string]*string{"fcos": &c.Versions.FCOS, "flatcar": &c.Versions.Flatcar} {
		fallback := profile.Artifacts()[profile.OSes()[system].Netboot.Kernel].DefaultVersion
		if *version = cmp.Or(*version, fallback); !osVersion.MatchString(*version) {
			c.fail(at("versions", system), quote(*version)+" is not an exact version", "Give all its numbers, as in "+fallback+".")
		}
	}
	for i, argument := range c.Netboot.KernelArgs {
		if here := at("netboot", "kernelArgs", i); !kernelArgument.MatchString(argument) {
			c.fail(here, quote(argument)+" is not one plain kernel argument", "Give one in each item, of letters, digits and _.,:=/@+- only.")
		} else if managedArgument.MatchString(argument) {
			c.fail(here, "bootsmith manages the kernel argument "+quote(argument), "Remove it. To choose the install disk, set disk on the node.")
		}
	}
	if size := len(strings.Join(c.Netboot.KernelArgs, " ")); size > maxKernelArgumentBytes {
		c.fail(at("netboot", "kernelArgs"), fmt.Sprintf("these kernel arguments take %d bytes; the limit is %d", size, maxKernelArgumentBytes), "Set those that the installed system needs in a Butane patch.")
	}
	c.checkSysext()
}

func (c *checker) checkSysext() {
	refused := map[string]bool{}
	check := func(here strictyaml.Path, system, binaries string) {
		if binaries == c.Kubernetes.Binaries {
			here = at("kubernetes", "binaries")
		}
		switch os := profile.OSes()[system]; {
		case binaries != "sysext" || refused[here.String()+system]:
			return
		case os.EnforcesSELinux:
			c.fail(here, system+" enforces SELinux, which would not run the binaries in a sysext image, as they have no SELinux labels", "Use binaries: download there.")
		case c.Mirrors.Files == "":
			c.fail(here, "the sysext image is built by `bootsmith bundle`, so nodes need a mirror to download it from", "Set mirrors.files to where the files of `bootsmith bundle` will be served.")
		case os.PackageManager != "":
			c.warn(here, "a sysext makes /usr read-only, so "+os.PackageManager+" cannot install anything on "+system, "Use it only on images that you replace and never update.")
		}
		refused[here.String()+system] = true
	}
	for i, node := range c.Nodes {
		check(at("nodes", i, "binaries"), node.OS, node.Binaries)
	}
	for _, pool := range c.Pools {
		check(nil, pool.OS, c.Kubernetes.Binaries)
	}
}
