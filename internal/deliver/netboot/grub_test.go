package netboot_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/deliver/netboot"
)

func newSecureSite(t *testing.T, moreNodes string) *site {
	s := newSite(t, rackNodes+moreNodes)
	s.stop()
	s.secureBoot = true
	s.start(netboot.Ports{WithTFTP: true})
	return s
}

func (s *site) grubScript(lastByte, round string) string {
	status, script := s.get(s.url + "/grub/52:54:00:00:00:" + lastByte + "?round=" + round)
	require.Equal(s, http.StatusOK, status)
	return script
}

func TestSecureBootOffersShimOnlyToUEFIMachinesOfFedoraCoreOS(t *testing.T) {
	s := newSecureSite(t, "  - {name: arm, arch: arm64, mac: '52:54:00:00:00:64'}\n  - {name: flat, os: flatcar, mac: '52:54:00:00:00:31'}\n")
	const fcos, flatcar = "52:54:00:00:00:21", "52:54:00:00:00:31"
	iPXE := dhcpv4.WithUserClass("iPXE", false)
	for _, test := range []struct {
		request *dhcpv4.DHCPv4
		file    string
	}{
		{pxeRequest(fcos, 7), "shimx64.efi"},
		{pxeRequest(fcos, 7, iPXE), "shimx64.efi"},
		{pxeRequest("52:54:00:00:00:64", 11), "shimaa64.efi"},
		{pxeRequest(fcos, 0), "undionly.kpxe"},
		{pxeRequest(fcos, 0, iPXE), s.url + "/ipxe/52-54-00-00-00-21"},
		{pxeRequest(flatcar, 7), "ipxe-x64.efi"},
	} {
		ofAnotherArch := pxeRequest(fcos, 11).ToBytes()
		reply, err := s.exchange(ofAnotherArch, test.request.ToBytes())
		require.NoError(t, err)
		// Shim and GRUB read these two fields, and no option.
		assert.Equal(t, []string{test.file, "127.0.0.1"}, []string{reply.BootFileName, reply.ServerIPAddr.String()})
	}

	s.run("arm", "flat")
	script := s.grubScript("31", "0")
	assert.Contains(t, script, "not signed by Microsoft")
	assert.NotContains(t, script, "ignition")
	assert.Contains(t, s.logged(), "flatcar needs iPXE and Secure Boot off")
}

func TestGRUBFindsItsConfigUnderEveryPrefix(t *testing.T) {
	s := newSecureSite(t, "")
	for _, name := range []string{"grub.cfg", "/grub.cfg", "/EFI/fedora/grub.cfg", "/grub/grub.cfg"} {
		config, err := s.download(name)
		require.NoError(t, err)
		assert.Contains(t, string(config), `source "(http,`+strings.TrimPrefix(s.url, "http://")+`)/grub/${net_default_mac}?round=${round}"`)
	}
	for _, name := range []string{"/grub.cfg-01-52-54-00-00-00-11", "revocations_sbat.efi", "shim_certificate_0.efi"} {
		_, err := s.download(name)
		assert.ErrorContains(t, err, "code: 1,", "TFTP's code for a file that is not found")
	}
}

func TestGRUBGetsAConfigOnlyWhileItsNodeIsArmed(t *testing.T) {
	s := newSecureSite(t, "")
	assert.Equal(t, "if search --no-floppy --file --set=disk /EFI/BOOT/BOOTX64.EFI; then exit 1; fi\n"+
		"echo 'bootsmith: cp1 waits until it is armed'\nset round=1\n", s.grubScript("11", "0"))
	assert.Equal(t, "set round=2\n", s.grubScript("11", "1"))
	assert.Equal(t, "exit 1\nset round=60\n", s.grubScript("11", "60"), "the firmware may find a system")
	assert.Equal(t, "set round=60\n", s.grubScript("21", "60"), "a machine with no disk has nowhere else to go")
	assert.Regexp(t, "^exit 1\n", s.grubScript("22", "0"), "bootsmith does not boot Debian")
	assert.Equal(t, "exit 1\n", s.grubScript("99", "0"), "an unknown machine")

	s.run("arm", "cp1", "ram")
	unquoted := func(script string) string { return strings.NewReplacer("'; then", "", "'", "").Replace(script) }
	installer, err := followPointer(unquoted(s.grubScript("11", "3")))
	require.NoError(t, err)
	sameByIPXE, err := followPointer(s.script("11"))
	require.NoError(t, err)
	assert.Equal(t, sameByIPXE, installer)

	_, err = followPointer(unquoted(s.grubScript("21", "3")))
	require.NoError(t, err)
	assert.Equal(t, "set round=5\n", s.grubScript("21", "4"), "the config is fetched only once")
}
