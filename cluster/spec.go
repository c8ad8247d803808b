package cluster

import (
	"encoding/json"
	"slices"
	"time"

	"example.com/bootsmith/internal/base/strictyaml"
)

// A Cluster is a validated cluster.yaml with its defaults applied. Only Load and Parse create one, and callers must not modify it.
type Cluster struct {
	// The version of this format.
	APIVersion string `json:"apiVersion" jsonschema:"required,enum=bootsmith/v1"`
	// The cluster's name: a DNS label.
	Name string `json:"name" jsonschema:"required,example=prod"`
	// The nodes' operating system; rocky stands for the RHEL family.
	OS string `json:"os" jsonschema:"required"`
	// The platform that the nodes run on. It determines the format and size limit of user data.
	Platform string `json:"platform" jsonschema:"required"`
	// The nodes' CPU architecture. Default: amd64.
	Arch string `json:"arch" jsonschema:"enum=amd64,enum=arm64"`

	Kubernetes Kubernetes `json:"kubernetes" jsonschema:"required"`
	Endpoint   Endpoint   `json:"endpoint"`
	Network    Network    `json:"network"`
	Groups     []Group    `json:"groups"`
	Nodes      []Node     `json:"nodes" jsonschema:"required"`
	Pools      []Pool     `json:"pools"`
	Cloud      Cloud      `json:"cloud"`
	Netboot    Netboot    `json:"netboot"`
	Etcd       Etcd       `json:"etcd"`
	Backup     Backup     `json:"backup"`
	PKI        PKI        `json:"pki"`
	Secrets    Secrets    `json:"secrets"`
	Versions   Versions   `json:"versions"`
	Mirrors    Mirrors    `json:"mirrors"`
	Proxy      Proxy      `json:"proxy"`
	UserData   UserData   `json:"userData"`
	OIDC       *OIDC      `json:"oidc"`
	Audit      *Audit     `json:"audit"`

	// Stricter settings than the defaults, which can break workloads. cis follows the CIS Kubernetes Benchmark.
	Hardening string `json:"hardening" jsonschema:"enum=cis"`
	// Encrypts each node's root and data disks, which its TPM 2.0 then opens at boot. For fcos and flatcar, outside the clouds. Default: no encryption.
	Encryption string `json:"encryption" jsonschema:"enum=tpm2"`
	// Add-ons to install, each as a Helm release with the settings that this cluster needs.
	Addons []string `json:"addons" jsonschema:"enum=metrics-server"`
	// Whether etcd, the controller manager, the scheduler and kube-proxy serve their metrics to the network, for Prometheus.
	ExposeMetrics bool `json:"exposeMetrics"`

	// The login for each container registry that needs one, by the registry's host. Nodes, `lock` and `bundle` use it.
	Registries map[string]Registry `json:"registries"`

	// PEM CA certificates that nodes trust in addition to those of their OS.
	TrustedCAs []Text `json:"trustedCAs"`
	// NTP servers. Default: the OS's own servers.
	NTP []string `json:"ntp"`
	// SSH public keys for the image's login user. Nodes do not need SSH to join the cluster.
	SSHKeys []string `json:"sshKeys"`

	Disks     []Disk     `json:"disks"`
	Files     []File     `json:"files"`
	Units     []Unit     `json:"units"`
	Manifests []Manifest `json:"manifests"`
	Charts    []Chart    `json:"charts"`
	Patches   []Patch    `json:"patches"`

	// Checks to overrule, each named as in its error or warning, such as kube-apiserver:some-flag.
	IgnoreChecks []string `json:"ignoreChecks"`

	// Lock is the cluster.lock beside cluster.yaml, or empty if there is none.
	Lock Lock `json:"-"`
	// Warnings lists settings that are valid but probably mistaken.
	Warnings Problems `json:"-"`

	file       string
	document   *strictyaml.Document
	imageGiven map[string]bool // by OS
	gathered   `json:"-"`
}

