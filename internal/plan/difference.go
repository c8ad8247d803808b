package plan

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodespec"
)

// A difference is what must change on a node for it to equal its Spec.
type difference struct {
	put nodespec.Files
	// incidental has the files that differ only in what a first boot reads. Alone, they are not worth a visit.
	incidental nodespec.Files
	drop       []string
	downloads  []nodespec.Download
	// reissue has the node issue its API server's certificate again.
	reissue bool
	rekey   rekeying

	enable, disable, mask, unmask []string
}

func (d difference) isEmpty() bool {
	return len(d.downloads)+len(slices.Concat(d.paths(), d.enable, d.disable, d.mask, d.unmask)) == 0
}

// paths lists the files that are written or removed.
func (d difference) paths() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Concat(d.drop, d.rekey.rewritten), maps.Keys(d.put))))
}

func (c *Comparison) difference() difference {
	d := difference{put: nodespec.Files{}, incidental: nodespec.Files{}, drop: c.obsoleteFiles(), downloads: c.neededDownloads()}
	for path, file := range c.want {
		if path == nodespec.VIPTemplate {
			file.Content = c.vipManifest()
		}
		switch had := c.files[path]; {
		case c.isLeaf(path):
			if c.needsLeaf(path) {
				d.put[path] = file
			}
		case had == fileState{file.Mode, digestOf(file.Content)}:
		case had.mode == file.Mode && sameWhileRunning(path, c.text[path], file.Content):
			d.incidental[path] = file
		default:
			d.put[path] = file
		}
	}
	for path, file := range c.derived {
		if !c.has(path) || !sameDerived(path, c.text[path], file.Content) {
			d.put[path] = file
		}
	}
	if d.reissue = c.needsOwnAPICertificate(); d.reissue {
		d.drop = append(d.drop, apiCertificate, keyOf(apiCertificate))
	}
	if c.hasRotatedKeys() {
		c.addRekeying(&d)
	}
	c.compareUnits(&d)
	return d
}

func sameWhileRunning(file, had, wanted string) bool {
	return had != "" && nodespec.WithoutFirstBootLines(file, had) == nodespec.WithoutFirstBootLines(file, wanted)
}

// neededDownloads compares each binary with its digest. Of an archive, only the digest that the node was given is known.
func (c *Comparison) neededDownloads() []nodespec.Download {
	return slices.DeleteFunc(slices.Clone(c.Spec.Downloads), func(d nodespec.Download) bool {
		if d.Name == "cni-plugins" || d.Name == "containerd" || d.Name == "sysext" {
			return slices.ContainsFunc(c.had.Downloads, func(old nodespec.Download) bool { return old.SHA256 == d.SHA256 })
		}
		return c.files[path.Join(c.Spec.BinDir, d.Name)].digest == d.SHA256
	})
}

var (
	renewedLabel     = regexp.MustCompile(`(?m)^    bootsmith/renewed: .*\n`)
	advertiseAddress = regexp.MustCompile(`(?m)^  advertiseAddress: .*\n`)
)

// sameDerived ignores what differs between two ways of making the same file.
func sameDerived(file, had, wanted string) bool {
	normal := func(text string) string {
		switch {
		case path.Ext(file) == ".env":
			return fmt.Sprint(slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(text, `"`, " "))))
		// A node that gets a new address leaves this file alone, as a renewal takes the addresses from the old certificates.
		case file == nodespec.VarDir+"preflight.yaml":
			text = advertiseAddress.ReplaceAllString(text, "")
		case strings.HasPrefix(file, nodespec.KubeletDir):
			return fmt.Sprint(kubeadm.ReadDocument(text).Fields)
		}
		return nodespec.WithoutFirstBootLines(file, renewedLabel.ReplaceAllString(text, ""))
	}
	return had == wanted || normal(had) == normal(wanted)
}

// ownFile matches the files that only bootsmith writes, for nodes whose inventory does not list them.
var ownFile = regexp.MustCompile(`^/etc/bootsmith/([\w-]+\.(sh|env|conf)|kube-vip\.yaml|disks|patches/.*|addons/.*|charts/.*)$|` +
	`/\d+-bootsmith[\w-]*\.conf$|/bootsmith-\d+\.(crt|pem)$|/(timesyncd\.conf|conf|sources)\.d/bootsmith\.\w+$|` +
	`^/etc/systemd/system/bootsmith[\w@-]*\.(service|timer|socket)$|` +
	`^/etc/kubernetes/bootsmith/(admission|authentication|audit-policy)\.yaml$`)

func (c *Comparison) obsoleteFiles() (paths []string) {
	kept := []string{nodespec.EtcDir + "restore.sh"} // only a first boot runs it
	if c.Spec.Node.OS != "fcos" {
		kept = append(kept, "/etc/chrony.conf") // chronyd does not start without it, and the image's own is gone
	}
	for _, addon := range c.Spec.Addons {
		kept = append(kept, nodespec.AddonManifest(addon))
	}
	listed := c.inventory().Paths
	for _, file := range slices.Sorted(maps.Keys(c.files)) {
		stays := c.want.Has(file) || c.Spec.IsFirstBootOnly(file) || slices.Contains(kept, file) || strings.Contains(file, "bootsmith-apply")
		if !stays && (slices.Contains(listed, file) || ownFile.MatchString(file)) {
			paths = append(paths, file)
		}
	}
	if slices.Contains(paths, nodespec.VIPTemplate) {
		paths = append(paths, manifestOf(nodespec.KubeVIP), kube.PKIDir+"kube-vip.crt", kube.PKIDir+"kube-vip.key")
	}
	return paths
}

func (c *Comparison) compareUnits(d *difference) {
	units := c.Spec.Units()
	for _, name := range slices.Sorted(maps.Keys(units)) {
		file := nodefiles.UnitDir + name
		switch wanted, had := units[name], c.units[name]; {
		case wanted == had:
		case wanted == nodefiles.Masked:
			d.mask = append(d.mask, name)
		case had == nodefiles.Masked:
			d.unmask, d.enable = append(d.unmask, name), append(d.enable, name)
		// A first boot also passes over a unit that the image lacks.
		case had == "disabled", c.want.Has(file) && !c.has(file), !c.node.Live.Registered():
			d.enable = append(d.enable, name)
		}
	}
	before := c.inventory().Units
	for _, name := range slices.Sorted(maps.Keys(before)) {
		switch {
		case units[name] == before[name] || c.units[name] != before[name] || slices.Contains(d.unmask, name):
		case before[name] == nodefiles.Masked:
			d.unmask = append(d.unmask, name)
		default:
			d.disable = append(d.disable, name)
		}
	}
}
