package cluster

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
)

func (c *checker) checkSite() {
	c.checkMirrors()
	c.checkRegistries()
	c.checkProxy()
	c.checkSSHKeys()
	for i := range c.NTP {
		c.checkHost(at("ntp", i), &c.NTP[i])
	}
	for i := range c.TrustedCAs {
		if here := at("trustedCAs", i); c.loadText(here, &c.TrustedCAs[i]) {
			c.checkCertificates(here, &c.TrustedCAs[i])
		}
	}
}

// checkURL parses a URL that must have a host, or returns nil. The URL may contain a password, so no message quotes it.
func (c *checker) checkURL(here strictyaml.Path, text string, schemes ...string) *url.URL {
	parsed, err := url.Parse(text)
	if err != nil || !nodefiles.IsPlainURL(text) || !slices.Contains(schemes, parsed.Scheme) || !isURLHost(parsed) {
		c.fail(here, here.String()+" is not a usable URL",
			fmt.Sprintf("Start it with %s://, then a host; write spaces, quotes, # and the like as %% escapes.", strings.Join(schemes, ":// or ")))
		return nil
	}
	return parsed
}

func isURLHost(u *url.URL) bool {
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return false
	}
	// Buckets, and some hosts, have underscores.
	return parseIP(u.Hostname()).IsValid() || isDNSName(strings.ReplaceAll(strings.ToLower(u.Hostname()), "_", "-"))
}

// checkBaseURL checks and normalizes a URL that paths are appended to. Nodes log the URL, so it may not contain credentials.
func (c *checker) checkBaseURL(here strictyaml.Path, text *string, loginFix string, schemes ...string) {
	switch parsed := c.checkURL(here, *text, schemes...); {
	case parsed == nil:
	case parsed.User != nil:
		c.fail(here, here.String()+" cannot contain credentials", loginFix)
	case parsed.RawQuery != "" || parsed.ForceQuery:
		c.fail(here, here.String()+" cannot have a query, as paths are added to it", "Remove the ? and what follows.")
	default:
		parsed.Host = strings.ToLower(parsed.Host)
		*text = strings.TrimRight(parsed.String(), "/")
	}
}

const removeCredentialsFix = "Remove them, and have the server allow the nodes by IP address."

var repositoryPrefix = regexp.MustCompile(`^([a-z0-9]+([._/-][a-z0-9]+)*)?$`)

func (c *checker) checkMirrors() {
	if c.Mirrors.Files != "" {
		c.checkBaseURL(at("mirrors", "files"), &c.Mirrors.Files, removeCredentialsFix, "https", "http")
	}
	registries, seen := map[string]string{}, map[string]strictyaml.Path{}
	for _, written := range slices.Sorted(maps.Keys(c.Mirrors.Registries)) {
		here, name, mirror := at("mirrors", "registries", written), strings.ToLower(written), c.Mirrors.Registries[written]
		if name != "*" && !isRegistryHost(name) {
			c.fail(here, quote(written)+" is not a registry's host", `Write it as in registry.k8s.io or docker.io, or "*" for all.`)
		}
		c.requireUnique(seen, name, here, "the registry")
		c.checkBaseURL(here, &mirror, "Put the login under registries, by the mirror's host.", "https", "http")
		// Users write a mirror's URL with or without the registry API's /v2 before the repository prefix. Accept both.
		if parsed, err := url.Parse(mirror); err == nil && parsed.Host != "" {
			parsed.Path = strings.TrimSuffix(strings.TrimPrefix(parsed.Path+"/", "/v2/"), "/")
			if parsed.Path = strings.TrimPrefix(parsed.Path, "/"); !repositoryPrefix.MatchString(parsed.Path) {
				c.fail(here, "the path of "+here.String()+" cannot be part of an image's name", "Use lower-case letters, digits, and single . _ - or / between them.")
			}
			mirror = parsed.String()
		}
		registries[name] = mirror
	}
	c.Mirrors.Registries = registries
}

func isRegistryHost(name string) bool {
	parsed, err := url.Parse("//" + name)
	return err == nil && parsed.Host == name && isURLHost(parsed)
}

