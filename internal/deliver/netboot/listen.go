package netboot

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
)

type Ports struct {
	HTTP, HTTPS, TFTP   uint16
	WithTFTP, ProxyDHCP bool
}

const pxePort = 4011

// Listen opens all the sockets, or none on failure. Each socket binds to address, except that the DHCP socket
// binds to that address's interface.
func Listen(address netip.Addr, ports Ports) (sockets Sockets, err error) {
	if ports.ProxyDHCP && !address.Is4() {
		return sockets, errors.New("ProxyDHCP needs an IPv4 address\n  Give one with --address")
	}
	o := &opener{address: address}
	sockets.HTTP = open(o, net.Listen, "tcp", ports.HTTP)
	sockets.HTTPS = open(o, net.Listen, "tcp", ports.HTTPS)
	if ports.WithTFTP {
		sockets.TFTP = open(o, net.ListenPacket, "udp", ports.TFTP)
	}
	if ports.ProxyDHCP {
		broadcasts := func(_, _ string) (net.PacketConn, error) { return listenForBroadcasts(address) }
		sockets.PXE = open(o, net.ListenPacket, "udp", pxePort)
		sockets.DHCP = open(o, broadcasts, "udp", dhcpv4.ServerPort)
	}
	if o.err != nil {
		for _, socket := range o.opened {
			_ = socket.Close()
		}
	}
	return sockets, o.err
}

type opener struct {
	address netip.Addr
	opened  []io.Closer
	err     error
}

func open[S io.Closer](o *opener, listen func(network, at string) (S, error), network string, port uint16) (socket S) {
	if o.err != nil {
		return socket
	}
	socket, err := listen(network, netip.AddrPortFrom(o.address, port).String())
	switch {
	case errors.Is(err, os.ErrPermission):
		o.err = fmt.Errorf("cannot listen on port %d: %w\n  Run as root, or with CAP_NET_BIND_SERVICE and CAP_NET_RAW", port, err)
	case err != nil:
		o.err = fmt.Errorf("cannot listen on port %d: %w\n  Check --address, and stop the process that uses the port or choose another port", port, err)
	default:
		o.opened = append(o.opened, socket)
	}
	return socket
}

func listenForBroadcasts(address netip.Addr) (net.PacketConn, error) {
	interfaces, err := net.Interfaces()
	for _, iface := range interfaces {
		addresses, _ := iface.Addrs() // one that cannot be read is not the one
		for _, own := range addresses {
			if prefix, err := netip.ParsePrefix(own.String()); err == nil && prefix.Addr() == address {
				return server4.NewIPv4UDPConn(iface.Name, &net.UDPAddr{Port: dhcpv4.ServerPort})
			}
		}
	}
	return nil, errors.Join(err, fmt.Errorf("no interface has the address %s", address))
}
