package plan

import (
	"cmp"
	"net"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodeconfig/manifests"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/component"
	"example.com/bootsmith/internal/topology"
)

// address returns the IP address that the node's components use.
func (c *Comparison) address() string {
	address := strings.TrimSpace(c.text[addressFile])
	for _, reported := range c.node.Live.Object().Status.Addresses {
		if reported.Type == core.NodeInternalIP {
			address = cmp.Or(address, reported.Address)
		}
	}
	return address
}

// urlHost returns the address as a URL has it.
func (c *Comparison) urlHost() string {
	return strings.TrimSuffix(net.JoinHostPort(c.address(), ""), ":")
}

// kubeadmConfig returns the config from which kubeadm makes the node's files.
func (c *Comparison) kubeadmConfig() (kubeadm.Config, error) {
	if !c.isControlPlane() {
		return kubeadm.KubeletOnly(c.Spec.Topology, c.Spec.Node, c.node.Name)
	}
	return c.controlPlaneConfig(), nil
}

func (c *Comparison) controlPlaneConfig() kubeadm.Config {
	config := c.Spec.Kubeadm
	config.Node = config.Node.With("localAPIEndpoint", "advertiseAddress", c.address())
	return config
}

// preflightConfig has an etcd that kubeadm does not try to reach, as control-plane.sh writes it.
func (c *Comparison) preflightConfig() string {
	config := c.controlPlaneConfig()
	return strings.Replace(config.Text(), config.Cluster.Section("etcd"), "etcd: {local: {imageTag: '"+c.Spec.EtcdTag+"'}}\n", 1)
}

// CanDerive reports whether the kubeadm that the node has can make the files of the Spec.
func (c *Comparison) CanDerive() bool {
	return !c.switching && len(c.replacementReasons()) == 0 && c.had.Kubernetes == c.Spec.Kubernetes && !c.replacesKubeadm()
}

func (c *Comparison) replacesKubeadm() bool {
	return slices.ContainsFunc(c.neededDownloads(), func(d nodespec.Download) bool { return d.Name == "kubeadm" })
}

// DeriveInput returns the input and the arguments of derive.sh. If the node needs another kubeadm, that must be staged.
func (c *Comparison) DeriveInput() (files []nodefiles.File, args []string, err error) {
	config, err := c.kubeadmConfig()
	if err != nil {
		return nil, nil, err
	}
	// The node may not have kubeadm's new patch files yet.
	if dir := config.Known().Patches.Directory; dir != "" {
		for _, file := range c.want {
			if name, inside := strings.CutPrefix(file.Path, strings.TrimSuffix(dir, "/")+"/"); inside {
				files = append(files, nodefiles.File{Path: "patches/" + name, Mode: 0o600, Content: file.Content})
			}
		}
	}
	if len(files) > 0 {
		config.Node = config.Node.With("patches", "directory", "patches")
	}
	args = []string{"kubeadm", "kubelet-start"}
	if c.replacesKubeadm() {
		args[0] = path.Join(nodespec.VarDir, "apply/new", c.Spec.BinDir, "kubeadm")
	}
	if c.isControlPlane() {
		args = append(args, "control-plane all")
	}
	return append(files, nodefiles.File{Path: "kubeadm.yaml", Mode: 0o600, Content: config.Text()}), args, nil
}

// TakeDerived takes the files that kubeadm has made, and adds those that the boot scripts make.
func (c *Comparison) TakeDerived(made nodespec.Files) {
	c.derived = nodespec.Files{}
	for _, file := range nodeMade {
		// The workers of an adopted cluster keep the kubelet config that its own tool stored.
		if made.Has(file) && (!c.Spec.Topology.Adopted || path.Ext(file) == ".env") {
			c.derived[file] = made[file]
		}
	}
	add := func(file, content string) {
		c.derived[file] = nodefiles.File{Path: file, Mode: 0o644, Content: content}
	}
	if !c.has(addressFile) {
		add(addressFile, c.address()+"\n")
	}
	// certify.sh adds flags that only a node away from its known address still needs, once it has the Spec.
	isAway := c.Spec.Topology.CertifiesKubelets && kubeadm.HasKnownAddress(c.Spec.Node) && !c.node.isAtKnownAddress()
	if settings, _, has := strings.Cut(c.text[kubeletEnv], " "+kube.RequestServingCertificate); has && !isAway {
		add(kubeletEnv, settings+"\n")
	}
	if c.isControlPlane() {
		add(nodespec.VarDir+"kubeadm.yaml", c.controlPlaneConfig().Text())
		add(nodespec.VarDir+"preflight.yaml", c.preflightConfig())
	}
	if c.Spec.Runs(component.Etcd) {
		add(manifestOf(component.Etcd), c.etcdManifest(strings.TrimSpace(made["/etcd-image"].Content)))
	}
	if c.Spec.Runs(nodespec.KubeVIP) {
		add(manifestOf(nodespec.KubeVIP), c.vipManifest())
	}
	// As refresh.sh does.
	for _, private := range []string{nodespec.KubeletDir + "config.yaml", manifestOf(component.Etcd), manifestOf(nodespec.KubeVIP)} {
		if file, has := c.derived[private]; has {
			file.Mode = 0o600
			c.derived[private] = file
		}
	}
}

// etcdContainer returns the container of the etcd that the node runs, as far as its manifest can be read.
func (c *Comparison) etcdContainer() core.Container {
	return append(readPod(c.text[manifestOf(component.Etcd)]).Containers, core.Container{})[0]
}

var atBoot = regexp.MustCompile(`(?m)^( *[a-z]*: )AT_BOOT_(\w+)$`)

// etcdManifest fills in etcd's pod as etcd.sh does for a member that has its data.
func (c *Comparison) etcdManifest(kubeadmImage string) string {
	repository, kubeadmTag, _ := strings.Cut(kubeadmImage, ":")
	values := map[string]string{
		"IMAGE": repository + ":" + cmp.Or(c.Spec.EtcdTag, kubeadmTag),
		"POD":   "etcd", "NAME": c.Spec.Name, "IP": c.urlHost(), "PORT": "2379", "DATA": "/var/lib/etcd",
		"STATE": "existing", "CLUSTER": c.Spec.Name + "=" + topology.URL(c.Spec.Address, 2380),
	}
	// etcd reads this only while it has no data, so it is not worth a restart.
	for _, variable := range c.etcdContainer().Env {
		if variable.Name == "CLUSTER" {
			values[variable.Name] = variable.Value
		}
	}
	return atBoot.ReplaceAllStringFunc(c.want[nodespec.EtcdTemplate].Content, func(line string) string {
		match := atBoot.FindStringSubmatch(line)
		return match[1] + strconv.Quote(values[match[2]])
	})
}

var (
	chosenInterface = regexp.MustCompile(`name: "?vip_interface"?\n *value: (.*)`)
	openInterface   = regexp.MustCompile(`"?` + regexp.QuoteMeta(manifests.InterfacePlaceholder) + `"?`)
)

// vipManifest returns kube-vip's pod, with the interface that vip.sh has chosen on the node.
func (c *Comparison) vipManifest() string {
	manifest := c.want[nodespec.VIPTemplate].Content
	if chosen := chosenInterface.FindStringSubmatch(c.text[nodespec.VIPTemplate]); chosen != nil {
		return openInterface.ReplaceAllLiteralString(manifest, chosen[1])
	}
	return manifest
}
