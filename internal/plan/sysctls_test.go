package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/dev/testkit"
)

func withSysctls(text string) string {
	return testkit.Pair + fmt.Sprintf("files: [{path: /etc/sysctl.d/80-a.conf, content: %q}]\n", text)
}

func TestASysctlThatIsNoLongerSetIsPutBackOrCostsAReboot(t *testing.T) {
	m := boot(t, "w1", withSysctls("# a = 1\n-vm.swappiness = 1\nnet.ipv4.ip_forward=1\n"))
	assert.Equal(t, Nothing, m.planBothWays(withSysctls("vm/swappiness=2")).Cost)
	assert.Contains(t, m.planBothWays(testkit.Pair).Text(), "rebooted, because the sysctl vm.swappiness is no longer set")

	m.write(originalSysctls, "/proc/sys/vm/swappiness=60\n")
	assert.Equal(t, Nothing, m.plan(testkit.Pair).Cost)
	s := newSandbox(t, m.compare(testkit.Pair))
	s.write("proc/sys/vm/swappiness", "1\n")
	s.run("sysctls", "forward")
	assert.Equal(t, "60\n", s.read("proc/sys/vm/swappiness"))
	s.run("sysctls", "back")
	assert.Equal(t, "1\n", s.read("proc/sys/vm/swappiness"))

	m.write(originalSysctls, "/proc/sys/vm/swappiness=60\n/proc/sys/vm/swappiness\n")
	assert.Equal(t, Reboot, m.plan(testkit.Pair).Cost)
}

func TestASysctlThatCannotBeWrittenBackCostsAReboot(t *testing.T) {
	m := boot(t, "w1", withSysctls("kernel.kexec_load_disabled = 1"))
	m.write(originalSysctls, "/proc/sys/kernel/kexec_load_disabled=0\n")
	assert.Equal(t, Reboot, m.plan(testkit.Pair).Cost)
}

func TestTheKubeletsOwnSysctlsCostNoReboot(t *testing.T) {
	m := boot(t, "w1", testkit.Pair+"patches: [{kubelet: {protectKernelDefaults: true}}]\n")
	assert.Equal(t, Restart, m.planBothWays(testkit.Pair).Cost)
}

func TestANewSysctlIsRecordedAndRolledBack(t *testing.T) {
	const swappiness, filter = "proc/sys/vm/swappiness", "proc/sys/net/ipv4/conf/eth0/rp_filter"
	s := newSandbox(t, boot(t, "w1", testkit.Pair).compare(withSysctls("vm.swappiness=1\nnet.ipv4.conf.*.rp_filter=1")))
	s.write(swappiness, "60\n")
	s.write(filter, "2\n")
	s.run("sysctls", "forward")
	assert.Equal(t, lines("/"+filter+"=2", "/"+swappiness+"=60"), strings.ReplaceAll(s.read("var/sysctls"), s.root, ""))

	s.write(swappiness, "1\n")
	s.write(filter, "1\n")
	s.run("sysctls", "back")
	assert.Equal(t, "60\n2\n", s.read(swappiness)+s.read(filter))
}
