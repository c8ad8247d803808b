package render_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

const (
	sysctlFile = "/etc/sysctl.d/99-zz-bootsmith.conf"
	updateConf = "/etc/flatcar/update.conf"
)

func checkSwap(t *testing.T, m Machine, kept bool, why string) {
	t.Helper()
	turnsOff := false
	for _, file := range m.Files {
		turnsOff = turnsOff || strings.Contains(file.Content, "swapoff")
	}
	assert.Equal(t, !kept, turnsOff, why)
	assert.Equal(t, !kept, slices.Contains(m.Masked, "swap.target"), why)
}

func TestSwapIsKeptWhereTheKubeletAllowsIt(t *testing.T) {
	const allow = "{kubelet: {failSwapOn: false}}"
	for patches, kept := range map[string][2]bool{
		"":    {false, false},
		allow: {true, true},
		"{roles: [worker], kubelet: {failSwapOn: false}}":          {false, true},
		allow + ", {roles: [worker], kubelet: {failSwapOn: true}}": {true, false},
		allow + ", {kubelet: {maxPods: 50}}":                       {true, true},
	} {
		for _, system := range []string{"fcos", "ubuntu"} {
			m := machines(t, on(system, "metal", Pair)+"patches: ["+patches+"]")
			for i, name := range []string{"cp1", "w1"} {
				checkSwap(t, m[name], kept[i], patches)
				_, stopsZram := m[name].Files["/etc/systemd/zram-generator.conf"]
				assert.Equal(t, system == "fcos" && !kept[i], stopsZram, patches)
			}
		}
	}
}

func TestKubeletsSysctlsAreSetWhereItMayNotSetThem(t *testing.T) {
	for _, patch := range []string{
		"kubelet: {protectKernelDefaults: true}",
		`kubeadm: {join: {nodeRegistration: {kubeletExtraArgs: [{name: protect-kernel-defaults, value: "true"}]}}}`,
	} {
		m := machines(t, Pair+"patches: [{roles: [worker], "+patch+"}]")
		assert.Subset(t, strings.Split(m["w1"].Files[sysctlFile].Content, "\n"), []string{
			"vm.overcommit_memory = 1", "vm.panic_on_oom = 0", "kernel.panic = 10", "kernel.panic_on_oops = 1",
			"kernel.keys.root_maxkeys = 1000000", "kernel.keys.root_maxbytes = 25000000",
		})
		assert.NotContains(t, m["cp1"].Files[sysctlFile].Content, "panic")
	}
}

func TestNodesOfOneClassKeepTheirOwnTraits(t *testing.T) {
	m := machines(t, on("flatcar", "metal", Pair)+`  - {name: swapping}
  - {name: protected}
  - {name: pinned, mac: "52:54:00:00:00:01"}
patches:
  - {nodes: [swapping], kubelet: {failSwapOn: false}}
  - {nodes: [protected], kubelet: {protectKernelDefaults: true}}
`)
	for name, machine := range m {
		checkSwap(t, machine, name == "swapping", name)
		assert.Equal(t, name == "protected", strings.Contains(machine.Files[sysctlFile].Content, "kernel.panic"), name)
		assert.Equal(t, name == "pinned", strings.Contains(machine.Files[updateConf].Content, "SERVER=disabled"), name)
	}
}

func TestPinnedFlatcarDoesNotUpdate(t *testing.T) {
	flatcar := on("flatcar", "metal", Pair)
	assert.Equal(t, "REBOOT_STRATEGY=off\n", machines(t, flatcar)["w1"].Files[updateConf].Content)
	pinned := flatcar + "versions: {flatcar: 4593.2.5}\n"
	assert.Equal(t, "REBOOT_STRATEGY=off\nSERVER=disabled\n", machines(t, pinned)["w1"].Files[updateConf].Content)
	assert.Equal(t, "mine", machines(t, pinned+"files: [{path: "+updateConf+", content: mine}]")["w1"].Files[updateConf].Content)
}

func TestTimeServersReachEveryDaemonOfFlatcar(t *testing.T) {
	text := on("flatcar", "gce", Pair) + inline + "ntp: [ntp.example.com]\n"
	m := machines(t, text)["w1"]
	for _, file := range []string{"/etc/ntp.conf", "/etc/chrony/conf.d/bootsmith.conf", "/etc/systemd/timesyncd.conf.d/bootsmith.conf"} {
		assert.Contains(t, m.Files[file].Content, "ntp.example.com", file)
	}
	assert.Equal(t, "mine", machines(t, text+"files: [{path: /etc/ntp.conf, content: mine}]")["w1"].Files["/etc/ntp.conf"].Content)
}

func TestContainerdHasItsLimitsOnEverySystem(t *testing.T) {
	for system := range profile.OSes() {
		for _, binaries := range []string{"download", "preinstalled"} {
			m := machines(t, on(system, "metal", Header)+"nodes: [{name: cp1, roles: [control-plane], binaries: "+binaries+"}]")["cp1"]
			const unit = "/etc/systemd/system/containerd.service"
			assert.Subset(t, strings.Split(m.Files[unit].Content+m.Files[unit+".d/00-bootsmith.conf"].Content, "\n"),
				[]string{"LimitNOFILE=1048576", "OOMScoreAdjust=-999"}, "%s, %s", system, binaries)
		}
	}
}

func TestOnlyPackagesThatANodeNeedsAreRequired(t *testing.T) {
	for text, want := range map[string]string{
		on("ubuntu", "metal", Pair):                                                                 "tar",
		on("ubuntu", "gce", Pair) + inline:                                                          "tar iptables",
		on("ubuntu", "gce", Pair) + inline + "cloud: {podMetadataAccess: true}":                     "tar",
		strings.Replace(on("ubuntu", "metal", Pair), "1.36.4", "1.32.3, binaries: preinstalled", 1): "iptables",
	} {
		assert.Contains(t, machines(t, text)["w1"].Files["/etc/bootsmith/node.env"].Content, `REQUIRED_PACKAGES="`+want+`"`)
	}
}

func TestAnInstalledVirtualMachineDeletesTheInstallersCopyOfItsConfig(t *testing.T) {
	const dropIn = "/etc/systemd/system/bootsmith.service.d/10-delete-config.conf"
	rendered := machines(t, on("flatcar", "qemu", Pair)+"  - {name: w2, roles: [worker], address: 10.0.0.22, disk: /dev/vda}\n")
	assert.Contains(t, rendered["w2"].Files, dropIn)
	assert.NotContains(t, rendered["w1"].Files, dropIn)
}
