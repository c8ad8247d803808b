package cli_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

const ipmiConfig = `name "bmc"
set_working_mc 0x20
  startlan 1
    addr 127.0.0.1 PORT
    priv_limit admin
    guid a123456789abcdefa123456789abcdef
  endlan
  chassis_control "DIR/chassis"
  user 2 true "admin" "calvin" admin 10
`

const ipmiCommands = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr
mc_enable 0x20
`

// ipmi_sim calls this as "get power", or as in "set boot pxe".
const ipmiChassis = `#!/bin/sh
cd DIR
if [ "$1" = get ]; then echo "$2:$(cat "$2")"; else echo "$2 $3" >>changes; fi
`

// This takes the place of the BMC's name and port, and passes the rest on.
// ipmi_sim does not list its cipher suites, so without -C each call would first wait for ten seconds.
const ipmitoolOnLoopback = `#!/bin/sh
echo "$4" >DIR/host
exec REAL "$1" "$2" -H 127.0.0.1 -p PORT -C 3 $(shift 4; echo "$@")
`

func TestIPMIRecipeBootsAMachineThatIsOnOrOff(t *testing.T) {
	t.Parallel()
	ipmitool, toolErr := exec.LookPath("ipmitool")
	if _, err := exec.LookPath("ipmi_sim"); err != nil || toolErr != nil {
		t.Skip("openipmi or ipmitool is not installed")
	}
	recipe := regexp.MustCompile(`(?s)--provision '(\n  bmc\(\).*?)'`).FindStringSubmatch(Read(t, "../../docs/bmc.md"))[1]
	file := renderedCluster(t, Pair+"  - {name: w2, mac: '52:54:00:00:00:22', disk: /dev/sda}\n")
	dir := t.TempDir()
	free, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	fill := strings.NewReplacer("DIR", dir, "REAL", ipmitool, "PORT", fmt.Sprint(free.LocalAddr().(*net.UDPAddr).Port))
	for name, text := range map[string]string{
		"lan.conf": ipmiConfig, "commands": ipmiCommands, "chassis": ipmiChassis, "ipmitool": ipmitoolOnLoopback,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(fill.Replace(text)), 0o700))
	}
	simulator := exec.CommandContext(t.Context(), "ipmi_sim", "-n", "-c", dir+"/lan.conf", "-f", dir+"/commands", "-s", dir)
	require.NoError(t, simulator.Start())
	t.Cleanup(func() { _ = simulator.Wait() }) // it is killed; until it listens, ipmitool tries again

	for power, want := range map[string]string{"0": "boot pxe\npower 1\n", "1": "boot pxe\nreset 1\n"} {
		rewrite(t, dir+"/power", power)
		rewrite(t, dir+"/changes", "")
		command := exec.Command("sh", "-c", recipe)
		command.Dir = filepath.Dir(file)
		command.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "BOOTSMITH_NODE=w2", "IPMI_PASSWORD=calvin")
		said, err := command.CombinedOutput()
		require.NoError(t, err, string(said))
		assert.Contains(t, string(said), "w2 is armed")
		assert.Equal(t, "w2-bmc\n", Read(t, dir+"/host"))
		assert.Equal(t, want, Read(t, dir+"/changes"))
	}
}
