// Package pxe describes how a node is network-booted. render writes that description next to the node's config,
// so that a boot server needs neither cluster.yaml nor the state.
package pxe

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/netconfig"
	"example.com/bootsmith/internal/spec/profile"
)

// A Machine is a node that has a MAC address. It holds no secret.
type Machine struct {
	Name  string         `json:"name"`
	Roles []cluster.Role `json:"roles"`
	MACs  []string       `json:"macs"`
	OS    string         `json:"os"`
	Arch  string         `json:"arch"`
	// With no disk, it runs from RAM.
	Disk string `json:"disk,omitempty"`
	// Cluster is the CA's fingerprint.
	Cluster    string `json:"cluster"`
	Generation int    `json:"generation"`

	// Config is the file's name in out/nodes.
	Config       string `json:"config"`
	ConfigSHA256 string `json:"configSHA256"`

	// Assets are empty for a system that bootsmith does not boot.
	Assets     []download.File `json:"assets,omitempty"`
	KernelArgs []string        `json:"kernelArgs,omitempty"`
	// NetworkFiles are for an installer, and NetworkConfig for cloud-init's datasource.
	NetworkFiles  []nodefiles.File `json:"networkFiles,omitempty"`
	NetworkConfig string           `json:"networkConfig,omitempty"`
}

// Describe returns a node's Machine, without the fields that depend on the state or the rendered config.
func Describe(c *cluster.Cluster, node cluster.Node) Machine {
	m := Machine{
		Name: node.Name, Roles: node.Roles, MACs: netconfig.BootMACs(node), OS: node.OS, Arch: node.Arch, Disk: node.Disk,
		Assets: download.BootAssets(c, node), NetworkFiles: NetworkFiles(node),
	}
	switch profile.OSes()[node.OS].Network {
	case "NetworkManager":
		m.KernelArgs = slices.Concat(netconfig.DracutArguments(node), c.Netboot.KernelArgs)
	case "networkd":
		m.KernelArgs = slices.Concat(netconfig.NetworkdArguments(node), c.Netboot.KernelArgs)
	}
	return m
}

// DescribeForMedium is Describe for a node that is installed from an image. It has MACs only if the node names a card.
func DescribeForMedium(c *cluster.Cluster, node cluster.Node) Machine {
	m := Machine{
		Name: node.Name, Roles: node.Roles, OS: node.OS, Arch: node.Arch, Disk: node.Disk,
		Assets: download.Installers(c, []cluster.Node{node}), KernelArgs: c.Netboot.KernelArgs,
	}
	if system := profile.OSes()[node.OS].Netboot; system.ISO == "" {
		m.KernelArgs = slices.Concat(system.Arguments, m.KernelArgs)
	}
	if node.MAC != "" {
		m.MACs = netconfig.BootMACs(node)
	} else if len(node.Interfaces) > 0 {
		m.MACs = node.Interfaces[0].MACs()
	}
	return m
}

// NetworkFiles returns a node's static network files, or nil if its OS cannot be configured through files in its config.
func NetworkFiles(node cluster.Node) []nodefiles.File {
	switch profile.OSes()[node.OS].Network {
	case "NetworkManager":
		return netconfig.Keyfiles(node)
	case "networkd":
		return netconfig.Networkd(node)
	}
	return nil
}

// Boots reports whether bootsmith has a kernel for the machine's system.
func (m Machine) Boots() bool { return len(m.Assets) > 0 }

// Installs reports whether booting it writes to its disk.
func (m Machine) Installs() bool { return m.Boots() && m.Disk != "" }

// EFILoader returns the path of the installed system's boot loader on its EFI partition, or "" for a system that bootsmith does not install.
func (m Machine) EFILoader() string { return profile.OSes()[m.OS].Netboot.EFILoader[m.Arch] }

// KeepsData reports whether the machine is a control plane or etcd member, whose data must survive a power cut.
func (m Machine) KeepsData() bool { return !slices.Equal(m.Roles, []cluster.Role{cluster.RoleWorker}) }

// MayBeArmedForever reports whether the machine is a worker that runs from RAM, and so needs its config at every boot.
func (m Machine) MayBeArmedForever() bool { return m.Boots() && !m.Installs() && !m.KeepsData() }

// asset returns the boot asset with this artifact name, or the zero File.
func (m Machine) asset(artifact string) download.File {
	if i := slices.IndexFunc(m.Assets, func(f download.File) bool { return f.Artifact == artifact }); i >= 0 {
		return m.Assets[i]
	}
	return download.File{}
}

// diskID returns the leading parts of the GUID that marks an installed disk. disk.sh adds the generation.
func (m Machine) diskID() (clusterID, nodeID string) {
	ca, name := sha256.Sum256([]byte(m.Cluster)), sha256.Sum256([]byte(m.Name))
	return fmt.Sprintf("%x-%x", ca[:4], ca[4:6]), fmt.Sprintf("%x-%x-%x", name[:2], name[2:4], name[4:6])
}

// InstanceID returns the cloud-init instance ID. It is constant within a generation, so that a new render never
// makes cloud-init rerun on a running machine.
func (m Machine) InstanceID() string {
	clusterID, _ := m.diskID()
	return fmt.Sprintf("%s-%s-%d", clusterID, m.Name, m.Generation)
}

type Boot struct {
	Kernel, Initramfs string
	Arguments         []string
}

// The kernel silently truncates a longer command line.
const maxCommandLine = 2000

// Without this, older UEFI kernels do not find the initramfs that iPXE has loaded.
const initrdArgument = "initrd=main"

// Boot returns the kernel, initramfs and arguments of the live system, with assets under filesURL and its config at configURL.
func (m Machine) Boot(filesURL, configURL string) (Boot, error) {
	system := profile.OSes()[m.OS].Netboot
	url := func(artifact string) string { return filesURL + "/" + m.asset(artifact).Path }
	arguments := append([]string{initrdArgument}, system.Arguments...)
	if system.Rootfs != "" {
		arguments = append(arguments, "coreos.live.rootfs_url="+url(system.Rootfs))
	}
	if m.Installs() && system.Image != "" {
		arguments = append(arguments, "bootsmith.files="+filesURL)
	}
	arguments = slices.Concat(arguments, m.KernelArgs, []string{"ignition.config.url=" + configURL})
	if err := m.checkCommandLine(arguments); err != nil {
		return Boot{}, err
	}
	return Boot{url(system.Kernel), url(system.Initramfs), arguments}, nil
}

func (m Machine) checkCommandLine(arguments []string) error {
	if size := len(strings.Join(arguments, " ")); size > maxCommandLine {
		return fmt.Errorf("the kernel arguments of %s take %d bytes, and the limit is %d\n"+
			"  Give its boot interface fewer VLANs, or shorten netboot.kernelArgs", m.Name, size, maxCommandLine)
	}
	return nil
}

// ScriptHeader starts every iPXE script.
const ScriptHeader = "#!ipxe\n"

// Script returns the iPXE script for a boot. onFailure is appended to each command that can fail.
func (b Boot) Script(onFailure string) string {
	return ScriptHeader + fmt.Sprintf("imgfree\nkernel %s %s%s\ninitrd --name main %s%[3]s\nboot%[3]s\n", b.Kernel, strings.Join(b.Arguments, " "), onFailure, b.Initramfs)
}