func (c *checker) checkRegistries() {
	registries, seen := map[string]Registry{}, map[string]strictyaml.Path{}
	for _, written := range slices.Sorted(maps.Keys(c.Registries)) {
		here, name, login := at("registries", written), strings.ToLower(written), c.Registries[written]
		if !isRegistryHost(name) {
			c.fail(here, quote(written)+" is not a registry's host", "Write it as in registry.example.com or registry.example.com:5000, with no scheme and no path.")
		}
		if name == "index.docker.io" || name == "registry-1.docker.io" {
			name = "docker.io"
		}
		c.requireUnique(seen, name, here, "the registry")
		c.checkLogin(here, login.Username, login.Password)
		registries[name] = login
	}
	c.Registries = registries
}

func (c *checker) checkLogin(here strictyaml.Path, username string, password *Secret) {
	if username == "" || strings.ContainsFunc(username, func(r rune) bool { return r == ':' || unicode.IsControl(r) }) {
		c.fail(here.At("username"), here.String()+" needs a username, with no colon in it", "Give the user's name alone.")
	}
	if password == nil {
		c.fail(here.At("password"), here.String()+" has a username but no password", secretFix)
	} else {
		c.addSecret(here.At("password"), password, secretPassword)
	}
}

var noProxyEntry = regexp.MustCompile(`^(\*?\.)?[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?(:[0-9]{1,5})?$`)

func (c *checker) checkProxy() {
	p := &c.Proxy
	for key, text := range map[string]string{"http": p.HTTP, "https": p.HTTPS} {
		if text == "" {
			continue
		}
		if parsed := c.checkURL(at("proxy", key), text, "http", "https"); parsed != nil && parsed.User != nil && p.Password != nil {
			c.fail(at("proxy", key), "this URL has a login, and so have proxy.username and proxy.password", "Remove the login from the URL.")
		}
	}
	if p.Username != "" || p.Password != nil {
		if c.checkLogin(at("proxy"), p.Username, p.Password); p.HTTP+p.HTTPS == "" {
			c.fail(at("proxy", "https"), "proxy has a login but no URL", "Set proxy.https.")
		}
	}
	p.HTTP, p.HTTPS = cmp.Or(p.HTTP, p.HTTPS), cmp.Or(p.HTTPS, p.HTTP)
	for i, entry := range p.NoProxy {
		p.NoProxy[i] = strings.ToLower(entry)
		if _, err := netip.ParsePrefix(entry); err != nil && !parseIP(entry).IsValid() && !noProxyEntry.MatchString(p.NoProxy[i]) {
			c.fail(at("proxy", "noProxy", i), quote(entry)+" is not a host, a domain or a CIDR", "Give one for each item, as in [.example.com, 10.0.0.0/8].")
		}
		// curl does not support wildcards, but treats a bare suffix the same way.
		p.NoProxy[i] = strings.TrimPrefix(p.NoProxy[i], "*")
	}
}

func (c *checker) checkSSHKeys() {
	seen := map[string]strictyaml.Path{}
	for i, key := range c.SSHKeys {
		c.SSHKeys[i] = strings.TrimSpace(key)
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil || strings.ContainsFunc(c.SSHKeys[i], unicode.IsControl) {
			// It might be the private key, so it is not shown.
			c.fail(at("sshKeys", i), "this is not an SSH public key", "Give the one line of a .pub file, as in ssh-ed25519 AAAA....")
			continue
		}
		c.requireUnique(seen, c.SSHKeys[i], at("sshKeys", i), "the key")
	}
}

// checkCertificates checks that the text contains PEM certificates and no other PEM blocks, and normalizes it.
func (c *checker) checkCertificates(here strictyaml.Path, text *Text) {
	var kept []byte
	content := strictyaml.Text([]byte(text.Content))
	blocks := strings.Count(content, "-----BEGIN")
	for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			kept, blocks = append(kept, pem.EncodeToMemory(block)...), blocks-1
		}
	}
	if text.Content = string(kept); len(kept) == 0 || blocks > 0 {
		c.fail(here, here.String()+" must hold PEM certificates and nothing else", "Give whole BEGIN CERTIFICATE blocks, and leave out any private key.")
	}
}
