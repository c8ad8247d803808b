package explain

import (
	"path"
	"strings"
)

// A fileRole says what a file is for and, if the file is secret, what its holder can do.
type fileRole struct{ pattern, purpose, allows string }

// fileRoles describes bootsmith's files, by their paths without /etc/. The first match wins. A user's file can
// match too, so a match never makes a file safe to show.
var fileRoles = []fileRole{
	{"kubernetes/pki/ca.key", "the cluster CA's key", "issuing a certificate for any user or node, which gives full control of the cluster"},
	{"kubernetes/pki/etcd/ca.key", "the etcd CA's key", "issuing a certificate that reads and writes all cluster data"},
	{"kubernetes/pki/front-proxy-ca.key", "the front proxy CA's key", "issuing a certificate that impersonates any user"},
	{"kubernetes/pki/sa.key", "signs service accounts' tokens", "acting as any service account"},
	{"kubernetes/pki/encryption.yaml", "encrypts Secrets in etcd", "reading every Secret in etcd or in a backup"},
	{"kubernetes/pki/apiserver.key", "the API server's key", "impersonating the API server"},
	{"kubernetes/pki/apiserver-kubelet-client.key", "the API server's key for kubelets", "running commands in any pod"},
	{"kubernetes/pki/front-proxy-client.key", "the API server's key for extension servers", "impersonating any user"},
	{"kubernetes/pki/apiserver-etcd-client.key", "the API server's key for etcd", "reading and writing all cluster data"},
	{"kubernetes/pki/etcd/*.key", "one of this etcd member's keys", "reading and writing all cluster data"},
	{"kubernetes/pki/kubelet-server.key", "the kubelet's serving key", "impersonating this node's kubelet"},
	{"kubernetes/pki/enrol.key", "joins the cluster", "getting this node's identity, until the config is revoked"},
	{"kubernetes/pki/kube-vip.key", "kube-vip's key", "taking the lease of the virtual IP (VIP)"},
	{"kubernetes/pki/sa.pub", "checks service accounts' tokens", ""},
	{"kubernetes/kubelet.conf.d/50-bootsmith.conf", "this node's kubelet settings", ""},
	{"bootsmith/node.env", "this node's settings, which the scripts read", ""},
	{"bootsmith/proxy.env", "the proxy for downloads and images", "using the proxy, if its URL has credentials"},
	{"bootsmith/bootstrap.sh", "runs each step of the node's bootstrap", ""},
	{"bootsmith/lib.sh", "functions that the scripts share", ""},
	{"bootsmith/quorum.sh", "how the scripts talk to etcd and the API", ""},
	{"bootsmith/prepare.sh", "applies trusted CAs, time servers and sysctls, and installs missing packages", ""},
	{"bootsmith/modules.sh", "installs the kernel modules that the image lacks", ""},
	{"bootsmith/install.sh", "downloads and checks the binaries", ""},
	{"bootsmith/sysext.sh", "merges the sysext image of binaries into /usr", ""},
	{"bootsmith/name.sh", "finds the machine's name", ""},
	{"bootsmith/refresh.sh", "derives what depends on the machine's address, at every boot", ""},
	{"bootsmith/watch.sh", "reports components that keep crashing, and follows changes of address", ""},
	{"bootsmith/report.sh", "tells the Node whether the files in the inventory have changed, and of OS updates", ""},
	{"bootsmith/inventory", "lists the files and units of this config, for `bootsmith apply`", ""},
	{"bootsmith/crashes.sh", "finds the error of a component that keeps crashing", ""},
	{"bootsmith/status.sh", "answers on the status port, and encrypts all but the step's name", ""},
	{"bootsmith/failover.sh", "keeps a worker on the API servers that are ready", ""},
	{"bootsmith/founders.sh", "keeps a removed founding member from bootstrapping a second cluster", ""},
	{"bootsmith/hosts.sh", "points the API's name at the control planes", ""},
	{"bootsmith/etcd.sh", "bootstraps or joins etcd, and never creates a second cluster", ""},
	{"bootsmith/backup.sh", "saves and checks snapshots of etcd, and deletes the oldest", ""},
	{"bootsmith/snapshots.sh", "functions that backup.sh and upload.sh share", ""},
	{"bootsmith/upload.sh", "encrypts snapshots, and uploads them to the bucket", ""},
	{"bootsmith/upload.env", "the bucket, its login, and the keys to encrypt to", "reading, writing and deleting the encrypted backups"},
	{"bootsmith/restore.sh", "fetches the snapshot, and makes this member's data from it", ""},
	{"bootsmith/control-plane.sh", "runs kubeadm init, and the work that is done once for a cluster", ""},
	{"bootsmith/renew.sh", "renews the certificates, and restarts the components in turn", ""},
	{"bootsmith/join.sh", "runs kubeadm join", ""},
	{"bootsmith/metadata.sh", "blocks pods from the cloud's metadata service, unless cluster.yaml lets them through", ""},
	{"bootsmith/routes.sh", "takes the addresses that the cloud forwards", ""},
	{"bootsmith/kubeadm.yaml", "kubeadm's configuration", ""},
	{"bootsmith/enrol.conf", "where the API is, for joining", ""},
	{"bootsmith/kubelet-standalone.yaml", "the kubelet's settings while it only runs etcd", ""},
	{"bootsmith/etcd.yaml", "etcd's pod", ""},
	{"bootsmith/etcd-restore.yaml", "the pod that restores the snapshot", ""},
	{"bootsmith/revocations.yaml", "the configs that were revoked before the restore", ""},
	{"bootsmith/rbac.yaml", "the RBAC permissions of bootsmith's certificates", ""},
	{"bootsmith/policies.yaml", "the admission policies that decide which machine gets which certificate", ""},
	{"bootsmith/reserved.yaml", "the names and addresses that a new cluster reserves", ""},
	{"bootsmith/approve.sh", "tells those policies which Nodes are Ready, and their addresses", ""},
	{"bootsmith/kube-vip.yaml", "the pod that holds the virtual IP (VIP)", ""},
	{"bootsmith/vip.sh", "tells kube-vip which interface to use", ""},
	{"bootsmith/kube-vip.conf", "kube-vip's kubeconfig", ""},
	{"bootsmith/patches/*", "lets CoreDNS start before the cloud controller manager", ""},
	{"bootsmith/addons/manifest-*/*", "one of your manifests, applied once for the cluster", "whatever you put in it"},
	{"bootsmith/addons/*/*", "configures the CNI with the cluster's pod CIDRs", ""},
	{"bootsmith/overlap.sh", "keeps kubeadm's files trusting both CAs during a rotation", ""},
	{"bootsmith/charts.sh", "installs and upgrades the Helm releases", ""},
	{"bootsmith/charts/list", "the Helm releases, in order, each with its chart's digest and URL", ""},
	{"bootsmith/charts/registries.json", "the registry logins that Helm uses", "pulling from those registries"},
	{"bootsmith/charts/*/set-files", "the keys of a Helm release's secret values", ""},
	{"bootsmith/charts/*/*", "a Helm release's values", "whatever you put in it"},
	{"bootsmith/images", "the digest of each image that cluster.lock pins", ""},
	{"bootsmith/images.sh", "tells containerd the digest of a pinned tag, and untags other content", ""},
	{"bootsmith/disks.sh", "formats and mounts the data disks", ""},
	{"bootsmith/release.sh", "stops the old LVM, RAID and Ceph volumes on a disk that is to be formatted", ""},
	{"bootsmith/disks", "the data disks: device, path, filesystem, label, keep, wipe and options", ""},
	{"kubernetes/bootsmith/authentication.yaml", "what needs no credentials, and any OIDC provider", ""},
	{"kubernetes/bootsmith/admission.yaml", "the defaults of Pod Security", ""},
	{"kubernetes/bootsmith/audit-policy.yaml", "what the audit log records", ""},
	{"containerd/config.toml", "containerd's settings", ""},
	{"containerd/certs.d/*/hosts.toml", "where containerd asks for a registry's images", ""},
	{"hostname", "the machine's name", ""},
	{"modules-load.d/bootsmith.conf", "the kernel modules that pods need", ""},
	{"sysctl.d/*bootsmith.conf", "the kernel settings that pods and the kubelet need", ""},
	{"systemd/system/kubelet.service.d/??-bootsmith.conf", "how the kubelet starts", ""},
	{"systemd/system/containerd.service.d/?0-bootsmith*", "how containerd starts", ""},
	{"systemd/system/setup-oem.service.d/bootsmith.conf", "lets bootsmith write /etc/hosts after the image has replaced it", ""},
	{"systemd/system/bootsmith.service.d/10-delete-config.conf", "deletes the installer's copy of this config", ""},
	{"systemd/zram-generator.conf", "keeps swap out of RAM", ""},
	{"flatcar/update.conf", "no reboots for updates, and no updates if the version is pinned", ""},
	{"apt/apt.conf.d/99bootsmith", "no reboots for updates", ""},
	{"NetworkManager/conf.d/bootsmith.conf", "leaves pods' interfaces alone", ""},
	{"NetworkManager/system-connections/bootsmith-*.nmconnection", "static networking", ""},
	{"systemd/networkd.conf.d/bootsmith.conf", "leaves Cilium's routes alone", ""},
	{"systemd/network/*bootsmith*", "static networking", ""},
	{"chrony.conf", "time servers", ""},
	{"ntp.conf", "time servers", ""},
	{"chrony/conf.d/bootsmith.conf", "time servers", ""},
	{"chrony/sources.d/bootsmith.sources", "time servers", ""},
	{"systemd/timesyncd.conf.d/bootsmith.conf", "time servers", ""},
}

func knownFileRole(file string) (fileRole, bool) {
	for _, m := range fileRoles {
		if matches, _ := path.Match(m.pattern, strings.TrimPrefix(file, "/etc/")); matches { // the patterns are valid
			return m, true
		}
	}
	return fileRole{}, false
}

var unitPurposes = map[string]string{
	"containerd.service": "Runs containers",
	"swap.target":        "The kubelet requires swap to be off",
	"zincati.service":    "It would reboot for updates with no regard for the cluster",
	"locksmithd.service": "It would reboot for updates with no regard for the cluster",
	"firewalld.service":  "It would drop the cluster's traffic",
	"docker.service":     "The node uses containerd",
	"docker.socket":      "The node uses containerd",

	"systemd-oomd.service":      "It would kill whole services, where the kubelet evicts pods",
	"systemd-oomd.socket":       "It would kill whole services, where the kubelet evicts pods",
	"bootsmith-images.socket":   "Lets containerd ask for the digests of pinned images",
	"bootsmith-images@.service": "Answers one request for the digest of an image",
	"bootsmith-status@.service": "Answers one request for the bootstrap status",
}
