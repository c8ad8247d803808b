package netboot

import (
	"fmt"
	"net/http"
	"strings"

	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// grubConfig is the name that GRUB asks TFTP for. Fedora's GRUB looks in the boot file's directory and then in
// /EFI/fedora, and Debian's looks in /grub, so it is served in every directory.
const grubConfig = "grub.cfg"

// grubEntry returns the grub.cfg of every machine. It keeps asking for the machine's own script, also while the server is down.
func (s *Server) grubEntry() []byte {
	// Fedora's GRUB has no `true`.
	return fmt.Appendf(nil, "set round=0\nwhile [ 1 = 1 ]; do\n  source \"%s/${net_default_mac}?round=${round}\"\n  sleep %d\ndone\n",
		pxe.GRUBPath(s.httpURL+"/grub"), pollSeconds)
}

// With a status of 0, firmware would show its menu instead of taking the next boot entry.
const grubExit = "exit 1"

func (s *Server) grubScript(w http.ResponseWriter, r *http.Request) {
	m, _, known := s.askingMachine(r)
	if !known {
		// After an error, GRUB would ask for ever.
		send(w, []byte(grubExit+"\n"))
		return
	}
	if m.Boots() && !m.HasSignedShim() {
		// Only another DHCP server sends such a machine to shim.
		s.recordStep(m, "loaded shim, but "+m.OS+" needs iPXE and Secure Boot off", clientIP(r))
		message := m.Name + " runs " + m.OS + ", whose shim is not signed by Microsoft. Turn Secure Boot off, and give it iPXE."
		send(w, fmt.Appendf(nil, "%ssleep %d\n%s\n", grub{}.say(message), pollSeconds, grubExit))
		return
	}
	script, err := s.nextScript(r, m, grub{})
	if err != nil {
		s.serverError(w, m.Name, err)
		return
	}
	send(w, fmt.Appendf(nil, "%sset round=%d\n", script, nextRound(r)))
}

type grub struct{}

// tryDisk leaves the disk to the firmware, so that an installed node never depends on one shim starting another.
func (grub) tryDisk(m pxe.Machine, firstRound, giveUp bool) string {
	switch {
	case giveUp:
		return grubExit + "\n"
	case firstRound:
		defaultLoader := "/EFI/BOOT/BOOT" + strings.ToUpper(UEFILoader(m.Arch).EFIArch) + ".EFI"
		return "if search --no-floppy --file --set=disk " + defaultLoader + "; then " + grubExit + "; fi\n"
	}
	return ""
}

func (grub) say(message string) string { return "echo " + pxe.GRUBWord("bootsmith: "+message) + "\n" }

func (grub) boot(m pxe.Machine, b pxe.Boot) (string, error) { return m.GRUBScript(b) }
