package plan

import (
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

// InventoriedComponents are those whose objects are deleted when cluster.yaml no longer has them.
var InventoriedComponents = []string{nodespec.CNI, nodespec.Manifests}

// DownloadedAddons returns the add-ons' manifests that a control plane has, by their SHA-256.
func (c *Comparison) DownloadedAddons() map[string]string {
	texts := map[string]string{}
	for _, addon := range c.had.Addons {
		if file := nodespec.AddonManifest(addon); c.files[file].digest == addon.SHA256 {
			texts[addon.SHA256] = c.text[file]
		}
	}
	return texts
}

// AddToInventory adds what a control plane's present files name. That stands in for the inventory of a cluster that has none.
func (c *Comparison) AddToInventory(inventory live.Inventory) {
	for _, addon := range c.had.Addons {
		component := nodespec.ComponentOfAddon(addon.Name)
		objects, _ := unpack.Objects(c.text[nodespec.AddonManifest(addon)]) // kubectl has applied none of a damaged one
		for _, content := range objects {
			if listed := (live.ListedObject{Object: kube.ObjectOf(content)}); !slices.Contains(inventory.Objects[component], listed) {
				inventory.Objects[component] = append(inventory.Objects[component], listed)
			}
		}
	}
	maps.Copy(inventory.Releases, ManagedReleases(c.had.Releases))
}

// Find returns an object's entry in a component's inventory, or nil. An entry has no namespace if its manifest named none,
// and its kind was not known yet.
func Find(listed []live.ListedObject, object kube.Object) *live.ListedObject {
	i := slices.IndexFunc(listed, func(entry live.ListedObject) bool { return SameObject(entry.Object, object) })
	if i < 0 {
		return nil
	}
	return &listed[i]
}

// SameObject reports whether two names may be of one object, as far as manifests that leave out or add a namespace are concerned.
func SameObject(a, b kube.Object) bool {
	sameNamespace := a.Namespace == b.Namespace || a.Namespace+b.Namespace == "default"
	return a.Name == b.Name && a.Kind == b.Kind && a.Group == b.Group && sameNamespace
}

// Entry returns the object's entry in the next inventory. before is its entry in the last one, or nil. With no recorded
// inventory, an object that has no entry may still be one of the first boot. isChanging means that the plan applies it.
func (s ObjectState) Entry(before *live.ListedObject, recorded, isChanging bool) live.ListedObject {
	entry := live.ListedObject{Object: kube.ObjectOf(s.Content)}
	if entry.Kind == "Job" && isChanging {
		entry.Digest = notRunYet + s.digest()
	} else if entry.Kind == "Job" {
		entry.Digest = s.digest()
	}
	if s.Live != nil {
		entry.UID = s.Live.GetUID()
		entry.Adopted = before == nil && recorded || before != nil && before.Adopted
	}
	return entry
}

const notRunYet = "pending "

// MarkJobsCreated notes in the inventory that the manifests' Jobs now exist. It reports whether that is news.
func (p *Plan) MarkJobsCreated() (changed bool) {
	entries := p.Applied.Objects[nodespec.Manifests]
	for i := range entries {
		digest, wasPending := strings.CutPrefix(entries[i].Digest, notRunYet)
		entries[i].Digest, changed = digest, changed || wasPending
	}
	return changed
}