// HardeningCIS is the Hardening that follows the CIS Kubernetes Benchmark.
const HardeningCIS = "cis"

// Kubernetes sets the Kubernetes version and where its binaries come from.
type Kubernetes struct {
	// The exact version, 1.31.0 or later.
	Version string `json:"version" jsonschema:"required,example=1.36.4"`
	// How nodes get kubeadm, the kubelet and the other binaries: download each one, download one systemd-sysext image, or use those preinstalled in the OS image. Default: download.
	Binaries string `json:"binaries" jsonschema:"enum=download,enum=sysext,enum=preinstalled"`
}

// Endpoint is the address of the Kubernetes API. Without an endpoint, nodes fail over between the control planes.
type Endpoint struct {
	// A load balancer's DNS name or IP address.
	Host string `json:"host"`
	// The load balancer's port. Default: 6443.
	Port int `json:"port" jsonschema:"minimum=1,maximum=65535"`
	// A virtual IP (VIP), held by kube-vip on one control plane at a time.
	VIP string `json:"vip"`
	// The network interface that gets the VIP. Default: the interface on the VIP's subnet, or else the one with the node's address.
	Interface string `json:"interface"`
	// Extra DNS names and IP addresses (SANs) for the API server's certificate.
	SANs []string `json:"sans"`
}

// Network sets the pod and service CIDRs and the CNI.
type Network struct {
	// The pod CIDR. A second CIDR of the other IP family makes the cluster dual-stack. Default: 10.244.0.0/16, or fd00:10:244::/56 for IPv6 nodes.
	Pods []string `json:"pods"`
	// The service CIDRs, with the same IP families and order as pods. Default: 10.96.0.0/12, or fd00:10:96::/112.
	Services []string `json:"services"`
	// The prefix length of each node's share of the pod CIDR. Default: 24, or 64 in an IPv6-only cluster.
	NodeMask int `json:"nodeMask" jsonschema:"minimum=1,maximum=128"`
	// The prefix length of each node's share of the IPv6 pod CIDR in a dual-stack cluster. Default: 64.
	NodeMaskIPv6 int `json:"nodeMaskIPv6" jsonschema:"minimum=1,maximum=128"`
	// The CNI plugin to install. If you choose none, add your own under manifests or charts. Default: flannel.
	CNI string `json:"cni" jsonschema:"enum=flannel,enum=calico,enum=cilium,enum=none"`
	// Whether kube-proxy runs. Turn it off only where the CNI replaces it, as Cilium then does. Default: true.
	KubeProxy *bool `json:"kubeProxy"`
	// The DNS domain of Services. Default: cluster.local.
	DNSDomain string `json:"dnsDomain"`
}

// A Role is a job that a node does.
type Role string

// The roles.
const (
	RoleControlPlane Role = "control-plane"
	RoleEtcd         Role = "etcd"
	RoleWorker       Role = "worker"
)

// A Node is one machine.
type Node struct {
	// The hostname and Kubernetes Node name. It has at most 63 characters, and is converted to lower case.
	Name string `json:"name" jsonschema:"required,example=w1"`
	// The group whose settings the node takes. The node's own settings win.
	Group string `json:"group"`
	// The node's roles. If no node has the etcd role, the control planes run etcd. Default: worker.
	Roles []Role `json:"roles"`
	// The IP address or DNS name by which other nodes reach this one. Default: its first static address, or else its name.
	Address string `json:"address"`
	// In a dual-stack cluster, the node's IP address of the second family.
	SecondAddress string `json:"secondAddress"`
	// The MAC address of the interface that network-boots. An installer image refuses any other machine. Default: the first of macs.
	MAC string `json:"mac"`
	// The MAC addresses of the members of the bond that the node's group describes.
	MACs []string `json:"macs"`
	// The disk to install the OS on, best named under /dev/disk/by-id. It is overwritten. Without a disk, a network-booted node runs from RAM.
	Disk string `json:"disk"`
	BMC  *BMC   `json:"bmc"`
	// Static networking. Each interface adds to the group's interface at the same position, and each VLAN to the one with its ID. Default: DHCP.
	Interfaces []Interface `json:"interfaces"`
	// How this node gets its binaries. Default: kubernetes.binaries.
	Binaries string `json:"binaries" jsonschema:"enum=download,enum=sysext,enum=preinstalled"`
	// The node's operating system. Default: the top-level os.
	OS string `json:"os"`
	// The node's CPU architecture. Default: the top-level arch.
	Arch string `json:"arch" jsonschema:"enum=amd64,enum=arm64"`
	// The Node's labels.
	Labels map[string]string `json:"labels"`
	// The Node's taints, each as KEY=VALUE:EFFECT or KEY:EFFECT.
	Taints []string `json:"taints"`

	// Pool is set on a Node that Configured returns to represent all the machines of a pool. Such a Node has no address.
	Pool bool `json:"-"`
}

