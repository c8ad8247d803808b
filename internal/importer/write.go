package importer

import (
	"regexp"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
)

// A yamlWriter writes cluster.yaml with one value on each line, so that a problem's line number identifies a value in the source.
type yamlWriter struct {
	strings.Builder
	lines   []origin
	dropped map[text]bool
	headers []string // headers that are held back until their section has a value
}

type origin struct {
	value    text
	optional bool // the value may be dropped if it is invalid
}

func (p *yamlWriter) print(line string, from origin) {
	for _, header := range p.headers {
		p.WriteString(header + "\n")
		for range strings.Count(header, "\n") + 1 {
			p.lines = append(p.lines, origin{value: from.value})
		}
	}
	p.WriteString(line + "\n")
	p.headers, p.lines = nil, append(p.lines, from)
}

// section prints its header only if anything follows it.
func (p *yamlWriter) section(header string, body func()) {
	depth := len(p.headers)
	p.headers = append(p.headers, header)
	body()
	p.headers = p.headers[:min(depth, len(p.headers))]
}

var (
	dotted = regexp.MustCompile(`^[0-9]+(\.[0-9]+){2,3}(/[0-9]+)?$`)
	digits = regexp.MustCompile(`^[1-9][0-9]*$`)
)

func scalar(value string) string {
	if dotted.MatchString(value) || nodefiles.YAMLNode(value).Style == 0 {
		return value
	}
	return strconv.Quote(value)
}

func (p *yamlWriter) put(prefix string, v text, optional bool) {
	if v == nil || p.dropped[v] || p.Len() > strictyaml.MaxFileBytes {
		return
	}
	p.print(prefix+" "+scalar(v.Text), origin{v, optional})
}

func (p *yamlWriter) putRequired(prefix string, v text) { p.put(prefix, v, false) }

func (p *yamlWriter) putOptional(prefix string, v text) { p.put(prefix, v, true) }

func (p *yamlWriter) number(prefix string, v text, optional bool) {
	if digits.MatchString(v.String()) && !p.dropped[v] {
		p.print(prefix+" "+v.Text, origin{v, optional})
	} else {
		p.put(prefix, v, optional)
	}
}

func indentUnder(header string) string {
	key := header[strings.LastIndexByte(header, '\n')+1:]
	return key[:len(key)-len(strings.TrimLeft(key, " "))] + "  "
}

func (p *yamlWriter) list(header string, items []text, optional bool) {
	p.section(header, func() {
		for _, item := range items {
			p.put(indentUnder(header)+"-", item, optional)
		}
	})
}

func (p *yamlWriter) mapping(header string, pairs []pair) {
	p.section(header, func() {
		for _, entry := range pairs {
			p.putOptional(indentUnder(header)+scalar(entry.key)+":", entry.value)
		}
	})
}

func (d *draft) write(dropped map[text]bool) *yamlWriter {
	p := &yamlWriter{dropped: dropped}
	p.section("# Imported from "+d.tool+". `bootsmith schema` describes every field.\napiVersion: bootsmith/v1", func() {
		p.putRequired("name:", d.name)
	})
	p.section("# What the machines will be installed with, and where.", func() {
		p.putRequired("os:", d.os)
		p.putRequired("platform:", d.platform)
	})
	p.section("kubernetes:", func() { p.putRequired("  version:", d.version) })
	p.section("\n# How nodes and operators reach the API.\nendpoint:", func() {
		p.putOptional("  host:", d.host)
		p.number("  port:", d.port, true)
		p.putOptional("  vip:", d.vip)
		p.putOptional("  interface:", d.iface)
		p.list("  sans:", d.sans, true)
	})
	p.section("\n# These cannot change once the cluster runs.\nnetwork:", func() { d.writeNetwork(p) })
	d.writeSite(p)
	d.writeAccess(p)
	p.section("\n# Follows the CIS Kubernetes Benchmark, which can break workloads.", func() { p.putOptional("hardening:", d.hardening) })
	if v := d.metricsServer; v != nil && !p.dropped[v] {
		p.section("", func() { p.print("addons: [metrics-server]", origin{v, true}) })
	}
	p.section("\n# A node with no address is reached by its name.\nnodes:", func() {
		for _, n := range d.nodes {
			n.write(p)
			d.writeBMC(p, n)
		}
	})
	return p
}

func (d *draft) writeNetwork(p *yamlWriter) {
	n := d.network
	p.list("  pods:", n.pods, false)
	p.list("  services:", n.services, false)
	if p.number("  nodeMask:", n.masks[ipv4], false); n.masks[ipv4] == nil {
		p.number("  nodeMask:", n.masks[ipv6], false)
	} else {
		p.number("  nodeMaskIPv6:", n.masks[ipv6], false)
	}
	p.putRequired("  cni:", d.cni)
	if v := d.withoutKubeProxy; v != nil && !p.dropped[v] {
		p.print("  kubeProxy: false", origin{v, true})
	}
	p.putOptional("  dnsDomain:", d.dnsDomain)
}

func (d *draft) writeSite(p *yamlWriter) {
	p.section("\n# For downloads and image pulls. The cluster's own addresses always bypass it.\nproxy:", func() {
		p.putOptional("  http:", d.httpProxy)
		p.putOptional("  https:", d.httpsProxy)
		p.list("  noProxy:", d.noProxy, true)
	})
	p.section("\nmirrors:", func() {
		p.putOptional("  files:", d.filesMirror)
		p.mapping("  registries:", d.registries)
	})
	p.list("\nntp:", d.ntp, true)
	p.section("\ntrustedCAs:", func() {
		for _, ca := range d.trustedCAs {
			p.putOptional("  - content:", ca)
		}
	})
	p.section("\n# A control plane's config holds the cluster's keys, so its user data only\n"+
		"# points here. Use a URL of yours that only the machines can read.\nuserData:", func() {
		p.putRequired("  pointer:", d.pointer)
		p.putRequired("  pointerFor:", d.pointerFor)
	})
}

func (n *node) write(p *yamlWriter) {
	p.putRequired("  - name:", n.name)
	p.print("    roles: ["+strings.Join(n.roles(), ", ")+"]", origin{value: n.name})
	if !strings.EqualFold(n.address.String(), n.name.Text) {
		p.putRequired("    address:", n.address)
	}
	p.putRequired("    secondAddress:", n.secondAddress)
	p.putRequired("    mac:", n.mac)
	p.putRequired("    disk:", n.disk)
	n.static.write(p, n.address)
	p.putRequired("    os:", n.os)
	p.putRequired("    arch:", n.arch)
	if p.Len() <= strictyaml.MaxFileBytes {
		p.mapping("    labels:", n.labels)
		p.list("    taints:", n.taints, true)
	}
}

func (p *yamlWriter) originOf(line int) origin { return p.lines[min(max(line, 1), len(p.lines))-1] }
