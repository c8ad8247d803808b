package netboot

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// serveDHCP answers on port 67, or on 4011, where firmware asks again once it has an address.
func (s *Server) serveDHCP(ctx context.Context, conn net.PacketConn, direct bool) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for packet := make([]byte, 4096); ; {
		size, peer, err := conn.ReadFrom(packet)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		reply := s.answerDHCP(packet[:size], direct, peer)
		switch {
		case reply == nil:
			continue
		case direct:
		case !reply.GatewayIPAddr.IsUnspecified():
			peer = &net.UDPAddr{IP: reply.GatewayIPAddr, Port: dhcpv4.ServerPort}
		default:
			peer = &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort}
		}
		if _, err := conn.WriteTo(reply.ToBytes(), peer); err != nil {
			s.Log.Warn("cannot answer DHCP", "mac", reply.ClientHWAddr.String(), "error", err)
		}
	}
}

const pxeClient = "PXEClient"

// answerDHCP returns the ProxyDHCP reply that tells a known machine's firmware what to load, or nil. It never offers an address.
func (s *Server) answerDHCP(packet []byte, direct bool, peer net.Addr) *dhcpv4.DHCPv4 {
	request, err := dhcpv4.FromBytes(packet)
	if err != nil || request.OpCode != dhcpv4.OpcodeBootRequest || !strings.HasPrefix(request.ClassIdentifier(), pxeClient) {
		return nil
	}
	// A DHCPREQUEST on port 67 is meant for the DHCP server that assigns addresses.
	asked, answer := dhcpv4.MessageTypeDiscover, dhcpv4.MessageTypeOffer
	if direct {
		asked, answer = dhcpv4.MessageTypeRequest, dhcpv4.MessageTypeAck
	}
	m, known := s.Rack.withMAC(request.ClientHWAddr)
	if request.MessageType() != asked || !known || !m.Boots() {
		return nil
	}
	file := s.bootFile(request, m, peer)
	if file == "" {
		return nil
	}
	reply, err := dhcpv4.NewReplyFromRequest(request,
		dhcpv4.WithMessageType(answer), dhcpv4.WithServerIP(s.Address.AsSlice()), dhcpv4.WithClientIP(request.ClientIPAddr),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(s.Address.AsSlice())), dhcpv4.WithOption(dhcpv4.OptClassIdentifier(pxeClient)),
		dhcpv4.WithOptionCopied(request, dhcpv4.OptionClientMachineIdentifier))
	if err != nil {
		return nil
	}
	reply.BootFileName = file
	if file == Loaders[0].Name {
		// A BIOS would otherwise look for a boot menu. Some UEFI firmware ignores an offer that has this.
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{6, 1, 8, 255}))
	}
	return reply
}

// bootFile returns what the machine is to load, or "" if the server has nothing for its firmware.
func (s *Server) bootFile(request *dhcpv4.DHCPv4, m pxe.Machine, peer net.Addr) string {
	var code uint16
	if codes := request.ClientArch(); len(codes) > 0 {
		code = uint16(codes[0])
	}
	loader := loaderFor(code)
	file, program := loader.Name, "iPXE"
	if s.SecureBoot && loader.IsUEFI() && m.HasSignedShim() {
		// Even a card's own iPXE needs shim, as the firmware does not trust the kernel's signature.
		file, program = loader.Shim(), "shim"
	} else if speaksHTTP(request) {
		return s.scriptURL(request.ClientHWAddr)
	}
	if s.Loaders[file] == nil || loader.Arch != m.Arch {
		s.Log.Error("there is no "+program+" for this firmware and the node's arch", "node", m.Name, "firmware", code, "arch", m.Arch)
		return ""
	}
	s.recordStep(m, "loading "+program, peer.String())
	return file
}

// speaksHTTP reports whether the client is an iPXE with HTTP support. Plain firmware has none, nor does the iPXE
// built into some network cards.
func speaksHTTP(request *dhcpv4.DHCPv4) bool {
	const httpFeature = 0x13
	features := dhcpv4.Options{}
	_ = features.FromBytes(request.Options.Get(dhcpv4.OptionEtherboot)) // what it could read will do
	return slices.Contains(request.UserClass(), "iPXE") && (len(features) == 0 || features[httpFeature] != nil)
}
