//go:build linux

package scratchroot

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/spec/profile"
)

const (
	updateConf = "/etc/flatcar/update.conf"
	pinnedConf = "REBOOT_STRATEGY=off\nSERVER=disabled"
)

// updateEngine follows Flatcar's daemon, its client, and the flatcar-update script.
type updateEngine struct {
	*root
	masked, running, downloading bool
	staged                       string
}

func (e *updateEngine) systemctl(c call) reply {
	switch {
	case c.is("systemctl unmask"):
		e.masked = false
	case e.masked:
		return fails("Unit update-engine.service is masked.")
	default:
		e.running = true
	}
	return reply{}
}

func (e *updateEngine) client(c call) reply {
	require.Equal(e.t, []string{"-reset_status"}, c.args)
	if !e.running || e.downloading {
		return fails("ResetStatus failed.")
	}
	e.staged = ""
	return reply{}
}

func (e *updateEngine) flatcarUpdate(c call) reply {
	if e.staged != "" {
		return fails("Error: an update is staged already")
	}
	e.staged = c.after("--to-version")[0]
	e.write(updateConf, "SERVER=disabled\n")
	return reply{}
}

func TestFlatcarIsStagedWhateverItsEngineHasDone(t *testing.T) {
	t.Parallel()
	for name, e := range map[string]*updateEngine{
		"idle": {running: true}, "staged": {running: true, staged: "4593.2.5"}, "masked": {masked: true},
		"downloading": {running: true, downloading: true},
	} {
		e.root = newRoot(t)
		e.write(updateConf, pinnedConf)
		e.play("systemctl", e.systemctl)
		e.play("update_engine_client", e.client)
		e.play("flatcar-update", e.flatcarUpdate)
		ended := e.run(wire.Script("system"), nil, "flatcar", "4757.2.0")
		if e.downloading {
			assert.Equal(t, 1, ended.status)
			assert.Contains(t, ended.stderr, "update-engine is busy")
			assert.Empty(t, e.ran("flatcar-update"))
		} else {
			assert.Zero(t, ended.status, "%s: %s", name, ended.stderr)
			assert.Equal(t, "4757.2.0", e.staged, name)
		}
		assert.Equal(t, pinnedConf, e.read(updateConf), name)
	}
}

func TestEachOSReportsItsUpdates(t *testing.T) {
	t.Parallel()
	const dnfConf = "/etc/dnf/automatic.conf"
	type files = map[string]string
	for _, test := range []struct {
		system string
		files  files
		// active is a unit, and apt the value of APT::Periodic::Unattended-Upgrade.
		active, apt string
		// bootedLater means that the machine has booted since its files were written.
		bootedLater bool
		want        string
	}{
		{system: "fcos"},
		{system: "fcos", files: files{"/run/ostree/staged-deployment": ""}, want: "/run/ostree/staged-deployment"},
		{system: "flatcar", files: files{"/run/reboot-required": ""}, active: "update-engine", want: "/run/reboot-required active"},
		{system: "flatcar", files: files{updateConf: pinnedConf}, active: "update-engine", want: "SERVER=disabled"},
		{system: "ubuntu", files: files{"/run/reboot-required": ""}, active: "unattended-upgrades", apt: "1", want: "/run/reboot-required active"},
		{system: "ubuntu", active: "unattended-upgrades", apt: "0"},
		{system: "debian", files: files{"/boot/vmlinuz-6.12": ""}, apt: "1", want: "/boot/vmlinuz-6.12 inactive"},
		{system: "debian", files: files{"/boot/vmlinuz-6.12": ""}, bootedLater: true},
		{system: "rocky", files: files{"/usr/lib64/libc.so.6": ""}, active: "dnf-automatic-install.timer", want: "/usr/lib64/libc.so.6 active"},
		{system: "rocky", files: files{dnfConf: "apply_updates = yes"}, active: "dnf-automatic.timer", want: "inactive active"},
		{system: "rocky", files: files{dnfConf: "apply_updates = no"}, active: "dnf-automatic.timer", want: "inactive"},
	} {
		n := newWorker(t, test.files)
		n.install("ls")
		booted := time.Now().Add(-time.Hour)
		if test.bootedLater {
			booted = time.Now().Add(time.Hour)
		}
		n.write("/proc/stat", fmt.Sprintf("ctxt 5\nbtime %d\n", booted.Unix()))
		n.play("apt-config", func(c call) reply { return prints(fmt.Sprintf("%s %q;", c.last(), test.apt)) })
		n.play("systemctl", func(c call) reply {
			if c.String() == "systemctl is-active "+test.active {
				return prints("active")
			}
			return reply{status: 3, stdout: "inactive\n"}
		})
		var reports []string
		n.play("kubectl", func(c call) reply {
			reports = append(reports, strings.Join(strings.Fields(c.after("n1")[0]), " "))
			return reply{}
		})
		var env nodefiles.Environment
		env.Set("OS_FACTS", n.rewrite(profile.OSes()[test.system].UpdateFacts))
		n.write("/etc/bootsmith/facts.env", env.String())
		const report = "set -a; . /etc/bootsmith/node.env; . /etc/bootsmith/facts.env; sh /etc/bootsmith/report.sh"
		for range 2 {
			ended := n.run(report, nil)
			assert.Zero(t, ended.status, ended.stderr)
		}
		assert.Equal(t, []string{strings.TrimSpace("bootsmith/os=boot 1 " + test.want)}, reports, "%+v", test)
	}
}
