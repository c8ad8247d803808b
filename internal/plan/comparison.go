package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/component"
)

// A Comparison holds what one machine has, beside what a fresh boot would give it.
// It is filled in from the machine, by the Take methods in turn, or from an earlier config.
type Comparison struct {
	Spec nodespec.Spec
	want nodespec.Files
	node Node

	had   nodespec.Settings
	files map[string]fileState
	// text has the files that were read. From a machine, no private key is among them.
	text  unpack.Files
	units map[string]string // as `systemctl is-enabled` says
	// image is the OS version, and arch the CPU architecture. Either is "" if it is not known.
	image, arch string
	// derived has the files that the node would make from the Spec. It is nil until they are known.
	derived nodespec.Files
	// clients is by path. It is nil unless the cluster's keys have been rotated.
	clients map[string]client
	// bootKeys has the lines that name the SSH keys of the first boot, by where they were found.
	bootKeys map[string][]string
	// occupied lists the Spec's mount points that hold files or a mount.
	occupied []string

	switching, rebootRequired, bootstrapping bool
}

type fileState struct {
	mode   fs.FileMode
	digest string
}

const (
	addressFile   = nodespec.VarDir + "address"
	kubeletEnv    = nodespec.VarDir + "kubelet.env"
	writtenDigest = nodespec.VarDir + "files"
	enrolKey      = kube.PKIDir + "enrol.key"
)

func manifestOf(pod string) string { return nodespec.ManifestsDir + pod + ".yaml" }

// nodeMade lists the files that a node makes from its config.
var nodeMade = []string{
	addressFile, kubeletEnv, writtenDigest, nodespec.VarDir + "kubeadm.yaml", nodespec.VarDir + "preflight.yaml",
	nodespec.KubeletDir + "config.yaml", nodespec.KubeletDir + "instance-config.yaml", kubeletFlags,
	manifestOf(component.Etcd), manifestOf(component.APIServer), manifestOf(component.ControllerManager),
	manifestOf(component.Scheduler), manifestOf(nodespec.KubeVIP), kube.PKIDir + "apiserver.crt",
}

func Compare(spec nodespec.Spec, node Node) *Comparison {
	c := &Comparison{
		Spec: spec, want: spec.Files(), node: node, image: node.Live.Image(),
		files: map[string]fileState{}, text: unpack.Files{}, units: map[string]string{},
		bootKeys: map[string][]string{},
	}
	if node.Live.Registered() {
		c.arch = node.Live.Object().Status.NodeInfo.Architecture
	}
	return c
}

var archInURL = regexp.MustCompile(`\b(amd64|arm64)\b`)

// CompareConfig compares with a machine that has booted from an earlier config, and runs this OS version.
func CompareConfig(spec nodespec.Spec, earlier unpack.Machine, image string) (*Comparison, error) {
	c := Compare(spec, Node{Name: spec.Name, Source: spec.Node})
	c.image, c.units = image, earlier.Units
	c.bootKeys["config"] = keysInConfig(earlier, c.loginUser())
	files := nodespec.Files{}
	for path := range earlier.Files {
		files[path] = earlier.File(path)
		c.files[path] = fileState{earlier.Modes[path], digestOf(earlier.Files[path])}
	}
	err := c.TakeFiles(files)
	for _, file := range c.had.Downloads {
		c.files[path.Join(c.had.BinDir, file.Name)] = fileState{digest: file.SHA256}
		c.arch = cmp.Or(c.arch, archInURL.FindString(file.URL))
	}
	return c, err
}

// digestOf is asked for every file of a node with each question about a change, and nodes share most files.
var digestOf = cache.Memoize(func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) })

func (c *Comparison) has(file string) bool { return c.files[file].digest != "" }

func (c *Comparison) isControlPlane() bool { return c.Spec.Node.Has(cluster.RoleControlPlane) }

// inventory returns what the node's last config wrote. A config of the first release had none.
func (c *Comparison) inventory() nodefiles.Inventory {
	if !c.has(nodefiles.InventoryPath) {
		return nodefiles.Inventory{Units: map[string]string{"swap.target": nodefiles.Masked}}
	}
	return nodefiles.ParseInventory(c.text[nodefiles.InventoryPath])
}

