package render

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// A form says how a config holds bootsmith's scripts and units. Both forms have every one of them.
type form int

const (
	whole form = iota
	// minified is for a config that is over a cloud's user data limit when it is whole.
	minified
)

var unitDescriptions = regexp.MustCompile(`(?m)^(Description=.*)?\n`)

// minify shortens a plan's scripts and units without changing what they do. Call it before the user's are added.
func minify(p *nodefiles.Plan) error {
	for i, unit := range p.Units {
		p.Units[i].Content = unitDescriptions.ReplaceAllString(unit.Content, "")
	}
	parser := syntax.NewParser(syntax.Variant(syntax.LangPOSIX))
	printer := syntax.NewPrinter(syntax.Minify(true))
	for i, file := range p.Files {
		if !strings.HasSuffix(file.Path, ".sh") {
			continue
		}
		script, err := parser.Parse(strings.NewReader(file.Content), file.Path)
		if err != nil {
			return err
		}
		var text strings.Builder
		if err := printer.Print(&text, script); err != nil {
			return err
		}
		p.Files[i].Content = text.String()
	}
	return nil
}

// kubeadmIssuableCertificates returns the leaf certificates that kubeadm can issue on a control plane at boot.
func kubeadmIssuableCertificates(node cluster.Node) []string {
	names := []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client", "apiserver-etcd-client"}
	// kubeadm would leave a DNS address out of the SANs of these two.
	if node.Has(cluster.RoleEtcd) && topology.IsIP(node.Address) {
		names = append(names, "etcd/server", "etcd/peer")
	}
	if node.Has(cluster.RoleEtcd) {
		names = append(names, "etcd/healthcheck-client")
	}
	return names
}

// omittedLeafCertificates returns the certificates that omitLeafCertificates removed, if any.
func omittedLeafCertificates(credentials pki.Credentials, node cluster.Node) []string {
	return slices.DeleteFunc(kubeadmIssuableCertificates(node), func(name string) bool { return credentials.Files[name+".crt"] != "" })
}

// omitLeafCertificates removes the leaf certificates and keys that kubeadm can issue at boot. The CA keys stay.
// Keys hardly compress, so this is the last resort for fitting a cloud's user data limit.
func omitLeafCertificates(credentials *pki.Credentials, node cluster.Node) {
	for _, name := range kubeadmIssuableCertificates(node) {
		delete(credentials.Files, name+".crt")
		delete(credentials.Files, name+".key")
	}
	var starts, ends []time.Time
	for name := range credentials.Files {
		if kept := unpack.Files(credentials.Files).Certificate(name); kept != nil {
			starts, ends = append(starts, kept.NotBefore), append(ends, kept.NotAfter)
		}
	}
	credentials.NotBefore, credentials.NotAfter = slices.MaxFunc(starts, time.Time.Compare), slices.MinFunc(ends, time.Time.Compare)
}
