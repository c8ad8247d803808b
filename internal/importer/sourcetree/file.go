package sourcetree

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
)

// A File is a source file's text, converted to UTF-8 with LF line endings.
type File struct{ Path, Text string }

func Open(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer func() { _ = file.Close() }()
	return Read(path, file)
}

// Read reads a file from reader. The path is used in messages and to recognize JSON.
func Read(path string, reader io.Reader) (File, error) {
	data, err := io.ReadAll(io.LimitReader(reader, strictyaml.MaxFileBytes+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > strictyaml.MaxFileBytes {
		return File{}, Start(path).Refuse(fmt.Sprintf("the file is larger than the limit of %d MiB", strictyaml.MaxFileBytes>>20), "Check that this is the file you mean.")
	}
	if strings.HasPrefix(string(data[:min(len(data), 4)]), "PK\x03\x04") {
		return File{}, Start(path).Refuse("this is a workbook or a zip archive, not text", "Save the sheet as CSV, or unpack the archive.")
	}
	f := File{path, strings.ReplaceAll(strictyaml.Text(data), "\r", "\n")}
	if i := strings.IndexByte(f.Text, 0); i >= 0 {
		return File{}, f.at(i).Refuse("this is not text, or is UTF-16 with no byte order mark", "Save the file as UTF-8.")
	}
	if strings.HasPrefix(f.Text, "```") {
		return File{}, Start(path).Refuse("the file starts with a Markdown fence", "Remove the fences.")
	}
	return f, nil
}

func (f File) at(offset int) Place {
	before := f.Text[:min(offset, len(f.Text))]
	return Place{f.Path, strings.Count(before, "\n") + 1, len(before) - strings.LastIndexByte(before, '\n')}
}

func (f File) refuse(finding *strictyaml.Finding) error {
	return Place{f.Path, finding.Line, finding.Column}.Refuse(finding.Message, finding.Fix)
}

// Encrypted reports whether the whole file is encrypted with Ansible Vault.
func (f File) Encrypted() bool { return strings.HasPrefix(f.Text, "$ANSIBLE_VAULT;") }

var treeStart = regexp.MustCompile(`^(---|%YAML|\{|- |("[^"]*"|[^\s=]*[^\s=:]) *:([\s\pZ]|$))`)

// A YAML key has at most 1,024 characters, so only the start of a huge line needs matching.
const maxKeyBytes = 8192

// IsTree reports whether the file is YAML or JSON rather than INI. It looks at the first line, because file extensions are often wrong.
func (f File) IsTree() bool {
	if f.namedJSON() {
		return true
	}
	for line := range strings.Lines(f.Text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return line[0] != ';' && treeStart.MatchString(line[:min(len(line), maxKeyBytes)])
		}
	}
	return false
}

func (f File) namedJSON() bool { return strings.HasSuffix(strings.ToLower(f.Path), ".json") }

// jsonStart also matches a leading comment, so that the error can say that JSON has no comments.
var jsonStart = regexp.MustCompile(`^\s*(\{\s*"|(\{\s*)?/[/*])`)

// Tree parses the file as YAML or JSON. It returns nil for an empty file.
func (f File) Tree() (*Value, error) {
	if !jsonStart.MatchString(f.Text) {
		return f.yaml()
	}
	root, err := f.json()
	if err != nil && !f.namedJSON() {
		if root, yamlErr := f.yaml(); yamlErr == nil {
			return root, nil
		}
	}
	return root, err
}

func tooDeep(at Place) error {
	return at.Refuse(fmt.Sprintf("values are nested more than the limit of %d deep", strictyaml.MaxDepth), "Look for an alias inside its own anchor, or an unclosed bracket.")
}

func tooMany(at Place) error {
	return at.Refuse(fmt.Sprintf("the file, with any aliases expanded, is past the limit of %d values or %d MiB", strictyaml.MaxValues, strictyaml.MaxTextBytes>>20), "Use fewer or smaller aliases.")
}
