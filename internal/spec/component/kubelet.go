package component

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/ptr"
)

type KubeletNode struct {
	Disk Disk
	// PodAddresses is how many pods of one node can have an IP address, or 0 if the CNI sets no such limit.
	PodAddresses int
}

type kubelet struct {
	settings
	kubeletconfig.KubeletConfiguration
	cmd command
}

func (c Checker) CheckKubelet(layers []Layer, flags []Flag, node KubeletNode) {
	k := kubelet{cmd: c.checkFlags(Kubelet, flags)}
	k.cmd.checkKubeletFlags(node.Disk)
	var valid bool
	if k.settings, valid = k.cmd.merge(slices.Concat(layers, k.cmd.flagLayers()), &k.KubeletConfiguration); !valid {
		k.cmd.checkGateFlags()
		return
	}
	k.checkGatedSettings(k.checkGates(append(k.gateSettings(k.FeatureGates), k.cmd.gateSettings()...)))
	k.checkNumbers()
	k.checkImages()
	k.checkShutdown()
	k.checkServer(node.Disk)
	k.checkEviction()
	k.checkReservations()
	k.checkCPUManager()
	k.checkMemoryManager()
	k.checkChoices("logging.format", "text json", k.Logging.Format)
	k.checkChoices("memorySwap.swapBehavior", "NoSwap LimitedSwap", k.MemorySwap.SwapBehavior)
	k.checkChoices("configMapAndSecretChangeDetectionStrategy", "Get Cache Watch", string(k.ConfigMapAndSecretChangeDetectionStrategy))
	k.checkChoices("memoryReservationPolicy", "None TieredReservation", string(k.MemoryReservationPolicy))
	k.checkOthers(node)
}

func (cmd command) checkKubeletFlags(disk Disk) {
	cmd.checkNamedFiles(StaticPod{Disk: disk})
	cmd.needs(Fatal, []string{"image-credential-provider-config"}, "image-credential-provider-bin-dir")
	cmd.mustStayOn(Mistaken, "rotate-certificates", "the node leaves the cluster when its client certificate expires")
	if flag, given := cmd.last("cgroup-driver"); given && flag.Value != "systemd" {
		cmd.reportValue(Mistaken, flag, "containerd uses systemd's cgroups, so the kubelet must too", "Remove this flag.")
	}
	if flag, given := cmd.last("fail-swap-on"); given && flag.isFalse() {
		cmd.reportName(Mistaken, flag, "with only --fail-swap-on=false, bootsmith still turns swap off",
			"Set failSwapOn: false in a kubelet patch instead.")
	}
}

// flagFields maps each flag to the field that it overrides, for the fields that have a rule.
var flagFields = map[string]string{
	"allowed-unsafe-sysctls": "allowedUnsafeSysctls", "cgroup-root": "cgroupRoot", "cgroups-per-qos": "cgroupsPerQOS",
	"container-log-max-files": "containerLogMaxFiles", "cpu-cfs-quota-period": "cpuCFSQuotaPeriod", "cpu-manager-policy": "cpuManagerPolicy",
	"cpu-manager-policy-options": "cpuManagerPolicyOptions", "enforce-node-allocatable": "enforceNodeAllocatable",
	"event-burst": "eventBurst", "event-qps": "eventRecordQPS", "eviction-hard": "evictionHard", "eviction-soft": "evictionSoft",
	"eviction-soft-grace-period": "evictionSoftGracePeriod", "healthz-port": "healthzPort",
	"image-gc-high-threshold": "imageGCHighThresholdPercent", "image-gc-low-threshold": "imageGCLowThresholdPercent",
	"kube-api-burst": "kubeAPIBurst", "kube-api-qps": "kubeAPIQPS", "kube-reserved": "kubeReserved", "kube-reserved-cgroup": "kubeReservedCgroup",
	"max-pods": "maxPods", "memory-manager-policy": "memoryManagerPolicy", "oom-score-adj": "oomScoreAdj", "pods-per-core": "podsPerCore",
	"port": "port", "read-only-port": "readOnlyPort", "register-node": "registerNode", "reserved-cpus": "reservedSystemCPUs",
	"serialize-image-pulls": "serializeImagePulls", "system-cgroups": "systemCgroups", "system-reserved": "systemReserved",
	"system-reserved-cgroup": "systemReservedCgroup", "topology-manager-policy": "topologyManagerPolicy",
}

