// Package strictyaml reads YAML that people write. It checks a document against a
// JSON Schema, reports every mismatch with its position, and takes scalars by
// their source text, so that 1.30 stays "1.30" and no stays "no".
package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Position is a line and a column, both counted from 1.
type Position struct{ Line, Column int }

type Finding struct {
	Position
	Message, Fix string
}

// A Path leads to a value through keys and list indexes.
type Path []string

func At(steps ...any) Path { return Path{}.At(steps...) }

func (p Path) At(steps ...any) Path {
	longer := slices.Clip(p)
	for _, step := range steps {
		longer = append(longer, fmt.Sprint(step))
	}
	return longer
}

// String writes the path as in nodes[2].labels.
func (p Path) String() string {
	var text strings.Builder
	for i, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			text.WriteString("[" + step + "]")
			continue
		}
		if i > 0 {
			text.WriteByte('.')
		}
		text.WriteString(Printable(step))
	}
	return text.String()
}

// A Document is parsed YAML that keeps the position of every value.
type Document struct {
	root    *yaml.Node
	refused map[string]bool // paths whose values Decode dropped

	// AllowKey, if set, is asked about each key that the schema lacks. Decode then either keeps that key's value
	// unchecked, or reports the key with the hint added to its fix.
	AllowKey func(parent Path, key string) (allowed bool, hint string)
}

// Text decodes a file as an editor may have saved it: with a byte order mark,
// as UTF-16, or with CRLF. Bytes that are not UTF-8 become U+FFFD.
func Text(data []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // these decoders replace, never fail
	return strings.ReplaceAll(string(decoded), "\r\n", "\n")
}

// EmptyFile is Parse's message for a file with no document.
const EmptyFile = "the file is empty"

func (d *Document) Root() *yaml.Node { return d.root }

// Parse reads one YAML document.
func Parse(data []byte) (*Document, *Finding) {
	text := Text(data)
	if i := strings.IndexFunc(text, isControl); i >= 0 {
		line := strings.Count(text[:i], "\n") + 1
		return nil, &Finding{Position{line, 1}, "this line holds a control character", "Save the file as UTF-8 text."}
	}
	if finding := CheckSize(text); finding != nil {
		return nil, finding
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Finding{Position{1, 1}, EmptyFile, "Restore it, or delete it and start again."}
		case errors.Is(err, io.EOF):
			return &Document{root: root, refused: map[string]bool{}}, nil
		case err != nil:
			return nil, syntaxFinding(text, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, &Finding{positionOf(&document), "a second YAML document starts here", "Keep one document in the file."}
		default:
			root = document.Content[0]
		}
	}
}

func isControl(r rune) bool {
	return r < ' ' && r != '\n' && r != '\t' && r != '\r' || r >= 0x7f && r < 0xa0 && r != 0x85
}

var (
	syntaxError   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func syntaxFinding(text string, err error) *Finding {
	finding := &Finding{Position{1, 1}, "not valid YAML: " + err.Error(),
		"Check the indentation, brackets and quotes on and just after this line."}
	match := syntaxError.FindStringSubmatch(err.Error())
	if match == nil {
		return finding
	}
	lines := strings.Split(text, "\n")
	line, _ := strconv.Atoi(match[1]) // the parser leaves out line 1
	finding.Line, finding.Message = min(max(line, 1), len(lines)), "not valid YAML: "+match[2]
	if anchor := unknownAnchor.FindStringSubmatch(match[2]); anchor != nil {
		finding.Line = 1 + max(0, slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, "*"+anchor[1]) }))
		finding.Fix = "Define the anchor above this line, or quote the value."
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		for i := range lines {
			lines[i] = strings.TrimLeft(lines[i], " \t") // inside braces, tabs may indent
		}
	}
	// The parser often reports the line before or after the cause.
	for i := max(finding.Line-2, 0); i < min(finding.Line+1, len(lines)); i++ {
		for _, mistake := range commonMistakes {
			if mistake.pattern.MatchString(lines[i]) {
				finding.Line, finding.Fix = i+1, mistake.fix
				return finding
			}
		}
	}
	return finding
}

// commonMistakes are hard-to-see syntax errors that editors, Git and copying from web pages leave in a file.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`^ *\t`), "Indent with spaces, not tabs."},
	{regexp.MustCompile(`^[^#]*\x{a0}`), "This line has a no-break space; type a plain one."},
	{regexp.MustCompile("^```"), "Remove the Markdown fences."},
	{regexp.MustCompile(`^(<{7} |={7}$|>{7} )`), "This is a Git merge conflict. Resolve it, and remove its markers."},
}

// Locate returns the position of a scalar, or of the key of a list or mapping. If the document lacks the path,
// it returns the position of the nearest enclosing value.
func (d *Document) Locate(path Path) Position {
	node, position := d.root, positionOf(d.root)
	for _, step := range path {
		key, value := child(node, step, 0)
		if value == nil {
			break
		}
		node, position = value, positionOf(value)
		if key != nil && (value.Kind != yaml.ScalarNode || isNull(value)) {
			position = positionOf(key)
		}
	}
	return position
}

// Has reports whether the document has a key or an item at the path, even one with no value.
func (d *Document) Has(path Path) bool {
	node := d.root
	for i := 0; i < len(path) && node != nil; i++ {
		_, node = child(node, path[i], 0)
	}
	return node != nil
}

// Len returns the length of the list under a top-level key, or 0. It can be called before Decode.
func (d *Document) Len(key string) int { return len(d.list(key)) }

// Strings returns the texts in the list under a top-level key. It can be called before Decode.
func (d *Document) Strings(key string) (texts []string) {
	for _, item := range d.list(key) {
		texts = append(texts, resolve(item).Value)
	}
	return texts
}

func (d *Document) list(key string) []*yaml.Node {
	if d.root.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(d.root.Content, 2) {
		if list := resolve(pair[1]); pair[0].Value == key && list.Kind == yaml.SequenceNode {
			return list.Content
		}
	}
	return nil
}

// Refused reports whether Decode rejected the value at path, or a value that encloses it.
func (d *Document) Refused(path Path) bool {
	for length := range len(path) + 1 {
		if d.refused[path[:length].key()] {
			return true
		}
	}
	return false
}

func (p Path) key() string { return strings.Join(p, "\x00") }

func child(node *yaml.Node, step string, depth int) (key, value *yaml.Node) {
	node = resolve(node)
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			return nil, node.Content[i]
		}
		return nil, nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if resolve(pair[0]).Value == step {
			return pair[0], pair[1]
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if !isMerge(pair[0]) || depth > maxMergeDepth {
			continue
		}
		for _, source := range mergeSources(pair[1]) {
			if key, value = child(source, step, depth+1); value != nil {
				return key, value
			}
		}
	}
	return nil, nil
}

func mergeSources(node *yaml.Node) []*yaml.Node {
	if node = resolve(node); node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func positionOf(node *yaml.Node) Position { return Position{node.Line, node.Column} }
