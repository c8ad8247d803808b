package lab

import (
	"bufio"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/parts"
)

//go:embed tpmsystem
var tpmScripts embed.FS

func tpmScript(name string) string {
	data, _ := tpmScripts.ReadFile("tpmsystem/" + name) // it is part of the program
	return string(data)
}

// A TPMMachine is a virtual machine with a TPM, which stands in for an installed Fedora CoreOS or Flatcar. It starts
// in its initramfs, where the test takes it through the steps of tpmsystem/system.sh. It has no Kubernetes: where a
// node would join its cluster, it only creates /run/joined.
type TPMMachine struct {
	OS   string
	Host int
	// Disks are the images of /dev/vda, /dev/vdb and so on.
	Disks []string
	// TPM is the folder with the TPM's state. Another folder is another mainboard, and "" is one with no TPM.
	TPM string

	t       testing.TB
	running []*Process
	port    net.Conn
	lines   *bufio.Reader
}

// SparseDisk makes a blank disk image.
func SparseDisk(t testing.TB, mebibytes int64) string {
	path := BlankDisk(t)
	require.NoError(t, os.Truncate(path, mebibytes<<20))
	return path
}

// Units that would only cost an emulated machine time, or that need the rest of a node.
const tpmMaskedUnits = `initrd-parse-etc.service initrd-cleanup.service ldconfig.service systemd-sysusers.service
systemd-journal-catalog-update.service systemd-hwdb-update.service systemd-logind.service serial-getty@.service
getty-static.service e2scrub_reap.service lvm2-monitor.service modprobe@.service systemd-tpm2-setup.service
systemd-tpm2-setup-early.service systemd-pcrmachine.service`

func (m *TPMMachine) files(more map[string]string) map[string]string {
	const units = "etc/systemd/system/"
	files := map[string]string{
		"usr/bin/system":  tpmScript("system.sh"),
		"usr/libexec/lab": tpmScript("shell.sh"),
		"etc/fstab":       "",
		"usr/lib/systemd/system-preset/50-lab.preset": "enable lab.service\ndisable *\n",
		units + "lab.service": "[Unit]\nAfter=basic.target\n[Service]\nExecStart=/usr/libexec/lab\nRestart=always\n" +
			"[Install]\nWantedBy=multi-user.target\n",
		units + "initrd.target":                      "[Unit]\nWants=basic.target lab.service\n",
		units + "bootsmith.service.d/lab.conf":       "[Service]\nType=oneshot\nRestart=no\nRestartForceExitStatus=\nExecStart=\nExecStart=touch /run/joined\n",
		units + "bootsmith-watch.service.d/lab.conf": "[Unit]\nConditionPathExists=/never\n",
		units + "kubelet.service.d/lab.conf":         "[Unit]\nConditionPathExists=/never\n",
		// Both systems have such a rule, as systemd otherwise hides a volume until it has a filesystem.
		"etc/udev/rules.d/99-zz-lab.rules": `ENV{DM_UUID}=="CRYPT-*", ENV{SYSTEMD_READY}="1"` + "\n",
	}
	for unit := range strings.FieldsSeq(maskedUnits + " " + tpmMaskedUnits) {
		files[units+unit] = "-> /dev/null"
	}
	if m.OS == "fcos" {
		const unit = "coreos-ignition-firstboot-complete.service"
		files[units+unit] = "[Unit]\nConditionFirstBoot=true\nRequiresMountsFor=/boot\n" +
			"[Service]\nType=oneshot\nRemainAfterExit=yes\nMountFlags=slave\n" +
			"ExecStart=sh -c 'mount -o remount,rw /boot && rm -rf /boot/ignition'\n"
		files["usr/lib/systemd/system/multi-user.target.wants/"+unit] = "-> /" + units + unit
	}
	maps.Copy(files, more)
	return files
}