// flagLayers turns flags into patches, so that the same rules hold for both.
func (cmd command) flagLayers() (layers []Layer) {
	for _, name := range slices.Sorted(maps.Keys(cmd.flags)) {
		flag, given := cmd.last(name)
		if !given || flagFields[name] == "" {
			continue
		}
		var value any = flag.Value
		switch cmd.table().Flags[Kubelet][name] {
		case "bool":
			value = !flag.isFalse()
		case "int32":
			value, _ = flag.number()
		case "strings":
			value = cmd.items(name)
		case "mapStringString":
			pairs := map[string]string{}
			for _, item := range cmd.items(name) {
				key, text, _ := strings.Cut(strings.Replace(item, "<", "=", 1), "=")
				pairs[key] = text
			}
			value = pairs
		}
		data, _ := json.Marshal(map[string]any{flagFields[name]: value}) // of plain values
		layers = append(layers, Layer{JSON: data, At: flag.At, isFlag: true})
	}
	return layers
}

func (k kubelet) checkGatedSettings(g gates) {
	k.needsGate(g, "CustomCPUCFSQuotaPeriod", "cpuCFSQuotaPeriod", k.CPUCFSQuotaPeriod != nil && k.CPUCFSQuotaPeriod.Duration != 100*time.Millisecond)
	k.needsGate(g, "DefaultPodSysctls", "defaultPodSysctls", len(k.DefaultPodSysctls) > 0)
	k.needsGate(g, "GracefulNodeShutdown", "shutdownGracePeriod", k.ShutdownGracePeriod.Duration > 0)
	k.needsGate(g, "GracefulNodeShutdownBasedOnPodPriority", "shutdownGracePeriodByPodPriority", len(k.ShutdownGracePeriodByPodPriority) > 0)
	k.needsGate(g, "ImageMaximumGCAge", "imageMaximumGCAge", k.ImageMaximumGCAge.Duration != 0)
	k.needsGate(g, "KubeletCrashLoopBackOffMax", "crashLoopBackOff", k.CrashLoopBackOff.MaxContainerRestartPeriod != nil)
	k.needsGate(g, "KubeletEnsureSecretPulledImages", "imagePullCredentialsVerificationPolicy", k.ImagePullCredentialsVerificationPolicy != "")
	k.needsGate(g, "MemoryQoS", "memoryReservationPolicy", k.MemoryReservationPolicy == "TieredReservation")
	k.needsGate(g, "NodeLogQuery", "enableSystemLogQuery", isTrue(k.EnableSystemLogQuery))
	k.needsGate(g, "NodeSwap", "memorySwap", k.MemorySwap.SwapBehavior != "")
	k.needsGate(g, "RotateKubeletServerCertificate", "serverTLSBootstrap", k.ServerTLSBootstrap)
	for _, option := range []string{"align-by-socket", "distribute-cpus-across-cores"} {
		k.needsGate(g, "CPUManagerPolicyAlphaOptions", "cpuManagerPolicyOptions", k.CPUManagerPolicyOptions[option] != "")
	}
}

func isTrue(value *bool) bool  { return value != nil && *value }
func isFalse(value *bool) bool { return value != nil && !*value }

