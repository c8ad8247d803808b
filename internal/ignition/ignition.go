// Package ignition encodes a plan as an Ignition 3.4 config.
package ignition

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	compact "github.com/clarketm/json"
	v34 "github.com/coreos/ignition/v2/config/v3_4"
	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/coreos/ignition/v2/config/validate"

	"example.com/bootsmith/internal/butane"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/profile"
)

// An Encoder makes the configs of nodes that differ only in their own files.
type Encoder struct{ shared types.Config }

// New has Butane translate, once, what the nodes share.
func New(os profile.OS, shared plan.Plan, patches []json.RawMessage) (*Encoder, error) {
	config, err := butane.Translate(*os.Butane, os.LoginUser, shared)
	if err != nil {
		return nil, err
	}
	for _, patch := range patches {
		translated, problems := butane.TranslatePatch(*os.Butane, patch)
		if len(problems) > 0 {
			return nil, errors.New(problems[0].Message)
		}
		config = v34.Merge(config, translated)
	}
	for i, file := range config.Storage.Files {
		// Without this, a file that the image has sends the boot to the emergency shell.
		if file.Contents.Source != nil && file.Overwrite == nil {
			config.Storage.Files[i].Overwrite = new(true)
		}
	}
	if report := validate.ValidateWithContext(config, nil); report.IsFatal() {
		return nil, fmt.Errorf("together, the patches are not valid Ignition: %s", strings.TrimSpace(report.String()))
	}
	return &Encoder{config}, nil
}

// Encode adds one node's files, and its name unless that is "".
func (e *Encoder) Encode(hostname string, own []plan.File) ([]byte, error) {
	config := e.shared
	config.Storage.Files = slices.Clip(config.Storage.Files)
	if hostname != "" {
		own = slices.Concat([]plan.File{{Path: "/etc/hostname", Mode: 0o644, Content: hostname + "\n"}}, own)
	}
	for _, file := range own {
		config.Storage.Files = append(config.Storage.Files, types.File{
			Node:          types.Node{Path: file.Path, Overwrite: new(true)},
			FileEmbedded1: types.FileEmbedded1{Mode: new(int(file.Mode)), Contents: types.Resource{Source: new(file.DataURL())}},
		})
	}
	return marshal(config)
}

// Plain encodes a small plan of bootsmith's own, for which Butane would only cost time.
func Plain(hostname string, p plan.Plan) ([]byte, error) {
	e := Encoder{types.Config{Ignition: types.Ignition{Version: types.MaxVersion.String()}}}
	for _, unit := range p.Units {
		e.shared.Systemd.Units = append(e.shared.Systemd.Units, types.Unit{Name: unit.Name, Contents: &unit.Content, Enabled: &unit.Enabled})
	}
	return e.Encode(hostname, p.Files)
}

// Wrap is a config that stands for a gzipped one, since Ignition does not unpack user data itself.
func Wrap(gzipped []byte) ([]byte, error) {
	return marshal(replacedBy(types.Resource{Compression: new("gzip"), Source: new("data:;base64," + base64.StdEncoding.EncodeToString(gzipped))}))
}

// Pointer is a config that Ignition replaces with the one that it points to.
func Pointer(p plan.Pointer) ([]byte, error) {
	config := replacedBy(types.Resource{Source: &p.URL, Verification: types.Verification{Hash: new("sha256-" + p.SHA256)}})
	if p.CAURL != "" {
		pinned := types.Verification{Hash: new(fmt.Sprintf("sha256-%x", sha256.Sum256([]byte(p.CAs))))}
		config.Ignition.Security.TLS.CertificateAuthorities = []types.Resource{{Source: &p.CAURL, Verification: pinned}}
	} else if p.CAs != "" {
		config.Ignition.Security.TLS.CertificateAuthorities = []types.Resource{{Source: new(plan.File{Content: p.CAs}.DataURL())}}
	}
	if p.Proxy != "" {
		config.Ignition.Proxy.HTTPSProxy = &p.Proxy
		for _, host := range p.NoProxy {
			config.Ignition.Proxy.NoProxy = append(config.Ignition.Proxy.NoProxy, types.NoProxyItem(host))
		}
	}
	return marshal(config)
}

func replacedBy(resource types.Resource) types.Config {
	return types.Config{Ignition: types.Ignition{Version: types.MaxVersion.String(), Config: types.IgnitionConfig{Replace: resource}}}
}

// marshal leaves out empty structs, as Butane does and encoding/json does not.
func marshal(config types.Config) ([]byte, error) {
	data, err := compact.Marshal(config)
	return append(data, '\n'), err
}
