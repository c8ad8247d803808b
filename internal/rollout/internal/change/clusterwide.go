package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
)

// addonPatterns match the names in ADDONS.
var addonPatterns = map[string]string{nodespec.CNI: "^(flannel|calico)$", nodespec.Manifests: "^manifest-"}

func kubectlOn(o plan.Object, verb ...string) []string {
	args := append([]string{"kubectl"}, verb...)
	if o.Namespace != "" {
		args = append(args, "--namespace", o.Namespace)
	}
	return append(args, "--", strings.TrimSuffix(o.Kind+"."+o.Group, ".")+"/"+o.Name)
}

// ListObjects completes a record that was made from a control plane. That control plane must still have the files that it was made from.
func (h Host) ListObjects(ctx context.Context, r *plan.Applied) error {
	r.Objects = map[string][]plan.Object{}
	// The first boot applied the add-ons between making these two.
	markers, err := h.Run(ctx, "cluster", nil, "kubectl", "get", "--namespace=kube-system", "configmap/bootsmith-seeded", "configmap/bootsmith-addons",
		"--output=jsonpath={.items[*].metadata.creationTimestamp}")
	from, to, _ := strings.Cut(markers, " ")
	for name, pattern := range addonPatterns {
		listed, listErr := h.listObjects(ctx, pattern)
		r.Objects[name] = ownObjects(listed, nil, func(o listedObject) bool { return from <= o.created && o.created <= to })
		err = errors.Join(err, listErr)
	}
	return err
}

// A listedObject is a live object that an add-on names. Its times are in RFC 3339 and UTC.
type listedObject struct {
	plan.Object
	created string
	// applied has the last server-side apply of each manager. One whose manifest holds only a name leaves no trace.
	applied []string
}

func (h Host) listObjects(ctx context.Context, pattern string) ([]listedObject, error) {
	output, err := h.Run(ctx, "cluster", nil, "list", pattern)
	return parseObjects(output), err
}

func parseObjects(output string) (listed []listedObject) {
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if len(fields) != 7 {
			continue
		}
		group, _, grouped := strings.Cut(fields[0], "/")
		if !grouped {
			group = ""
		}
		object := plan.Object{Group: group, Kind: fields[1], Namespace: strings.TrimPrefix(fields[2], "<none>"), Name: fields[3], UID: fields[4]}
		listed = append(listed, listedObject{object, fields[5], strings.Fields(strings.NewReplacer(",", " ", "<none>", "").Replace(fields[6]))})
	}
	return listed
}

// ownObjects picks the objects that bootsmith created. appeared reports whether an object came into being while bootsmith applied its manifest.
func ownObjects(listed []listedObject, known []plan.Object, appeared func(listedObject) bool) (own []plan.Object) {
	for _, o := range listed {
		created, _ := time.Parse(time.RFC3339, o.created)
		createdByApply := slices.ContainsFunc(o.applied, func(text string) bool {
			applied, err := time.Parse(time.RFC3339, text)
			return err == nil && applied.Sub(created).Abs() <= time.Second
		})
		madeByKubernetes := o.Kind == "ServiceAccount" && o.Name == "default"
		if slices.Contains(known, o.Object) || !madeByKubernetes && (createdByApply || len(o.applied) == 0 && appeared(o)) {
			own = append(own, o.Object)
		}
	}
	return own
}

func isListed(listed []listedObject, object plan.Object) bool {
	return slices.ContainsFunc(listed, func(o listedObject) bool { return o.Object == object })
}

// An Applier applies cluster-wide components through one control plane.
type Applier struct {
	Host     Host
	Spec     nodespec.Spec
	Record   *plan.Applied
	Deadline time.Duration
	// Changed and Warn report to the operator.
	Changed, Warn func(format string, args ...any)
}

