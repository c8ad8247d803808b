package export

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/render"
)

// CleanISOs deletes this cluster's seed disks and installer images that contain retired configs, and the leftovers of
// its interrupted exports.
// The directory may be shared with a hypervisor, so each file is identified by its content and never by
// its name alone.
func CleanISOs(dir string, owner Owner) (cleanup Cleanup, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return cleanup, nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() && owner.isLeftoverWorkDir(path) || entry.Type().IsRegular() && owner.isLeftoverImage(path) {
			err = errors.Join(err, cleanup.remove(os.RemoveAll, path, leftByInterruptedExport))
		} else if strings.EqualFold(filepath.Ext(path), ".iso") {
			err = errors.Join(err, cleanup.cleanISO(path, owner))
		}
	}
	return cleanup, err
}

func (c *Cleanup) cleanISO(path string, owner Owner) error {
	content, err := readISO(path)
	if reason := owner.retirementReason(content.origin, "is no longer listed"); reason != "" {
		return c.remove(os.Remove, path, reason)
	}
	name := strings.TrimSuffix(filepath.Base(path), ".iso")
	everRetired := owner.Oldest[name] > 1 || owner.Oldest[name] == 1 && !owner.Exported[name]
	switch {
	case owner.isNewerThanState(content.origin):
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s was kept: it holds config %d of %s, which is newer than this state. Check that you have the latest state.", path, content.Generation, content.Node))
	case everRetired && err != nil:
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s may hold retired keys of %s, and cannot be read: %v. Delete it if it does.", path, name, err))
	case everRetired && content.CA == "" && content.userData != nil:
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s was kept, as it does not say which cluster it is for. Delete it if it points to a retired config of %s.", path, name))
	}
	return nil
}

// workFile matches every path that WriteISO creates in its work directory.
var workFile = regexp.MustCompile(`^(\.|image|tree(/(bootsmith\.json|(meta|user|vendor)-data|network-config|openstack(/latest(/(user_data|meta_data\.json))?)?))?)$`)

// isLeftoverWorkDir reports whether path is a work directory that an interrupted WriteISO of this cluster left behind.
func (o Owner) isLeftoverWorkDir(path string) bool {
	hidden, isHidden := strings.CutPrefix(filepath.Base(path), ".")
	node, isWork := strings.CutSuffix(hidden, workSuffix)
	if !isHidden || !isWork {
		return false
	}
	if fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (!workFile.MatchString(name) || !entry.IsDir() && !entry.Type().IsRegular()) {
			return fs.ErrInvalid
		}
		return err
	}) != nil {
		return false
	}
	content := readSeed(os.DirFS(filepath.Join(path, "tree")))
	if content.CA == "" {
		content, _ = readISO(filepath.Join(path, "image")) // the export may not have got that far
	}
	// A config that is half written names no cluster, but may hold keys.
	return o.owns(content.origin) || content.CA == "" && o.knows(node)
}

// isLeftoverImage reports whether path is an installer image of this cluster that was never committed.
func (o Owner) isLeftoverImage(path string) bool {
	node, isISO := strings.CutSuffix(safefile.FinalName(path), ".iso")
	if !isISO || !safefile.IsStaged(path) {
		return false
	}
	// The label is written last, after the keys.
	content, _ := readISO(path)
	return o.owns(content.origin) || content.CA == "" && o.knows(node)
}

// A Kind is one of the two things that NAME.iso can be.
type Kind string

const (
	SeedDisk     Kind = "a seed disk"
	InstallerISO Kind = "an installer image"
)

// CheckISO returns an error if an export would overwrite anything other than this cluster's image of the same kind.
// Call CleanISOs first.
func CheckISO(dir string, owner Owner, kind Kind, node string, config render.Config) error {
	const fix = "\n  Move or delete it, or export to another directory"
	path := ISOPath(dir, node)
	for _, temporary := range []string{workDir(dir, node), safefile.StagedName(path)} {
		if _, err := os.Lstat(temporary); err == nil {
			return fmt.Errorf("%s is in the way, and no export of this cluster left it"+fix, temporary)
		}
	}
	content, err := readISO(path)
	isOwn := owner.owns(content.origin) || bytes.Equal(content.userData, userDataOf(config))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot tell whether %s is %s of this cluster: %w"+fix, path, kind, err)
	case owner.isNewerThanState(content.origin):
		return newerThanStateError(path, content.origin)
	case isOwn && content.kind == kind:
		return nil
	case isOwn:
		// A virtual machine may have it attached, and must not find the other kind in that drive.
		return fmt.Errorf("%s is %s, and not %s"+fix, path, content.kind, kind)
	case content.CA != "":
		return fmt.Errorf("%s is %s of another cluster"+fix, path, content.kind)
	}
	return fmt.Errorf("%s exists, and nothing in it shows that it is %s of this cluster"+fix, path, kind)
}
