package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"example.com/bootsmith/e2e/parts"
)

const nodePath = "PATH=/opt/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A Machine is a disk, and a place on a network.
type Machine struct {
	Name string
	// Host is the last part of its addresses. It may be changed while the machine is off.
	Host int
	// Devices are its data disks, by their names in /dev. They may be changed while the machine is off.
	Devices map[string]BlockDevice

	t        testing.TB
	site     *Site
	os       standIn
	dir      string   // its disk
	disks    []disk   // the first is at dir
	keptPath string   // where the second is mounted
	image    string   // the layer over its OS's root
	beneath  []string // layers that add programs to that root
	config   []byte   // for its next first boot
	booted   bool
	init     *exec.Cmd
	stopped  chan struct{}
	output   bytes.Buffer
	console  console
	screen   string // its device

	forwarded atomic.Value
}

// NewMachine makes a machine with a fresh image of an OS, which will boot from the config.
func (s *Site) NewMachine(t testing.TB, name, system string, host int, config []byte) *Machine {
	dir, err := os.MkdirTemp(workPath("disks"), name+"-")
	require.NoError(t, err)
	image := workPath("machine-images", filepath.Base(dir))
	m := &Machine{Name: name, Host: host, t: t, site: s, os: standIns[system], dir: dir, disks: []disk{{t, dir}}, image: image, config: config}
	m.os.layer(t, m.image, s.Address(1))
	if s.cloud != nil {
		writeTree(t, m.image, s.cloud.image())
		instances.Store(s.IPv4(host), m)
	}
	m.format()
	screen, unplug := m.console.open(t)
	m.screen = screen
	t.Cleanup(unplug)
	t.Cleanup(func() {
		if t.Failed() && m.init != nil {
			t.Logf("%s:\n%s", name, m.diagnose())
		}
		if t.Failed() {
			m.keepLogs()
		}
		m.PowerOff()
		for _, d := range m.disks {
			d.remove()
		}
		require.NoError(t, os.RemoveAll(image))
	})
	return m
}

func (m *Machine) path(elem ...string) string { return filepath.Join(m.dir, filepath.Join(elem...)) }

func (m *Machine) format() {
	m.disks[0].format()
	for _, dir := range []string{"upper", "work", "var"} {
		require.NoError(m.t, os.Mkdir(m.path(dir), 0o755))
	}
	for _, dir := range []string{"opt", "usrlocal", "log/journal", "lib", "tmp", "cache"} {
		require.NoError(m.t, os.MkdirAll(m.path("var", dir), 0o755))
	}
	writeTree(m.t, m.path("var"), map[string]string{"run": "-> /run", "lock": "-> /run/lock"})
	m.booted = false
}

// EtcdDir is where the host sees /var/lib/etcd of a machine that is off, as it would on a disk that was taken out.
func (m *Machine) EtcdDir() string { return m.path("var", "lib", "etcd") }

// Wipe cuts the power and puts a fresh image on the disk, to boot from the config.
func (m *Machine) Wipe(config []byte) {
	m.PowerOff()
	m.config = config
	m.format()
}

// AddDisk mounts a second disk at a path, from the next boot on. Wipe leaves that disk as it is.
func (m *Machine) AddDisk(path string) {
	m.keptPath, m.disks = path, append(m.disks, disk{m.t, m.dir + "-kept"})
	m.disks[1].format()
}

// AddToImage puts a program from the cache into the machine's image, before its first boot.
func (m *Machine) AddToImage(program, path string) {
	require.NoError(m.t, os.MkdirAll(filepath.Join(m.image, filepath.Dir(path)), 0o755))
	require.NoError(m.t, os.Link(program, filepath.Join(m.image, path)))
}

// AddTextToImage puts a file into the machine's image, before its first boot.
func (m *Machine) AddTextToImage(path, text string) {
	writeTree(m.t, m.image, map[string]string{path: text})
}

// HasFile looks under /var, on the disk of a machine that is off.
func (m *Machine) HasFile(path string) bool {
	_, err := os.Stat(m.path(path))
	return err == nil
}

// WriteFile writes under /var, on the disk of a machine that is off.
func (m *Machine) WriteFile(path, text string) { writeTree(m.t, m.dir, map[string]string{path: text}) }

