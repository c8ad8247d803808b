package cli_test

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/testkit"
)

func manual(t *testing.T) (text string) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../../README.md") {
		text += Read(t, page)
	}
	return text
}

func TestEveryYAMLBlockInTheDocsIsValid(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		text := block[1]
		if strings.HasPrefix(text, "  - name: ") { // another node, on metal
			text = Pair + text
		} else if !strings.Contains(text, "apiVersion: bootsmith") {
			text = strings.Replace(Pair, "metal", "openstack", 1) + text
		}
		assert.Empty(t, run(Write(t, text), "validate").stderr, block[1])
	}
}

func TestDocsNameEveryKey(t *testing.T) {
	type schema struct {
		Not        any
		Items      *schema
		Properties map[string]schema
	}
	var root schema
	require.NoError(t, json.Unmarshal([]byte(mustRun(t, "", "schema")), &root))
	text := manual(t)
	for key, section := range root.Properties {
		if section.Not != nil {
			continue
		}
		if section.Items != nil {
			section = *section.Items
		}
		for inner := range section.Properties {
			assert.True(t, regexp.MustCompile("[`. {]"+inner+"[`:. ]").MatchString(text), "%s.%s", key, inner)
		}
		assert.True(t, strings.Contains(text, key), key)
	}
}