// Has reports whether the node has the role.
func (n Node) Has(role Role) bool { return slices.Contains(n.Roles, role) }

// OnlyRunsEtcd reports whether the node has no Node, and so cannot be inspected or changed in place.
func (n Node) OnlyRunsEtcd() bool { return slices.Equal(n.Roles, []Role{RoleEtcd}) }

// A BMC is the Redfish service through which `arm --boot` starts a machine. No other command uses it, and no node learns of it.
type BMC struct {
	// The BMC's https URL.
	URL string `json:"url" jsonschema:"required,example=https://w1-bmc.example.com"`
	// The user to log in as.
	Username string `json:"username" jsonschema:"required,example=admin"`
	// That user's password.
	Password *Secret `json:"password" jsonschema:"required"`
	// The SHA-256 fingerprint of the BMC's certificate. Default: a CA of this computer or of trustedCAs must have signed it.
	Fingerprint string `json:"fingerprint"`
	// The ID of the machine's Redfish system, if the BMC has several.
	System string `json:"system"`
	// Whether to refuse a machine whose BMC lists MAC addresses, but none of the node's. Default: true.
	CheckMAC *bool `json:"checkMAC"`
}

// An Interface is a network card, or a bond of several.
type Interface struct {
	// The card's MAC address. Default: the node's.
	MAC string `json:"mac"`
	// The kernel's name for the card, such as eno1. It is needed only for Flatcar to network-boot without DHCP.
	Name string `json:"name"`
	// Makes this a bond.
	Bond *Bond `json:"bond"`
	Link
	VLANs []VLAN `json:"vlans"`
}

// MACs returns the MAC addresses of the interface's cards.
func (i Interface) MACs() []string {
	if i.Bond != nil {
		return i.Bond.MACs
	}
	return []string{i.MAC}
}

// A Bond joins cards into one interface.
type Bond struct {
	// The cards' MAC addresses. Default: the node's macs.
	MACs []string `json:"macs"`
	// The bonding mode. Default: active-backup.
	Mode string `json:"mode" jsonschema:"enum=active-backup,enum=802.3ad,enum=balance-rr,enum=balance-xor,enum=balance-tlb,enum=balance-alb,enum=broadcast"`
	// The transmit hash policy (xmit_hash_policy) of an 802.3ad (LACP), balance-xor or balance-tlb bond. Default: layer2.
	HashPolicy string `json:"hashPolicy" jsonschema:"enum=layer2,enum=layer2+3,enum=layer3+4,enum=encap2+3,enum=encap3+4"`
}

// A VLAN is a tagged network on an interface.
type VLAN struct {
	// The VLAN ID.
	ID int `json:"id" jsonschema:"required,minimum=1,maximum=4094"`
	Link
}

