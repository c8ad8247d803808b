package strictyaml

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Scalar returns the text of the scalar at a path of keys, or "".
func Scalar(data []byte, path Path) string {
	document, finding := Parse(data)
	if finding != nil {
		return ""
	}
	if _, node, missing := descend(document.root, path); len(missing) == 0 && !isNull(node) {
		return node.Value
	}
	return ""
}

// SetScalar gives a path of keys a value that needs no quotes, and adds the keys that are missing. It splices the text,
// because a YAML encoder would change the layout. So every other byte stays, and the result is parsed again to prove
// that nothing else has changed.
func SetScalar(data []byte, path Path, value string) ([]byte, error) {
	document, finding := Parse(data)
	if finding != nil {
		return nil, errors.New(finding.Message)
	}
	mark, codec := encodingOf(data)
	decoded, err := codec.NewDecoder().Bytes(data[len(mark):])
	if err != nil {
		return nil, err
	}
	key, node, missing := descend(document.root, path)
	edits := source(decoded).edits(key, node, missing, value)
	setInTree(node, missing, value)
	for _, text := range edits {
		encoded, err := codec.NewEncoder().Bytes([]byte(text))
		edited := slices.Concat(mark, encoded)
		if result, finding := Parse(edited); err == nil && finding == nil && sameContent(document.root, result.root) {
			return edited, nil
		}
	}
	return nil, errors.New("it is written in a way that bootsmith cannot edit")
}

// encodingOf returns a file's byte order mark, and the encoding of the rest.
func encodingOf(data []byte) (mark []byte, _ encoding.Encoding) {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return data[:2], unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return data[:2], unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return data[:3], encoding.Nop
	}
	return nil, encoding.Nop
}

// descend follows a path as far as the document has it, through aliases and merge keys. key is nil for the root.
func descend(root *yaml.Node, path Path) (key, node *yaml.Node, missing Path) {
	for node = root; len(path) > 0 && node.Kind == yaml.MappingNode; path = path[1:] {
		nextKey, next := child(node, path[0], 0)
		if next == nil {
			break
		}
		key, node = nextKey, resolve(next)
	}
	return key, node, path
}

// setInTree makes the parsed document what the edited text must parse to.
func setInTree(node *yaml.Node, missing Path, value string) {
	for _, step := range missing {
		next := new(yaml.Node)
		node.Kind, node.Value = yaml.MappingNode, ""
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: step}, next)
		node = next
	}
	*node = yaml.Node{Kind: yaml.ScalarNode, Value: value}
}

// sameContent compares two trees. A key that setInTree has added at the end of a mapping may be at its start.
func sameContent(want, got *yaml.Node) bool {
	if want.Kind != got.Kind || want.Value != got.Value || len(want.Content) != len(got.Content) {
		return false
	}
	content := want.Content
	if last := len(content) - 2; want.Kind == yaml.MappingNode && last > 0 && content[last].Line == 0 {
		if got.Content[0].Value == content[last].Value {
			content = slices.Concat(content[last:], content[:last])
		}
	}
	return slices.EqualFunc(content, got.Content, sameContent)
}

// A source is a document's text, with its own line ends.
type source string

// YAML's parser counts each of these as the end of a line.
var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// edits returns the ways to write the change, best first. Any of them may be wrong for an unusual layout.
func (s source) edits(key, node *yaml.Node, missing Path, value string) []string {
	at := s.offset(node)
	switch {
	case node.Kind == yaml.MappingNode && len(missing) > 0 && node.Style&yaml.FlowStyle != 0:
		return s.addToFlow(node, missing, value)
	case node.Kind == yaml.MappingNode && len(missing) > 0:
		return s.addToBlock(key, node, missing, value)
	case node.Kind != yaml.ScalarNode || key == nil:
		return nil
	case len(missing) > 0 && !isNull(node):
		return nil
	case node.Value != "":
		at += max(0, strings.Index(string(s[at:]), node.Value)) // past a quote, an anchor or a tag
		return []string{s.splice(at, len(node.Value), flow(missing, value, ""))}
	case !isNull(node):
		return []string{s.splice(at+1, 0, value)} // between the quotes
	}
	// The key has no value.
	at = s.offset(key)
	at += strings.Index(string(s[at:]), ":") + 1
	inline := s.splice(at, 0, " "+flow(missing, value, ""))
	if len(missing) == 0 {
		return []string{inline}
	}
	return []string{s.splice(s.endOfLine(at), 0, s.block(missing, value, key.Column+1)), inline}
}

// JSON must stay JSON, for the other programs that read it.
var startsAsJSON = regexp.MustCompile(`^(\s|#.*\n)*\{\s*"`)

func (s source) addToFlow(mapping *yaml.Node, missing Path, value string) []string {
	at := s.offset(mapping)
	at += strings.Index(string(s[at:]), "{") + 1
	quote, separator := "", ""
	if len(mapping.Content) > 0 {
		first := mapping.Content[0]
		at, separator = s.offset(first), ", "
		if first.Line > mapping.Line {
			separator = "," + s.newline() + string(s[s.offset(&yaml.Node{Line: first.Line, Column: 1}):at])
		}
	}
	if startsAsJSON.MatchString(string(s)) {
		quote = `"`
	}
	pair := quote + missing[0] + quote + ": " + flow(missing[1:], value, quote)
	return []string{s.splice(at, 0, pair+separator)}
}

// addToBlock adds a top-level key at the end, and any other under its parent's line, where it parts no comment from its key.
func (s source) addToBlock(key, mapping *yaml.Node, missing Path, value string) []string {
	first := mapping.Content[0]
	lines := s.block(missing, value, first.Column-1)
	wholeLines := strings.TrimPrefix(lines, s.newline()) + s.newline()
	beforeFirst := s.splice(s.offset(&yaml.Node{Line: first.Line, Column: 1}), 0, wholeLines)
	switch {
	case key != nil:
		return []string{s.splice(s.endOfLine(s.offset(key)), 0, lines), beforeFirst}
	case strings.HasSuffix(string(s), "\n"):
		return []string{string(s) + wholeLines, beforeFirst}
	}
	return []string{string(s) + lines, beforeFirst}
}

// flow writes nested keys and their value on one line.
func flow(keys Path, value, quote string) string {
	if len(keys) == 0 {
		return quote + value + quote
	}
	return "{" + quote + keys[0] + quote + ": " + flow(keys[1:], value, quote) + "}"
}

// block writes nested keys and their value, with a line end before each key.
func (s source) block(keys Path, value string, indent int) string {
	if len(keys) == 0 {
		return " " + value
	}
	return s.newline() + strings.Repeat(" ", indent) + keys[0] + ":" + s.block(keys[1:], value, indent+2)
}

func (s source) newline() string {
	if strings.Contains(string(s), "\r\n") {
		return "\r\n"
	}
	return "\n"
}

func (s source) splice(at, length int, text string) string {
	return string(s[:min(at, len(s))]) + text + string(s[min(at+length, len(s)):])
}

// offset returns where a node starts. Its column counts characters.
func (s source) offset(node *yaml.Node) (at int) {
	if breaks := lineBreak.FindAllStringIndex(string(s), node.Line-1); len(breaks) > 0 {
		at = breaks[len(breaks)-1][1]
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(string(s[at:]))
		at += size
	}
	return at
}

func (s source) endOfLine(at int) int {
	if found := lineBreak.FindStringIndex(string(s[at:])); found != nil {
		return at + found[0]
	}
	return len(s)
}
