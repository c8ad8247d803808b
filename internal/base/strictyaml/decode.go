package strictyaml

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v3"
)

// Limits on a file, and on a document once its aliases are expanded.
const (
	MaxFileBytes  = 16 << 20
	MaxValues     = 2_000_000
	MaxEntries    = 200_000 // in one list or mapping: twice the limit on nodes
	MaxTextBytes  = 64 << 20
	MaxDepth      = 64
	maxMergeDepth = 8

	// MaxFindings is the number of findings after which reporting stops.
	MaxFindings = 1000
)

// Decode stores every value that fits the schema in into, using its json tags, and returns findings for the
// rest. It returns false, and leaves into unchanged, if the document exceeds a limit or its root is of the wrong
// kind.
func (d *Document) Decode(schema *jsonschema.Schema, into any) ([]Finding, bool) {
	w := &walker{document: d, reported: map[Position]bool{}}
	value := w.decodeValue(d.root, schema, nil)
	if w.stopped || value == nil {
		return w.findings, false
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		w.report(d.root, err.Error(), "Correct that value.")
	}
	return w.findings, err == nil
}

type walker struct {
	document      *Document
	findings      []Finding
	reported      map[Position]bool // so that a problem in an anchor is reported once, however many aliases use it
	values, bytes int
	stopped       bool
}

func (w *walker) report(node *yaml.Node, message, fix string) {
	finding := Finding{positionOf(node), message, fix}
	if w.stopped || w.reported[finding.Position] {
		return
	}
	w.reported[finding.Position] = true
	if w.findings = append(w.findings, finding); len(w.findings) == MaxFindings {
		w.stop(node, fmt.Sprintf("stopped reading after %d problems", MaxFindings), "Fix these first.")
	}
}

func (w *walker) rejectValue(node *yaml.Node, path Path, message, fix string) {
	w.document.refused[path.key()] = true
	w.report(node, message, fix)
}

func (w *walker) stop(node *yaml.Node, message, fix string) {
	if !w.stopped {
		w.findings, w.stopped = append(w.findings, Finding{positionOf(node), message, fix}), true
	}
}

// withinLimits counts a node against the limits, and reports whether decoding may continue.
func (w *walker) withinLimits(node *yaml.Node, depth int) bool {
	w.values++
	w.bytes += len(node.Value)
	switch {
	case depth > MaxDepth:
		w.stop(node, fmt.Sprintf("values are nested more than %d deep", MaxDepth), "Look for an alias inside its own anchor.")
	case w.values > MaxValues || w.bytes > MaxTextBytes:
		w.stop(node, fmt.Sprintf("the file expands to more than %d values or %d MiB", MaxValues, MaxTextBytes>>20), "Use fewer or smaller aliases.")
	}
	return !w.stopped
}

// decodeValue converts a node to its JSON form. It returns nil for a value that it rejects.
func (w *walker) decodeValue(node *yaml.Node, schema *jsonschema.Schema, path Path) any {
	use := node
	if node = resolve(node); !w.withinLimits(node, len(path)) {
		return nil
	}
	if node.Tag == "!!binary" && node.Kind == yaml.ScalarNode && schema.Format == FormatBytes {
		return w.decodeBinary(node, path)
	}
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		w.rejectValue(use, path, fmt.Sprintf("the YAML tag %s is not supported", Printable(node.Tag)), "Write the plain value; quote it if it starts with !.")
		return nil
	}
	schema = chooseAlternative(schema, node)
	if kindOf(schema, node) != node.Kind {
		w.rejectValue(use, path, fmt.Sprintf("%s must be %s, not %s", subject(path), describe(schema), describeNode(node)), kindFix(schema, node))
		return nil
	}
	if schema.Format == FormatValues {
		schema = anyValue
	}
	switch node.Kind {
	case yaml.MappingNode:
		return w.decodeMapping(node, schema, path)
	case yaml.SequenceNode:
		return w.decodeList(node, schema, path)
	}
	value, bad := scalar(node, schema)
	if bad != nil {
		w.rejectValue(use, path, subject(path)+" "+bad.Message, bad.Fix)
	}
	return value
}

func (w *walker) decodeList(node *yaml.Node, schema *jsonschema.Schema, path Path) any {
	items := make([]any, len(node.Content))
	itemSchema := cmp.Or(schema.Items, anything)
	for i, item := range node.Content {
		at := append(slices.Clip(path), strconv.Itoa(i))
		if isNull(resolve(item)) {
			if !allowsNull(itemSchema) {
				w.rejectValue(item, at, subject(at)+" is empty", "Give it a value or remove it.")
			}
			continue
		}
		items[i] = w.decodeValue(item, itemSchema, at)
	}
	return items
}