// A Link is the addressing of an interface or a VLAN.
type Link struct {
	// Addresses with their prefix lengths, as in 10.0.0.11/24.
	Addresses []string `json:"addresses"`
	// Default gateways, at most one for each IP family. One outside the subnet gets an on-link route.
	Gateways []string `json:"gateways"`
	// DNS servers.
	DNS []string `json:"dns"`
	// The MTU. Default: 1500 or, for a VLAN, the MTU of its interface.
	MTU int `json:"mtu" jsonschema:"minimum=576,maximum=65535"`
	// Whether to use DHCP as well. DHCP is always used if there are no addresses and no VLANs.
	DHCP bool `json:"dhcp"`
	// CIDRs, in place of addresses: the node's address or secondAddress that lies in each is set here. A group uses this to serve many nodes.
	Subnets []string `json:"subnets"`
	Routes  []Route  `json:"routes"`
}

// A Route is a static route.
type Route struct {
	// The destination, as a CIDR.
	To string `json:"to" jsonschema:"required,example=10.20.0.0/16"`
	// The router's IP address, in one of the subnets of this interface.
	Via string `json:"via" jsonschema:"required,example=10.0.0.254"`
	// The route's metric. The lowest wins.
	Metric int `json:"metric" jsonschema:"minimum=1,maximum=65535"`
}

// Netboot tunes how machines boot from the network.
type Netboot struct {
	// Extra kernel arguments for the network-booted system, such as console=ttyS0.
	KernelArgs []string `json:"kernelArgs"`
}

// A Pool is any number of workers that boot from one config. Each finds its own name and address at boot.
type Pool struct {
	// The pool's name: a DNS label that differs from every node's name.
	Name string `json:"name" jsonschema:"required,example=general"`
	// The group whose os, arch, labels and taints the pool takes. The pool's own win.
	Group string `json:"group"`
	// The pool's operating system. Default: the top-level os.
	OS string `json:"os"`
	// The pool's CPU architecture. Default: the top-level arch.
	Arch string `json:"arch" jsonschema:"enum=amd64,enum=arm64"`
	// Labels for each Node, in addition to bootsmith/pool.
	Labels map[string]string `json:"labels"`
	// Taints for each Node, as KEY=VALUE:EFFECT or KEY:EFFECT.
	Taints []string `json:"taints"`
}

// Cloud configures the nodes for the cloud that they run in.
type Cloud struct {
	// A file of `terraform output -json`, relative to cluster.yaml. Its outputs node_addresses and api_endpoint give the nodes' addresses and endpoint.host.
	Addresses string `json:"addresses"`
	// Whether kubelets wait for an external cloud controller manager. Add yours under manifests.
	ExternalProvider bool `json:"externalProvider"`
	// Whether pods may reach the metadata service, and so read their node's user data. Those of kube-system on the host's network always may.
	PodMetadataAccess bool `json:"podMetadataAccess"`
}

// Etcd tunes the etcd members.
type Etcd struct {
	// How long the configs may bootstrap a new cluster, counted from the first render or from `bootsmith refound`. Default: 30d.
	FoundingWindow time.Duration `json:"foundingWindow"`
	// Extra flags for etcd, without their leading dashes.
	ExtraArgs map[string]string `json:"extraArgs"`
}

// Backup sets how the cluster backs up etcd by itself.
type Backup struct {
	// Whether the etcd members and control planes save snapshots. Default: true.
	Enabled *bool `json:"enabled"`
	// How often they do. Default: 12h.
	Every time.Duration `json:"every"`
	// How many snapshots to keep. Default: 3 on each node, and 14 in the bucket.
	Keep int `json:"keep" jsonschema:"minimum=1,maximum=10000"`
	// A folder of an S3-compatible bucket, as s3://BUCKET/FOLDER. The control planes upload the snapshots there, encrypted to secrets.recipients.
	To string `json:"to"`
	// The store's URL. Default: Amazon S3.
	Endpoint string `json:"endpoint"`
	// The bucket's region, if the store needs one.
	Region string `json:"region"`
	// The login for the store. Default: a control plane's instance role, and on your computer AWS_ACCESS_KEY_ID or ~/.aws/credentials.
	Credentials *BucketCredentials `json:"credentials"`
}

