package component

import (
	"slices"
	"strings"
)

// CheckControllerManager checks what users add to kube-controller-manager's static pod. The CNI takes each node's
// pod CIDR from its Node if usesNodeCIDRs is set.
func (c Checker) CheckControllerManager(pod StaticPod, usesNodeCIDRs bool) {
	cmd := c.checkLeaderElected(ControllerManager, pod)
	needed := []controller{
		{"certificatesigningrequest-approving-controller", "csrapproving", "no worker can join"},
		{"certificatesigningrequest-signing-controller", "csrsigning", "no worker can join"},
		{"daemonset-controller", "daemonset", "kube-proxy and the CNI get no pods"},
		{"root-ca-certificate-publisher-controller", "root-ca-cert-publisher", "no pod can mount its service account"},
	}
	if usesNodeCIDRs {
		needed = append(needed, controller{"node-ipam-controller", "nodeipam", noPodCIDR})
		cmd.mustStayOn(Fatal, "allocate-node-cidrs", noPodCIDR)
	}
	cmd.checkControllers(needed)
	cmd.mustStayOn(Mistaken, "use-service-account-credentials", "RBAC denies the controllers their work")
}

const noPodCIDR = "nodes get no pod CIDR, which the CNI needs"

func (c Checker) CheckScheduler(pod StaticPod) { c.checkLeaderElected(Scheduler, pod) }

func (c Checker) checkLeaderElected(component string, pod StaticPod) command {
	cmd := c.checkFlags(component, pod.Flags)
	cmd.checkGateFlags()
	cmd.checkNamedFiles(pod)
	cmd.checkVolumes(pod)
	if flag, given := cmd.last("leader-elect"); !given || !flag.isFalse() {
		cmd.mustExceed("leader-elect-lease-duration", 15, 1, "leader-elect-renew-deadline", 10)
		cmd.mustExceed("leader-elect-renew-deadline", 10, 1.2, "leader-elect-retry-period", 2)
	}
	if pod.Replicas > 1 {
		cmd.mustStayOn(Mistaken, "leader-elect", "every control plane's "+component+" acts at once, and they work against each other")
	}
	return cmd
}

type controller struct{ name, formerName, without string }

// formerControllerNames still work, but --help does not list them.
var formerControllerNames = strings.Fields(`attachdetach bootstrapsigner cloud-node-lifecycle clusterrole-aggregation cronjob csrapproving csrcleaner csrsigning
	daemonset deployment disruption endpoint endpointslice endpointslicemirroring ephemeral-volume garbagecollector horizontalpodautoscaling job
	legacy-service-account-token-cleaner namespace nodeipam nodelifecycle persistentvolume-binder persistentvolume-expander podgc pv-protection pvc-protection
	replicaset replicationcontroller resource-claim-controller resourcequota root-ca-cert-publisher route service serviceaccount serviceaccount-token
	statefulset storage-version-gc svm tokencleaner ttl ttl-after-finished`)

func (cmd command) checkControllers(needed []controller) {
	flag, given := cmd.last("controllers")
	if !given {
		return
	}
	items := cmd.items(flag.Name)
	for _, item := range items {
		name := strings.TrimPrefix(item, "-")
		if name != "*" && !slices.Contains(formerControllerNames, name) && !cmd.requireListed(Fatal, "controller", name, flag.valueAt(), func(t *Table) []string { return t.Controllers }) {
			return
		}
	}
	for _, c := range needed {
		// The first item that names a controller decides.
		i := slices.IndexFunc(items, func(item string) bool {
			return slices.Contains([]string{c.name, c.formerName}, strings.TrimPrefix(item, "-"))
		})
		if i >= 0 && strings.HasPrefix(items[i], "-") || i < 0 && !slices.Contains(items, "*") {
			cmd.reportValue(Mistaken, flag, "--controllers leaves out "+c.name+", so "+c.without,
				"Start the list with *,bootstrapsigner,tokencleaner, and do not turn that controller off.")
			return
		}
	}
}
