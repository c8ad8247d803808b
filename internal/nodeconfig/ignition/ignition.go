// Package ignition encodes a node's files and units as an Ignition 3.4 config.
package ignition

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	compact "github.com/clarketm/json"
	"github.com/coreos/ignition/v2/config/v3_4/types"

	"example.com/bootsmith/internal/base/nodefiles"
)

// An Encoder makes the configs of nodes that differ only in their own files.
type Encoder struct {
	// The shared config's JSON, before and after the place for more files.
	head, tail []byte
}

// No file can have this path.
const filesPlaceholder = "\x00"

func newEncoder(shared types.Config) (*Encoder, error) {
	shared.Storage.Files = append(slices.Clip(shared.Storage.Files), types.File{Node: types.Node{Path: filesPlaceholder}})
	data, err := marshal(shared)
	head, tail, _ := bytes.Cut(data, []byte(`{"path":"\u0000"}`))
	return &Encoder{head, tail}, err
}

func (e *Encoder) Size() int { return len(e.head) + len(e.tail) }

// Encode returns the shared config with one node's own files added; there must be at least one. It also sets the
// hostname, unless that is "".
func (e *Encoder) Encode(hostname string, own []nodefiles.File) ([]byte, error) {
	if hostname != "" {
		own = slices.Concat([]nodefiles.File{{Path: "/etc/hostname", Mode: 0o644, Content: hostname + "\n"}}, own)
	}
	data := append(make([]byte, 0, len(e.head)+len(e.tail)+nodefiles.EncodedSize(own)), e.head...)
	for i, file := range own {
		path, err := json.Marshal(file.Path)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(data, `{"overwrite":true,"path":`...), path...)
		data = file.AppendDataURL(append(data, `,"contents":{"source":"`...)) // which has nothing to escape
		data = append(strconv.AppendUint(append(data, `"},"mode":`...), uint64(file.Mode), 10), '}')
	}
	return append(data, withRecoveryKey(e.tail, own)...), nil
}

// Plain encodes a small plan that bootsmith generates itself. It skips Butane, which would only add time.
func Plain(hostname string, p nodefiles.Plan) ([]byte, error) {
	config := types.Config{Ignition: types.Ignition{Version: types.MaxVersion.String()}}
	for _, unit := range p.Units {
		config.Systemd.Units = append(config.Systemd.Units, types.Unit{Name: unit.Name, Contents: &unit.Content, Enabled: &unit.Enabled})
	}
	e, err := newEncoder(config)
	if err != nil {
		return nil, err
	}
	return e.Encode(hostname, p.Files)
}

// WithFiles returns a config with more files.
func WithFiles(data []byte, files []nodefiles.File) ([]byte, error) {
	var config types.Config
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, err
	}
	e, err := newEncoder(config)
	if err != nil {
		return nil, err
	}
	return e.Encode("", files)
}

// Wrap returns a config that embeds a gzipped config, because Ignition does not decompress user data itself.
func Wrap(gzipped []byte) ([]byte, error) {
	return marshal(replacedBy(types.Resource{Compression: new("gzip"), Source: new("data:;base64," + base64.StdEncoding.EncodeToString(gzipped))}))
}

// Pointer returns a config that makes Ignition fetch, verify and apply the config at a URL.
func Pointer(p nodefiles.Pointer) ([]byte, error) {
	config := replacedBy(types.Resource{Source: &p.URL, Verification: types.Verification{Hash: new("sha256-" + p.SHA256)}})
	if p.CAURL != "" {
		pinned := types.Verification{Hash: new(fmt.Sprintf("sha256-%x", sha256.Sum256([]byte(p.CAs))))}
		config.Ignition.Security.TLS.CertificateAuthorities = []types.Resource{{Source: &p.CAURL, Verification: pinned}}
	} else if p.CAs != "" {
		config.Ignition.Security.TLS.CertificateAuthorities = []types.Resource{{Source: new(nodefiles.File{Content: p.CAs}.DataURL())}}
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