// BucketCredentials are the keys for an S3-compatible store.
type BucketCredentials struct {
	// The access key's ID.
	AccessKey *Secret `json:"accessKey" jsonschema:"required"`
	// The secret key.
	SecretKey *Secret `json:"secretKey" jsonschema:"required"`
}

// PKI tunes the keys and certificates.
type PKI struct {
	// The algorithm of every new key. Default: ECDSA-P256.
	KeyAlgorithm string `json:"keyAlgorithm" jsonschema:"enum=ECDSA-P256,enum=RSA-2048,enum=RSA-3072,enum=RSA-4096"`
	// How long a worker's config can be used to join the cluster. Default: 365d.
	EnrolmentLifetime time.Duration `json:"enrolmentLifetime"`
	// How long control plane certificates are valid. Each control plane renews its own in the last third of that time. Default: 365d.
	ControlPlaneLifetime time.Duration `json:"controlPlaneLifetime"`
}

// Secrets configures encryption of the state and of backups.
type Secrets struct {
	// The age or SSH public keys to encrypt to. Any one of their private keys can decrypt. Set BOOTSMITH_IDENTITY to the path of yours.
	Recipients []string `json:"recipients"`
}

// Versions overrides the default versions of the components that bootsmith installs.
type Versions struct {
	// The containerd version, for operating systems that do not include containerd.
	Containerd string `json:"containerd"`
	// The runc version, which is installed together with containerd.
	Runc string `json:"runc"`
	// The version of the standard CNI plugins.
	CNIPlugins string `json:"cniPlugins"`
	// The tag of the registry.k8s.io/etcd image, such as v3.6.12 or 3.6.8-0, or `kubeadm` for the tag that kubeadm names. It must be
	// of the etcd minor version that goes with the Kubernetes version. By default, bootsmith chooses one and records it in cluster.lock.
	Etcd string `json:"etcd"`
	// The Flannel version.
	Flannel string `json:"flannel"`
	// The Calico version.
	Calico string `json:"calico"`
	// The version of Cilium and of its Helm chart.
	Cilium string `json:"cilium"`
	// The version of metrics-server's Helm chart, which is not that of its image.
	MetricsServer string `json:"metricsServer"`
	// The version of Helm that control planes download to install charts. It must be 4 or later.
	Helm string `json:"helm"`
	// The version of age, which control planes download to encrypt their uploads.
	Age string `json:"age"`
	// The version of rclone, which control planes download to upload backups.
	Rclone string `json:"rclone"`
	// The kube-vip version.
	KubeVIP string `json:"kubeVIP"`
	// The Fedora CoreOS stable version to network-boot and install, and to which `apply` updates running nodes.
	FCOS string `json:"fcos"`
	// The Flatcar version to network-boot and install, and to which `apply` updates running nodes. Setting it stops Flatcar's own updates.
	Flatcar string `json:"flatcar"`
}

// Mirrors replaces the public hosts that nodes download from.
type Mirrors struct {
	// The base URL of a file mirror. Nodes download https://HOST/PATH from this URL followed by /HOST/PATH.
	Files string `json:"files"`
	// The URL of a mirror for each registry, or for all others under "*".
	Registries map[string]string `json:"registries"`
}

// Proxy is used for downloads and image pulls.
type Proxy struct {
	// The proxy for http URLs. Default: the one for https.
	HTTP string `json:"http"`
	// The proxy for https URLs. Default: the one for http.
	HTTPS string `json:"https"`
	// Extra hosts, domains and CIDRs to reach without the proxy. The cluster's own are always included.
	NoProxy []string `json:"noProxy"`
	// The user to log in to the proxy as.
	Username string `json:"username"`
	// That user's password.
	Password *Secret `json:"password"`
}

// UserData configures the user data that is passed to a cloud.
type UserData struct {
	// The base URL where you publish the configs: https or, for Ignition, also gs or s3. User data then contains only a pointer: the config's URL and digest.
	Pointer string `json:"pointer"`
	// Which nodes get a pointer: all, or only control planes and etcd members. Default: all.
	PointerFor string `json:"pointerFor" jsonschema:"enum=all,enum=control-planes"`
	// The folder of a bucket that pointer serves, as s3://BUCKET/FOLDER. Commands then upload and withdraw the configs, through backup.endpoint and backup.credentials.
	UploadTo string `json:"uploadTo"`
	// Accepts that the user data of control planes and etcd members holds the cluster's keys, for whoever may view the machine.
	Inline bool `json:"inline"`
}

