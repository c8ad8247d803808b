package fakecluster

import (
	"slices"
	"time"

	"example.com/bootsmith/internal/base/kube"
)

// PowerOff makes the machine unreachable and stops its Lease. Its Node stays Ready for most of a minute, or until MarkNotReady.
func (m *Machine) PowerOff() {
	m.cluster.locked(func() {
		m.powerOff()
		m.rebooting = false
	})
}

func (m *Machine) powerOff() {
	m.off = true
	for _, l := range m.listeners {
		l.accepted.closeAll()
	}
}

// PowerOn starts the machine with all of its services healthy. Its kubelet reports Ready, and registers again if its Node
// was deleted. A machine that was replaced comes back with its old disk, in place of its successor.
func (m *Machine) PowerOn() {
	var netboot func() []byte
	m.cluster.locked(func() {
		if netboot = m.netboot; netboot == nil {
			m.powerOn()
		}
	})
	if netboot != nil {
		m.cluster.Boot(netboot()).RunFromRAM(netboot)
	}
}

func (m *Machine) powerOn() {
	if m.shelved {
		m.cluster.plugIn(m)
	}
	m.off, m.rebooting, m.services = false, false, serviceFaults{}
	m.boots++
	m.renewCertificates()
	m.mustRegister = m.config.runsKubelet && m.hasBooted
	m.cluster.settle()
}

// RunFromRAM makes the machine lose all that it has with its power. It then boots the config that netboot returns.
func (m *Machine) RunFromRAM(netboot func() []byte) { m.cluster.locked(func() { m.netboot = netboot }) }

// SetRebootTime says how long a machine is down when a command reboots it. By default it never stops answering.
func (c *Cluster) SetRebootTime(d time.Duration) { c.locked(func() { c.rebootTime = d }) }

func (m *Machine) reboot() {
	if m.cluster.rebootTime == 0 {
		m.boots++
		m.register()
		return
	}
	m.rebooting = true
	ifStillRebooting := func(do func()) func() {
		return func() {
			var rebooting bool
			if m.cluster.locked(func() { rebooting = m.rebooting }); rebooting {
				do()
			}
		}
	}
	const timeToAnswer = 100 * time.Millisecond
	time.AfterFunc(timeToAnswer, ifStillRebooting(func() { m.cluster.locked(m.powerOff) }))
	time.AfterFunc(m.cluster.rebootTime, ifStillRebooting(m.PowerOn))
}

// plugIn puts a machine in place of any with the same name or address.
func (c *Cluster) plugIn(m *Machine) {
	for _, earlier := range []*Machine{c.machines[m.config.name], c.addresses[m.config.address]} {
		if earlier != nil {
			earlier.shelve()
		}
	}
	c.machines[m.config.name], m.shelved = m, false
	if m.config.address != "" {
		c.addresses[m.config.address] = m
	}
	if !m.hasBooted && !slices.Contains(c.booting, m) {
		c.booting = append(c.booting, m)
	}
}

// shelve takes a machine off the network, and keeps its disk.
func (m *Machine) shelve() {
	m.shelved, m.rebooting = true, false
	m.powerOff()
	delete(m.cluster.machines, m.config.name)
	delete(m.cluster.addresses, m.config.address)
}

// finishRetiring stands in for retire.sh, which waits until the machine's member has left etcd.
func (m *Machine) finishRetiring() {
	if m.retiring && !m.retired && !m.off && !m.isMember() {
		m.retired = true
		m.disconnect(kube.APIPort)
	}
}
