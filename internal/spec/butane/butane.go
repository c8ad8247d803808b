// Package butane is the one place that calls Butane.
package butane

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	base "github.com/coreos/butane/base/v0_5"
	"github.com/coreos/butane/config/common"
	fcos "github.com/coreos/butane/config/fcos/v1_5"
	flatcar "github.com/coreos/butane/config/flatcar/v1_1"
	ignition "github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/coreos/vcontext/report"
	"github.com/invopop/jsonschema"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/profile"
)

// A Problem is an error or warning from Butane, at a path in its input.
type Problem struct {
	Path    strictyaml.Path
	Message string
}

// Schema returns the schema of a Butane config without its header. It is the Fedora CoreOS schema, a superset of
// Flatcar's; TranslatePatch rejects the fields that Flatcar lacks.
func Schema() *jsonschema.Schema {
	schema := strictyaml.Reflect(&fcos.Config{}, "yaml", nil)
	for _, header := range []string{"variant", "version"} {
		schema.Properties.Set(header, strictyaml.Forbidden("bootsmith sets it from the node's os. Remove it."))
	}
	for _, kind := range []string{"files", "directories"} {
		strictyaml.Field(schema, "storage", kind, "mode").Format = strictyaml.FormatMode
	}
	const inline = "Give the text inline, or use the top-level files, units or sshKeys."
	strictyaml.Field(schema, "storage").Properties.Set("trees", strictyaml.Forbidden(inline))
	strictyaml.Field(schema, "ignition", "config").Properties.Set("replace", strictyaml.Forbidden("It would discard the node's config. Use merge."))
	forbidLocalFiles(schema, inline)
	return schema
}

func forbidLocalFiles(schema *jsonschema.Schema, fix string) {
	if schema.Items != nil {
		schema = schema.Items
	}
	if schema.Properties == nil {
		return
	}
	for name, field := range schema.Properties.FromOldest() {
		if name == "local" || name == "contents_local" || name == "ssh_authorized_keys_local" {
			*field = *strictyaml.Forbidden(fix)
		}
		forbidLocalFiles(field, fix)
	}
}

// TranslatePatch translates a patch that fits Schema into Ignition. Butane's warnings count as problems, because
// nobody watches an unattended boot.
func TranslatePatch(spec profile.Butane, patch json.RawMessage) (ignition.Config, []Problem) {
	var config fcos.Config
	if err := unmarshalJSON(patch, &config); err != nil {
		return ignition.Config{}, []Problem{{Message: err.Error()}}
	}
	return translate(spec, config)
}

// unmarshalJSON goes through a YAML node, as JSON text is not always YAML.
func unmarshalJSON(data json.RawMessage, into *fcos.Config) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return nodefiles.YAMLNode(value).Decode(into)
}

func Translate(spec profile.Butane, loginUser string, p nodefiles.Plan) (ignition.Config, error) {
	var config fcos.Config
	for _, file := range p.Files {
		config.Storage.Files = append(config.Storage.Files, base.File{
			Path: file.Path, Mode: new(int(file.Mode)), Overwrite: new(true),
			Contents: base.Resource{Source: new(file.DataURL())},
		})
	}
	for _, unit := range p.Units {
		config.Systemd.Units = append(config.Systemd.Units, butaneUnit(unit))
	}
	if len(p.SSHKeys) > 0 {
		user := base.PasswdUser{Name: loginUser}
		for _, key := range p.SSHKeys {
			user.SSHAuthorizedKeys = append(user.SSHAuthorizedKeys, base.SSHAuthorizedKey(key))
		}
		config.Passwd.Users = append(config.Passwd.Users, user)
	}
	translated, problems := translate(spec, config)
	var err error
	for _, problem := range problems {
		err = errors.Join(err, fmt.Errorf("translating %s: %s", problem.Path, problem.Message))
	}
	return translated, err
}

func butaneUnit(unit nodefiles.Unit) base.Unit {
	translated := base.Unit{Name: unit.Name}
	if unit.Content != "" {
		translated.Contents = &unit.Content
	}
	if unit.Enabled {
		translated.Enabled = new(true)
	}
	if unit.Masked {
		translated.Mask = new(true)
	}
	return translated
}

func translate(spec profile.Butane, config fcos.Config) (ignition.Config, []Problem) {
	config.Variant, config.Version = spec.Variant, spec.Version
	// The whole config compresses better when its files are not compressed individually.
	options := common.TranslateOptions{NoResourceAutoCompression: true}
	switch spec {
	case profile.Butane{Variant: "fcos", Version: "1.5.0"}:
		return withProblems(config.ToIgn3_4(options))
	case profile.Butane{Variant: "flatcar", Version: "1.1.0"}:
		translated, problems := withProblems(flatcar.Config{Config: config.Config}.ToIgn3_4(options))
		if !reflect.ValueOf(config.BootDevice).IsZero() {
			problems = append(problems, Problem{strictyaml.At("boot_device"), "Flatcar has no boot_device"})
		}
		if len(config.Grub.Users) > 0 {
			problems = append(problems, Problem{strictyaml.At("grub"), "Flatcar has no grub"})
		}
		return translated, problems
	}
	return ignition.Config{}, []Problem{{Message: fmt.Sprintf("no translator for %s %s", spec.Variant, spec.Version)}}
}

func withProblems(config ignition.Config, findings report.Report, err error) (ignition.Config, []Problem) {
	var problems []Problem
	for _, entry := range findings.Entries {
		if entry.Kind != report.Info {
			problems = append(problems, Problem{strictyaml.At(entry.Context.Path...), entry.Message})
		}
	}
	if err != nil && len(problems) == 0 {
		problems = append(problems, Problem{Message: err.Error()})
	}
	return config, problems
}
