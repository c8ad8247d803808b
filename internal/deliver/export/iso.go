package export

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/nodeconfig/cloudinit"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/render"
)

const (
	ConfigDrive = "config-drive"
	NoCloud     = "nocloud"
)

const (
	sector = 2048

	noCloudLabel, noCloudUserData         = "CIDATA", "user-data"
	configDriveLabel, configDriveUserData = "config-2", "openstack/latest/user_data"
	noCloudMetadata, configDriveMetadata  = "meta-data", "openstack/latest/meta_data.json"
	// originFile identifies the disk's cluster and node when the user data is a pointer, which identifies neither.
	originFile = "bootsmith.json"
	workSuffix = ".work"
)

func ISOPath(dir, node string) string { return filepath.Join(dir, node+".iso") }

func workDir(dir, node string) string { return filepath.Join(dir, "."+node+workSuffix) }

// DefaultLayout returns the seed disk layout that a node's OS image reads. Ignition does not support NoCloud.
func DefaultLayout(c *cluster.Cluster, node cluster.Node) string {
	if profile.Platforms()[c.Platform].ConfigDrive || profile.OSes()[node.OS].Butane != nil {
		return ConfigDrive
	}
	return NoCloud
}

// instanceID is constant within a generation, because cloud-init runs again when it changes.
// A disk of an earlier release has another kind of ID, which a running machine may know.
func instanceID(old seedContent, owner Owner, node string) string {
	current := origin{owner.CA, node, owner.Newest[node]}
	if old.Node == node && old.Generation == current.Generation && old.instanceID != "" {
		return old.instanceID
	}
	sum := sha256.Sum256(fmt.Append(nil, current))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func seedFiles(node cluster.Node, config render.Config, layout, id string) (label string, files map[string][]byte, err error) {
	hostname := node.Name
	if node.Pool {
		hostname = ""
	}
	if layout == NoCloud {
		return noCloudLabel, cloudinit.Seed(id, hostname, userDataOf(config), string(config.NetworkConfig)), nil
	} else if config.NetworkConfig != nil {
		return "", nil, fmt.Errorf("%s has interfaces, which only a NoCloud disk can carry\n  Leave out --layout", node.Name)
	}
	metadata, err := json.Marshal(struct {
		ID       string `json:"uuid"`
		Hostname string `json:"hostname,omitempty"`
	}{id, hostname})
	return configDriveLabel, map[string][]byte{configDriveUserData: userDataOf(config), configDriveMetadata: metadata}, err
}

// WriteISO atomically writes a node's seed disk as dir/NAME.iso. Call CheckISO first.
func WriteISO(dir string, owner Owner, node cluster.Node, config render.Config, layout string) (path string, err error) {
	old, _ := readISO(ISOPath(dir, node.Name)) // there may be none
	label, files, err := seedFiles(node, config, layout, instanceID(old, owner, node.Name))
	if err == nil && config.PublishAs != "" {
		files[originFile], err = json.Marshal(originOf(config.Data))
	}
	if err != nil {
		return "", err
	}
	// The ISO library reads from a directory. That directory contains keys, so it is created here and not in /tmp.
	work := workDir(dir, node.Name)
	if err := os.Mkdir(work, 0o700); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	tree, image := filepath.Join(work, "tree"), filepath.Join(work, "image")
	for name, data := range files {
		name = filepath.Join(tree, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, data, safefile.Secret)); err != nil {
			return "", err
		}
	}
	if err := buildISO(tree, image, label); err != nil {
		return "", fmt.Errorf("making the disk of %s: %w", node.Name, err)
	}
	path = ISOPath(dir, node.Name)
	return path, os.Rename(image, path)
}

func buildISO(tree, image, label string) (err error) {
	out, err := os.OpenFile(image, os.O_RDWR|os.O_CREATE|os.O_EXCL, safefile.Secret)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	disk, err := iso9660.Create(file.New(out, false), 0, 0, sector, tree)
	if err != nil {
		return err
	}
	// Without Rock Ridge, names would be upper case and cut short.
	if err := disk.Finalize(iso9660.FinalizeOptions{RockRidge: true, VolumeIdentifier: label}); err != nil {
		return err
	}
	return out.Sync()
}
