package fakecluster

import "net"

// Listen adds a host that is no machine, such as a BMC, at host:port. It answers until the cluster's test ends.
func (c *Cluster) Listen(address string) net.Listener {
	l := (&Machine{cluster: c, listeners: map[int]*listener{}}).listen(0)
	c.locked(func() { c.otherHosts[address] = l })
	return l
}
