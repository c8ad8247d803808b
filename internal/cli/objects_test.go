package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func deployment(name, namespace, image string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: %s}, spec: {replicas: 1, selector: {matchLabels: {app: %[1]s}}, "+
		"template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[3]s}]}}}}", name, namespace, image)
}

const (
	databaseCRD = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: databases.example.com}, spec: " +
		"{group: example.com, scope: Namespaced, names: {kind: Database, plural: databases}, versions: [{name: v1, served: true, storage: true}]}}"
	database       = "{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {size: 1}}"
	passwordSecret = "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {a: hunter2}}"
	settings       = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}"
)

func withManifests(objects ...string) string {
	text := Pair + "manifests: ["
	for _, object := range objects {
		text += fmt.Sprintf("{content: %q}, ", object)
	}
	return text + "]\n"
}

// content returns an object without its counters, or "" if it is missing.
func (s *site) content(kind, namespace, name string) string {
	object := s.fake.Object(kind, namespace, name)
	if object == nil {
		return ""
	}
	delete(object.Object, "status")
	for _, field := range []string{"resourceVersion", "generation", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	text, err := json.Marshal(object.Object)
	require.NoError(s, err)
	return string(text)
}

func (s *site) checkUpToDate() {
	s.Helper()
	assert.Contains(s, s.ok("apply --dry-run"), "Nothing to do.")
}

func TestThePlanListsDeletionsFirstAndDataNeedsPrune(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withManifests(databaseCRD, database, passwordSecret, deployment("web", "default", "web")))
		s.edit(withManifests(databaseCRD, settings))
		said := s.fails(quickApply, "this would delete what may hold data: the Secret default/password, the Database default/orders", "add --prune")
		assert.Regexp(t, `^Deleted, uninstalled or downgraded:
  Deployment default/web: delete
  Secret default/password: delete; may hold data, so needs --prune
  Database default/orders: delete; may hold data, so needs --prune
cp1: .*`, said)
		assert.Contains(t, said, "ConfigMap default/settings: create")
		assert.NotRegexp(t, `node\.env|addons/|hunter2`, said)
		assert.NotEmpty(t, s.content("Deployment", "default", "web"))
		assert.Empty(t, s.content("ConfigMap", "default", "settings"))

		s.fake.PatchAs("kubectl-annotate", "Secret", "default", "password", `{"metadata": {"annotations": {"bootsmith/keep": "true"}}}`)
		assert.Contains(t, s.ok(quickApply+" --prune"), "Secret default/password is no longer in any manifest. It stays")
		assert.Empty(t, s.content("Deployment", "default", "web")+s.content("Database", "default", "orders"))
		assert.NotEmpty(t, s.content("Secret", "default", "password"))
		s.checkUpToDate()
	})
}

func TestNothingIsDeletedThatStillHoldsAWantedObject(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
		web := deployment("web", "shop", "web")
		s := changeableSite(t, withManifests(namespace, web, databaseCRD, database))
		s.edit(withManifests(web, database))
		s.fails(quickApply+" --prune", "Namespace shop: that would also delete the Deployment shop/web", "also delete the Database default/orders")
		assert.NotEmpty(t, s.content("Deployment", "shop", "web"))
	})
}

func TestOnlyWhatAManifestHasCreatedIsDeleted(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withManifests(settings))
		s.fake.ApplyAs("kubectl", deployment("theirs", "default", "app"))
		s.fake.ApplyAs("helm", deployment("charted", "default", "app"))
		charted := s.content("Deployment", "default", "charted")
		s.edit(withManifests(settings, deployment("theirs", "default", "app"),
			"{apiVersion: apps/v1, kind: Deployment, metadata: {name: charted, labels: {team: a}}}",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {a: b, c: d}}"))
		s.ok(quickApply)
		s.fake.PatchAs("an-operator", "ConfigMap", "default", "shared", `{"data": {"token": "only-copy"}}`)
		s.fake.DeleteObject("ConfigMap", "default", "settings")
		s.fake.ApplyAs("kubectl", settings)

		s.edit(Pair)
		s.fails(quickApply, "may hold data: the ConfigMap default/shared\n")
		s.ok(quickApply + " --prune")
		assert.Equal(t, charted, s.content("Deployment", "default", "charted"))
		assert.NotEmpty(t, s.content("Deployment", "default", "theirs"))
		assert.NotEmpty(t, s.content("ConfigMap", "default", "settings"), "somebody has created it again")
		s.checkUpToDate()
	})
}

