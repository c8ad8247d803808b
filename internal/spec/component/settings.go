package component

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/patch"
)

// A Layer is one patch of a component's configuration.
type Layer struct {
	JSON json.RawMessage
	// At is the patch in cluster.yaml.
	At strictyaml.Path

	isFlag bool // the layer stands for the flag at At
}

// settings is a merged configuration, which knows the layer that set each value.
type settings struct {
	subject
	layers []Layer
	merged []byte
}

// merge merges the layers and decodes the result into config. It reports whether there is anything to check.
func (s subject) merge(layers []Layer, config any) (settings, bool) {
	if len(layers) == 0 {
		return settings{}, false
	}
	var patches []json.RawMessage
	for _, layer := range layers {
		patches = append(patches, layer.JSON)
	}
	merged := settings{subject: s, layers: layers}
	values, err := patch.Apply(struct{}{}, patch.ReplaceLists, patches...)
	if err == nil {
		merged.merged, err = json.Marshal(values)
	}
	if err == nil {
		err = json.Unmarshal(merged.merged, config)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		merged.refuse(wrong.Field+" is out of range, or of the wrong type", "It must fit the type "+wrong.Type.String()+".", strings.Split(wrong.Field, ".")[0])
	}
	return merged, err == nil
}

// steps splits a field such as logging.format into its keys. A key that holds dots stands between slashes.
func steps(field string) (keys []string) {
	for i, part := range strings.Split(field, "/") {
		if i%2 == 1 {
			keys = append(keys, part)
		} else if part != "" {
			keys = append(keys, strings.Split(part, ".")...)
		}
	}
	return keys
}

func valueAt(object json.RawMessage, keys []string) json.RawMessage {
	for _, key := range keys {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(object, &fields) // anything but an object has no fields
		object = fields[key]
	}
	return object
}

// origin returns which of the fields was set last, and where.
func (s settings) origin(fields ...string) (field string, at strictyaml.Path, given bool) {
	for _, layer := range slices.Backward(s.layers) {
		for _, field := range fields {
			switch keys := steps(field); {
			case valueAt(layer.JSON, keys) == nil:
			case layer.isFlag:
				return field, layer.At.At("value"), true
			default:
				return field, slices.Concat(layer.At, keys), true
			}
		}
	}
	return "", nil, false
}

// flag reports a finding at whichever of the fields was set last.
func (s settings) flag(severity Severity, message, fix string, fields ...string) {
	if field, at, given := s.origin(fields...); given {
		s.report(severity, s.settingName(field), at, message, fix)
	}
}

// settingName returns the key that best names a field: the top one or, in containerd's deep tree, the last.
func (s settings) settingName(field string) string {
	keys := steps(field)
	if s.name == Containerd {
		return keys[len(keys)-1]
	}
	return keys[0]
}

func (s settings) refuse(message, fix string, fields ...string) {
	s.flag(Fatal, s.name+" does not start: "+message, fix, fields...)
}

// checkRanges checks numbers and durations. If a field is not a pointer in Go, zero stands for its default.
func (s settings) checkRanges(zeroIsDefault bool, ranges map[string]span) {
	var top map[string]json.RawMessage
	_ = json.Unmarshal(s.merged, &top) // merge has encoded it
	for _, field := range slices.Sorted(maps.Keys(ranges)) {
		keys := steps(field)
		text := strings.Trim(string(valueAt(top[keys[0]], keys[1:])), `"`)
		value, err := strconv.ParseFloat(text, 64)
		unit := ""
		if duration, notDuration := time.ParseDuration(text); err != nil && notDuration == nil {
			value, unit, err = duration.Seconds(), "s", nil
		}
		if err == nil && !ranges[field].holds(value) && (value != 0 || !zeroIsDefault) {
			s.refuse(fmt.Sprintf("%s cannot be %s", field, text), "Make it "+ranges[field].describe(unit)+".", field)
		}
	}
}

// checkChoices checks the words that a field holds, where an empty word stands for the default.
func (s settings) checkChoices(field, choices string, words ...string) {
	for _, word := range words {
		if word == "" || slices.Contains(strings.Fields(choices), word) {
			continue
		}
		if _, at, given := s.origin(field); given {
			s.requireOneOf(s.settingName(field), path.Base(field), word, choices, at)
		}
	}
}

func (s settings) gateSettings(featureGates map[string]bool) (list []gateSetting) {
	for name, on := range featureGates {
		_, at, _ := s.origin("featureGates/" + name)
		list = append(list, gateSetting{name, on, at})
	}
	return list
}

func (s settings) needsGate(g gates, gate, field string, used bool) {
	if !used {
		return
	}
	_, at, _ := s.origin(field)
	g.require(gate, field, at)
}
