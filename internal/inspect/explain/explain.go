// Package explain describes a rendered config, or the change between two configs, in plain words. It never shows a secret.
package explain

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

// A Config is the description of a rendered config. Each of its tables has two columns.
type Config struct {
	Summary               []string
	Units, Files, Secrets [][]string
}

var unitDescription = regexp.MustCompile(`(?m)^Description=(.*)`)

// Describe explains a node's or a pool's config.
func Describe(m unpack.Machine) Config {
	c := Config{Summary: summary(m)}
	units := maps.Clone(m.Units)
	for _, file := range slices.Sorted(maps.Keys(m.Files)) {
		if unit, ok := strings.CutPrefix(file, nodefiles.UnitDir); ok && !strings.Contains(unit, "/") {
			units[unit] = cmp.Or(units[unit], "on demand")
			if isPrivate(m.File(file)) {
				c.Secrets = append(c.Secrets, []string{Printable(file), usersSecret})
			}
			continue
		}
		role := fileRoleIn(m, file)
		c.Files = append(c.Files, []string{Printable(file), role.purpose})
		if role.allows != "" {
			c.Secrets = append(c.Secrets, []string{Printable(file), role.allows})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.Other)) {
		c.Files = append(c.Files, []string{"(" + Printable(key) + ")", otherPurpose(m, key)})
	}
	if m.Setting("SNAPSHOT_URL") != "" {
		c.Secrets = append(c.Secrets, []string{unpack.NodeEnv, "finding and decrypting the snapshot, for as long as it is published"})
	}
	for _, unit := range slices.Sorted(maps.Keys(units)) {
		purpose := cmp.Or(unitPurposes[unit], "Yours")
		if match := unitDescription.FindStringSubmatch(m.Files[nodefiles.UnitDir+unit]); match != nil && !isPrivate(m.File(nodefiles.UnitDir+unit)) {
			purpose = Printable(Mask(match[1]))
		}
		c.Units = append(c.Units, []string{Printable(unit) + " (" + units[unit] + ")", purpose})
	}
	return c
}

const usersSecret = "whatever you put in it"

func fileRoleIn(m unpack.Machine, file string) fileRole {
	known, ok := knownFileRole(file)
	switch certificate := m.Certificate(file); {
	case ok && strings.HasSuffix(file, "/enrol.key") && m.Setting("ADDRESS") == "":
		return fileRole{purpose: known.purpose, allows: "getting any node's identity, until the config is revoked"}
	case ok && (known.allows != "" || !isPrivate(m.File(file))):
		return known
	case ok && isGenerated(m.File(file)):
		return fileRole{purpose: known.purpose, allows: usersSecret}
	case isPrivate(m.File(file)):
		return fileRole{purpose: "yours", allows: usersSecret}
	case certificate != nil:
		return fileRole{purpose: describeCertificate(certificate) + ", until " + date(certificate.NotAfter)}
	}
	return fileRole{purpose: "yours"}
}

// describeCertificate returns a certificate's subject and SANs, which stay the same when it is renewed.
func describeCertificate(c *x509.Certificate) string {
	names := slices.Clone(c.DNSNames)
	for _, ip := range c.IPAddresses {
		names = append(names, ip.String())
	}
	text := "the certificate of " + c.Subject.CommonName
	if c.IsCA {
		text = "the trusted CA " + c.Subject.CommonName
	}
	if len(c.Subject.Organization) > 0 {
		text += ", in " + strings.Join(c.Subject.Organization, " and ")
	}
	if len(names) > 0 {
		text += ", for " + strings.Join(names, " ")
	}
	return Printable(text)
}

func summary(m unpack.Machine) []string {
	name, generation, _ := kube.ParseRevocation(m.Setting("REVOCATION"))
	subject := fmt.Sprintf("%s (%s) at %s", name, strings.ReplaceAll(m.Setting("ROLES"), " ", ", "), m.Setting("ADDRESS"))
	if m.Setting("ADDRESS") == "" {
		subject = "any machine of the pool " + name
	}
	lines := []string{
		fmt.Sprintf("Config %d of %s, with Kubernetes %s.", generation, subject, m.Setting("KUBERNETES_VERSION")),
		fmt.Sprintf("It can boot from %s until %s.", date(m.Time("VALID_FROM")), date(m.Time("VALID_UNTIL"))),
	}
	switch until := m.Time("FOUND_UNTIL"); {
	case m.Setting("SNAPSHOT_URL") != "":
		lines = append(lines, "Until "+date(until)+" it may restore the cluster from a snapshot; after that it can only join.")
	case !until.IsZero():
		lines = append(lines, "Until "+date(until)+" it may bootstrap a new cluster; after that it can only join.")
	default:
		lines = append(lines, "It can only join a cluster.")
	}
	lines = slices.Concat(lines, encryption(m), dataDisks(m), patchedDisks(m))
	var binaries []string
	for _, download := range nodespec.ReadSettings(m.Files).Downloads {
		binaries = append(binaries, download.Name)
	}
	if len(binaries) > 0 {
		lines = append(lines, "It downloads "+strings.Join(binaries, ", ")+", and checks each against its digest.")
	}
	if leaves := m.Setting("LEAVES"); leaves != "" {
		lines = append(lines, "To fit the user data, kubeadm issues these leaf certificates at boot: "+leaves+".")
	}
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return lines
}

func date(t time.Time) string { return t.UTC().Format(time.DateOnly) }
