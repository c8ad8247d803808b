package kubeadm

import "example.com/bootsmith/internal/base/kube"

// These are the fields that bootsmith sets. kubeadm's own types cannot be
// imported without all of Kubernetes, and the kubelet's write out every zero.

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

func kubeadmKind(kind string) typeMeta { return typeMeta{"kubeadm.k8s.io/v1beta4", kind} }

type initConfiguration struct {
	typeMeta
	BootstrapTokens  []bootstrapToken `json:"bootstrapTokens"`
	LocalAPIEndpoint apiEndpoint      `json:"localAPIEndpoint"`
	NodeRegistration nodeRegistration `json:"nodeRegistration"`
	Patches          struct {
		Directory string `json:"directory"`
	} `json:"patches,omitzero"`
}

type bootstrapToken struct {
	TTL string `json:"ttl"`
}

type apiEndpoint struct {
	AdvertiseAddress string `json:"advertiseAddress"`
	BindPort         int    `json:"bindPort"`
}

type nodeRegistration struct {
	Name                  string       `json:"name,omitempty"`
	CRISocket             string       `json:"criSocket"`
	Taints                []kube.Taint `json:"taints"` // null would mean kubeadm's default
	KubeletExtraArgs      []kube.Arg   `json:"kubeletExtraArgs,omitempty"`
	IgnorePreflightErrors []string     `json:"ignorePreflightErrors"`
}

type joinConfiguration struct {
	typeMeta
	Discovery struct {
		File struct {
			KubeConfigPath string `json:"kubeConfigPath"`
		} `json:"file"`
	} `json:"discovery"`
	NodeRegistration nodeRegistration `json:"nodeRegistration"`
}

type clusterConfiguration struct {
	typeMeta
	ClusterName          string     `json:"clusterName"`
	KubernetesVersion    string     `json:"kubernetesVersion"`
	ControlPlaneEndpoint string     `json:"controlPlaneEndpoint"`
	EncryptionAlgorithm  string     `json:"encryptionAlgorithm"`
	CertificateValidity  string     `json:"certificateValidityPeriod,omitempty"`
	Networking           networking `json:"networking"`
	Etcd                 etcd       `json:"etcd"`
	APIServer            component  `json:"apiServer"`
	ControllerManager    component  `json:"controllerManager"`
	Scheduler            component  `json:"scheduler"`
	Proxy                addon      `json:"proxy,omitzero"`
}

type networking struct {
	PodSubnet     string `json:"podSubnet"`
	ServiceSubnet string `json:"serviceSubnet"`
	DNSDomain     string `json:"dnsDomain"`
}

type etcd struct {
	Local    *localEtcd    `json:"local,omitempty"`
	External *externalEtcd `json:"external,omitempty"`
}

type localEtcd struct {
	DataDir   string     `json:"dataDir"`
	ImageTag  string     `json:"imageTag,omitempty"`
	ExtraArgs []kube.Arg `json:"extraArgs,omitempty"`
}

type externalEtcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile"`
	CertFile  string   `json:"certFile"`
	KeyFile   string   `json:"keyFile"`
}

type component struct {
	CertSANs     []string   `json:"certSANs,omitempty"`
	ExtraArgs    []kube.Arg `json:"extraArgs"`
	ExtraVolumes []volume   `json:"extraVolumes,omitempty"`
}

type volume struct {
	Name      string `json:"name"`
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly"`
	PathType  string `json:"pathType"`
}

type addon struct {
	Disabled bool `json:"disabled"`
}

type kubeletConfiguration struct {
	typeMeta
	CgroupDriver             string       `json:"cgroupDriver,omitempty"`
	ClusterDNS               []string     `json:"clusterDNS,omitempty"`
	ClusterDomain            string       `json:"clusterDomain,omitempty"`
	ContainerRuntimeEndpoint string       `json:"containerRuntimeEndpoint,omitempty"`
	VolumePluginDir          string       `json:"volumePluginDir,omitempty"`
	ResolvConf               string       `json:"resolvConf,omitempty"`
	StaticPodPath            string       `json:"staticPodPath,omitempty"`
	TLSCertFile              string       `json:"tlsCertFile,omitempty"`
	TLSPrivateKeyFile        string       `json:"tlsPrivateKeyFile,omitempty"`
	ServerTLSBootstrap       *bool        `json:"serverTLSBootstrap,omitempty"`
	TLSCipherSuites          []string     `json:"tlsCipherSuites,omitempty"`
	EnableProfilingHandler   *bool        `json:"enableProfilingHandler,omitempty"`
	ProtectKernelDefaults    bool         `json:"protectKernelDefaults,omitempty"`
	SeccompDefault           bool         `json:"seccompDefault,omitempty"`
	PodPidsLimit             int          `json:"podPidsLimit,omitempty"`
	SerializeImagePulls      *bool        `json:"serializeImagePulls,omitempty"`
	RegisterWithTaints       []kube.Taint `json:"registerWithTaints,omitempty"`
	Authentication           struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication,omitzero"`
}

type kubeProxyConfiguration struct {
	typeMeta
	Mode               string `json:"mode"`
	ClusterCIDR        string `json:"clusterCIDR"`
	MetricsBindAddress string `json:"metricsBindAddress,omitempty"`
}