func TestDriftComesRightAndWhatIsOthersToSetStays(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		job := "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 60}}"
		s := changeableSite(t, withManifests(settings, job, deployment("web", "default", "web")))
		s.fake.DeleteObject("ConfigMap", "default", "settings")
		s.fake.DeleteObject("Job", "default", "once")
		s.fake.DeleteObject("DaemonSet", "kube-system", "kube-proxy")
		s.fake.ApplyAs("kubectl-edit", deployment("web", "default", "other"))
		s.fake.PatchAs("kubectl-edit", "ConfigMap", "kube-system", "coredns", `{"data": {"Corefile": "a stub domain"}}`)
		s.fake.PatchAs("kubectl", "Deployment", "kube-system", "coredns", `{"spec": {"replicas": 5}}`)
		assert.Regexp(t, `kube-proxy +0/0 +it is missing`, s.ok("status"))

		assert.Contains(t, s.ok(quickApply), `Cluster-wide:
  DaemonSet kube-system/kube-proxy: create
  ConfigMap default/settings: create
  Deployment default/web: update
    spec.template.spec.containers[0].image: web, was other
`)
		assert.Contains(t, s.content("ConfigMap", "kube-system", "coredns"), "a stub domain")
		assert.Contains(t, s.content("Deployment", "kube-system", "coredns"), `"replicas":5`)
		assert.Empty(t, s.content("Job", "default", "once"))
		s.checkUpToDate()
	})
}

func TestAManifestCanChangeAnAddonAndBeUndone(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		before := s.content("ConfigMap", "kube-system", "coredns")
		s.edit(withManifests("{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: mine}}"))
		assert.Contains(t, s.ok(quickApply), "its pods restart, to read the ConfigMap kube-system/coredns")
		assert.Contains(t, s.content("ConfigMap", "kube-system", "coredns"), "mine")
		s.checkUpToDate()
		s.edit(Pair)
		s.ok(quickApply)
		assert.Equal(t, before, s.content("ConfigMap", "kube-system", "coredns"))
		s.checkUpToDate()
	})
}

const crashingProxy = threeWorkers + "patches: [{kubeProxy: {detectLocal: {bridgeInterface: crash}}}]\n"

func (s *site) podsDeleted(prefix string) (count int) {
	for _, request := range s.fake.Requests() {
		if request.Method == http.MethodDelete && strings.Contains(request.Path, "/pods/"+prefix) {
			count++
		}
	}
	return count
}

func TestABrokenAddonIsTriedOnOneNodeAndRolledBack(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeWorkers)
		proxy := func() string {
			return s.content("DaemonSet", "kube-system", "kube-proxy") + s.content("ConfigMap", "kube-system", "kube-proxy")
		}
		before := proxy()
		s.edit(crashingProxy)
		assert.Regexp(t, "the change to kube-proxy was rolled back: .* on w1: .*CrashLoopBackOff", s.fails(quickApply))
		assert.Equal(t, 1, s.podsDeleted("kube-proxy"))
		assert.Equal(t, before, proxy())
		assert.Regexp(t, `kube-proxy +4/4 +healthy`, s.ok("status"))
	})
}

func TestAnInterruptedChangeToAnAddonIsUndone(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeWorkers)
		before := s.content("ConfigMap", "kube-system", "kube-proxy")
		s.edit(crashingProxy)
		ctx, interrupt := context.WithCancel(t.Context())
		s.fake.OnRequest(func(request fakecluster.Request) {
			if request.Query.Get("fieldSelector") == "spec.nodeName=w1" {
				interrupt()
			}
		})
		assert.Contains(t, s.runUntil(ctx, quickApply).stderr, "the change to kube-proxy was interrupted")
		s.fake.OnRequest(nil)
		// The old pod may still be stopping.
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Regexp(c, `kube-proxy +3/4 +\S+ on w1: CrashLoopBackOff`, s.run("status").stdout)
		}, 30*time.Second, 20*time.Millisecond)

		s.edit(threeWorkers)
		s.ok(quickApply)
		assert.Equal(t, before, s.content("ConfigMap", "kube-system", "kube-proxy"))
		assert.NotContains(t, s.content("DaemonSet", "kube-system", "kube-proxy"), "OnDelete")
		assert.Regexp(t, `kube-proxy +4/4 +healthy`, s.ok("status"))
		s.checkUpToDate()
	})
}

func TestADeadNodeDoesNotHoldUpAnAddon(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, threeWorkers)
		s.kill("w2")
		s.edit(strings.Replace(crashingProxy, "crash", "fine", 1))
		s.fails(quickApply, "DaemonSet kube-system/kube-proxy: updated", "w2 was not changed")
	})
}

