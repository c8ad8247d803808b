package export

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/output"
)

// CleanTree deletes from an earlier iPXE or Matchbox export the files of retired nodes, the withdrawn configs, and the
// leftovers of an interrupted export. It returns an error if this cluster may not write a Tree to the directory.
func CleanTree(dir string, owner Owner) (cleanup Cleanup, err error) {
	if err := checkServable(dir); err != nil {
		return cleanup, err
	}
	files, err := nodeFiles(dir)
	if err != nil {
		return cleanup, err
	}
	retired, err := retiredNodes(dir, files, owner)
	if err != nil {
		return cleanup, err
	}
	for _, name := range files {
		node := nodeOf(name)
		reason := retired[node]
		switch {
		case isStaged(name):
			reason = leftByInterruptedExport
		case reason != "" || !owner.Withdrawn[node]:
		case path.Base(name) == noCloudUserData:
			err = errors.Join(err, cleanup.withdrawSeed(filepath.Join(dir, name), node))
		case !slices.ContainsFunc(files, func(file string) bool { return isSeedFile(file) && nodeOf(file) == node }):
			reason = hasJoined(node)
		}
		if reason == "" {
			continue
		}
		err = errors.Join(err, cleanup.remove(os.Remove, filepath.Join(dir, name), reason))
		if isSeedFile(name) {
			_ = os.Remove(filepath.Join(dir, path.Dir(name))) // it stays until it is empty
		}
	}
	return cleanup, err
}

// withdrawSeed takes the config out of a seed's user data. The seed itself stays, as its machine reads it at every boot.
func (c *Cleanup) withdrawSeed(file, node string) error {
	config, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	kept, err := everyBootSettings(config)
	if err != nil {
		return c.remove(os.Remove, file, hasJoined(node))
	} else if bytes.Equal(kept, config) {
		return nil
	}
	if err := writeSecret(file, kept); err != nil {
		return err
	}
	c.Deleted = append(c.Deleted, "the keys in "+file+": "+hasJoined(node))
	return nil
}

// checkServable rejects a directory that is used for something else. That includes the state and output
// directories, which CheckSecretDir alone would accept.
func checkServable(dir string) error {
	for _, name := range []string{"state.json", "state.json.age", output.ManifestFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s holds %s, so it must not be served\n  Give the export a directory of its own", dir, name)
		}
	}
	return safefile.CheckSecretDir(dir)
}

// retiredNodes reads a tree's configs, and maps each node whose files must be deleted to the reason.
func retiredNodes(dir string, files []string, owner Owner) (map[string]string, error) {
	origins := make([]origin, len(files))
	if err := parallel.Each(len(files), func(i int) error {
		if path.Ext(files[i]) != ".ign" && path.Base(files[i]) != noCloudUserData {
			return nil
		}
		config, err := os.ReadFile(filepath.Join(dir, files[i]))
		origins[i] = originOf(config)
		return err
	}); err != nil {
		return nil, err
	}
	retired := map[string]string{}
	for i, config := range origins {
		if config.CA != "" && !owner.owns(config) {
			return nil, fmt.Errorf("%s holds an export of another cluster, such as %s\n  Export to another directory. To discard that export, delete %[1]s", dir, files[i])
		} else if owner.isNewerThanState(config) {
			return nil, newerThanStateError(filepath.Join(dir, files[i]), config)
		} else if reason := owner.retirementReason(config, "is no longer listed with a mac"); reason != "" {
			retired[nodeOf(files[i])] = reason
		}
	}
	return retired, nil
}

func nodeOf(name string) string {
	if isSeedFile(name) {
		return path.Base(path.Dir(name))
	}
	// Matchbox's groups for further MACs are NODE_MAC.json, and no node's name has an underscore.
	node, _, _ := strings.Cut(strings.TrimSuffix(path.Base(name), path.Ext(name)), "_")
	return node
}

func isSeedFile(name string) bool { return path.Base(path.Dir(path.Dir(name))) == "nocloud" }

func isStaged(name string) bool {
	staged, _ := path.Match(".*.staged", path.Base(name)) // the pattern is valid
	return staged
}

func nodeFiles(dir string) (files []string, err error) {
	for _, inner := range nodeDirs {
		err := fs.WalkDir(os.DirFS(dir), inner, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files = append(files, name)
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}
