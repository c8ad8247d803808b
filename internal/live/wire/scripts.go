package wire

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/nodespec"
)

// Script returns a script of templates/host, with lib.sh in place of the line that loads it.
func Script(name string) string {
	return strings.Replace(assets.Read("host/"+name+".sh"), ". ./lib.sh\n", assets.Read("host/lib.sh"), 1)
}

// SwitchScripts returns, by name, what a node needs to switch by itself. Its own copies may be of an older release.
func SwitchScripts() map[string]string {
	scripts := map[string]string{"bootsmith-apply.service": assets.Read("host/bootsmith-apply.service")}
	for _, name := range []string{"switch", "proof", "firewall", "ssh-keys", "new-disks", "sysctls"} {
		scripts[name+".sh"] = Script(name)
	}
	for _, name := range []string{"overlap.sh", "crashes.sh"} {
		scripts[name] = assets.Read("scripts/" + name)
	}
	return scripts
}

// Stream runs a script of templates/host on the node, and copies its output.
func (h *Host) Stream(ctx context.Context, stdout io.Writer, name string, stdin []byte, args ...string) error {
	return h.Exec(ctx, scriptCommand(name, args), stdin, stdout)
}

func scriptCommand(name string, args []string) []string {
	return append([]string{"/usr/bin/env", "-i", "/bin/sh", "-c", Script(name), name}, args...)
}

// Run is like Stream, but returns the output.
func (h *Host) Run(ctx context.Context, name string, stdin []byte, args ...string) (string, error) {
	var output strings.Builder
	err := h.Stream(ctx, &output, name, stdin, args...)
	return output.String(), err
}

// RunForFiles runs a script that prints an archive, and returns its regular files by their absolute paths.
func (h *Host) RunForFiles(ctx context.Context, name string, stdin []byte, args ...string) (nodespec.Files, error) {
	output, err := h.Run(ctx, name, stdin, args...)
	if err != nil {
		return nil, err
	}
	return extract(output)
}

// Archive packs files whose paths are relative.
func Archive(files []nodefiles.File) []byte {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, file := range files {
		// Nothing can fail in memory, and the PAX format takes any path.
		_ = writer.WriteHeader(&tar.Header{Name: file.Path, Mode: int64(file.Mode), Size: int64(len(file.Content)), Format: tar.FormatPAX})
		_, _ = io.WriteString(writer, file.Content)
	}
	_ = writer.Close()
	return packed.Bytes()
}

func extract(packed string) (nodespec.Files, error) {
	files, reader := nodespec.Files{}, tar.NewReader(strings.NewReader(packed))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(reader)
		if err != nil {
			return nil, err
		}
		if name := path.Join("/", header.Name); header.Typeflag == tar.TypeReg {
			files[name] = nodefiles.File{Path: name, Mode: header.FileInfo().Mode() & fs.ModePerm, Content: string(content)}
		}
	}
}