func (k kubelet) checkNumbers() {
	port, percent := span{0, 65535}, span{0, 100}
	k.checkRanges(true, map[string]span{
		"eventBurst": notNegative, "imageMaximumGCAge": notNegative, "kubeAPIBurst": notNegative, "maxOpenFiles": notNegative, "maxPods": notNegative,
		"nodeLeaseDurationSeconds": positive, "podsPerCore": notNegative, "port": port, "readOnlyPort": port, "registryBurst": notNegative,
		"shutdownGracePeriod": positive, "shutdownGracePeriodCriticalPods": positive,
	})
	k.checkRanges(false, map[string]span{
		"containerLogMaxFiles": {2, math.Inf(1)}, "containerLogMaxWorkers": positive, "containerLogMonitorInterval": {3, math.Inf(1)},
		"cpuCFSQuotaPeriod": {0.001, 1}, "crashLoopBackOff.maxContainerRestartPeriod": {1, 300}, "eventRecordQPS": notNegative, "healthzPort": port,
		"imageGCHighThresholdPercent": percent, "imageGCLowThresholdPercent": percent, "iptablesDropBit": {0, 31}, "iptablesMasqueradeBit": {0, 31},
		"kubeAPIQPS": notNegative, "maxParallelImagePulls": positive, "memoryThrottlingFactor": {0.000001, 1}, "nodeStatusMaxImages": {-1, math.Inf(1)},
		"oomScoreAdj": {-1000, 1000}, "registryPullQPS": notNegative, "tracing.samplingRatePerMillion": {0, 1e6},
	})
	if ids := ptr.Deref(ptr.Deref(k.UserNamespaces, kubeletconfig.UserNamespaces{}).IDsPerPod, 65536); ids < 65536 || ids%65536 != 0 || ids > math.MaxUint32 {
		k.refuse("userNamespaces.idsPerPod must be a multiple of 65536, below 2^32", "Use 65536 or 131072.", "userNamespaces.idsPerPod")
	}
}

func (k kubelet) checkImages() {
	if high, low := ptr.Deref(k.ImageGCHighThresholdPercent, 85), ptr.Deref(k.ImageGCLowThresholdPercent, 80); low >= high && high >= 0 && low <= 100 {
		k.refuse(fmt.Sprintf("imageGCHighThresholdPercent (%d) must be above imageGCLowThresholdPercent (%d)", high, low), "Set both. The defaults are 85 and 80.",
			"imageGCHighThresholdPercent", "imageGCLowThresholdPercent")
	}
	youngest := cmp.Or(k.ImageMinimumGCAge.Duration, 2*time.Minute)
	if oldest := k.ImageMaximumGCAge.Duration; oldest > 0 && oldest <= youngest {
		k.refuse(fmt.Sprintf("imageMaximumGCAge must be above imageMinimumGCAge (%s)", youngest), "Change one of the two.", "imageMaximumGCAge", "imageMinimumGCAge")
	}
	if isTrue(k.SerializeImagePulls) && ptr.Deref(k.MaxParallelImagePulls, 1) > 1 {
		k.refuse("maxParallelImagePulls cannot be above 1 while serializeImagePulls is true", "Remove serializeImagePulls.", "maxParallelImagePulls", "serializeImagePulls")
	}
	const allowlisted = "NeverVerifyAllowlistedImages"
	k.checkChoices("imagePullCredentialsVerificationPolicy", "NeverVerify NeverVerifyPreloadedImages AlwaysVerify "+allowlisted, string(k.ImagePullCredentialsVerificationPolicy))
	if len(k.PreloadedImagesVerificationAllowlist) > 0 && k.ImagePullCredentialsVerificationPolicy != allowlisted {
		k.refuse("preloadedImagesVerificationAllowlist needs its policy", "Set imagePullCredentialsVerificationPolicy to "+allowlisted+".", "preloadedImagesVerificationAllowlist")
	}
}

