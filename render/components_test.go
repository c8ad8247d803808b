package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/pki"
)

func TestPatchesKeepWhatTheClusterReliesOn(t *testing.T) {
	const kubeadm, etcd, kubelet, containerd = "/etc/bootsmith/kubeadm.yaml", "/etc/bootsmith/etcd.yaml", "/etc/kubernetes/kubelet.conf.d/50-bootsmith.conf", "/etc/containerd/config.toml"
	plugins := func(args string) string {
		return "patches: [{kubeadm: {cluster: {apiServer: {extraArgs: [" + args + "]}}}}]"
	}
	runtime := func(fields string) string {
		return "patches: [{containerd: {plugins: {io.containerd.grpc.v1.cri: {containerd: {runtimes: {second: {" + fields + "}}}}}}}]"
	}
	for name, test := range map[string]struct{ input, file, want, unwanted string }{
		"NodeRestriction is kept":   {plugins("{name: enable-admission-plugins, value: AlwaysPullImages}"), kubeadm, `value: "?NodeRestriction,AlwaysPullImages`, ""},
		"NodeRestriction is listed": {plugins("{name: enable-admission-plugins, value: 'AlwaysPullImages,NodeRestriction'}"), kubeadm, "AlwaysPullImages,NodeRestriction", "NodeRestriction,"},
		"NodeRestriction is overruled": {
			plugins("{name: enable-admission-plugins, value: AlwaysPullImages}, {name: disable-admission-plugins, value: NodeRestriction}") + "\nignoreChecks: ['kube-apiserver:NodeRestriction']",
			kubeadm, `value: "?AlwaysPullImages`, "NodeRestriction,",
		},
		"an overruled key beside admission plugins": {
			"patches: [{kubeadm: {cluster: {aFutureSetting: 1, apiServer: {extraArgs: [{name: enable-admission-plugins, value: AlwaysPullImages}]}}}}]\nignoreChecks: ['kubeadm:aFutureSetting']",
			kubeadm, "aFutureSetting: 1", "",
		},
		"admission plugins under an overruled key in another case": {
			"patches: [{kubeadm: {cluster: {apiserver: {extraArgs: [{name: enable-admission-plugins, value: AlwaysPullImages}]}}}}]\nignoreChecks: ['kubeadm:apiserver']",
			kubeadm, "apiserver:\n +extraArgs:", "NodeRestriction",
		},
		"etcd's probes are served":   {"etcd: {extraArgs: {listen-metrics-urls: 'http://10.0.0.11:2381'}}", etcd, "urls=http://127.0.0.1:2381,http://10.0.0.11:2381", ""},
		"etcd listens once":          {"etcd: {extraArgs: {listen-metrics-urls: 'http://0.0.0.0:2381'}}", etcd, "urls=http://0.0.0.0:2381", "127.0.0.1:2381"},
		"etcd checks its data":       {"etcd: {extraArgs: {feature-gates: CompactHashCheck=true}}", etcd, "gates=InitialCorruptCheck=true,CompactHashCheck=true", ""},
		"etcd gets one of two names": {"etcd: {extraArgs: {experimental-initial-corrupt-check: true, experimental-watch-progress-notify-interval: 9s}}", etcd, "interval=9s", "feature-gates|--watch-progress"},
		"parallel pulls":             {"patches: [{roles: [control-plane], kubelet: {maxParallelImagePulls: 4}}]", kubelet, "serializeImagePulls: false", ""},
		"a runtime that wraps runc":  {runtime("runtime_type: io.containerd.runc.v2, runtime_engine: '', options: {BinaryName: /b}"), containerd, `second.options\]\nBinaryName = '/b'\nSystemdCgroup = true`, "runtime_engine"},
		"another kind of runtime":    {runtime("runtime_type: io.containerd.kata.v2"), containerd, "kata", "second.options"},
		"an overruled key":           {"patches: [{kubelet: {aFutureSetting: {a: 1}}}]\nignoreChecks: ['kubelet:aFutureSetting']", kubelet, "aFutureSetting:\n +a: 1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			text := Decode(t, renderAll(t, Pair+test.input, &pki.State{})["cp1"].Data).Files[test.file].Content
			assert.Regexp(t, test.want, text)
			if test.unwanted != "" {
				assert.NotRegexp(t, test.unwanted, text)
			}
		})
	}
}
