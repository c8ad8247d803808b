package patch

import (
	"bytes"
	"encoding/json"
	"slices"
)

type Lists bool

// A patch's list either replaces the base's list or is appended to it.
const (
	ReplaceLists Lists = false
	AppendLists  Lists = true
)

// Apply merges JSON objects, in order, into the JSON form of base. The result
// is untyped since the user's patches give it its shape. Whole numbers in it
// are int64 and others float64.
func Apply(base any, lists Lists, patches ...json.RawMessage) (map[string]any, error) {
	encoded, err := json.Marshal(base)
	if err != nil {
		return nil, err
	}
	merged := map[string]any{}
	for _, layer := range slices.Concat([]json.RawMessage{encoded}, patches) {
		if len(layer) == 0 {
			continue
		}
		decoder := json.NewDecoder(bytes.NewReader(layer))
		decoder.UseNumber()
		var object map[string]any
		if err := decoder.Decode(&object); err != nil {
			return nil, err
		}
		merge(merged, object, lists)
	}
	return merged, nil
}

func merge(base, over any, lists Lists) any {
	switch over := over.(type) {
	case map[string]any:
		object, ok := base.(map[string]any)
		if !ok {
			object = map[string]any{}
		}
		for key, value := range over {
			object[key] = merge(object[key], value, lists)
		}
		return object
	case []any:
		list, ok := base.([]any)
		if !ok || lists == ReplaceLists {
			list = []any{}
		}
		for _, item := range over {
			list = append(list, merge(nil, item, lists))
		}
		return list
	case json.Number:
		if whole, err := over.Int64(); err == nil {
			return whole
		}
		fraction, _ := over.Float64() // the decoder has seen that it is a number
		return fraction
	}
	return over
}
