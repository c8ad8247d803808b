package cluster

import "encoding/json"

// A Group holds settings that nodes share. A node or a pool joins it with group, and a selector picks it with groups.
type Group struct {
	// The group's name: a DNS label.
	Name string `json:"name" jsonschema:"required,example=gpu"`
	// The roles of its nodes.
	Roles []Role `json:"roles"`
	// The operating system of its nodes.
	OS string `json:"os"`
	// The CPU architecture of its nodes.
	Arch string `json:"arch" jsonschema:"enum=amd64,enum=arm64"`
	// The disk to install the OS on.
	Disk string `json:"disk"`
	// The shape of its nodes' static networking. Each node gives its own addresses and MAC addresses.
	Interfaces []Interface `json:"interfaces"`
	// Labels, which are added to each node's own.
	Labels map[string]string `json:"labels"`
	// Taints, which are added to each node's own.
	Taints []string `json:"taints"`
}

// A Disk is a data disk. Nodes format it if it is blank, and mount it before containerd, etcd and the kubelet start.
type Disk struct {
	// The block device, best named under /dev/disk/by-id or /dev/disk/by-path.
	Device string `json:"device" jsonschema:"required,example=/dev/sdb"`
	// The mount point.
	Path string `json:"path" jsonschema:"required,example=/var/lib/longhorn"`
	// The filesystem. Default: ext4.
	Filesystem string `json:"filesystem" jsonschema:"enum=ext4,enum=xfs"`
	// Mount options, such as noatime.
	Options []string `json:"options"`
	// Whether its data survives a reinstall. Default: true, except for /var/lib/containerd and /var/lib/kubelet.
	Keep *bool `json:"keep"`
	// Whether to format the disk although it holds something that bootsmith did not make. That data is lost.
	Wipe bool `json:"wipe"`
	Selector
}

// A Chart is a Helm chart. It is installed as a Helm release when the cluster is bootstrapped, and upgraded by `bootsmith apply`.
type Chart struct {
	// The release's name. An entry with no url sets the values of the built-in release of that name: cilium, or an add-on.
	Name string `json:"name" jsonschema:"required,example=cert-manager"`
	// The URL of the chart's .tgz archive or, with version, of a chart repository or an oci:// chart.
	URL string `json:"url"`
	// The chart's name in the repository. Default: the release's name.
	Chart string `json:"chart"`
	// The chart's exact version.
	Version string `json:"version"`
	// The SHA-256 digest of the chart's archive. Default: the one that `bootsmith lock` pins.
	SHA256 string `json:"sha256"`
	// The release's namespace, which is created if it is missing. Default: the release's name.
	Namespace string `json:"namespace"`
	// The chart's values. They override those in valuesFile.
	Values json.RawMessage `json:"values"`
	// A file of values, relative to cluster.yaml.
	ValuesFile string `json:"valuesFile"`
	// Secret values, each under its key as helm's --set takes it, such as auth.password.
	SecretValues map[string]*Secret `json:"secretValues"`
	// Whether bootsmith only installs the release, and then leaves it to Flux, Argo CD or you.
	InstallOnly bool `json:"installOnly"`
}

// A Secret is a value that stays out of cluster.yaml: give file or env. Plain text in its place is taken as the value.
type Secret struct {
	// A file that holds the value, relative to cluster.yaml. An age file is decrypted with the key in BOOTSMITH_IDENTITY.
	File string `json:"file"`
	// The environment variable that holds the value.
	Env string `json:"env"`

	// Value is empty until Cluster.ReadSecrets has read it.
	Value string `json:"-"`
}

// A Registry is the login for a container registry.
type Registry struct {
	// The user to log in as.
	Username string `json:"username" jsonschema:"required,example=robot"`
	// That user's password or access token.
	Password *Secret `json:"password" jsonschema:"required"`
}

// OIDC lets people log in to the API server with the ID tokens of an OpenID Connect provider.
type OIDC struct {
	// The provider's https URL, exactly as its tokens' iss claim has it.
	Issuer string `json:"issuer" jsonschema:"required,example=https://login.example.com"`
	// The client ID, which the tokens' aud claim must have.
	ClientID string `json:"clientID" jsonschema:"required,example=kubernetes"`
	// The claim that names the user, such as email. Default: sub.
	UsernameClaim string `json:"usernameClaim"`
	// The text put before each username, so that none can pass for a system: user. Default: oidc:
	UsernamePrefix *string `json:"usernamePrefix"`
	// The claim that lists the user's groups. Default: none.
	GroupsClaim string `json:"groupsClaim"`
	// The text put before each group. Default: oidc:
	GroupsPrefix *string `json:"groupsPrefix"`
	// Claims that a token must have, with their values.
	RequiredClaims map[string]string `json:"requiredClaims"`
	// The PEM CA certificates that sign the provider's certificate. Default: the nodes' own, with trustedCAs.
	CA *Text `json:"ca"`
}

// Audit tunes the API server's audit log, which each control plane writes to /var/log/kubernetes/audit/audit.log.
type Audit struct {
	// Whether there is an audit log. Default: true, unless a kubeadm patch sets the audit flags itself.
	Enabled *bool `json:"enabled"`
	// The audit policy. The default records who did what, and never the content of a Secret or a token.
	Policy *Text `json:"policy"`
	// The size in megabytes at which the log is rotated. Default: 100.
	MaxSize int `json:"maxSize" jsonschema:"minimum=1,maximum=1000000"`
	// How many rotated logs to keep. Default: 10.
	MaxBackups int `json:"maxBackups" jsonschema:"minimum=1,maximum=1000000"`
	// For how many days to keep a rotated log. Default: 30.
	MaxAge int `json:"maxAge" jsonschema:"minimum=1,maximum=1000000"`
}
