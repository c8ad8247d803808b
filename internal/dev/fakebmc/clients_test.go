package fakebmc_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakebmc"
)

// Debian's python3-sushy is for this Python.
const python = "/usr/bin/python3"

const sushyScript = `
import sys, sushy
url, ca, username, password, image = sys.argv[1:]
root = sushy.Sushy(url + "/redfish/v1", username=username, password=password, verify=ca)
system = root.get_system()
print(system.identity, system.power_state.value, [card.mac_address for card in system.ethernet_interfaces.get_members()])
system.reset_system(sushy.ResetType.FORCE_OFF)
drive, = [d for d in system.managers[0].virtual_media.get_members() if sushy.VirtualMediaType.CD in d.media_types]
drive.insert_media(image)
system.set_system_boot_options(sushy.BootSource.CD, enabled=sushy.BootSourceOverrideEnabled.ONCE)
system.reset_system(sushy.ResetType.ON)
drive.refresh()
print(drive.inserted, drive.image == image)
drive.eject_media()
`

// OpenStack's client has met the real BMCs, so it must get along with the quirks too.
func TestSushyBootsAMachine(t *testing.T) {
	if exec.Command(python, "-c", "import sushy").Run() != nil {
		t.Skip("python3-sushy is not installed")
	}
	images := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer images.Close()
	for name, quirks := range map[string]fakebmc.Quirks{
		"by the schema": {}, "no sessions": {NoSessions: true}, "weak ETags": {WeakETags: true}, "wrong ETags": {WrongETags: true},
		"settings object": {SettingsObject: true}, "media by PATCH": {MediaByPatch: true},
	} {
		t.Run(name, func(t *testing.T) {
			var started string
			b := fakebmc.New(t, "127.0.0.1", quirks, fakebmc.Machine{
				ID: "1", MACs: []string{"52:54:00:00:00:01"}, IsOn: true, OnStart: func(source, _ string) { started = source },
			})
			ca := filepath.Join(t.TempDir(), "ca.pem")
			require.NoError(t, os.WriteFile(ca, []byte(b.Certificate()), 0o600))
			said := run(t, python, "-c", sushyScript, b.Listen(t), ca, fakebmc.Username, fakebmc.Password, images.URL+"/w1.iso")
			assert.Equal(t, "1 On ['52:54:00:00:00:01']\nTrue True\n", said)
			assert.Equal(t, []string{"1: ForceOff", "1: insert", "1: boot Cd Once", "1: On", "1: eject"}, b.Changes())
			assert.Equal(t, "Cd", started)
		})
	}
}

func TestRedfishtoolBootsAMachine(t *testing.T) {
	if _, err := exec.LookPath("redfishtool"); err != nil {
		t.Skip("DMTF's redfishtool is not installed")
	}
	b := fakebmc.New(t, "127.0.0.1", fakebmc.Quirks{}, fakebmc.Machine{ID: "1"})
	host := strings.TrimPrefix(b.Listen(t), "https://")
	system := []string{"redfishtool", "-r", host, "-S", "Always", "-A", "Session", "-u", fakebmc.Username, "-p", fakebmc.Password, "Systems", "-1"}
	run(t, append(system, "setBootOverride", "Once", "Pxe")...)
	run(t, append(system, "reset", "On")...)
	assert.Contains(t, run(t, append(system, "get")...), `"PowerState": "On"`)
	assert.Equal(t, []string{"1: boot Pxe Once", "1: On"}, b.Changes())
}

func run(t *testing.T, argv ...string) string {
	var stderr strings.Builder
	command := exec.Command(argv[0], argv[1:]...)
	// A proxy, or a bundle of CAs, would win over what the test gives.
	command.Env, command.Stderr = []string{"PATH=" + os.Getenv("PATH")}, &stderr
	said, err := command.Output()
	require.NoError(t, err, stderr.String())
	return string(said)
}