// PowerOn starts systemd. The first time, Ignition or cloud-init applies the config.
func (m *Machine) PowerOn() {
	init := []string{"/sbin/init"}
	if !unifiedOnly() {
		init = append(init, "systemd.unified_cgroup_hierarchy=0", "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1")
	}
	m.start(init)
	Eventually(m.t, time.Minute, m.Name+" to start systemd", func() error {
		select {
		case <-m.stopped:
			require.FailNow(m.t, m.Name+" stopped as it booted", m.output.String())
		default:
		}
		// Until then, a command would run on the host's root.
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", m.init.Process.Pid)); string(name) != "systemd\n" {
			return fmt.Errorf("its first process is %q", name)
		}
		return nil
	})
}

// Inspect applies the config with Ignition or cloud-init's first stages, and then
// runs a script in place of systemd. It returns the script's output.
func (m *Machine) Inspect(script string) (string, error) {
	if !m.os.ignition && !m.booted {
		script = "{ cloud-init init --local && cloud-init init; } >/run/log 2>&1 || { tail /run/log; exit 1; }\n" + script
	}
	m.start([]string{"/bin/sh", "-ec", script})
	<-m.stopped
	state := m.init.ProcessState
	m.PowerOff()
	if !state.Success() {
		return m.output.String(), fmt.Errorf("%s: %s\n%s", m.Name, state, m.output.String())
	}
	return m.output.String(), nil
}

// SeedFile is where a cloud-init machine finds its user data.
const SeedFile = "/var/lib/cloud/seed/nocloud/user-data"

// UseSeed makes a machine that has no config read a folder in place of a disk, and returns the folder.
func (m *Machine) UseSeed(dataSource, name string) string {
	writeTree(m.t, m.image, map[string]string{"etc/cloud/cloud.cfg.d/99-platform.cfg": "datasource_list: [" + dataSource + "]\n"})
	dir := m.path("var/lib/cloud/seed", name)
	require.NoError(m.t, os.MkdirAll(dir, 0o755))
	return dir
}

// UseSeedURL makes a machine that has no config ask a NoCloud server, as ds= on a kernel's command line would.
func (m *Machine) UseSeedURL(url string) {
	writeTree(m.t, m.image, map[string]string{"etc/cloud/cloud.cfg.d/99-platform.cfg": "datasource: {NoCloud: {seedfrom: " + strconv.Quote(url) + "}}\n"})
}

func (m *Machine) start(init []string) {
	order := bootOrder{Dir: m.dir, Layers: append([]string{m.image, m.os.root.Path()}, m.beneath...), ReadOnlyUsr: m.os.ignition, Init: init, Console: m.screen, Hierarchies: map[string]string{}}
	if m.keptPath != "" {
		order.KeptDisk, order.KeptPath = m.disks[1].dir, m.keptPath
	}
	order.Devices = map[string]uint64{}
	for name, device := range m.Devices {
		order.Devices[name] = device.number
	}
	if len(m.Devices) > 0 {
		order.Layers = append(order.Layers, parts.Filesystems.Path())
	}
	all, err := hierarchies()
	require.NoError(m.t, err)
	for _, h := range all {
		order.Hierarchies[h.mount] = h.controllers
	}
	switch {
	case m.booted:
	case m.site.cloud != nil && m.os.ignition:
		order.IgnitionPlatform = m.site.cloud.ignitionPlatform
	case m.site.cloud != nil, m.config == nil:
	case m.os.ignition:
		order.IgnitionPlatform = "file"
		require.NoError(m.t, os.WriteFile(m.path(ignitionFile), m.config, 0o600))
	default:
		writeTree(m.t, m.path(filepath.Dir(SeedFile)), map[string]string{
			"user-data": string(m.config), "meta-data": "instance-id: lab\nlocal-hostname: named-by-the-cloud.example.com\n",
		})
	}
	m.booted = true

	process := exec.Command("/proc/self/exe")
	m.output.Reset()
	process.Env, process.Stdout, process.Stderr = append(os.Environ(), roleVariable+"="+roleFirmware), &m.output, &m.output
	process.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC, Setsid: true,
	}
	input, err := process.StdinPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, process.Start())
	stopped := make(chan struct{})
	m.init, m.stopped = process, stopped
	go func() {
		_ = process.Wait() // a power cut is an error to it
		close(stopped)
	}()
	require.NoError(m.t, joinCgroups(m.id(), process.Process.Pid, m.site.favoured))
	m.site.plug(m.t, m.id(), m.Host, process.Process.Pid)
	require.NoError(m.t, json.NewEncoder(input).Encode(order))
}

