// Package unpack gets a node's files back from its config, or from a copy of its disk.
package unpack

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
)

// Files maps paths on the node to their content.
type Files map[string]string

func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readAll(file)
}

func readAll(reader io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, strictyaml.MaxTextBytes+1))
	if len(data) > strictyaml.MaxTextBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", strictyaml.MaxTextBytes>>20)
	}
	return data, err
}

// NodeEnv is the path of the file that holds every setting that the node's scripts read.
const NodeEnv = "/etc/bootsmith/node.env"

// Disk reads a copy of /etc/kubernetes/pki, or of any directory above it. It returns nil if dir is neither.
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
	paths := map[string]string{
		NodeEnv:                   filepath.Join(dir, "../../bootsmith/node.env"),
		nodefiles.RecoveryKeyPath: filepath.Join(dir, "../../bootsmith/recovery.key"),
	}
	for _, pattern := range []string{"*.crt", "*.key", "*.yaml", "etcd/*.crt", "etcd/*.key"} {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // fails only on a bad pattern
		for _, name := range names {
			paths[kube.PKIDir+name] = filepath.Join(dir, name)
		}
	}
	files := Files{}
	for onNode, path := range paths {
		if data, err := read(path); err == nil {
			files[onNode] = strictyaml.Text(data)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("reading %s: %w", filepath.Base(path), err)
		}
	}
	return files, nil
}
