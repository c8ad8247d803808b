package cluster

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
)

var (
	// A URL that was copied from a Redfish tool may go on to the service's root, or to a system.
	redfishPath = regexp.MustCompile(`^(?:/redfish(?:/v1(?:/Systems(?:/([^/]+))?)?)?)?$`)
	// As openssl, a browser or bootsmith prints it.
	fingerprintLabel = regexp.MustCompile(`^sha-?256( fingerprint)?[:=]`)
	fingerprintHex   = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (c *checker) checkBMCs() {
	// users has the nodes of each service, by their place in Nodes.
	users := map[string][]int{}
	for i, node := range c.Nodes {
		b, here := node.BMC, at("nodes", i, "bmc")
		if b == nil {
			continue
		}
		b.CheckMAC = cmp.Or(b.CheckMAC, new(true))
		if strings.TrimSpace(b.Username) == "" {
			c.fail(here.At("username"), here.String()+".username is empty", "Name the BMC's user.")
		}
		// Its file need exist only where `arm --boot` runs.
		c.checkSecret(here.At("password"), b.Password, secretPassword)
		c.checkFingerprint(here.At("fingerprint"), &b.Fingerprint)
		if service := c.checkBMCURL(here, b); service != "" {
			c.checkOwnSystem(i, users[service])
			users[service] = append(users[service], i)
		}
	}
}

// checkBMCURL cuts the URL down to its host. It returns that with its port, or "" if the URL is wrong.
func (c *checker) checkBMCURL(bmc strictyaml.Path, b *BMC) string {
	here := bmc.At("url")
	if strings.HasPrefix(strings.ToLower(b.URL), "http://") {
		c.fail(here, "over plain http, the network could read the BMC's password",
			"Use https://. If the BMC's certificate is self-signed, `bootsmith arm --boot` prints the fingerprint to pin.")
		return ""
	}
	before := len(c.problems)
	c.checkBaseURL(here, &b.URL, "Put them in bmc.username and bmc.password.", "https")
	parsed, err := url.Parse(b.URL)
	if err != nil || parsed.Host == "" || len(c.problems) > before {
		return ""
	}
	match := redfishPath.FindStringSubmatch(parsed.Path)
	if match == nil {
		c.fail(here, here.String()+" has a path that is not Redfish's", "Give only https://HOST or https://HOST:PORT.")
		return ""
	}
	if b.System = cmp.Or(b.System, match[1]); match[1] != "" && match[1] != b.System {
		c.fail(bmc.At("system"), "bmc.url names another system, "+quote(match[1]), "Keep one of the two.")
	}
	b.URL = "https://" + parsed.Host
	host := strings.TrimSuffix(parsed.Hostname(), ".")
	if ip := parseIP(host); ip.IsValid() {
		host = ip.String()
	}
	return net.JoinHostPort(host, cmp.Or(parsed.Port(), "443"))
}

// checkOwnSystem keeps `arm --boot` of one node from wiping another. A node that names no system may mean any.
func (c *checker) checkOwnSystem(node int, earlier []int) {
	system := c.Nodes[node].BMC.System
	for _, i := range earlier {
		if other := c.Nodes[i].BMC.System; system == "" || other == "" || strings.EqualFold(system, other) {
			first := at("nodes", i, "bmc", "url")
			c.fail(at("nodes", node, "bmc", "url"),
				fmt.Sprintf("this BMC is already used on line %d, by %s", c.document.Locate(first).Line, first),
				"Correct the URL. If one BMC controls both machines, give each its own bmc.system.")
			return
		}
	}
}

func (c *checker) checkFingerprint(here strictyaml.Path, text *string) {
	if *text == "" {
		return
	}
	digits := fingerprintLabel.ReplaceAllString(strings.ToLower(*text), "")
	if digits = strings.NewReplacer(":", "", " ", "").Replace(digits); !fingerprintHex.MatchString(digits) {
		c.fail(here, here.String()+" is not a SHA-256 fingerprint",
			"Give its 64 hex digits. Without this key, `bootsmith arm --boot` prints them.")
	}
	*text = "sha256:" + digits
}
