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
	send(w, []byte(pxe.ScriptHeader+"chain --replace --autofree "+s.httpURL+"/ipxe/${netX/mac:hexhyp}\n"))
}

func (s *Server) scriptURL(mac net.HardwareAddr) string {
	return s.httpURL + "/ipxe/" + strings.ReplaceAll(mac.String(), ":", "-")
}

const (
	pollSeconds = 5
	// After five minutes of waiting, a UEFI machine that may have a system goes back to its firmware.
	roundsBeforeFirmware = 300 / pollSeconds
)

// A dialect is a boot loader's script language. Each script falls through unless it starts a system.
type dialect interface {
	// tryDisk boots a system that the machine has already. With giveUp, UEFI firmware takes its next boot entry.
	tryDisk(m pxe.Machine, firstRound, giveUp bool) string
	say(message string) string
	boot(m pxe.Machine, b pxe.Boot) (string, error)
}

func (s *Server) askingMachine(r *http.Request) (pxe.Machine, net.HardwareAddr, bool) {
	mac, _ := net.ParseMAC(r.PathValue("mac")) // no machine has an invalid one
	m, known := s.Rack.withMAC(mac)
	if !known {
		s.Log.Warn("an unknown machine asked for a script", "mac", mac.String(), "from", clientIP(r))
	}
	return m, mac, known
}

// round returns how often the machine has asked for its script before, in this boot.
func round(r *http.Request) uint64 {
	count, _ := strconv.ParseUint(r.URL.Query().Get("round"), 10, 16) // 0 for the first
	return count
}

func nextRound(r *http.Request) uint64 { return min(round(r)+1, roundsBeforeFirmware) }

// nextScript decides what a machine does until it asks again.
func (s *Server) nextScript(r *http.Request, m pxe.Machine, d dialect) (string, error) {
	ticket, err := s.currentTicket(m)
	if err != nil {
		s.Log.Error("cannot read the node's arming; treating it as not armed", "node", m.Name, "error", err)
	}
	if !ticket.Armed(s.Now()) || !m.Boots() {
		s.recordStep(m, "not armed: trying its disk", clientIP(r))
		// The firmware can boot any disk, but may never come back here.
		giveUp := ticket.Installed || !m.Boots() || m.Disk != "" && round(r) >= roundsBeforeFirmware
		script := d.tryDisk(m, round(r) == 0, giveUp)
		if round(r) == 0 {
			script += d.say(m.Name + " waits until it is armed")
		}
		return script, nil
	}
	// The live system gives up on a download sooner than the server may need for it, so the machine waits here.
	if i := slices.IndexFunc(m.Assets, func(asset download.File) bool { return !s.isVerified(asset) }); i >= 0 {
		s.recordStep(m, "waiting, as the server lacks its OS image", clientIP(r))
		return d.say(m.Name + " waits until the server has " + path.Base(m.Assets[i].Path) + ". See the log of the server."), nil
	}
	boot, err := s.bootSpec(m, ticket)
	if err != nil {
		return "", err
	}
	script, err := d.boot(m, boot)
	if err == nil {
		s.recordStep(m, "loading its system", clientIP(r))
	}
	return script, err
}

func (s *Server) ipxeScript(w http.ResponseWriter, r *http.Request) {
	m, mac, known := s.askingMachine(r)
	if !known {
		http.NotFound(w, r)
		return
	}
	script, err := s.nextScript(r, m, ipxe{})
	if err != nil {
		s.serverError(w, m.Name, err)
		return
	}
	send(w, fmt.Appendf(nil, "%s%s:again\nsleep %d\nchain --replace --autofree %s?round=%d || goto again\n",
		pxe.ScriptHeader, script, pollSeconds, s.scriptURL(mac), nextRound(r)))
}

type ipxe struct{}

func (ipxe) tryDisk(m pxe.Machine, firstRound, giveUp bool) (script string) {
	if firstRound {
		if m.Installs() {
			// The default loader of Fedora CoreOS would put the disk before the network in the boot order.
			script += "iseq ${platform} efi && sanboot --no-describe --drive 0 --filename " + m.EFILoader() + " ||\n"
		}
		// Under UEFI, 0 is any disk.
		script += "iseq ${platform} efi && set disk 0 || set disk 0x80\nsanboot --no-describe --drive ${disk} ||\n"
	}
	// Older iPXE cannot boot a disk under UEFI.
	if giveUp {
		script += "iseq ${platform} efi && exit 1 ||\n"
	}
	return script
}

func (ipxe) say(message string) string { return "echo bootsmith: " + message + "\n" }

func (ipxe) boot(_ pxe.Machine, b pxe.Boot) (string, error) {
	return strings.TrimPrefix(b.Script(" || goto again"), pxe.ScriptHeader), nil
}

// bootSpec returns what an armed machine boots. The kernel command line carries a pointer to the config, because
// Ignition can fetch over TLS, and iPXE and GRUB cannot.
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
