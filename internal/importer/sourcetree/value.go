// Package sourcetree parses other tools' files into trees that record the position
// of each value, and which keys have been read.
package sourcetree

import (
	"fmt"
	"strings"

	"example.com/bootsmith/cluster"
)

type Place struct {
	File         string
	Line, Column int
}

// Start returns the start of a file, where problems that concern the whole file are reported.
func Start(file string) Place { return Place{file, 1, 1} }

func (p Place) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

func (p Place) Problem(message, fix string) cluster.Problem {
	return cluster.Problem{File: p.File, Line: p.Line, Column: p.Column, Message: message, Fix: fix}
}

func (p Place) Refuse(message, fix string) error { return cluster.Problems{p.Problem(message, fix)} }

func (p Place) Text(text string) *Value { return &Value{Place: p, Kind: Scalar, Text: text} }

type Kind int

const (
	Null Kind = iota
	Scalar
	List
	Mapping
	Encrypted // by Ansible Vault
)

// A Value is a node of a parsed file. A nil Value is absent, and has no items or fields.
type Value struct {
	Place
	Kind   Kind
	Text   string // as it was written, so that 1.30 is not 1.3
	Items  []*Value
	Fields []*Field
}

type Field struct {
	Place
	Key   string
	Value *Value
	Read  bool
}

func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// String returns a scalar's text, or "" for any other value.
func (v *Value) String() string {
	if !v.Is(Scalar) {
		return ""
	}
	return v.Text
}

func (v *Value) Entries() []*Field {
	if v == nil {
		return nil
	}
	return v.Fields
}

// Elements lists a list's items. Any other value counts as a list of one.
func (v *Value) Elements() []*Value {
	switch {
	case v == nil || v.Kind == Null:
		return nil
	case v.Kind == List:
		return v.Items
	}
	return []*Value{v}
}

// Get follows keys, in any letter case, and marks them as read. Null counts as absent.
func (v *Value) Get(keys ...string) *Value {
	for _, key := range keys {
		var found *Value
		for _, field := range v.Entries() {
			if strings.EqualFold(field.Key, key) {
				found, field.Read = field.Value, true
			}
		}
		v = found
	}
	if v.Is(Null) {
		return nil
	}
	return v
}

// Bool reads a scalar as Ansible's bool filter does.
func (v *Value) Bool() (value, ok bool) {
	switch strings.ToLower(v.String()) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

func (v *Value) True() bool {
	value, _ := v.Bool()
	return value
}

// IsTemplate reports whether text contains a Jinja expression, statement or comment.
func IsTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#")
}

// Merge keeps the last field of each key, in the position of the first, as Python's dict does.
func Merge(fields []*Field) (merged []*Field) {
	index := make(map[string]int, len(fields))
	for _, field := range fields {
		if i, ok := index[field.Key]; ok {
			merged[i] = field
		} else {
			index[field.Key], merged = len(merged), append(merged, field)
		}
	}
	return merged
}
