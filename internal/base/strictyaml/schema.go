package strictyaml

import (
	"reflect"

	"github.com/invopop/jsonschema"
)

// Reflect makes the schema of a struct whose fields are named by tag. Where
// special returns a schema for a type, that is used in place of the type's own.
func Reflect(value any, tag string, special func(reflect.Type) *jsonschema.Schema) *jsonschema.Schema {
	reflector := jsonschema.Reflector{
		Anonymous: true, DoNotReference: true, RequiredFromJSONSchemaTags: true, FieldNameTag: tag,
		Mapper: func(t reflect.Type) *jsonschema.Schema {
			if special != nil {
				if schema := special(t); schema != nil {
					return schema
				}
			}
			return sizedInteger(t.Kind())
		},
	}
	schema := reflector.Reflect(value)
	schema.Version = ""
	return schema
}

// sizedInteger bounds what would otherwise overflow when it is decoded.
func sizedInteger(kind reflect.Kind) *jsonschema.Schema {
	switch kind {
	case reflect.Int32:
		return &jsonschema.Schema{Type: "integer", Minimum: "-2147483648", Maximum: "2147483647"}
	case reflect.Uint32:
		return &jsonschema.Schema{Type: "integer", Minimum: "0", Maximum: "4294967295"}
	}
	return nil
}

// Field finds the schema of a nested key, looking through lists.
func Field(schema *jsonschema.Schema, keys ...string) *jsonschema.Schema {
	for _, key := range keys {
		if schema.Items != nil {
			schema = schema.Items
		}
		schema = schema.Properties.Value(key)
	}
	return schema
}

func Enum[Word ~string](words []Word) []any {
	enum := make([]any, len(words))
	for i, word := range words {
		enum[i] = string(word)
	}
	return enum
}

// Forbidden returns the schema of a key that is known but must not be set.
func Forbidden(fix string) *jsonschema.Schema {
	return &jsonschema.Schema{Not: jsonschema.TrueSchema, Description: fix}
}
