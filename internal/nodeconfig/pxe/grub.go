package pxe

import (
	"slices"
	"strings"

	"example.com/bootsmith/internal/spec/profile"
)

// HasSignedShim reports whether the machine's system has a shim that Microsoft has signed. It is in the live ISO.
func (m Machine) HasSignedShim() bool { return m.Boots() && profile.OSes()[m.OS].Netboot.ISO != "" }

// GRUBWord quotes text, so that GRUB reads it as one word and expands nothing in it.
func GRUBWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// GRUBPath returns GRUB's name for an http URL.
func GRUBPath(url string) string {
	host, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	return "(http," + host + ")/" + path
}

// GRUBScript returns the GRUB script for a machine's boot. The script falls through if the boot fails.
func (m Machine) GRUBScript(b Boot) (string, error) {
	kernel := GRUBPath(b.Kernel)
	// GRUB hands over the initramfs itself. The kernel would look for a file of that name.
	arguments := slices.DeleteFunc(slices.Clone(b.Arguments), func(argument string) bool { return argument == initrdArgument })
	// GRUB puts this first, and silently drops the arguments that then do not fit.
	if err := m.checkCommandLine(append([]string{"BOOT_IMAGE=" + kernel}, arguments...)); err != nil {
		return "", err
	}
	linux := "linux " + GRUBWord(kernel)
	for _, argument := range arguments {
		linux += " " + GRUBWord(argument)
	}
	return "if " + linux + "; then\n  if initrd " + GRUBWord(GRUBPath(b.Initramfs)) + "; then boot; fi\nfi\n", nil
}