// id is short enough for an interface's name.
func (m *Machine) id() string { return fmt.Sprintf("m%d-%d", m.site.number, m.Host) }

// PowerOff cuts the power. What the machine has not synced is lost.
func (m *Machine) PowerOff() {
	if m.init == nil {
		return
	}
	// First, as the kernel syncs the disks of a machine that has died.
	for _, d := range m.disks {
		d.stopWriting()
	}
	_ = m.init.Process.Kill() // it may have stopped by itself
	thawUntil(m.id(), m.stopped)
	m.init = nil
	_ = exec.Command("ip", "link", "delete", m.id()).Run() // it goes with the namespace, but only in time
	require.NoError(m.t, removeCgroups(m.id()))
	for _, d := range m.disks {
		d.unmount()
		d.mount()
	}
}

// Hang stops a process without ending it, so that its ports still accept connections.
func (m *Machine) Hang(process string) {
	_, err := m.Try("pkill -STOP -x " + process)
	require.NoError(m.t, err)
}

// Reboot shuts systemd down cleanly and starts it again.
func (m *Machine) Reboot() {
	_, _ = m.Try("systemctl reboot") // it may die before it answers
	m.FinishReboot()
}

// FinishReboot waits until the machine has shut itself down, and starts it again.
func (m *Machine) FinishReboot() {
	select {
	case <-m.stopped:
	case <-time.After(3 * time.Minute):
		require.FailNow(m.t, m.Name+" did not shut down")
	}
	m.PowerOff()
	m.PowerOn()
}

// Unplug cuts the machine off, without its noticing.
func (m *Machine) Unplug() { Run(m.t, "ip", "link", "set", m.id(), "nomaster") }

// Plug undoes Unplug.
func (m *Machine) Plug() { Run(m.t, "ip", "link", "set", m.id(), "master", m.site.bridge()) }

// Try runs a shell script on the machine, as someone at its console could.
func (m *Machine) Try(script string) (string, error) {
	return Try("nsenter", "--mount", "--uts", "--ipc", "--net", "--pid", "--root", "--wd", "--target", strconv.Itoa(m.init.Process.Pid),
		"/usr/bin/env", "-i", "HOME=/root", nodePath, "sh", "-ec", script)
}

// Log is what the bootstrap unit has said.
func (m *Machine) Log() string {
	log, _ := m.Try("journalctl --merge --quiet --output=short-iso --identifier=bootsmith") // empty while the machine starts
	return log
}

// WaitForLog waits until the bootstrap unit has said something.
func (m *Machine) WaitForLog(t testing.TB, text string) {
	t.Helper()
	Eventually(t, Patience, m.Name+" to say "+strconv.Quote(text), func() error {
		if log := m.Log(); !strings.Contains(log, text) {
			return fmt.Errorf("its last line is %q", log[strings.LastIndex(log, "\n")+1:])
		}
		return nil
	})
}

// keepLogs copies the journal and the pods' logs to where they outlast the run.
func (m *Machine) keepLogs() {
	dir := filepath.Join(parts.CacheDir(), "logs", strings.ReplaceAll(m.t.Name(), "/", "_"), m.Name)
	_, err := Try("sh", "-ec", `rm -rf "$1"; mkdir -p "$1"; cp -r "$0"/. "$1"`, m.path("var", "log"), dir)
	if m.init != nil {
		journal, _ := m.Try("journalctl --merge --quiet --output=short-iso") // as text, which needs no journalctl to read
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "journal.txt"), []byte(journal), 0o600))
	}
	if m.t.Logf("the logs of %s are in %s", m.Name, dir); err != nil {
		m.t.Log(err)
	}
}

func (m *Machine) diagnose() string {
	report, _ := m.Try(`set +e; systemctl --failed --no-legend
journalctl -q -t bootsmith -n 25; journalctl -q -t kubelet -n 6; journalctl -q -t containerd -n 2
kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 5s get pods -A -o wide
tail -n 2 /var/log/cloud-init-output.log /var/log/containers/*.log`)
	var cut strings.Builder
	for line := range strings.Lines(report) {
		cut.WriteString(strings.TrimSpace(line[:min(len(line), 330)]) + "\n")
	}
	return cut.String()
}
