package cluster

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
)

const maxLabelLength = 63

var (
	dnsLabel     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	numericLabel = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
	notInName    = regexp.MustCompile(`[^a-z0-9.]+`)
)

func isDNSName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if !dnsLabel.MatchString(label) {
			return false
		}
	}
	return len(name) <= 253
}

func nameRule(maxLength int) string {
	return fmt.Sprintf("Use at most %d of the letters a to z, digits and hyphens, with a letter or digit at each end", maxLength)
}

// nameFix returns a fix that states the rules for a name and, if it can, suggests a valid name.
func nameFix(name string) string {
	rule := nameRule(maxLabelLength)
	suggestion := notInName.ReplaceAllString(name, "-")
	if suggestion = strings.Trim(suggestion[:min(len(suggestion), maxLabelLength)], "-."); isDNSName(suggestion) && nodefiles.IsPlainText(name) && !mayContainCredentials(name) {
		return fmt.Sprintf("%s, as in %q.", rule, suggestion)
	}
	return rule + "."
}

// mayContainCredentials reports whether text could contain a URL's user or password, even if the URL was cut off before its @.
func mayContainCredentials(text string) bool { return strings.ContainsAny(text, ":@") }

// parseIP returns the zero address for anything but a plain IP address.
func parseIP(text string) netip.Addr {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		return ip.Unmap()
	}
	return netip.Addr{}
}

// checkHost checks an IP address or DNS name and normalizes it. It reports whether the host is valid.
func (c *checker) checkHost(path strictyaml.Path, host *string) bool {
	written := *host
	if ip := parseIP(strings.TrimSuffix(strings.TrimPrefix(written, "["), "]")); ip.IsValid() {
		*host = ip.String()
		return true
	}
	*host = strings.TrimSuffix(strings.ToLower(written), ".")
	if isDNSName(*host) && !numericLabel.MatchString(*host) {
		return true
	}
	fix := nameFix(*host)
	switch {
	case strings.Contains(written, "@"):
		written, fix = "...@"+written[strings.LastIndex(written, "@")+1:], "Give the host alone, with no user."
	case strings.ContainsAny(written, ":/%"):
		fix = "Give the host alone, with no scheme, port, zone or prefix length."
	case numericLabel.MatchString(*host):
		fix = "An IPv4 address has four numbers from 0 to 255, with no leading zeros."
	}
	c.fail(path, quote(written)+" is not an IP address or a DNS name", fix)
	return false
}

func (c *checker) checkReachableHost(path strictyaml.Path, host *string) {
	if !c.checkHost(path, host) {
		return
	}
	if ip := parseIP(*host); ip.IsValid() && !ip.IsGlobalUnicast() || *host == "localhost" {
		c.fail(path, *host+" is not an address that another machine can reach", "Use the address on the network that the nodes share.")
	}
}

func (c *checker) checkReachableIP(path strictyaml.Path, address *string) {
	if !parseIP(*address).IsValid() {
		c.fail(path, quote(*address)+" is not an IP address", "Give the address alone, with no port or prefix length.")
		return
	}
	c.checkReachableHost(path, address)
}

func family(ip netip.Addr) string {
	if ip.Is4() {
		return "IPv4"
	}
	return "IPv6"
}
