// Package cloudinit encodes a plan as a cloud-config.
package cloudinit

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/patch"
	"example.com/bootsmith/internal/plan"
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
}

// An Encoder makes the configs of nodes that differ only in their own files.
type Encoder struct {
	// shared ends with the list of files, so that more can follow.
	shared string
}

const filesKey = "write_files"

// New encodes what the nodes share.
func New(shared plan.Plan, patches []json.RawMessage) (*Encoder, error) {
	base := config{SSHKeys: shared.SSHKeys}
	for _, f := range shared.Files {
		base.Files = append(base.Files, encode(f))
	}
	for _, unit := range shared.Units {
		if unit.Content != "" {
			base.Files = append(base.Files, encode(plan.File{Path: plan.UnitDir + unit.Name, Mode: 0o644, Content: unit.Content}))
		}
	}
	// After the users' own commands, which may prepare disks or drivers.
	last, err := json.Marshal(struct {
		Commands [][]string `json:"runcmd"`
	}{commands(shared.Units)})
	if err != nil {
		return nil, err
	}
	merged, err := patch.Apply(base, patch.AppendLists, slices.Concat(patches, []json.RawMessage{last})...)
	if err != nil {
		return nil, err
	}
	files, filesErr := plan.YAML(map[string]any{filesKey: merged[filesKey]})
	delete(merged, filesKey)
	rest, err := plan.YAML(merged)
	return &Encoder{"#cloud-config\n" + unended(rest) + unended(files)}, errors.Join(filesErr, err)
}

// unended drops the mark that ends a document after a block with trailing blank lines.
func unended(document string) string {
	if text, ok := strings.CutSuffix(document, "\n...\n"); ok {
		return text + "\n"
	}
	return document
}

// commands are argument lists, which cloud-init quotes for its shell. Each
// unit gets its own, so that one that is missing does not stop the others.
func commands(units []plan.Unit) [][]string {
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

// Encode adds one node's files, and its name unless that is "".
func (e *Encoder) Encode(hostname string, own []plan.File) ([]byte, error) {
	data := append(make([]byte, 0, len(e.shared)+plan.EncodedSize(own)), e.shared...)
	for _, f := range own {
		if !isSimple(f) {
			text, err := patch.YAML(config{Files: []file{encode(f)}}, patch.AppendLists)
			if err != nil {
				return nil, err
			}
			_, item, _ := strings.Cut(text, filesKey+":\n")
			data = append(data, unended(item)...)
			continue
		}
		data = fmt.Appendf(data, "- path: %q\n  permissions: \"%04o\"\n  content: |\n", f.Path, uint32(f.Mode))
		for line := range strings.Lines(f.Content) {
			data = append(append(data, "    "...), line...)
		}
	}
	if label, _, _ := strings.Cut(hostname, "."); hostname != "" {
		// All three, or RHEL would take the cloud's name and Debian the first label. Go quotes DNS names as YAML does.
		data = fmt.Appendf(data, "fqdn: %q\nhostname: %q\nprefer_fqdn_over_hostname: true\n", hostname, label)
	}
	return data, nil
}

// isSimple says whether a file is a YAML block as it stands. Nearly all of a node's own are, and the library takes far longer.
func isSimple(f plan.File) bool {
	text, ended := strings.CutSuffix(f.Content, "\n")
	return ended && text != "" && text[0] > ' ' && text[len(text)-1] > ' ' && plan.IsPlainText(text) && plan.IsPlainText(f.Path)
}

func encode(f plan.File) file {
	encoded := file{Path: f.Path, Permissions: fmt.Sprintf("%04o", uint32(f.Mode)), Content: f.Content}
	if !plan.IsPlainText(f.Content) {
		encoded.Encoding, encoded.Content = "b64", base64.StdEncoding.EncodeToString([]byte(f.Content))
	}
	return encoded
}
