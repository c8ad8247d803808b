package netboot_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/pin/tftp/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func pxeRequest(mac string, firmware iana.Arch, more ...dhcpv4.Modifier) *dhcpv4.DHCPv4 {
	hardware, _ := net.ParseMAC(mac)
	request, _ := dhcpv4.New(append([]dhcpv4.Modifier{
		dhcpv4.WithHwAddr(hardware), dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest), dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch")),
		dhcpv4.WithOption(dhcpv4.OptClientArch(firmware)), dhcpv4.WithGeneric(dhcpv4.OptionClientMachineIdentifier, make([]byte, 17)),
	}, more...)...)
	return request
}

// exchange sends packets in order, and returns the first answer. Like firmware, it tries again.
func (s *site) exchange(packets ...[]byte) (reply *dhcpv4.DHCPv4, err error) {
	conn, err := net.Dial("udp", s.sockets.PXE.LocalAddr().String())
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	for range 8 {
		for _, packet := range packets {
			_, err = conn.Write(packet)
		}
		buffer := make([]byte, 1500)
		err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(2*time.Second)))
		if size, readErr := conn.Read(buffer); readErr == nil {
			return dhcpv4.FromBytes(buffer[:size])
		}
	}
	return nil, errors.Join(err, errors.New("no answer"))
}

func (s *site) download(name string) ([]byte, error) {
	client, err := tftp.NewClient(s.sockets.TFTP.LocalAddr().String())
	if err != nil {
		return nil, err
	}
	client.SetBlockSize(1468)
	client.SetTimeout(2 * time.Second)
	transfer, err := client.Receive(name, "octet")
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	_, err = transfer.WriteTo(&data)
	return data.Bytes(), err
}

func TestProxyDHCPOffersTheLoaderForEachFirmware(t *testing.T) {
	s := newSite(t, rackNodes+"  - {name: arm, arch: arm64, mac: '52:54:00:00:00:64'}\n")
	const known = "52:54:00:00:00:21"
	iPXE := func(features ...byte) []dhcpv4.Modifier {
		return []dhcpv4.Modifier{dhcpv4.WithUserClass("iPXE", false), dhcpv4.WithGeneric(dhcpv4.OptionEtherboot, features)}
	}
	for _, test := range []struct {
		request *dhcpv4.DHCPv4
		file    string
	}{
		{pxeRequest(known, 0), "undionly.kpxe"}, {pxeRequest(known, 7), "ipxe-x64.efi"}, {pxeRequest(known, 9), "ipxe-x64.efi"},
		{pxeRequest("52:54:00:00:00:64", 11), "ipxe-arm64.efi"},
		{pxeRequest(known, 0, iPXE(0x13, 1, 1)...), s.url + "/ipxe/52-54-00-00-00-21"}, {pxeRequest(known, 0, iPXE(0x15, 1, 1)...), "undionly.kpxe"},
	} {
		// These come first, so an answer to any would be the one that is read.
		ignored := [][]byte{
			pxeRequest("52:54:00:00:00:99", 0).ToBytes(), pxeRequest("52:54:00:00:00:22", 0).ToBytes(), pxeRequest(known, 11).ToBytes(),
			pxeRequest(known, 0, dhcpv4.WithOption(dhcpv4.OptClassIdentifier("udhcp"))).ToBytes(),
		}
		reply, err := s.exchange(append(ignored, test.request.ToBytes())...)
		require.NoError(t, err)
		assert.Equal(t, []any{test.request.TransactionID, test.file, "0.0.0.0", "127.0.0.1", "PXEClient"},
			[]any{reply.TransactionID, reply.BootFileName, reply.YourIPAddr.String(), reply.ServerIPAddr.String(), reply.ClassIdentifier()})
		assert.Len(t, reply.Options.Get(dhcpv4.OptionClientMachineIdentifier), 17)
	}
}

// TFTP's opcodes, from RFC 1350 and RFC 2347.
const (
	tftpData      = "\x00\x03"
	tftpError     = "\x00\x05"
	tftpOptionAck = "\x00\x06"
)

// breakOffTransfers ends each TFTP transfer that has reached a socket, until the socket is closed.
func breakOffTransfers(conn net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		size, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		opcode := string(packet[:min(size, 2)])
		if opcode == tftpData || opcode == tftpOptionAck {
			_, _ = conn.WriteTo([]byte(tftpError+"\x00\x00cancelled\x00"), from) // at worst, the transfer times out
		}
	}
}

