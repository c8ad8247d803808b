package ignition

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/coreos/ignition/v2/config/validate"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/butane"
	"example.com/bootsmith/internal/spec/profile"
)

// A Base caches Butane's translation of what many nodes share. Butane takes several times as long as the rest of
// rendering, so each part is translated once.
type Base struct {
	os      profile.OS
	layout  profile.Layout
	config  types.Config
	files   map[nodefiles.File]types.File
	units   map[nodefiles.Unit]types.Unit
	patches map[string]types.Config
}

func NewBase(os profile.OS, layout profile.Layout, common nodefiles.Plan, patches []json.RawMessage) (*Base, error) {
	config, err := butane.Translate(*os.Butane, os.LoginUser, common)
	if err != nil {
		return nil, err
	}
	b := &Base{os, layout, config, map[nodefiles.File]types.File{}, map[nodefiles.Unit]types.Unit{}, map[string]types.Config{}}
	for i, file := range common.Files {
		b.files[file] = config.Storage.Files[i]
	}
	for i, unit := range common.Units {
		// The user's templates and instances are left out, as Butane checks them against each other.
		if !strings.Contains(unit.Name, "@") || strings.HasPrefix(unit.Name, "bootsmith") {
			b.units[unit] = config.Systemd.Units[i]
		}
	}
	for _, patch := range patches {
		if b.patches[string(patch)], err = b.translatePatch(patch); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Encoder returns an encoder for a plan and its patches. The plan must have the same SSH keys as the base.
func (b *Base) Encoder(shared nodefiles.Plan, patches []json.RawMessage) (*Encoder, error) {
	config, err := b.translate(shared)
	if err != nil {
		return nil, err
	}
	if len(patches) == 0 {
		return newEncoder(config)
	}
	translated := make([]types.Config, len(patches))
	for i, patch := range patches {
		if translated[i], err = b.translatePatch(patch); err != nil {
			return nil, err
		}
	}
	config = mergeAll(config, translated)
	b.overwriteImage(config.Storage)
	if report := validate.ValidateWithContext(config, nil); report.IsFatal() {
		return nil, fmt.Errorf("together, the patches are not valid Ignition: %s", strings.TrimSpace(report.String()))
	}
	return newEncoder(config)
}

// overwriteImage lets files and links replace what the image has at their paths, which would otherwise send the boot
// to the emergency shell. Directories are left alone, because Ignition empties a directory that it overwrites.
func (b *Base) overwriteImage(storage types.Storage) {
	for i, file := range storage.Files {
		if file.Contents.Source != nil && file.Overwrite == nil {
			storage.Files[i].Overwrite = new(true)
		}
	}
	for i, link := range storage.Links {
		if link.Overwrite == nil && b.layout.DirectoryLinks[link.Path] == "" {
			storage.Links[i].Overwrite = new(true)
		}
	}
}

func (b *Base) translate(p nodefiles.Plan) (types.Config, error) {
	var added types.Config
	if rest := (nodefiles.Plan{Files: untranslated(p.Files, b.files), Units: untranslated(p.Units, b.units)}); len(rest.Files)+len(rest.Units) > 0 {
		var err error
		if added, err = butane.Translate(*b.os.Butane, b.os.LoginUser, rest); err != nil {
			return types.Config{}, err
		}
	}
	config := b.config
	config.Storage.Files = interleave(p.Files, b.files, added.Storage.Files)
	config.Systemd.Units = interleave(p.Units, b.units, added.Systemd.Units)
	return config, nil
}

func untranslated[Part comparable, Translated any](parts []Part, known map[Part]Translated) []Part {
	return slices.DeleteFunc(slices.Clone(parts), func(part Part) bool { _, ok := known[part]; return ok })
}

// interleave returns the translation of each part in order, taking it from known or else from the next item of added.
func interleave[Part comparable, Translated any](parts []Part, known map[Part]Translated, added []Translated) []Translated {
	all := make([]Translated, len(parts))
	for i, part := range parts {
		var ok bool
		if all[i], ok = known[part]; !ok {
			all[i], added = added[0], added[1:]
		}
	}
	return all
}

func (b *Base) translatePatch(patch json.RawMessage) (types.Config, error) {
	if config, ok := b.patches[string(patch)]; ok {
		return config, nil
	}
	config, problems := butane.TranslatePatch(*b.os.Butane, patch)
	if len(problems) > 0 {
		return config, errors.New(problems[0].Message)
	}
	for i, dir := range config.Storage.Directories {
		// Ignition fails on a directory where the image has a link to one.
		if b.layout.DirectoryLinks[dir.Path] != "" {
			config.Storage.Directories[i].Path = b.layout.Resolve(dir.Path)
		}
	}
	return config, nil
}
