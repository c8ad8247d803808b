package plan

import (
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodespec"
)

// cautions has what a plan says when one of a node's files gains a setting that a workload may trip over.
var cautions = []struct{ file, setting, text string }{
	{
		kube.AuthenticationConfig, "anonymous:",
		"Requests with no credentials reach only /livez, /readyz and /healthz, and no longer /version or cluster-info.",
	},
	{
		nodespec.KubeadmConfig, kubeadm.KubeletCAFlag,
		"The API server verifies kubelets. Logs and exec fail on a Node that cluster.yaml does not account for, unless its kubelet has serverTLSBootstrap.",
	},
	{
		kube.AdmissionConfig, "enforce:",
		"Pod Security refuses new pods that break the baseline level, except in kube-system and in namespaces that are labelled otherwise.",
	},
	{
		nodespec.NodeEnv, "kubepods.slice",
		"Pods on the host's network lose the cloud's metadata service, except in kube-system. cloud.podMetadataAccess lets all pods through.",
	},
	{nodespec.KubeadmConfig, "DenyServiceExternalIPs", "Services can no longer gain externalIPs."},
	{
		nodespec.KubeadmConfig, "service-account-extend-token-expiration",
		"New service account tokens may expire after an hour, so a client must read its token's file again.",
	},
	{nodespec.KubeadmConfig, "seccompDefault: true", "New containers get the runtime's default seccomp profile."},
	{nodespec.KubeadmConfig, "podPidsLimit:", "The number of processes and threads in a new pod is limited."},
}

func (c *Comparison) gains(file, setting string) bool {
	return strings.Contains(c.want[file].Content, setting) && !strings.Contains(c.text[file], setting)
}

func (c *Comparison) cautions() (texts []string) {
	for _, caution := range cautions {
		if c.gains(caution.file, caution.setting) {
			texts = append(texts, caution.text)
		}
	}
	return texts
}

func (p Plan) cautionsText() (text string) {
	var all []string
	for _, n := range p.Nodes {
		all = append(all, n.Cautions...)
	}
	slices.Sort(all)
	for _, caution := range slices.Compact(all) {
		text += "  " + caution + "\n"
	}
	return text
}
