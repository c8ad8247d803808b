package cluster

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/component"
)

// recordWritten notes what nodes get at a path, for the settings that name a file. content is nil if it is not known before boot.
func (c *checker) recordWritten(file string, content *string, nodes selection) {
	c.written.add(file, content, nodes)
	// The kubelet's credential providers may be configured by a folder of files.
	if c.written.byKey[path.Dir(file)] == nil {
		c.written.add(path.Dir(file), nil, c.index.resolve(Selector{}))
	}
}

func (c *checker) diskOf(members []*member) component.Disk {
	return func(file string) (written component.Written) {
		seen := map[*string]bool{nil: true}
		for _, m := range members {
			contents := c.written.of(file, m)
			if len(contents) == 0 {
				written.MissingOn = cmp.Or(written.MissingOn, m.name)
			} else if last := contents[len(contents)-1]; !seen[last] {
				seen[last], written.Contents = true, append(written.Contents, *last)
			}
		}
		if _, searched := c.mayAppear[file]; !searched && c.written.byKey[file] == nil && len(c.mayAppear) < strictyaml.MaxFindings {
			c.mayAppear[file] = c.mayCreate(file)
		}
		written.MayAppear = c.mayAppear[file]
		return written
	}
}

// mayCreate reports whether a custom image, a unit, a script or a command may create a file.
func (c *checker) mayCreate(file string) bool {
	name := path.Base(file)
	return c.Kubernetes.Binaries == "preinstalled" || c.unitOrPatchMentions(name) ||
		slices.ContainsFunc(c.Files, func(f File) bool { return strings.HasPrefix(f.Content, "#!") && strings.Contains(f.Content, name) }) ||
		slices.ContainsFunc(c.Patches, func(p Patch) bool { return bytes.Contains(p.Butane, []byte(`"merge":`)) })
}

func (c *checker) unitOrPatchMentions(name string) bool {
	return slices.ContainsFunc(c.Units, func(u Unit) bool { return strings.Contains(u.Content, name) }) ||
		slices.ContainsFunc(c.Patches, func(p Patch) bool {
			return bytes.Contains(p.Butane, []byte(name)) || bytes.Contains(p.CloudInit, []byte(name))
		})
}