// PowerOn starts the machine, with more files in its initramfs, and waits for that to take commands.
func (m *TPMMachine) PowerOn(t testing.TB, site *Site, files map[string]string) {
	// A socket's path is limited to about 100 bytes.
	dir, err := os.MkdirTemp("", "tpm")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	writeTree(t, dir, map[string]string{"init": tpmScript("init.sh")})
	writeTree(t, filepath.Join(dir, "layer"), m.files(files))
	Run(t, "bsdtar", "--format", "newc", "-cf", dir+"/initramfs", "-C", dir, "init", "layer",
		"-C", parts.TPMSystem.Path("initramfs"), "bin", "modules")
	listener, err := net.Listen("unix", dir+"/port")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()

	argv := []string{
		"-m", "1024", "-kernel", parts.TPMSystem.Path("kernel"), "-initrd", dir + "/initramfs",
		"-append", "console=ttyS0 quiet cryptomgr.notests mitigations=off systemd.default_device_timeout_sec=600",
		"-serial", "unix:" + dir + "/port",
	}
	attach := func(name, file, options string) {
		argv = append(argv, "-drive", "if=none,format=raw,id="+name+options+",file="+strings.ReplaceAll(file, ",", ",,"),
			"-device", "virtio-blk-pci,drive="+name+",serial="+name)
	}
	// They ignore discards, as a hard disk does, so that only overwriting erases anything.
	for i, disk := range m.Disks {
		attach(fmt.Sprint("disk", i), disk, ",discard=ignore,cache=unsafe")
	}
	attach("system", parts.TPMSystem.Path("system.img"), ",readonly=on")
	m.t, m.running = t, nil
	if m.TPM != "" {
		argv = append(argv, m.startTPM(dir+"/tpm")...)
	}
	m.running = append(m.running, site.Boot(t, VM{Host: m.Host, Direct: argv}))

	require.NoError(t, listener.(*net.UnixListener).SetDeadline(time.Now().Add(time.Minute)))
	m.port, err = listener.Accept()
	require.NoError(t, err)
	m.lines = bufio.NewReader(m.port)
	m.readUntil("--ready--")
}

// startTPM returns QEMU's arguments for the TPM.
func (m *TPMMachine) startTPM(socket string) []string {
	swtpm := exec.Command("swtpm", "socket", "--tpm2", "--tpmstate", "dir="+m.TPM, "--ctrl", "type=unixio,path="+socket)
	m.running = append(m.running, start(m.t, swtpm))
	Eventually(m.t, time.Minute, "swtpm", func() error {
		_, err := os.Stat(socket)
		return err
	})
	return []string{"-chardev", "socket,id=tpm,path=" + socket, "-tpmdev", "emulator,id=tpm,chardev=tpm", "-device", "tpm-tis,tpmdev=tpm"}
}

// PowerOff cuts the power.
func (m *TPMMachine) PowerOff() {
	for _, process := range slices.Backward(m.running) {
		_ = process.Stop() // swtpm ends with QEMU
	}
	_ = m.port.Close()
}

// readUntil returns what the machine prints before a marker, and the rest of the marker's line.
func (m *TPMMachine) readUntil(marker string) (before, after string) {
	m.t.Helper()
	require.NoError(m.t, m.port.SetDeadline(time.Now().Add(Patience)))
	for {
		line, err := m.lines.ReadString('\n')
		require.NoError(m.t, err, "waiting for %s, after: %s", marker, before)
		start, rest, found := strings.Cut(line, marker)
		if before += start; found {
			return strings.TrimSpace(before), strings.TrimSpace(rest)
		}
	}
}

// Try runs a script on the machine, and returns all that it prints.
func (m *TPMMachine) Try(script string) (string, error) {
	m.t.Helper()
	m.send(script)
	output, status := m.readUntil("--exit ")
	if status != "0--" {
		return output, errors.New(output)
	}
	return output, nil
}

func (m *TPMMachine) send(script string) {
	_, err := fmt.Fprintln(m.port, base64.StdEncoding.EncodeToString([]byte(script)))
	require.NoError(m.t, err)
}

// Run is Try for what must succeed.
func (m *TPMMachine) Run(script string) string {
	m.t.Helper()
	output, err := m.Try(script)
	require.NoError(m.t, err)
	return output
}

// Step returns the script for one of the steps of tpmsystem/system.sh.
func (m *TPMMachine) Step(step string) string { return "system " + m.OS + " " + step }

// Start leaves the initramfs for the root, which must be open.
func (m *TPMMachine) Start() {
	m.t.Helper()
	m.send(m.Step("start"))
	m.readUntil("--ready--")
}
