package strictyaml

import (
	"fmt"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v3"
)

var anything = &jsonschema.Schema{}

// anyValue is the schema of everything inside a mapping with FormatValues.
var anyValue = func() *jsonschema.Schema {
	schema := &jsonschema.Schema{}
	schema.Items, schema.AdditionalProperties = schema, schema
	return schema
}()

func allowsNull(schema *jsonschema.Schema) bool {
	return schema == anyValue || schema.Type == "null" || slices.ContainsFunc(schema.AnyOf, allowsNull)
}

func kindOf(schema *jsonschema.Schema, node *yaml.Node) yaml.Kind {
	switch schema.Type {
	case "":
		return node.Kind
	case "object":
		return yaml.MappingNode
	case "array":
		return yaml.SequenceNode
	}
	return yaml.ScalarNode
}

// chooseAlternative picks the first alternative of an anyOf that fits the node.
func chooseAlternative(schema *jsonschema.Schema, node *yaml.Node) *jsonschema.Schema {
	if len(schema.AnyOf) == 0 {
		return schema
	}
	closest := schema.AnyOf[0]
	for _, alternative := range schema.AnyOf {
		if kindOf(alternative, node) != node.Kind {
			continue
		}
		if closest = alternative; node.Kind != yaml.ScalarNode {
			break
		}
		quoted := node.Style != 0
		if _, bad := scalar(node, alternative); bad == nil && (!quoted || alternative.Type == "string") {
			break
		}
	}
	return closest
}

func describe(schema *jsonschema.Schema) string {
	switch {
	case len(schema.Enum) == 1:
		return fmt.Sprint(schema.Enum[0])
	case len(schema.Enum) > 1:
		return "one of " + strings.Join(choices(schema), ", ")
	case len(schema.Examples) > 0:
		return fmt.Sprintf("a value such as %v", schema.Examples[0])
	case schema.Type == "object" && len(schema.Required) > 0:
		return "a mapping with " + strings.Join(schema.Required, " and ")
	}
	return map[string]string{
		"object": "a mapping", "array": "a list", "string": "text", "boolean": "true or false",
		"integer": "a whole number", "number": "a number", "": "a value",
	}[schema.Type]
}

func describeNode(node *yaml.Node) string {
	return map[yaml.Kind]string{yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}[node.Kind]
}

func kindFix(schema *jsonschema.Schema, node *yaml.Node) string {
	switch {
	case schema.Type == "array":
		return "Put it in [brackets], or start each item with \"- \"."
	case schema.Type == "object":
		return "Write it as key: value pairs."
	case node.Kind == yaml.MappingNode:
		return "Quote it if it holds \": \" or starts with {; templates are not expanded."
	}
	return "Give one value; quote it if it starts with [."
}

func choices(schema *jsonschema.Schema) []string {
	names := make([]string, len(schema.Enum))
	for i, choice := range schema.Enum {
		names[i] = fmt.Sprint(choice)
	}
	return names
}
