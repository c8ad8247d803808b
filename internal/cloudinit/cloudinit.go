// Package cloudinit encodes a plan as a cloud-config.
package cloudinit

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/bootsmith/internal/patch"
	"example.com/bootsmith/internal/plan"
)

type config struct {
	// All three, or RHEL would take the cloud's name and Debian the first label.
	Hostname   string `json:"hostname,omitempty"`
	FQDN       string `json:"fqdn,omitempty"`
	PreferFQDN bool   `json:"prefer_fqdn_over_hostname,omitempty"`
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
	shared config
	layers []json.RawMessage
}

// New prepares what the nodes share.
func New(shared plan.Plan, patches []json.RawMessage) (*Encoder, error) {
	e := &Encoder{shared: config{SSHKeys: shared.SSHKeys, Files: files(shared.Files)}}
	for _, unit := range shared.Units {
		if unit.Content != "" {
			e.shared.Files = append(e.shared.Files, encode(plan.File{Path: plan.UnitDir + unit.Name, Mode: 0o644, Content: unit.Content}))
		}
	}
	// After the users' own commands, which may prepare disks or drivers.
	last, err := json.Marshal(struct {
		Commands [][]string `json:"runcmd"`
	}{commands(shared.Units)})
	e.layers = slices.Concat(patches, []json.RawMessage{last})
	return e, err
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
	c := e.shared
	c.Hostname, _, _ = strings.Cut(hostname, ".")
	c.FQDN, c.PreferFQDN, c.Files = hostname, hostname != "", slices.Concat(c.Files, files(own))
	text, err := patch.YAML(c, patch.AppendLists, e.layers...)
	return []byte("#cloud-config\n" + text), err
}

func files(planned []plan.File) (list []file) {
	for _, f := range planned {
		list = append(list, encode(f))
	}
	return list
}

func encode(f plan.File) file {
	encoded := file{Path: f.Path, Permissions: fmt.Sprintf("%04o", uint32(f.Mode)), Content: f.Content}
	if !plan.IsPlainText(f.Content) {
		encoded.Encoding, encoded.Content = "b64", base64.StdEncoding.EncodeToString([]byte(f.Content))
	}
	return encoded
}
