package nodefiles

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML encodes decoded JSON so that YAML 1.1 parsers, such as those of cloud-init and Kubernetes, read the same
// values back. They read 52:54:00:12:34:56 as a number and no as false, so all but the simplest strings are
// quoted.
func YAML(value any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(YAMLNode(value)); err != nil {
		return "", err
	}
	err := encoder.Close()
	return text.String(), err
}

// YAMLNode returns the node tree that the YAML function encodes, with sorted keys.
func YAMLNode(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.SortedFunc(maps.Keys(value), compareKeys) {
			node.Content = append(node.Content, YAMLNode(key), YAMLNode(value[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, YAMLNode(item))
		}
		return node
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: textStyle(value)}
	case float64:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatFloat(value, 'f', -1, 64)}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

// leadingKeys identify a mapping, so they are written first.
var leadingKeys = []string{"apiVersion", "kind", "metadata", "name", "path", "permissions", "encoding"}

func compareKeys(a, b string) int {
	rank := func(key string) uint { return uint(slices.Index(leadingKeys, key)) } // -1 comes last
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

var reservedWords = strings.Fields("y n yes no on off true false null")

// isPlainWord reports whether text needs no quotes. A regular expression would take a fifth of the time of encoding.
func isPlainWord(text string) bool {
	for i, b := range []byte(text) {
		mayStart := 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || b == '/'
		mayFollow := '0' <= b && b <= '9' || b == '.' || b == '_' || b == '-'
		if !mayStart && (i == 0 || !mayFollow) {
			return false
		}
	}
	return text != "" && !slices.ContainsFunc(reservedWords, func(word string) bool { return strings.EqualFold(word, text) })
}

func textStyle(text string) yaml.Style {
	switch {
	// A block that starts with white space needs an indentation hint, on which readers disagree.
	case strings.Contains(text, "\n") && text[0] > ' ' && IsPlainText(text):
		return yaml.LiteralStyle
	case isPlainWord(text):
		return 0
	}
	return yaml.DoubleQuotedStyle
}
