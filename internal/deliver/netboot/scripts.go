package netboot

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/ignition"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// entryScript serves the first script to an iPXE that another DHCP server sent here. netX is the interface that it booted from.
func (s *Server) entryScript(w http.ResponseWriter, _ *http.Request) {
	send(w, []byte("#!ipxe\nchain --replace --autofree "+s.httpURL+"/ipxe/${netX/mac:hexhyp}\n"))
}

func (s *Server) scriptURL(mac net.HardwareAddr) string {
	return s.httpURL + "/ipxe/" + strings.ReplaceAll(mac.String(), ":", "-")
}

const (
	pollSeconds = 5
	// After five minutes of waiting, a UEFI machine that may have a system goes back to its firmware.
	roundsBeforeFirmware = 300 / pollSeconds
)

func (s *Server) machineScript(w http.ResponseWriter, r *http.Request) {
	mac, err := net.ParseMAC(r.PathValue("mac"))
	m, known := s.Rack.withMAC(mac)
	if err != nil || !known {
		s.Log.Warn("an unknown machine asked for a script", "mac", mac.String(), "from", clientIP(r))
		http.NotFound(w, r)
		return
	}
	ticket, err := s.currentTicket(m)
	if err != nil {
		s.Log.Error("cannot read the node's arming; treating it as not armed", "node", m.Name, "error", err)
	}
	round, _ := strconv.ParseUint(r.URL.Query().Get("round"), 10, 16) // 0 for the first
	again := fmt.Sprintf(":again\nsleep %d\nchain --replace --autofree %s?round=%d || goto again\n", pollSeconds, s.scriptURL(mac), min(round+1, roundsBeforeFirmware))
	if !ticket.Armed(s.Now()) || !m.Boots() {
		s.recordStep(m, "not armed: trying its disk", clientIP(r))
		send(w, []byte(diskScript(m, ticket, round)+again))
		return
	}
	// The live system gives up on a download sooner than the server may need for it, so the machine waits here.
	if i := slices.IndexFunc(m.Assets, func(asset download.File) bool { return !s.isVerified(asset) }); i >= 0 {
		s.recordStep(m, "waiting, as the server lacks its OS image", clientIP(r))
		missing := path.Base(m.Assets[i].Path)
		send(w, []byte("#!ipxe\necho bootsmith: "+m.Name+" waits until the server has "+missing+". See the log of the server.\n"+again))
		return
	}
	boot, err := s.bootSpec(m, ticket)
	if err != nil {
		s.serverError(w, m.Name, err)
		return
	}
	s.recordStep(m, "loading its system", clientIP(r))
	send(w, []byte(boot.Script(" || goto again")+again))
}

// diskScript returns an iPXE script that tries to boot from disk. It falls through if the disk has no OS.
func diskScript(m pxe.Machine, ticket Ticket, round uint64) string {
	script := "#!ipxe\n"
	if round == 0 {
		if m.Installs() {
			// The default loader of Fedora CoreOS would put the disk before the network in the boot order.
			script += "iseq ${platform} efi && sanboot --no-describe --drive 0 --filename " + m.EFILoader() + " ||\n"
		}
		// Under UEFI, 0 is any disk.
		script += "iseq ${platform} efi && set disk 0 || set disk 0x80\nsanboot --no-describe --drive ${disk} ||\n"
	}
	// Older iPXE cannot boot a disk under UEFI. The firmware can, but may never come back here.
	if ticket.Installed || !m.Boots() || m.Disk != "" && round >= roundsBeforeFirmware {
		script += "iseq ${platform} efi && exit 1 ||\n"
	}
	if round == 0 {
		script += "echo bootsmith: " + m.Name + " waits until it is armed\n"
	}
	return script
}

// bootSpec returns what an armed machine boots. The kernel command line carries a pointer to the config, because
// Ignition can fetch over TLS and iPXE cannot.
func (s *Server) bootSpec(m pxe.Machine, ticket Ticket) (pxe.Boot, error) {
	pointer := nodefiles.Pointer{URL: s.configURL(m, ticket), SHA256: m.ConfigSHA256, CAURL: s.httpURL + "/ca.pem", CAs: string(s.ca)}
	if m.Installs() {
		installer, err := s.installerConfig(m, ticket)
		if err != nil {
			return pxe.Boot{}, err
		}
		pointer.URL, pointer.SHA256 = s.tokenURL("installer", m, ticket), fmt.Sprintf("%x", sha256.Sum256(installer))
	}
	config, err := ignition.Pointer(pointer)
	if err != nil {
		return pxe.Boot{}, err
	}
	return m.Boot(s.httpURL+"/files", "data:;base64,"+base64.StdEncoding.EncodeToString(config))
}
