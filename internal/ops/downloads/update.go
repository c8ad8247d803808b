package downloads

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/release"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/project"
)

// An update is an edit of cluster.yaml that is not saved yet.
type update struct {
	before, after []byte
	// saved is the Cluster of the file as it is, which has the lines that an error must name.
	saved *cluster.Cluster
	// moved has a line for each version that changes, by component.
	moved map[string]string
	// checksums are those that came with the release data, by URL.
	checksums map[string]string
}

// findUpdate looks up the newest versions, and gives them to the project's Cluster. It writes nothing.
func findUpdate(ctx context.Context, p *project.Project, options LockOptions) (u update, err error) {
	c := p.Cluster
	if u.before, err = os.ReadFile(p.File); err != nil {
		return u, err
	}
	u.saved, u.after = c, u.before
	u.moved, u.checksums = map[string]string{}, map[string]string{}
	finder := release.Finder{Client: downloadClient(p), Cluster: c, GitHubToken: options.GitHubToken, Checksums: u.checksums}
	// A new key goes to the top of its mapping, so this order leaves them sorted.
	for _, component := range slices.Backward(release.InUse(c, lifecycle.LockedEtcdTag(c))) {
		if slices.Contains(options.Keep, component.Name) {
			continue
		} else if why := whyKept(c, component); why != "" {
			p.Warn("%s stays at %s, because %s.", component.Name, component.Version, why)
			continue
		}
		p.Progress("Looking for a newer %s than %s", component.Name, component.Version)
		newest, err := finder.Newest(ctx, component)
		if err != nil {
			fix := "Check that this machine reaches that host, or add --keep " + component.Name + ". Nothing was changed."
			problem := fmt.Sprintf("cannot find the newest %s: %s", component.Name, reason(err))
			return u, cluster.Problems{c.ProblemAt(problem, fix, component.Key()...)}
		}
		if newest != component.Version || component.Unpinned {
			if err := u.move(c, component, newest); err != nil {
				return u, err
			}
		}
	}
	edited, err := c.Edited(u.after)
	if err != nil {
		p.Warn("nothing was changed, as %s would have these problems with the new versions:", p.File)
		return u, err
	}
	p.Cluster = edited
	warnOfNewPin(p, c)
	return u, nil
}

// whyKept says why only the operator can choose a component's next version, or "".
func whyKept(c *cluster.Cluster, component release.Component) string {
	isPreinstalled := func(node cluster.Node) bool { return node.Binaries == "preinstalled" }
	switch {
	case component.OnOtherChannel():
		return "that is not a release of the stable channel"
	case component.Name == release.Kubernetes && slices.ContainsFunc(c.Configured(), isPreinstalled):
		return "its binaries are preinstalled in your image"
	}
	return ""
}

func (u *update) move(c *cluster.Cluster, component release.Component, version string) (err error) {
	path, written := strictyaml.At(component.Key()...), version
	// In etcd's tags, the v is no matter of taste.
	if component.Name != release.Etcd && strings.HasPrefix(strictyaml.Scalar(u.after, path), "v") {
		written = "v" + version
	}
	if u.after, err = strictyaml.SetScalar(u.after, path, written); err != nil {
		problem := fmt.Sprintf("cannot set %s to %s: %v", path, version, err)
		return cluster.Problems{c.ProblemAt(problem, "Set it yourself, and run this command again.", component.Key()...)}
	}
	from := component.Version
	if component.Unpinned {
		from = "not pinned"
	}
	u.moved[component.Name] = fmt.Sprintf("%s: %s -> %s", path, from, version)
	return nil
}

// warnOfNewPin is for a cluster in which only some Flatcar nodes network-boot. versions.flatcar pins the others too.
func warnOfNewPin(p *project.Project, before *cluster.Cluster) {
	var names []string
	for _, node := range before.Configured() {
		if node.OS == release.Flatcar && before.PinnedImage(node) == "" && p.Cluster.PinnedImage(node) != "" {
			names = append(names, node.Name)
		}
	}
	if len(names) > 0 {
		p.Warn("versions.flatcar now also pins %s, where Flatcar will no longer update itself.", words.Some(names))
	}
}

// save writes cluster.lock through saveLock, and then cluster.yaml. A crash between the two leaves only spare pins.
func (u *update) save(p *project.Project, saveLock func() error) error {
	if len(u.moved) == 0 {
		return saveLock()
	}
	path := safefile.Resolve(p.File)
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, u.before) {
		return fmt.Errorf("%s was edited during the downloads, so nothing was written\n  Run this command again", p.File)
	}
	staged, err := safefile.Stage(path, u.after, info.Mode().Perm(), true)
	if err != nil {
		return err
	}
	if err := saveLock(); err != nil {
		staged.Discard()
		return err
	}
	return staged.CommitDurably()
}

func (u *update) report(p *project.Project) {
	if len(u.moved) == 0 {
		p.Changed("No version has a newer release to move to.")
		return
	}
	p.Tell(project.Changed, slices.Sorted(maps.Values(u.moved))...)
	p.Changed("Wrote %s. `bootsmith apply --dry-run` shows what that changes in a running cluster.", p.File)
	if len(p.Cluster.Lock.Images) > 0 {
		p.Warn("the new versions' images are not pinned or bundled yet. Run `bootsmith bundle` before `bootsmith apply`.")
	}
}
