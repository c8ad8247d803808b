package cli_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

var helmPin = `  - {artifact: helm, version: 4.2.0, arch: amd64, digest: "sha256:` + sum("helm") + "\"}\n"

func withShop(name, version, more string) string {
	return Pair + fmt.Sprintf("charts: [{name: %s, namespace: shop, url: 'https://example.com/shop-%s.tgz', sha256: %s, %s}]\n", name, version, sum(version), more)
}

// shopSite has the release shop/shop at version 2.0.0, whose values choose its image and whether it has a volume claim.
func shopSite(t *testing.T, more string) *site {
	s := changeableSite(t, Pair)
	for _, version := range []string{"1.0.0", "2.0.0"} {
		s.fake.PublishChart(sum(version), fakecluster.Chart{Name: "shop", Version: version, Render: func(release, namespace string, values map[string]any) string {
			image, _ := values["image"].(string)
			manifest := "---\n" + deployment(release, namespace, cmp.Or(image, "shop"))
			if values["persistent"] == true {
				manifest += fmt.Sprintf("\n---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: %s}}", release, namespace)
			}
			return strings.ReplaceAll(manifest, "---\n", "---\n# Source: shop\n")
		}})
	}
	lock := beside(s.file, "cluster.lock")
	rewrite(t, lock, Read(t, lock)+helmPin)
	s.edit(withShop("shop", "2.0.0", more))
	require.Contains(t, s.ok(quickApply), "Helm release shop/shop: install\n")
	s.checkUpToDate()
	return s
}

func TestWhatAReleaseLosesIsInThePlan(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := shopSite(t, "values: {persistent: true}")
		s.edit(withShop("shop", "1.0.0", ""))
		assert.Regexp(t, `^Deleted, uninstalled or downgraded:
  Helm release shop/shop: downgrade
    chart: shop 1.0.0, was shop 2.0.0
    values.persistent: removed
  PersistentVolumeClaim shop/shop: delete, by the release shop/shop; may hold data, so needs --prune
`, s.fails(quickApply))

		s.edit(withShop("store", "2.0.0", ""))
		s.fails(quickApply, "Helm release shop/shop: uninstall; may hold data", "deletes the PersistentVolumeClaim shop/shop", "add --prune")
		assert.NotEmpty(t, s.content("PersistentVolumeClaim", "shop", "shop"))

		s.edit(withShop("store", "2.0.0", "values: {image: missing}"))
		s.fails(quickApply+" --prune", "shop/store was rolled back")
		assert.Nil(t, s.fake.Release("shop", "store"))
		assert.NotNil(t, s.fake.Release("shop", "shop"), "it goes only once its successor works")

		s.edit(withShop("store", "2.0.0", ""))
		s.ok(quickApply + " --prune")
		assert.Nil(t, s.fake.Release("shop", "shop"))
		s.checkUpToDate()
	})
}

func TestAFailedUpgradeIsRolledBack(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := shopSite(t, "")
		before := s.content("Deployment", "shop", "shop")
		for _, image := range []string{"missing", "crash"} {
			s.edit(withShop("shop", "2.0.0", "values: {image: "+image+"}"))
			s.fails(quickApply, "the change to the Helm release shop/shop was rolled back")
			assert.Equal(t, before, s.content("Deployment", "shop", "shop"))
			s.edit(withShop("shop", "2.0.0", ""))
			assert.NotContains(t, s.ok(quickApply), "Cluster-wide")
		}
		assert.Regexp(t, `shop/shop +shop-2.0.0 +5 +deployed`, s.ok("status"))
	})
}

func TestADamagedReleaseIsMended(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := shopSite(t, "")
		s.fake.DeleteObject("Deployment", "shop", "shop")
		assert.Contains(t, s.ok(quickApply), "its Deployment shop/shop is missing")
		s.fake.PatchAs("an-operator", "Deployment", "shop", "shop", `{"spec": {"replicas": 3}}`)
		s.checkUpToDate()
		s.fake.PatchAs("nobody", "Deployment", "shop", "shop", `{"spec": {"replicas": 0}}`)
		assert.Contains(t, s.ok(quickApply), "its Deployment shop/shop was edited by hand: spec.replicas: 1, was 0")

		s.fake.UninstallRelease("shop", "shop")
		assert.Regexp(t, `shop/shop .* not installed`, s.ok("status"))
		s.ok(quickApply)
		assert.NotEmpty(t, s.content("Deployment", "shop", "shop"))
		s.checkUpToDate()
	})
}

func TestAReleaseThatWasHandedOverStays(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := shopSite(t, "")
		s.edit(withShop("shop", "1.0.0", "installOnly: true"))
		s.ok(quickApply)
		s.edit(Pair)
		s.ok(quickApply)
		assert.Equal(t, 1, s.fake.Release("shop", "shop").Number)
	})
}

func TestCiliumIsRolledBackAndLeftToItsController(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		text := threeWorkers + "network: {cni: cilium}\n"
		s := &site{t, Write(t, text), fakecluster.New(t)}
		rewrite(t, beside(s.file, "cluster.lock"), "version: 1\ndownloads:\n"+helmPin+`  - {artifact: cilium, version: 1.20.5, arch: any, digest: "sha256:`+sum("cilium")+`"}`)
		s.fake.PublishChart(sum("cilium"), fakecluster.Chart{Name: "cilium", Version: "1.20.5", Render: func(_, _ string, values map[string]any) string {
			asDaemonSet := strings.NewReplacer("Deployment", "DaemonSet", "replicas: 1", "updateStrategy: {type: RollingUpdate}")
			return "# Source: cilium\n" + asDaemonSet.Replace(deployment("cilium", "kube-system", fmt.Sprint("agent-", values["build"])))
		}})
		s.ok("render")
		s.fake.BootAll(outPath(s.file))
		s.ok(quickApply)
		before := s.content("DaemonSet", "kube-system", "cilium")

		s.edit(text + "charts: [{name: cilium, values: {build: crash}}]")
		s.fails(quickApply, "the change to the Helm release kube-system/cilium was rolled back")
		assert.Equal(t, before, s.content("DaemonSet", "kube-system", "cilium"))
		assert.Regexp(t, `cilium +4/4 +healthy`, s.ok("status"))

		s.edit(text + "charts: [{name: cilium, values: {build: next}}]")
		s.ok(quickApply)
		assert.Equal(t, strings.Replace(before, `agent-\u003cnil\u003e`, "agent-next", 1), s.content("DaemonSet", "kube-system", "cilium"))
		s.checkUpToDate()
	})
}
