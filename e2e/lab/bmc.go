package lab

import (
	"fmt"
	"sync/atomic"
	"testing"

	"example.com/bootsmith/internal/dev/fakebmc"
)

// A BMC powers a virtual machine, which boots from its disk unless the BMC says otherwise.
type BMC struct {
	*fakebmc.BMC
	// Entry is the value of its node's bmc in cluster.yaml.
	Entry   string
	console atomic.Pointer[Process]
}

// NewBMC returns the BMC of a machine that is off.
func (s *Site) NewBMC(t testing.TB, host int, disk string) *BMC {
	b := &BMC{}
	b.BMC = fakebmc.New(t, s.IPv4(1), fakebmc.Quirks{}, fakebmc.Machine{
		ID: "1", MACs: []string{s.MAC(host, 0), s.MAC(host, 1)},
		OnStart: func(source, _ string) {
			order := "order=c"
			if source == "Pxe" {
				order += ",once=n"
			}
			// VM.Disk would fix the boot order.
			drive := "if=virtio,format=raw,file=" + driveFile(disk)
			b.console.Store(s.Boot(t, VM{Host: host, Direct: []string{"-drive", drive, "-boot", order}}))
		},
		OnStop: func() { _ = b.Console().Stop() }, // however it exits, it is off
	})
	b.Entry = fmt.Sprintf("{url: %q, username: %s, password: %q, fingerprint: %q}",
		b.Listen(t), fakebmc.Username, fakebmc.Password, b.Fingerprint())
	return b
}

// Console is that of the machine since it was last powered on.
func (b *BMC) Console() *Process { return b.console.Load() }
