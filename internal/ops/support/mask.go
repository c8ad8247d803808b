package support

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/project"
)

const (
	// A shorter value is masked only if it is a Secret's data, and not inside a longer word.
	minLength = 5
	// To mask every 1 or no would show what the value is.
	minWordLength = 3
	// Enough for the password in the auth of a .dockerconfigjson in a Secret.
	maxDepth = 6
)

// A mask hides the secrets of cluster.yaml, and each value inside them, as programs log those one by one.
type mask struct {
	secrets, values *strings.Replacer
	words           map[string]bool
}

func newMask(c *cluster.Cluster) mask {
	found := valueSet{}
	for _, manifest := range c.Manifests {
		if manifest.Secret != nil {
			for _, object := range documents(manifest.Secret.Value) {
				found.addObject(object)
			}
		}
	}
	for _, file := range c.Files {
		if file.Secret != nil {
			found.add(file.Secret.Value, false, 0)
		}
	}
	for _, chart := range c.Charts {
		for _, secret := range chart.SecretValues {
			found.add(secret.Value, true, 0)
		}
	}

	m := mask{secrets: project.SecretMask(c), words: map[string]bool{}}
	var texts []string
	for value, isData := range found {
		switch {
		case len(value) < minLength && (!isData || len(value) < minWordLength):
		case len(value) < minLength && word.FindString(value) == value:
			m.words[value] = true
		default:
			// The first replacer may have taken a part of the value.
			texts = append(texts, m.secrets.Replace(value))
			texts = append(texts, spellings(value)...)
		}
	}
	m.values = project.MaskOf(texts)
	return m
}

// spellings returns a value as it is, and as programs encode it.
func spellings(value string) []string {
	inJSON, _ := json.Marshal(value) // of a string
	inGo := strconv.Quote(value)
	return []string{
		value, string(inJSON[1 : len(inJSON)-1]), inGo[1 : len(inGo)-1],
		base64.StdEncoding.EncodeToString([]byte(value)), url.QueryEscape(value), url.PathEscape(value),
	}
}

var word = regexp.MustCompile(`[\pL\pN]+`)

// known hides the secrets and their values.
func (m mask) known(text string) string {
	text = m.values.Replace(m.secrets.Replace(text))
	if len(m.words) == 0 {
		return text
	}
	return word.ReplaceAllStringFunc(text, func(found string) string {
		if m.words[found] {
			return project.MaskText
		}
		return found
	})
}

// all also hides what only looks like a secret. That comes last, as it may take half of a value, whose rest would stay.
func (m mask) all(text string) string { return explain.Mask(m.known(text)) }

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// inJSON masks only strings, so that the text stays JSON.
func (m mask) inJSON(text string) string {
	return jsonString.ReplaceAllStringFunc(text, func(quoted string) string {
		var plain string
		_ = json.Unmarshal([]byte(quoted), &plain) // json.Marshal has made it
		again, _ := json.Marshal(m.known(plain))
		return string(again)
	})
}

// A valueSet says of each value whether it is surely a secret, and not a setting beside one.
type valueSet map[string]bool

// addObject leaves out what names a Kubernetes object, which logs are of no use without.
func (s valueSet) addObject(object *yaml.Node) {
	for i := 1; i < len(object.Content); i += 2 {
		switch key, value := object.Content[i-1].Value, object.Content[i]; key {
		case "apiVersion", "kind":
		case "items":
			for _, item := range value.Content {
				s.addObject(item)
			}
		case "metadata":
			for j := 1; j < len(value.Content); j += 2 {
				if field := value.Content[j-1].Value; field != "name" && field != "namespace" {
					s.addScalars(value.Content[j], false, 0)
				}
			}
		default:
			s.addScalars(value, key == "data" || key == "stringData", 0)
		}
	}
}

func (s valueSet) addScalars(node *yaml.Node, isData bool, depth int) {
	if node.Kind == yaml.ScalarNode && node.Tag != "!!bool" && node.Tag != "!!null" {
		s.add(node.Value, isData, depth)
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			s.addScalars(child, isData, depth)
		}
	}
}

// add adds a value, and those that it holds: in base64, as YAML or JSON, in its lines, or as a URL's login and query.
func (s valueSet) add(value string, isData bool, depth int) {
	value = strings.TrimSpace(value)
	if wasData, seen := s[value]; seen && (wasData || !isData) || depth > maxDepth || !utf8.ValidString(value) {
		return
	}
	s[value] = isData
	depth++
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
		s.add(string(decoded), isData, depth)
	}
	for _, document := range documents(value) {
		if document.Kind != yaml.ScalarNode {
			s.addScalars(document, false, depth)
		}
	}
	switch parsed, err := url.Parse(value); {
	case strings.Contains(value, "\n"):
		for line := range strings.Lines(value) {
			s.add(line, false, depth)
		}
	case err == nil && parsed.Host != "":
		password, _ := parsed.User.Password()
		s.add(password, isData, depth)
		for _, given := range parsed.Query() {
			s.add(given[0], false, depth)
		}
	default:
		// As in KEY="value" and USER:PASSWORD.
		if i := strings.IndexAny(value, "=:"); i >= 0 {
			s.add(strings.Trim(value[i+1:], ` "',;`), false, depth)
		}
	}
}

// documents returns the top node of each YAML document, up to the first that is not valid.
func documents(text string) (tops []*yaml.Node) {
	if strictyaml.CheckSize(text) != nil {
		return nil
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return tops
		}
		tops = append(tops, document.Content...)
	}
}