func TestABadManifestIsRefusedOrRolledBack(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		web := deployment("web", "default", "web")
		s := changeableSite(t, withManifests(web))
		before, switched := s.content("Deployment", "default", "web"), s.switchedSince()

		s.edit(withManifests(settings, strings.Replace(web, "replicas: 1", "replicas: -1", 1)))
		s.fails("apply --dry-run", "cannot update the Deployment default/web")
		s.fails(quickApply, "spec.replicas", "Nothing was changed")
		assert.Empty(t, switched())

		s.edit(withManifests(settings, deployment("web", "default", "crash")))
		s.fails(quickApply, "the change to the manifests was rolled back", "CrashLoopBackOff")
		assert.Equal(t, before, s.content("Deployment", "default", "web"))
		assert.Empty(t, s.content("ConfigMap", "default", "settings"))
	})
}

func TestAManifestThatCannotBeDownloadedDeletesNothing(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withManifests(settings))
		s.edit(Pair + "manifests: [{url: 'https://example.com/gone.yaml?token=hunter2', sha256: " + sum("a") + "}]")
		assert.NotContains(t, s.fails(quickApply, "the manifests cannot be compared with the cluster", "404"), "hunter2")
		assert.NotEmpty(t, s.content("ConfigMap", "default", "settings"))
		s.edit(Pair)
		s.ok(quickApply)
		assert.Empty(t, s.content("ConfigMap", "default", "settings"), "the inventory still has it")
	})
}

func TestAControlPlaneThatHasTheNewFilesDoesNotHideAChange(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withManifests(deployment("web", "default", "web")))
		s.fake.DeleteObject("ConfigMap", "kube-system", "bootsmith-applied") // as before the first apply
		s.edit(withManifests(settings))
		s.ok(quickApply + " cp1")
		assert.Empty(t, s.content("ConfigMap", "default", "settings"))
		s.ok(quickApply)
		assert.NotEmpty(t, s.content("ConfigMap", "default", "settings"))
		assert.Empty(t, s.content("Deployment", "default", "web"))
	})
}

func TestAnAddonKeepsItsPatchWhileAManifestCannotBeDownloaded(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		patched := withManifests("{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: mine}}")
		s := changeableSite(t, Pair)
		s.edit(patched)
		s.ok(quickApply)
		s.edit(strings.Replace(patched, "manifests: [", "manifests: [{url: 'https://example.com/gone.yaml', sha256: "+sum("a")+"}, ", 1))
		s.fails(quickApply, "No cluster-wide object is changed")
		assert.Contains(t, s.content("ConfigMap", "kube-system", "coredns"), "mine")
		s.edit(Pair)
		assert.NotContains(t, s.ok("apply --dry-run"), "mine", "what a manifest had set may be a secret")
	})
}

func TestAKeyThatASecretLosesIsRemoved(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withManifests(strings.Replace(passwordSecret, "{a: hunter2}", "{a: hunter2, retired: old}", 1)))
		s.edit(withManifests(passwordSecret))
		s.ok(quickApply)
		assert.NotContains(t, s.content("Secret", "default", "password"), "retired")
		s.checkUpToDate()
	})
}

func TestAJobThatWasNeverCreatedIsNotTakenForOneThatHasRun(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		job := "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 60}}"
		s := changeableSite(t, Pair)
		s.fake.Poison("poison", fakecluster.FailsOwnChecks)
		s.edit(withManifests(job) + "files: [{path: /etc/a, content: poison}]")
		s.fails(quickApply, "cp1 has rolled back")
		s.edit(withManifests(job))
		s.ok(quickApply)
		s.fake.DeleteObject("Job", "default", "once")
		s.checkUpToDate()
	})
}

func TestScalingDownNeedsPruneIfItDeletesClaims(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		set := strings.NewReplacer("Deployment", "StatefulSet", "replicas: 1", "replicas: 3, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}").
			Replace(deployment("db", "default", "db"))
		s := changeableSite(t, withManifests(set))
		s.replaceText("replicas: 3", "replicas: 2")
		s.fails(quickApply, "Deleted, uninstalled or downgraded:\n  StatefulSet default/db: update; may hold data", "add --prune")
	})
}

func TestWhatAControllerHasFilledInStays(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withManifests(
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: all}, aggregationRule: {clusterRoleSelectors: [{}]}, rules: []}",
			strings.Replace(databaseCRD, "scope:", "conversion: {webhook: {clientConfig: {caBundle: Cg==}}}, scope:", 1)))
		s.fake.PatchAs("aggregator", "ClusterRole", "", "all", `{"rules": [{"verbs": ["get"]}]}`)
		s.fake.PatchAs("injector", "CustomResourceDefinition", "", "databases.example.com", `{"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": "cmVhbA=="}}}}}`)
		s.checkUpToDate()
	})
}

func TestCustomResourcesGoFirstAndNamespacesLast(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, withManifests(databaseCRD, database, deployment("operator", "default", "a"), "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"))
		s.edit(Pair)
		assert.Regexp(t, `(?s)orders: deleted.*operator: deleted.*Namespace a: deleted`, s.ok(quickApply+" --prune"))
	})
}
