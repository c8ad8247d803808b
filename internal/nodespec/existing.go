package nodespec

import (
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/containerd"
	"example.com/bootsmith/internal/nodeconfig/helm"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// ReadSettings reads the Settings in the files that a node, or an earlier config, already has.
func ReadSettings(files unpack.Files) Settings {
	downloads := func(setting string) (list []Download) {
		for words := range slices.Chunk(strings.Fields(files.Setting(setting)), 3) {
			if len(words) == 3 {
				list = append(list, Download{words[0], words[1], words[2]})
			}
		}
		return list
	}
	s := Settings{
		Name:          files.Setting("NODE_NAME"),
		Address:       files.Setting("ADDRESS"),
		SecondAddress: files.Setting("SECOND_ADDRESS"),
		MachineDigest: files.Setting("MACHINE_DIGEST"),
		InstallDisk:   files.Setting("INSTALL_DISK"),
		Encryption:    files.Setting("ENCRYPTION"),
		Kubernetes:    files.Setting("KUBERNETES_VERSION"),
		BinDir:        files.Setting("BIN_DIR"),
		Downloads:     downloads("DOWNLOADS"),
		Containerd:    containerd.ReadStorage(files[ContainerdConfig]),
		Kubelet:       kubeadm.ReadDocument(files[KubeletDropIn]),
		Kubeadm:       kubeadm.ReadConfig(files[KubeadmConfig]),
		EtcdTag:       files.Setting("ETCD_TAG"),
		Addons:        downloads("ADDONS"),
		Releases:      helm.ReadReleases(files),
		AdminLabels:   strings.Fields(files.Setting("ADMIN_LABELS")),
		IssuesLeaves:  files.Setting("LEAVES") != "",
	}
	_, s.Generation, _ = kube.ParseRevocation(files.Setting("REVOCATION"))
	for role := range strings.FieldsSeq(files.Setting("ROLES")) {
		s.Roles = append(s.Roles, cluster.Role(role))
	}
	for line := range strings.Lines(files[DiskList]) {
		if fields := strings.Fields(line); len(fields) > 3 {
			disk := Disk{Device: fields[0], Path: fields[1], Filesystem: fields[2], Options: fields[len(fields)-1]}
			if len(fields) == 7 {
				disk.Keep, disk.Wipe = fields[4] == "true", fields[5] == "true"
			}
			s.Disks = append(s.Disks, disk)
		}
	}
	return s
}

// ReadHostDigest returns the HostDigest of an earlier config, or "" if it is of the first release, which had no inventory.
func ReadHostDigest(machine unpack.Machine) string {
	inventory, files := nodefiles.ParseInventory(machine.Files[nodefiles.InventoryPath]), Files{}
	for _, path := range inventory.Paths {
		files[path] = machine.File(path)
	}
	if len(files) == 0 {
		return ""
	}
	return hostDigest(ReadSettings(machine.Files), inventory, files)
}
