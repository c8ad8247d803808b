package patch

import (
	"encoding/json"
	"strings"

	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/nodefiles"
)

// YAML merges the patches into base, as Apply does, and encodes the result as YAML.
func YAML(base any, lists Lists, patches ...json.RawMessage) (string, error) {
	merged, err := Apply(base, lists, patches...)
	if err != nil {
		return "", err
	}
	return nodefiles.YAML(merged)
}

// knownDocuments has YAML by its JSON. Nodes share most documents, and a rollout describes each node several times.
var knownDocuments = cache.Cache[string]{Size: func(text string) int { return len(text) }}

// Documents writes values, unpatched, as one YAML stream.
func Documents(values ...any) (string, error) {
	documents := make([]string, len(values))
	for i, value := range values {
		encoded, err := json.Marshal(value)
		if err != nil {
			return "", err
		}
		documents[i], err = knownDocuments.Get(string(encoded), func() (string, error) {
			return YAML(json.RawMessage(encoded), ReplaceLists)
		})
		if err != nil {
			return "", err
		}
	}
	return strings.Join(documents, "---\n"), nil
}
