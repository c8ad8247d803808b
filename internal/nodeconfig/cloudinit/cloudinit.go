// Package cloudinit encodes a node's files and units as a cloud-config.
package cloudinit

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/patch"
	"example.com/bootsmith/internal/spec/profile"
)

type config struct {
	// Some images turn these on, which would keep their own name or rewrite /etc/hosts at every boot.
	PreserveHostname bool `json:"preserve_hostname"`
	ManageEtcHosts   bool `json:"manage_etc_hosts"`

	SSHKeys []string `json:"ssh_authorized_keys,omitempty"`
	Files   []file   `json:"write_files"`
}

type file struct {
	Path        string `json:"path"`
	Permissions string `json:"permissions"`
	Encoding    string `json:"encoding,omitempty"`
	Content     string `json:"content"`
	Defer       bool   `json:"defer,omitempty"`
}

// An Encoder makes the configs of nodes that differ only in their own files.
type Encoder struct {
	// A node's own files go between head, which ends with bootsmith's shared files, and tail, which has the user's.
	// cloud-init stops at the first file that it cannot write, so no file of the user's comes before one of bootsmith's.
	head, tail string
}

const filesKey = "write_files"

// A Base caches the YAML of the files that many nodes share, because the YAML library is slow.
type Base struct {
	layout profile.Layout
	items  map[nodefiles.File]string
}

func NewBase(layout profile.Layout, common nodefiles.Plan) (*Base, error) {
	b := &Base{layout, map[nodefiles.File]string{}}
	for _, f := range filesOf(common) {
		item, err := fileItem(f)
		if err != nil {
			return nil, err
		}
		b.items[f] = item
	}
	return b, nil
}

func filesOf(p nodefiles.Plan) []nodefiles.File {
	files := slices.Clone(p.Files)
	for _, unit := range p.Units {
		if unit.Content != "" {
			files = append(files, nodefiles.File{Path: nodefiles.UnitDir + unit.Name, Mode: 0o644, Content: unit.Content})
		}
	}
	return files
}

func (b *Base) item(f nodefiles.File) (string, error) {
	if text, ok := b.items[f]; ok {
		return text, nil
	}
	return fileItem(f)
}

func fileItem(f nodefiles.File) (string, error) {
	encoded := file{Path: f.Path, Permissions: fmt.Sprintf("%04o", uint32(f.Mode)), Content: f.Content, Defer: inHome(f.Path)}
	if !nodefiles.IsPlainText(f.Content) {
		encoded.Encoding, encoded.Content = "b64", base64.StdEncoding.EncodeToString([]byte(f.Content))
	}
	text, err := patch.YAML(config{Files: []file{encoded}}, patch.AppendLists)
	return itemsOf(text), err
}

// itemsOf takes the items out of a document that ends with write_files. An empty list has none.
func itemsOf(document string) string {
	_, items, _ := strings.Cut(document, filesKey+":\n")
	return trimDocumentEnd(items)
}

// Encoder encodes what the nodes share. The plan must have a file. usersPaths has those of its paths that the user gave.
func (b *Base) Encoder(shared nodefiles.Plan, usersPaths map[string]bool, patches []json.RawMessage) (*Encoder, error) {
	// After the users' own commands, which may prepare disks or drivers.
	last, err := json.Marshal(struct {
		Commands [][]string `json:"runcmd"`
	}{commands(shared.Units)})
	if err != nil {
		return nil, err
	}
	merged, err := mergePatches(config{SSHKeys: shared.SSHKeys}, b.layout, slices.Concat(patches, []json.RawMessage{last}))
	if err != nil {
		return nil, err
	}
	patchedFiles, filesErr := nodefiles.YAML(map[string]any{filesKey: merged[filesKey]})
	delete(merged, filesKey)
	rest, err := nodefiles.YAML(merged)
	var tail []string
	head := []string{"#cloud-config\n", trimDocumentEnd(rest), filesKey + ":\n"}
	for _, f := range filesOf(shared) {
		item, err := b.item(f)
		if err != nil {
			return nil, err
		}
		if usersPaths[f.Path] {
			tail = append(tail, item)
		} else {
			head = append(head, item)
		}
	}
	return &Encoder{strings.Join(head, ""), strings.Join(append(tail, itemsOf(patchedFiles)), "")}, errors.Join(filesErr, err)
}

func (e *Encoder) Size() int { return len(e.head) + len(e.tail) }

// trimDocumentEnd removes the "..." marker that the library writes after a block with trailing blank lines.
func trimDocumentEnd(document string) string {
	if text, ok := strings.CutSuffix(document, "\n...\n"); ok {
		return text + "\n"
	}
	return document
}

// commands returns the runcmd entries that mask and enable units. Each unit gets its own command, so that a
// missing unit does not stop the others.
func commands(units []nodefiles.Unit) [][]string {
	list := [][]string{{"systemctl", "daemon-reload"}}
	for _, unit := range units {
		if unit.Masked {
			list = append(list, []string{"systemctl", "mask", "--now", unit.Name})
		}
	}
	for _, unit := range units {
		if unit.Enabled {
			// Waiting could deadlock, as these commands run inside a unit themselves.
			list = append(list, []string{"systemctl", "enable", "--now", "--no-block", unit.Name})
		}
	}
	return list
}

// Encode returns the shared config with one node's own files added. It also sets the hostname, unless that is "".
func (e *Encoder) Encode(hostname string, own []nodefiles.File) ([]byte, error) {
	data := append(make([]byte, 0, e.Size()+nodefiles.EncodedSize(own)), e.head...)
	for _, f := range own {
		if !fitsLiteralBlock(f) {
			item, err := fileItem(f)
			if err != nil {
				return nil, err
			}
			data = append(data, item...)
			continue
		}
		data = fmt.Appendf(data, "- path: %q\n  permissions: \"%04o\"\n  content: |\n", f.Path, uint32(f.Mode))
		for line := range strings.Lines(f.Content) {
			data = append(append(data, "    "...), line...)
		}
	}
	data = append(data, e.tail...)
	if label, _, _ := strings.Cut(hostname, "."); hostname != "" {
		// All three, or RHEL would take the cloud's name and Debian the first label. Go quotes DNS names as YAML does.
		data = fmt.Appendf(data, "fqdn: %q\nhostname: %q\nprefer_fqdn_over_hostname: true\n", hostname, label)
	}
	return data, nil
}

// fitsLiteralBlock reports whether a file can be written as a YAML literal block without escaping. Nearly all
// per-node files can, which avoids the slow YAML library.
func fitsLiteralBlock(f nodefiles.File) bool {
	text, ended := strings.CutSuffix(f.Content, "\n")
	return ended && text != "" && text[0] > ' ' && text[len(text)-1] > ' ' && nodefiles.IsPlainText(text) && nodefiles.IsPlainText(f.Path)
}
