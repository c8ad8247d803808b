// Package nodefiles describes a node's files, units and SSH keys independently of Ignition and cloud-init.
package nodefiles

import (
	"encoding/base64"
	"io/fs"
)

type Plan struct {
	Files   []File
	Units   []Unit
	SSHKeys []string
}

// A File replaces whatever is at its path, and belongs to root.
type File struct {
	Path    string
	Mode    fs.FileMode // as chmod takes it
	Content string
}

// A Unit is a systemd unit. A Unit with no content refers to a unit in the OS image.
type Unit struct {
	Name    string
	Content string
	Enabled bool // started now and at every boot
	Masked  bool
}

type Pointer struct {
	URL, SHA256 string
	// The CA certificates and proxy that are needed to reach the URL, if any.
	CAs, Proxy string
	CAURL      string // where to fetch CAs, if including them would make the pointer too long
	NoProxy    []string
}

// UnitDir is where units with content go.
const UnitDir = "/etc/systemd/system/"

// RecoveryKeyPath holds the passphrase of a node's encrypted disks, with no newline.
const RecoveryKeyPath = "/etc/bootsmith/recovery.key"

func (p *Plan) Add(path string, mode fs.FileMode, content string) {
	p.Files = append(p.Files, File{path, mode, content})
}

// DataURL returns the file's content as a data URL. Text is percent-encoded, because that stays readable and
// compresses better than base64.
func (f File) DataURL() string { return string(f.AppendDataURL(nil)) }

var plainInURL = func() (plain [256]bool) {
	for _, b := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.~/:=+,@$*;!()") {
		plain[b] = true
	}
	return plain
}()

func (f File) AppendDataURL(url []byte) []byte {
	const hex = "0123456789ABCDEF"
	if !IsPlainText(f.Content) {
		return base64.StdEncoding.AppendEncode(append(url, "data:;base64,"...), []byte(f.Content))
	}
	url = append(url, "data:,"...)
	for _, b := range []byte(f.Content) {
		if plainInURL[b] {
			url = append(url, b)
		} else {
			url = append(url, '%', hex[b>>4], hex[b&15])
		}
	}
	return url
}

// EncodedSize estimates the size of the files in an Ignition or cloud-init config, for allocating a buffer.
func EncodedSize(files []File) (size int) {
	for _, file := range files {
		size += 128 + len(file.Content)*5/4
	}
	return size
}

// IsPlainText reports whether text is all printable ASCII, tabs and newlines.
func IsPlainText(text string) bool {
	for _, b := range []byte(text) {
		if b > '~' || b < ' ' && b != '\n' && b != '\t' {
			return false
		}
	}
	return true
}