func (w *walker) decodeMapping(node *yaml.Node, schema *jsonschema.Schema, path Path) any {
	fields := map[string]any{}
	for _, entry := range w.entries(node, 0) {
		name, field := w.fieldSchema(entry.key, schema, path)
		at := append(slices.Clip(path), name)
		switch {
		case field == nil:
		case field.Not != nil:
			w.rejectValue(entry.key, at, subject(at)+" cannot be set", field.Description)
		case !isNull(resolve(entry.value)):
			if value := w.decodeValue(entry.value, field, at); value != nil {
				fields[name] = value
			}
		case field == anyValue:
			fields[name] = nil
		case field == schema.AdditionalProperties && field.Type == "string":
			fields[name] = "" // as in a label with no value
		}
	}
	var missing []string
	for _, name := range schema.Required {
		if at := append(slices.Clip(path), name); fields[name] == nil && !w.document.refused[at.key()] {
			w.document.refused[at.key()] = true
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 && !w.stopped {
		w.findings = append(w.findings, missingFinding(node, schema, path, missing))
	}
	return fields
}

func missingFinding(node *yaml.Node, schema *jsonschema.Schema, path Path, missing []string) Finding {
	var fixes []string
	for _, name := range missing {
		fixes = append(fixes, fmt.Sprintf("%s (%s)", name, describe(schema.Properties.Value(name))))
	}
	return Finding{positionOf(node), subject(path) + " lacks " + strings.Join(missing, ", "), "Add " + strings.Join(fixes, "; ") + "."}
}

// fieldSchema finds the schema for a key, or reports the key and returns nil.
func (w *walker) fieldSchema(key *yaml.Node, schema *jsonschema.Schema, path Path) (string, *jsonschema.Schema) {
	if schema.Properties != nil {
		if field, ok := schema.Properties.Get(key.Value); ok {
			return key.Value, field
		}
	}
	if schema.AdditionalProperties != jsonschema.FalseSchema {
		return key.Value, cmp.Or(schema.AdditionalProperties, anything)
	}
	var allowed bool
	var hint string
	if w.document.AllowKey != nil {
		if allowed, hint = w.document.AllowKey(path, key.Value); allowed {
			return key.Value, anything
		}
	}
	var known []string
	for name, field := range schema.Properties.FromOldest() {
		if field.Not == nil {
			known = append(known, name)
		}
	}
	message := fmt.Sprintf("unknown key %s in %s", Quote(key.Value), subject(path))
	if meant := Nearest(key.Value, known); meant != "" {
		// Mark the intended key as rejected, so that it is not also reported as missing.
		w.rejectValue(key, path.At(meant), message, fmt.Sprintf("Did you mean %q?", meant)+hint)
	} else if len(known) <= 30 {
		w.report(key, message, "Remove it. The keys here are "+strings.Join(known, ", ")+"."+hint)
	} else {
		w.report(key, message, "Remove it. `bootsmith schema` lists the keys."+hint)
	}
	return "", nil
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping's own entries, then those that it merges with <<.
func (w *walker) entries(node *yaml.Node, depth int) []entry {
	var entries, merged []entry
	first := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		switch key := resolve(pair[0]); {
		case !w.withinLimits(key, 0):
			return nil
		case isMerge(key):
			merged = append(merged, w.mergedEntries(pair[1], depth)...)
		case key.Kind != yaml.ScalarNode:
			w.report(pair[0], "a key must be text", "Quote the value if it starts with a bracket; templates are not expanded.")
		case first[key.Value] != nil:
			w.report(pair[0], fmt.Sprintf("the key %s is already set on line %d", Quote(key.Value), first[key.Value].Line), "Keep one of the two.")
		default:
			first[key.Value] = key
			entries = append(entries, entry{key, pair[1]})
		}
	}
	for _, entry := range merged {
		if first[entry.key.Value] == nil {
			first[entry.key.Value] = entry.key
			entries = append(entries, entry)
		}
	}
	return entries
}

func (w *walker) mergedEntries(node *yaml.Node, depth int) []entry {
	if depth >= maxMergeDepth {
		w.stop(node, fmt.Sprintf("<< is nested more than %d deep", maxMergeDepth), "Look for an alias inside its own anchor.")
		return nil
	}
	var entries []entry
	for _, source := range mergeSources(node) {
		if source = resolve(source); !w.withinLimits(source, 0) {
			return nil
		} else if source.Kind != yaml.MappingNode {
			w.report(node, "<< takes a mapping", "Give it the alias of one, as in <<: *defaults.")
			continue
		}
		entries = append(entries, w.entries(source, depth+1)...)
	}
	return entries
}

func subject(path Path) string {
	if len(path) == 0 {
		return "the file"
	}
	return path.String()
}