// Apply brings one component up to date, and notes that in the Record. Except for RBAC, the control plane must have its new files.
func (a Applier) Apply(ctx context.Context, name string) (err error) {
	settings, files := a.Spec.Kubeadm.Known(), a.Spec.Files()
	switch {
	case name == nodespec.KubeProxy && settings.Proxy.Disabled, name == nodespec.CoreDNS && settings.DNS.Disabled:
		a.Warn("%s is disabled in cluster.yaml. If it still runs, delete it once its replacement works.", name)
	case name == nodespec.Charts:
		err = a.applyCharts(ctx, name)
	case addonPatterns[name] != "":
		if err = a.applyAddons(ctx, name); err == nil && name == nodespec.CNI {
			err = a.applyCharts(ctx, name)
		}
	case name == nodespec.RBAC:
		err = a.insist(ctx, []byte(files[nodespec.RBACManifest].Content), name)
	default:
		err = a.insist(ctx, nil, name)
		if err == nil && (name == nodespec.KubeProxy || name == nodespec.Version) && !settings.Proxy.Disabled {
			err = a.awaitRollout(ctx, plan.Object{Group: "apps", Kind: "DaemonSet", Namespace: "kube-system", Name: "kube-proxy"})
		}
	}
	if err == nil && name != nodespec.Version {
		a.Record.Digests[name] = nodespec.ComponentDigests(a.Spec.Settings, files)[name]
	}
	return err
}

// insist tries a few times: a manifest may need a CRD from a later one, and renew.sh may be doing the same work.
func (a Applier) insist(ctx context.Context, stdin []byte, args ...string) error {
	var err error
	_ = wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Duration: time.Second, Factor: 2, Steps: 4}, func(context.Context) (bool, error) {
		_, err = a.Host.Run(ctx, "cluster", stdin, args...)
		return err == nil, nil
	})
	if err != nil {
		return errors.New(explain.Mask(err.Error()))
	}
	return ctx.Err()
}

func (a Applier) awaitRollout(ctx context.Context, daemonSet plan.Object) error {
	if _, err := a.Host.Run(ctx, "cluster", nil, kubectlOn(daemonSet, "rollout", "status", "--timeout", a.Deadline.String())...); err != nil {
		return fmt.Errorf("%s has not rolled out within %s: %w", daemonSet, a.Deadline, err)
	}
	return nil
}

// holdsData lists the kinds whose deletion takes data or other objects with it.
var holdsData = []string{"Namespace", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition"}

func (a Applier) applyAddons(ctx context.Context, name string) error {
	earlier, earlierErr := a.Host.listObjects(ctx, addonPatterns[name])
	applyErr := a.insist(ctx, nil, "apply", addonPatterns[name])
	before := a.Record.Objects[name]
	all, err := a.Host.listObjects(ctx, addonPatterns[name])
	own := ownObjects(all, before, func(o listedObject) bool { return earlierErr == nil && !isListed(earlier, o.Object) })
	obsolete := slices.DeleteFunc(slices.Clone(before), func(o plan.Object) bool { return isListed(all, o) })
	// Until they are pruned, the obsolete ones stay on record.
	if a.Record.Objects[name] = slices.Concat(own, obsolete); applyErr != nil {
		return applyErr
	} else if err != nil {
		return err
	}
	for _, object := range slices.Backward(obsolete) {
		if err := a.prune(ctx, object); err != nil {
			return fmt.Errorf("deleting %s: %w", object, err)
		}
	}
	a.Record.Objects[name] = own
	for _, object := range all {
		if name == nodespec.CNI && object.Kind == "DaemonSet" {
			if err := a.awaitRollout(ctx, object.Object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a Applier) prune(ctx context.Context, object plan.Object) error {
	// One that is gone, or whose kind is, or that somebody has created again, is no longer bootsmith's.
	uid, err := a.Host.Run(ctx, "cluster", nil, kubectlOn(object, "get", "--ignore-not-found", "--output=jsonpath={.metadata.uid}")...)
	switch {
	case err != nil && !strings.Contains(err.Error(), "doesn't have a resource type"):
		return err
	case uid != object.UID:
	case slices.Contains(holdsData, object.Kind):
		a.Warn("%s is no longer in any manifest. It was kept, because deleting it would delete data; use kubectl if you mean that.", object)
	default:
		if _, err := a.Host.Run(ctx, "cluster", nil, kubectlOn(object, "delete", "--wait=false", "--ignore-not-found")...); err != nil {
			return err
		}
		a.Changed("Deleted %s, which is no longer in any manifest", object)
	}
	return nil
}