func (k kubelet) checkShutdown() {
	if k.ShutdownGracePeriodCriticalPods.Duration > max(0, k.ShutdownGracePeriod.Duration) {
		k.refuse("shutdownGracePeriodCriticalPods is a part of shutdownGracePeriod, and cannot be longer", "Raise shutdownGracePeriod.", "shutdownGracePeriodCriticalPods", "shutdownGracePeriod")
	}
	if len(k.ShutdownGracePeriodByPodPriority) > 0 && k.ShutdownGracePeriod.Duration > 0 {
		k.refuse("shutdownGracePeriodByPodPriority excludes shutdownGracePeriod", "Remove one of the two.", "shutdownGracePeriodByPodPriority", "shutdownGracePeriod")
	}
}

func (k kubelet) checkServer(disk Disk) {
	k.checkChoices("authorization.mode", "Webhook AlwaysAllow", string(k.Authorization.Mode))
	k.checkChoices("tlsCipherSuites", cipherSuites(), k.TLSCipherSuites...)
	for _, file := range []struct{ field, path, holds string }{
		{"authentication.x509.clientCAFile", k.Authentication.X509.ClientCAFile, "CERTIFICATE"}, {"tlsCertFile", k.TLSCertFile, "CERTIFICATE"}, {"tlsPrivateKeyFile", k.TLSPrivateKeyFile, "KEY"},
	} {
		if file.path != "" {
			_, at, _ := k.origin(file.field)
			namedFile{k.cmd, StaticPod{Disk: disk}, Flag{Name: file.field, At: at}, path.Clean(file.path)}.check(holdsPEM(file.holds))
		}
	}
	if isFalse(k.EnableServer) || isFalse(k.EnableDebuggingHandlers) {
		k.flag(Doubtful, "with this turned off, kubectl logs and exec fail on these nodes, and so does bootsmith's tunnel to etcd", "Remove it.",
			map[bool]string{true: "enableServer", false: "enableDebuggingHandlers"}[isFalse(k.EnableServer)])
	}
	if isTrue(k.EnableSystemLogQuery) && isFalse(k.EnableSystemLogHandler) {
		k.refuse("enableSystemLogQuery needs enableSystemLogHandler", "Remove one of the two.", "enableSystemLogQuery", "enableSystemLogHandler")
	}
}

var namespacedSysctl = regexp.MustCompile(`^(kernel[./](shm|msg|sem|domainname)|fs[./]mqueue[./]|net[./]|user[./])`)

func (k kubelet) checkOthers(node KubeletNode) {
	if isFalse(k.RegisterNode) {
		k.flag(Fatal, "with registerNode: false, these nodes never join", "Remove it.", "registerNode")
	}
	if k.RunOnce {
		k.flag(Fatal, "with runOnce, the kubelet exits", "Remove it.", "runOnce")
	}
	if k.PodLogsDir != "" && (!path.IsAbs(k.PodLogsDir) || path.Clean(k.PodLogsDir) != k.PodLogsDir) {
		k.refuse("podLogsDir must be a plain absolute path", "Start it with /, and leave out the final slash.", "podLogsDir")
	}
	for _, sysctl := range k.AllowedUnsafeSysctls {
		if !namespacedSysctl.MatchString(sysctl) {
			k.refuse(quote(sysctl)+" in allowedUnsafeSysctls is not namespaced", "Set it for the whole node, with a file in /etc/sysctl.d.", "allowedUnsafeSysctls")
		}
	}
	if k.MemorySwap.SwapBehavior == "LimitedSwap" && !isFalse(k.FailSwapOn) {
		k.flag(Doubtful, "swap stays off on these nodes, so LimitedSwap has no effect", "Add failSwapOn: false.", "memorySwap.swapBehavior")
	}
	if node.PodAddresses > 0 && int(k.MaxPods) > node.PodAddresses+hostNetworkPods {
		k.flag(Doubtful, fmt.Sprintf("maxPods is %d, but each node has IP addresses for only %d pods", k.MaxPods, node.PodAddresses),
			"Lower maxPods or, for a new cluster, lower network.nodeMask.", "maxPods")
	}
}

// hostNetworkPods is room for the pods that need no address, such as kube-proxy and the CNI's.
const hostNetworkPods = 3
