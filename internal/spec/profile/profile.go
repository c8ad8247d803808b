// Package profile reads the data in the top-level profiles directory.
package profile

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/profiles"
)

// OS describes an operating system.
type OS struct {
	Butane          *Butane           `json:"butane"` // nil where cloud-init provisions
	LoginUser       string            `json:"loginUser"`
	BinDir          string            `json:"binDir"`
	Unzip           string            `json:"unzip"`    // a shell command that unpacks the file $1
	Writable        []string          `json:"writable"` // empty if the whole root file system is writable
	HasContainerd   bool              `json:"hasContainerd"`
	LacksCloudAgent bool              `json:"lacksCloudAgent"`
	EnforcesSELinux bool              `json:"enforcesSELinux"`
	Network         string            `json:"network"` // the program that reads a config's network files, if any does
	Netboot         Netboot           `json:"netboot"`
	PackageManager  string            `json:"packageManager"`
	InstallCommand  string            `json:"installCommand"` // shell, to which a package's name is added
	ModulePackage   string            `json:"modulePackage"`  // the RPM with br_netfilter, if some images lack it
	ResolvConf      string            `json:"resolvConf"`
	Trust           Trust             `json:"trust"`
	NTP             []TimeDaemon      `json:"ntp"`
	Mask            []string          `json:"mask"`
	Files           map[string]string `json:"files"`
	Reload          []string          `json:"reload"` // running units that must read Files, which cloud-init writes after they start

	// Encryption is nil if bootsmith cannot encrypt the root.
	Encryption *Encryption `json:"encryption"`

	// UpdateFacts is one line of shell, which a node runs twice a minute. It prints the path of each file that shows an
	// update waiting for a reboot, and "active" if the OS installs updates by itself.
	UpdateFacts string `json:"updateFacts"`

	// These add to Files on some nodes, or replace its entries.
	FilesOnPlatform map[string]map[string]string `json:"filesOnPlatform"`
	FilesWhenPinned map[string]string            `json:"filesWhenPinned"` // if the node must stay on one OS version
	// FilesWithCilium keep the OS's network manager from Cilium's interfaces and routes.
	FilesWithCilium  map[string]string `json:"filesWithCilium"`
	FilesWithoutSwap map[string]string `json:"filesWithoutSwap"`
}

// Netboot says how a system is network-booted and installed. Its first four fields name artifacts.
type Netboot struct {
	Kernel    string `json:"kernel"`
	Initramfs string `json:"initramfs"`
	Rootfs    string `json:"rootfs"`
	Image     string `json:"image"` // the disk image to install, if it is not the live system itself
	// An installer image is the vendor's ISO. With none, it is Kernel and Initramfs, with a config at ConfigInInitramfs.
	ISO               string            `json:"iso"`
	ConfigInInitramfs string            `json:"configInInitramfs"`
	Arguments         []string          `json:"arguments"`
	Installer         string            `json:"installer"`
	EFIPartition      int               `json:"efiPartition"`
	EFILoader         map[string]string `json:"efiLoader"`    // by architecture
	UniqueLabels      []string          `json:"uniqueLabels"` // the installed system finds its file systems by these, on any disk
}

// Butane names a Butane specification.
type Butane struct {
	Variant string `json:"variant"`
	Version string `json:"version"`
}

// Trust says how to add CA certificates: the file to write, with * for each certificate's number, and the
// command that updates the trust store.
type Trust struct {
	File   string `json:"file"`
	Update string `json:"update"`
}

// TimeDaemon is an NTP client that an image may run.
type TimeDaemon struct {
	Format string `json:"format"`
	File   string `json:"file"`
	Unit   string `json:"unit"`
	// Replaceable lets the user's own File win, where otherwise the two would collide.
	Replaceable bool `json:"replaceable"`
}

// Platform describes where machines run.
type Platform struct {
	UserDataLimit     int          `json:"userDataLimit"` // 0 where there is no user data
	TextOnly          bool         `json:"textOnly"`
	FloatingAddresses bool         `json:"floatingAddresses"` // whether a virtual IP (VIP) can move between machines by ARP
	ForwardsAddresses bool         `json:"forwardsAddresses"` // as GCE's passthrough load balancers do
	ConfigDrive       bool         `json:"configDrive"`       // whether its images read an OpenStack config drive
	MetadataAddresses []string     `json:"metadataAddresses"`
	MachineName       MachineName  `json:"machineName"`
	ProviderName      ProviderName `json:"providerName"`

	// NetworkBoots means that a machine with a MAC address and no disk runs from RAM. Elsewhere it boots its own image.
	NetworkBoots bool `json:"networkBoots"`
	// UserDataVisible means that whoever may view a machine in the cloud's API may also read its user data.
	UserDataVisible bool `json:"userDataVisible"`
	// BucketScheme is the URL scheme of the buckets that Ignition reads with the machine's own identity, if there are any.
	BucketScheme string `json:"bucketScheme"`
}

