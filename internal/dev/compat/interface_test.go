package compat

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
)

var update = flag.Bool("update", false, "add new lines to the pinned lists")

// pin fails for a line that is gone, which -update does not fix, and for one that is new until -update has added it.
func pin(t *testing.T, name string, lines []string) {
	path := filepath.Join("testdata", name)
	pinned := strings.FieldsFunc(Read(t, path), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range pinned {
		assert.True(t, slices.Contains(lines, line), "this was released, and is gone or changed: %s", line)
	}
	if *update {
		pinned = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pinned, lines))))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(pinned, "\n")+"\n"), 0o644))
	}
	for _, line := range lines {
		assert.True(t, slices.Contains(pinned, line), "if this is to be kept for good, run `go test ./internal/dev/compat -update`: %s", line)
	}
}

func sources(t *testing.T, dir string) (files []*ast.File) {
	paths, err := filepath.Glob(filepath.Join(root, dir, "*.go"))
	require.NoError(t, err)
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			require.NoError(t, err)
			files = append(files, file)
		}
	}
	return files
}

// keysOf lists the keys under a path of cluster.yaml. Those inside a patch belong to other programs, and are left out.
func keysOf(path string, schema *jsonschema.Schema) (lines []string) {
	if schema == nil || strings.HasPrefix(path, ".patches[].") {
		return nil
	}
	for name, property := range schema.Properties.FromOldest() {
		lines = append(lines, path+"."+name)
		lines = append(lines, keysOf(path+"."+name, property)...)
	}
	for _, alternative := range schema.AnyOf {
		lines = append(lines, keysOf(path, alternative)...)
	}
	return slices.Concat(lines, keysOf(path+"[]", schema.Items), keysOf(path+".*", schema.AdditionalProperties))
}

func TestClusterYAMLKeys(t *testing.T) {
	text, err := cluster.Schema()
	require.NoError(t, err)
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal(text, &schema))
	pin(t, "keys.txt", keysOf("", &schema))
}

func flagsOf(command *cobra.Command) []string {
	lines := []string{command.CommandPath()}
	command.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if line := command.CommandPath() + " --" + f.Name; f.Shorthand != "" {
			lines = append(lines, line, line+" -"+f.Shorthand)
		} else {
			lines = append(lines, line)
		}
	})
	for _, inner := range command.Commands() {
		lines = append(lines, flagsOf(inner)...)
	}
	return lines
}

func TestCommandsAndFlags(t *testing.T) { pin(t, "flags.txt", flagsOf(cli.Commands())) }

func shapeOf(path string, kind reflect.Type) (lines []string) {
	switch {
	case kind.Kind() == reflect.Pointer:
		return shapeOf(path, kind.Elem())
	case kind.Kind() == reflect.Slice:
		return shapeOf(path+"[]", kind.Elem())
	case kind.Kind() != reflect.Struct:
		return []string{fmt.Sprint(path, " ", kind.Kind())}
	case kind.Name() == "Time":
		return []string{path + " time"}
	}
	for field := range kind.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous && name == "" {
			lines = append(lines, shapeOf(path, field.Type)...)
		} else if field.IsExported() && name != "-" {
			lines = append(lines, shapeOf(path+"."+name, field.Type)...)
		}
	}
	return lines
}

func TestJSONOutputs(t *testing.T) {
	var lines []string
	for name, value := range cli.JSONOutputs() {
		lines = append(lines, shapeOf(name+": ", reflect.TypeOf(value))...)
	}
	pin(t, "json.txt", lines)
}