// Points reports whether the node's user data is a pointer to its config.
func (u UserData) Points(n Node) bool {
	return u.Pointer != "" && (u.PointerFor != "control-planes" || n.Has(RoleControlPlane) || n.Has(RoleEtcd))
}

// Text is content that is given inline or read from a file.
type Text struct {
	// The content, inline.
	Content string `json:"content"`
	// A file to read the content from, relative to cluster.yaml.
	File string `json:"file"`
}

// A Selector picks the nodes and pools that have any of its roles or names, or all if it has none.
type Selector struct {
	// Apply to the nodes with any of these roles. Pools are workers. With no roles, groups, nodes or pools, apply to all.
	Roles []Role `json:"roles"`
	// Apply to these nodes.
	Nodes []string `json:"nodes"`
	// Apply to these pools.
	Pools []string `json:"pools"`
	// Apply to the nodes and pools of these groups.
	Groups []string `json:"groups"`
}

func (s Selector) selectsAll() bool { return len(s.Roles)+len(s.Nodes)+len(s.Pools)+len(s.Groups) == 0 }

// Selects reports whether the selector matches the node.
func (s Selector) Selects(n Node) bool {
	names := s.Nodes
	if n.Pool {
		names = s.Pools
	}
	return s.selectsAll() || slices.ContainsFunc(s.Roles, n.Has) || slices.Contains(names, n.Name) || slices.Contains(s.Groups, n.Group)
}

// A File is written on nodes.
type File struct {
	// The absolute path on the node.
	Path string `json:"path" jsonschema:"required,example=/etc/motd"`
	Text
	// The permissions, in octal. Default: 0644, or 0600 for a secret.
	Mode string `json:"mode"`
	Selector
	// Where secret content comes from, in place of content or file.
	Secret *Secret `json:"secret"`
}

// A Unit is a systemd unit to add. With no content or file, it enables or masks a unit of the OS image.
type Unit struct {
	// The unit's name, with its suffix.
	Name string `json:"name" jsonschema:"required,example=backup.service"`
	Text
	// Whether it starts at boot. Default: true, unless it is masked or its text has no [Install] section.
	Enabled *bool `json:"enabled"`
	// Whether to mask the unit, so that it can never start.
	Masked bool `json:"masked"`
	Selector
}

// A Manifest holds Kubernetes objects that are applied when the cluster is bootstrapped, and later by `bootsmith apply`.
type Manifest struct {
	Text
	// A URL that control planes download the manifest from, in place of content or file.
	URL string `json:"url"`
	// The SHA-256 digest of what url serves.
	SHA256 string `json:"sha256"`
	// Where a secret manifest comes from, in place of content, file or url.
	Secret *Secret `json:"secret"`
}

// A Patch is merged into what bootsmith renders, in the order given.
type Patch struct {
	Selector
	// A Butane config with no header, for fcos and flatcar nodes.
	Butane json.RawMessage `json:"butane"`
	// A cloud-config, for ubuntu, debian and rocky nodes. Lists are appended to.
	CloudInit json.RawMessage `json:"cloudInit"`
	// Fields of kubeadm's ClusterConfiguration, InitConfiguration and JoinConfiguration. Lists are appended to.
	Kubeadm json.RawMessage `json:"kubeadm"`
	// Fields of the KubeletConfiguration.
	Kubelet json.RawMessage `json:"kubelet"`
	// Fields of the KubeProxyConfiguration, which all nodes share.
	KubeProxy json.RawMessage `json:"kubeProxy"`
	// Keys of containerd's config.toml, version 2.
	Containerd json.RawMessage `json:"containerd"`
}