// ExamplePointer returns a userData.pointer for the operator to edit, which machines with these OSes can read.
func (p Platform) ExamplePointer(clusterName string, systems ...string) string {
	lacksIgnition := func(system string) bool { return OSes()[system].Butane == nil }
	if p.BucketScheme == "" || slices.ContainsFunc(systems, lacksIgnition) {
		return "https://configs.example.com/" + clusterName
	}
	return p.BucketScheme + "://example-bucket/" + clusterName
}

// MachineName is where a machine of a pool learns its name. With no URL, it takes its hostname.
type MachineName struct {
	URL        string `json:"url"`
	Header     string `json:"header"`
	TokenURL   string `json:"tokenURL"` // of EC2's IMDSv2
	FirstLabel bool   `json:"firstLabel"`
	Optional   bool   `json:"optional"` // whether the hostname will do when the URL does not answer

	ProviderID []string `json:"providerID"` // the parts of its providerID, to be joined by slashes; an http URL stands for its answer
}

// ProviderName is the rule that the cloud controller manager imposes on Node names.
type ProviderName struct {
	Pattern       string `json:"pattern"`
	AddressPrefix string `json:"addressPrefix"` // a name with this prefix must continue with the node's IP address
	Fix           string `json:"fix"`
}

// Artifact is a file that nodes download.
type Artifact struct {
	URL            string                       `json:"url"`
	ChecksumURL    string                       `json:"checksumURL"`
	DefaultVersion string                       `json:"defaultVersion"`
	FormerDefaults []string                     `json:"formerDefaults"` // a cluster.lock that pins one of these keeps it
	Pins           map[string]map[string]string `json:"pins"`           // by version, then architecture
}

// Release says where a component's releases are announced, and which are known to be bad.
type Release struct {
	Format    string            `json:"format"`
	URL       string            `json:"url"`
	TagPrefix string            `json:"tagPrefix"` // what a GitHub release's tag has before the version
	GraphURL  string            `json:"graphURL"`  // of the update barriers
	EndOfLife map[string]string `json:"endOfLife"` // dates, by minor version
	Faults    []Fault           `json:"faults"`
}

// A Fault is in every release of a minor version before the one that fixed it.
type Fault struct {
	FixedIn string `json:"fixedIn"`
	Effect  string `json:"effect"` // continues a sentence that starts with the component
}

// The profiles, by name.
var (
	OSes      = sync.OnceValue(func() map[string]OS { return readDir[OS]("os") })
	Platforms = sync.OnceValue(func() map[string]Platform { return readDir[Platform]("platform") })
	Artifacts = sync.OnceValue(func() map[string]Artifact { return read[map[string]Artifact]("downloads.yaml") })
	// Releases is by the key under versions, and has kubernetes too.
	Releases = sync.OnceValue(func() map[string]Release { return read[map[string]Release]("releases.yaml") })
)

// Names returns the sorted names in a set of profiles.
func Names[T any](set map[string]T) []string { return slices.Sorted(maps.Keys(set)) }

// NewestKubernetes returns the newest Kubernetes version that has built-in digests.
func NewestKubernetes() string {
	return slices.MaxFunc(Names(Artifacts()["kubeadm"].Pins), kube.CompareVersions)
}

func readDir[T any](dir string) map[string]T {
	files, _ := fs.Glob(profiles.FS, dir+"/*.yaml") // fails only on a bad pattern
	set := map[string]T{}
	for _, file := range files {
		set[strings.TrimSuffix(path.Base(file), ".yaml")] = read[T](file)
	}
	return set
}

// read decodes an embedded profile. It panics on an invalid file, which is a bug in bootsmith.
func read[T any](file string) T {
	var value T
	data, err := profiles.FS.ReadFile(file)
	if err == nil {
		err = yaml.UnmarshalStrict(data, &value)
	}
	if err != nil {
		panic(fmt.Sprintf("profile %s: %v", file, err))
	}
	return value
}
