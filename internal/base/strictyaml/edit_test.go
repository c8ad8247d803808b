package strictyaml

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

// Each sets v.k to 2.0.
var edits = map[string]struct{ before, after string }{
	"comments":          {"# 1.0\nv:   # why\n    k:  1.0   # 1.0\n\nz: 1.0\n", "# 1.0\nv:   # why\n    k:  2.0   # 1.0\n\nz: 1.0\n"},
	"quotes":            {"v: {'k': \"1.0\"}", "v: {'k': \"2.0\"}"},
	"empty quotes":      {"v: {k: ''}\n", "v: {k: '2.0'}\n"},
	"wide characters":   {"v: {é: 日本, k: 1.0}\n", "v: {é: 日本, k: 2.0}\n"},
	"tag":               {"v:\n  k: !!str 1.0\n", "v:\n  k: !!str 2.0\n"},
	"next line":         {"v:\n  k: >-\n    1.0\n", "v:\n  k: >-\n    2.0\n"},
	"alias":             {"a: &x 1.0\nv: {k: *x}\n", "a: &x 2.0\nv: {k: *x}\n"},
	"merge key":         {"a: &x {k: 1.0}\nv: {<<: *x}\n", "a: &x {k: 2.0}\nv: {<<: *x}\n"},
	"no value":          {"v:\n  k: # later\n  z: 1\n", "v:\n  k: 2.0 # later\n  z: 1\n"},
	"no value in flow":  {"v: {k: , z: 1}\n", "v: {k: 2.0 , z: 1}\n"},
	"null":              {"v:\n  k: ~\n", "v:\n  k: 2.0\n"},
	"no key":            {"v: # why\n    # of z\n    z: 1\n", "v: # why\n    k: 2.0\n    # of z\n    z: 1\n"},
	"no key in flow":    {"v: { z: 1 }\n", "v: { k: 2.0, z: 1 }\n"},
	"empty flow":        {"v: {} # none\n", "v: {k: 2.0} # none\n"},
	"blank parent":      {"v: # none\n#  k: 1.0\nz: 1\n", "v: # none\n  k: 2.0\n#  k: 1.0\nz: 1\n"},
	"null parent":       {"v: null\n", "v: {k: 2.0}\n"},
	"no parent":         {"z:\n- 1\n# end\n", "z:\n- 1\n# end\nv:\n  k: 2.0\n"},
	"no last line end":  {"a: 1\nz: 1", "a: 1\nz: 1\nv:\n  k: 2.0"},
	"text at the end":   {"a: 1\nz: |\n  text", "v:\n  k: 2.0\na: 1\nz: |\n  text"},
	"document markers":  {"---\nz: 1\n...\n", "---\nv:\n  k: 2.0\nz: 1\n...\n"},
	"indented document": {"  z: 1\n", "  z: 1\n  v:\n    k: 2.0\n"},
	"JSON":              {"{\n\t\"z\": 1\n}\n", "{\n\t\"v\": {\"k\": \"2.0\"},\n\t\"z\": 1\n}\n"},
}

func TestSetScalarChangesNoOtherByte(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			require.NoError(t, err)
			return encoded
		}
	}
	for form, save := range map[string]func(string) string{
		"plain":    func(text string) string { return text },
		"CRLF":     func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":      func(text string) string { return "\ufeff" + text },
		"Latin-1":  func(text string) string { return "# caf\xe9\n" + text },
		"UTF-16LE": utf16(unicode.LittleEndian),
		"UTF-16BE": utf16(unicode.BigEndian),
	} {
		for name, edit := range edits {
			after, err := SetScalar([]byte(save(edit.before)), At("v", "k"), "2.0")
			assert.NoError(t, err, "%s, %s", name, form)
			assert.Equal(t, save(edit.after), string(after), "%s, %s", name, form)
		}
	}
}

func TestSetScalarRefusesWhatItCannotEdit(t *testing.T) {
	for _, text := range []string{"", "[v]", "v: [1]", "v: 1", "v: {k: {a: 1}}", `v: {k: "1\x2e0"} # 1.0`} {
		_, err := SetScalar([]byte(text), At("v", "k"), "2.0")
		assert.Error(t, err, text)
	}
}

func FuzzSetScalar(f *testing.F) {
	for _, edit := range edits {
		f.Add([]byte(edit.before))
	}
	f.Fuzz(func(t *testing.T, before []byte) {
		after, err := SetScalar(before, At("v", "k"), "2.0.1")
		if err != nil {
			return
		}
		require.Equal(t, "2.0.1", Scalar(after, At("v", "k")))
		var had, has map[string]any
		// An alias may share the edited value.
		if text := Text(before); strings.Contains(text, "*") || yaml.Unmarshal([]byte(text), &had) != nil || had == nil {
			return
		}
		require.NoError(t, yaml.Unmarshal([]byte(Text(after)), &has))
		delete(had, "v")
		delete(has, "v")
		require.Equal(t, fmt.Sprint(had), fmt.Sprint(has))
	})
}