func TestServerSurvivesMalformedDHCPAndTFTPPackets(t *testing.T) {
	s := newSite(t, rackNodes)
	random := rand.New(rand.NewPCG(1, 2))
	var clients []net.PacketConn
	sendDamaged := func(to net.PacketConn, whole []byte) {
		// One socket could not hold the answers to every batch.
		client, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		clients = append(clients, client)
		for range 50 {
			packet := slices.Clone(whole[:len(whole)-random.IntN(2)*random.IntN(len(whole))])
			for range 1 + random.IntN(4) {
				packet[random.IntN(len(packet))] = byte(random.Uint32())
			}
			_, err := client.WriteTo(packet, to.LocalAddr())
			require.NoError(t, err)
		}
	}
	fromIPXE := pxeRequest("52:54:00:00:00:21", 0,
		dhcpv4.WithUserClass("iPXE", true), dhcpv4.WithGeneric(dhcpv4.OptionEtherboot, []byte{0x13, 1, 1})).ToBytes()
	// The server's socket would drop most of a flood. Each answer shows that it has read the batch before.
	for range 60 {
		sendDamaged(s.sockets.PXE, fromIPXE)
		_, err := s.exchange(fromIPXE)
		require.NoError(t, err)

		sendDamaged(s.sockets.TFTP, []byte("\x00\x01undionly.kpxe\x00octet\x00blksize\x001468\x00tsize\x000\x00"))
		_, err = s.download("missing")
		require.ErrorContains(t, err, "no such file")
	}
	_, err := s.exchange(pxeRequest("52:54:00:00:00:21", 0).ToBytes())
	assert.NoError(t, err)
	binary, err := s.download("undionly.kpxe")
	require.NoError(t, err)
	assert.Equal(t, loader, binary)
	for _, name := range []string{"../out/nodes/cp1.ign", "/etc/passwd", s.file} {
		_, err := s.download(name)
		assert.ErrorContains(t, err, "no such file")
	}

	// Some packets were whole enough to start a transfer, on which the server would spend its grace period.
	for _, client := range clients {
		go breakOffTransfers(client)
	}
	s.stop()
}

var assetURL = regexp.MustCompile(`http://\S+/files/\S+`)

// powerOn makes every request that firmware, iPXE and Ignition make during one boot.
func (s *site) powerOn(mac string) error {
	reply, err := s.exchange(pxeRequest(mac, 7).ToBytes())
	if err != nil {
		return err
	}
	if binary, err := s.download(reply.BootFileName); err != nil || len(binary) != len(loader) {
		return fmt.Errorf("TFTP gave %d bytes: %w", len(binary), err)
	}
	if reply, err = s.exchange(pxeRequest(mac, 7, dhcpv4.WithUserClass("iPXE", false)).ToBytes()); err != nil {
		return err
	}
	_, script, err := request(http.MethodGet, reply.BootFileName, "")
	if err != nil {
		return err
	}
	for _, url := range assetURL.FindAllString(script, -1) {
		if status, body, err := request(http.MethodGet, url, ""); err != nil || len(body) != len(asset) {
			return fmt.Errorf("HTTP %d with %d bytes: %w", status, len(body), err)
		}
	}
	_, err = followPointer(script)
	return err
}

func BenchmarkRackOf500(b *testing.B) {
	var nodes strings.Builder
	macs := make([]string, 500)
	for i := range macs {
		macs[i] = fmt.Sprintf("52:54:00:01:%02x:%02x", i/256, i%256)
		fmt.Fprintf(&nodes, "  - {name: w%d, mac: %q}\n", i, macs[i])
	}
	s := newSite(b, rackNodes+nodes.String())
	var took []time.Duration
	for b.Loop() {
		b.StopTimer()
		s.run("arm", "--all")
		round := make([]time.Duration, len(macs))
		b.StartTimer()
		var machines errgroup.Group
		for i, mac := range macs {
			machines.Go(func() error {
				defer func(start time.Time) { round[i] = time.Since(start) }(time.Now())
				return s.powerOn(mac)
			})
		}
		require.NoError(b, machines.Wait())
		took = append(took, round...)
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds(), "median-s/machine")
	b.ReportMetric(took[len(took)-1].Seconds(), "slowest-s/machine")
}
