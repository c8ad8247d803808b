package importer

import (
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/importer/ansible"
	"example.com/bootsmith/internal/importer/sourcetree"
)

// A lostFeature is a group of variables that change how a cluster behaves, and that import does not carry over.
// An inventory holds a hundred settings that nobody changed, so a note on one of these would not be seen.
type lostFeature struct {
	// variables has a word for each variable: its name and, after each =, a value that needs no warning.
	// With no such value, that is false. An empty value never needs one.
	variables string
	fix       string
}

// give records values of variables that the new cluster has too, from words of the form NAME=VALUE.
func (d *draft) give(variables string) {
	if d.given == nil {
		d.given = map[string]string{}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		d.given[name] = value
	}
}

// isGiven reports whether the new cluster has what a variable asks for, so that it needs no note.
func (d *draft) isGiven(field *sourcetree.Field) bool {
	value, known := d.given[field.Key]
	return known && !isChanged(field.Value, []string{value})
}

// warnOfLostFeatures warns of each such variable that a node sees with a changed value.
func (d *draft) warnOfLostFeatures(features []lostFeature, settings []*sourcetree.Field, hosts []*ansible.Host) {
	defined := map[string]bool{}
	for _, field := range settings {
		defined[field.Key] = true
	}
	for _, feature := range features {
		for variable := range strings.FieldsSeq(feature.variables) {
			words := strings.Split(variable, "=")
			name, usual := words[0], words[1:]
			if !defined[name] {
				continue
			}
			seen := map[*sourcetree.Field]bool{nil: true}
			for _, host := range hosts {
				field := host.Variable(name)
				if !seen[field] && isChanged(field.Value, usual) && !d.isGiven(field) {
					field.Read = true
					d.unread.countNote(Note{field.Place, Warning, name + " is left behind, and it changes how the cluster behaves", feature.fix})
				}
				seen[field] = true
			}
		}
	}
}

func isChanged(v *sourcetree.Value, usual []string) bool {
	switch v.Kind {
	case sourcetree.Encrypted:
		return true
	case sourcetree.Mapping:
		enabled, stated := v.Get("enabled").Bool()
		return len(v.Fields) > 0 && (enabled || !stated)
	}
	var items []string
	for _, item := range v.Elements() {
		if item.Kind != sourcetree.Scalar {
			return true
		}
		items = append(items, item.Text)
	}
	written := strings.Join(items, ",")
	if value, isBool := v.Bool(); isBool && !slices.Contains(usual, written) { // 0 may also be a number
		if written = strconv.FormatBool(value); len(usual) == 0 {
			return value
		}
	}
	return written != "" && !slices.Contains(usual, written)
}