// Questions returns the input of inspect.sh.
func (c *Comparison) Questions() string {
	asked := nodefiles.Inventory{Units: c.Spec.Units()}
	asked.Units["swap.target"] = nodefiles.Masked
	asked.Paths = slices.Concat(slices.Sorted(maps.Keys(c.want)), nodeMade, []string{enrolKey, originalSysctls, nodespec.ServingCertificate})
	for _, file := range c.Spec.Downloads {
		asked.Paths = append(asked.Paths, path.Join(c.Spec.BinDir, file.Name))
	}
	if c.hasRotatedKeys() {
		asked.Paths = append(asked.Paths, kube.PKIDir+kube.SignerCertificate, kube.PKIDir+kube.CrossSignedCertificate)
		for name := range kubeadmLeaves {
			asked.Paths = append(asked.Paths, kube.PKIDir+name+".crt")
		}
	}
	questions := asked.String()
	for _, disk := range c.Spec.Disks {
		questions += "mount-point " + disk.Path + "\n"
	}
	return questions
}

// TakeInspection takes the output of inspect.sh. It returns the files whose text is needed too.
func (c *Comparison) TakeInspection(output string) (unread []string) {
	for line := range strings.SplitSeq(output, "\n") {
		switch fields := strings.SplitN(line, " ", 4); {
		case fields[0] == "file" && len(fields) == 4 && path.IsAbs(fields[3]):
			mode, _ := strconv.ParseUint(fields[1], 8, 12) // 0 is as different as any other
			c.files[fields[3]] = fileState{fs.FileMode(mode), fields[2]}
		case fields[0] == "unit" && len(fields) == 3:
			c.units[fields[1]] = fields[2]
		case fields[0] == "occupied" && len(fields) == 2:
			c.occupied = append(c.occupied, fields[1])
		case fields[0] == "boot-keys" && len(fields) > 2:
			c.bootKeys[fields[1]] = append(c.bootKeys[fields[1]], strings.Join(fields[2:], " "))
		case line == "switching":
			c.switching = true
		case line == "reboot-required":
			c.rebootRequired = true
		case line == "bootstrapping":
			c.bootstrapping = true
		}
	}
	for _, file := range slices.Sorted(maps.Keys(c.files)) {
		if c.want.Has(file) && digestOf(c.want[file].Content) == c.files[file].digest {
			c.text[file] = c.want[file].Content
		} else if c.needsText(file) {
			unread = append(unread, file)
		}
	}
	return unread
}

// needsText reports whether a file that differs must be compared more closely, or may have its difference shown.
func (c *Comparison) needsText(file string) bool {
	switch {
	case strings.HasPrefix(file, kube.PKIDir):
		return strings.HasSuffix(file, ".crt")
	case file == nodefiles.RecoveryKeyPath:
		return false
	case strings.HasPrefix(file, nodespec.EtcDir), slices.Contains(nodeMade, file):
		return true
	case file == nodespec.KubeletDropIn, file == nodespec.ContainerdConfig, file == originalSysctls, isSysctlFile(file):
		return true
	}
	return c.want.Has(file) && c.files[file].mode&0o004 != 0 && len(c.want[file].Content) < 1<<20
}

func (c *Comparison) TakeFiles(files nodespec.Files) (err error) {
	for path, file := range files {
		c.text[path] = file.Content
	}
	c.had = nodespec.ReadSettings(c.text)
	// A control plane whose user data had no room for its leaf certificates goes on issuing them itself.
	if c.had.IssuesLeaves && c.isControlPlane() {
		if c.Spec, err = c.Spec.WithoutLeaves(); err == nil {
			c.want = c.Spec.Files()
		}
	}
	return err
}

// Switching reports whether the node is still in the middle of an earlier change.
func (c *Comparison) Switching() bool { return c.switching }

// HoldsPoolKey reports whether the machine has one of a pool's enrolment keys, which only a member of that pool can.
func (c *Comparison) HoldsPoolKey(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return c.files[enrolKey].digest == digestOf(key) })
}
