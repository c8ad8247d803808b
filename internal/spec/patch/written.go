package patch

import (
	"encoding/json"
	"path"
)

// Written is a path that a patch writes on a node.
type Written struct {
	Path string
	Dir  bool
	// At is the location of the path within the patch.
	At []any
}

type entries []struct{ Path string }

// WrittenByButane lists the files, links and directories of a Butane patch.
func WrittenByButane(config json.RawMessage) (all []Written) {
	var fields struct {
		Storage struct{ Files, Links, Directories entries }
	}
	_ = json.Unmarshal(config, &fields) // it fits its schema, or is absent
	add := func(kind string, list entries) {
		for i, entry := range list {
			if path.IsAbs(entry.Path) { // Butane refuses the others
				all = append(all, Written{path.Clean(entry.Path), kind == "directories", []any{"storage", kind, i, "path"}})
			}
		}
	}
	add("files", fields.Storage.Files)
	add("links", fields.Storage.Links)
	add("directories", fields.Storage.Directories)
	return all
}

func WrittenByCloudInit(config json.RawMessage) (all []Written) {
	var fields struct {
		Files entries `json:"write_files"`
	}
	_ = json.Unmarshal(config, &fields) // it fits its schema, or is absent
	for i, entry := range fields.Files {
		all = append(all, Written{Path: entry.Path, At: []any{"write_files", i, "path"}})
	}
	return all
}

// UnitsOfButane names the units whose text or state a Butane patch sets.
func UnitsOfButane(config json.RawMessage) (names []string) {
	var fields struct {
		Systemd struct {
			Units []struct {
				Name          string
				Contents      *string
				Enabled, Mask *bool
			}
		}
	}
	_ = json.Unmarshal(config, &fields) // it fits its schema, or is absent
	for _, unit := range fields.Systemd.Units {
		if unit.Contents != nil || unit.Enabled != nil || unit.Mask != nil {
			names = append(names, unit.Name)
		}
	}
	return names
}
