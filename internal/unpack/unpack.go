// Package unpack gets a node's files back from its config, or from a copy of its disk.
package unpack

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/vincent-petithory/dataurl"
	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/strict"
)

// Files are text, by their paths on the node.
type Files map[string]string

// The decoders' own errors could quote a key.
var errNotAConfig = errors.New("this is not a whole config that bootsmith rendered\n  Give a file from out/nodes, or a folder with a copy of a control plane's /etc. For a pointer, give the file that it points to")

func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readAll(file)
}

func readAll(reader io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, strict.MaxTextBytes+1))
	if len(data) > strict.MaxTextBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", strict.MaxTextBytes>>20)
	}
	return data, err
}

// ConfigFile reads an Ignition or cloud-init config, packed as user data or not.
func ConfigFile(path string) (Files, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	return Config(data)
}

// Config is ConfigFile for bytes.
func Config(data []byte) (Files, error) {
	for range 2 { // user data is wrapped once at most
		if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			if data, err = readAll(reader); err != nil {
				return nil, errNotAConfig
			}
		}
		text := strict.Text(data)
		if strings.HasPrefix(text, "#cloud-config") {
			return cloudConfig(text)
		}
		var config types.Config
		if json.Unmarshal([]byte(text), &config) != nil {
			break
		}
		inner := config.Ignition.Config.Replace
		if inner.Source == nil {
			return ignition(config), nil
		}
		data = contents(inner)
	}
	return nil, errNotAConfig
}

// contents is empty for what is not in the config itself.
func contents(resource types.Resource) []byte {
	if resource.Source != nil {
		if url, err := dataurl.DecodeString(*resource.Source); err == nil {
			return url.Data
		}
	}
	return nil
}

func ignition(config types.Config) Files {
	files := Files{}
	for _, file := range config.Storage.Files {
		files[file.Path] = string(contents(file.Contents))
	}
	return files
}

func cloudConfig(text string) (Files, error) {
	var config struct {
		Files []struct{ Path, Encoding, Content string } `yaml:"write_files"`
	}
	if yaml.Unmarshal([]byte(text), &config) != nil {
		return nil, errNotAConfig
	}
	files := Files{}
	for _, file := range config.Files {
		if file.Encoding == "" { // as all that is read back is plain text
			files[file.Path] = file.Content
		}
	}
	return files, nil
}

const nodeEnv = "/etc/bootsmith/node.env"

// Disk reads a copy of /etc/kubernetes/pki, or of any folder above it. It is nil if dir is none of these.
func Disk(dir string) (Files, error) {
	// Kubespray keeps the keys in ssl, to which pki is a link that a copy may break.
	for _, inner := range []string{".", "pki", "ssl", "kubernetes/pki", "kubernetes/ssl", "etc/kubernetes/pki", "etc/kubernetes/ssl"} {
		keys := filepath.Join(dir, inner)
		if _, err := os.Stat(filepath.Join(keys, "ca.crt")); errors.Is(err, fs.ErrPermission) {
			return nil, err
		} else if err == nil {
			return readKeys(keys)
		}
	}
	return nil, nil
}

func readKeys(dir string) (Files, error) {
	paths := map[string]string{nodeEnv: filepath.Join(dir, "../../bootsmith/node.env")}
	for _, pattern := range []string{"*.crt", "*.key", "*.yaml", "etcd/*.crt", "etcd/*.key"} {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // fails only on a bad pattern
		for _, name := range names {
			paths[kube.PKIDir+name] = filepath.Join(dir, name)
		}
	}
	files := Files{}
	for onNode, path := range paths {
		if data, err := read(path); err == nil {
			files[onNode] = strict.Text(data)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("reading %s: %w", filepath.Base(path), err)
		}
	}
	return files, nil
}
