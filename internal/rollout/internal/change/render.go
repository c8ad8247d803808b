package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
)

// A Leader is the control plane whose programs make the cluster-wide objects from cluster.yaml, as a first boot would.
// It needs none of its own new files for that.
type Leader struct {
	Host
	Comparison *plan.Comparison
	// Downloaded has the add-ons' manifests that need no download, by their SHA-256.
	Downloaded map[string]string
}

// run runs cluster.sh, with the Spec's settings and some more files.
func (l Leader) run(ctx context.Context, input []nodefiles.File, args ...string) (string, error) {
	input = append(input, l.specFiles(nodespec.NodeEnv, nodespec.ProxyEnv)...)
	output, err := l.Run(ctx, "cluster", wire.Archive(input), args...)
	if exit, ran := errors.AsType[*wire.ExitError](err); ran {
		if _, cause, found := strings.Cut(exit.Message, "bootsmith: error: "); found {
			exit.Message = cause
		}
		exit.Message = explain.Mask(exit.Message)
	}
	return output, err
}

// specFiles returns the files of the Spec whose paths begin with any of these, as cluster.sh takes them.
func (l Leader) specFiles(prefixes ...string) (files []nodefiles.File) {
	for path, file := range l.Comparison.Spec.Files() {
		for _, prefix := range prefixes {
			if strings.HasPrefix(path, prefix) {
				file.Path = "etc/" + strings.TrimPrefix(path, nodespec.EtcDir)
				files = append(files, file)
			}
		}
	}
	return files
}

// downloadInput keeps a URL, which may hold a token, out of the API server's audit log.
func downloadInput(sha256, url string) []nodefiles.File {
	var env nodefiles.Environment
	env.Set("SHA256", sha256)
	env.Set("URL", url)
	return []nodefiles.File{{Path: "etc/download.env", Mode: 0o600, Content: env.String()}}
}

// Render returns the manifests of a component, without its Helm releases. It changes nothing in the cluster.
func (l Leader) Render(ctx context.Context, component string) (manifests []string, err error) {
	spec := l.Comparison.Spec
	switch known := spec.Kubeadm.Known(); {
	case component == nodespec.RBAC:
		files := spec.Files()
		return []string{files[nodespec.PoliciesManifest].Content, files[nodespec.RBACManifest].Content}, nil
	case component == nodespec.KubeProxy && !known.Proxy.Disabled, component == nodespec.CoreDNS && !known.DNS.Disabled:
		// Before 1.32, kubeadm cannot print an add-on from a config file. Since then, its dry run would mix in the live CoreDNS.
		if kube.Minor(spec.Kubernetes) < 32 {
			output, err := l.kubeadmPhase(ctx, "addon", component, "--dry-run")
			return sentObjects(output), err
		}
		manifest, err := l.kubeadmPhase(ctx, "addon", component, "--print-manifest")
		return []string{manifest}, err
	case component == nodespec.StoredKubeadm, component == nodespec.StoredKubelet:
		output, err := l.kubeadmPhase(ctx, "upload-config", strings.TrimSuffix(component, "-config"), "--dry-run")
		objects := sentObjects(output)
		if i := slices.IndexFunc(objects, func(text string) bool { return strings.Contains(text, "\nkind: ConfigMap\n") }); i >= 0 {
			return objects[i : i+1], err
		}
		return nil, cmp.Or(err, errors.New("kubeadm's dry run shows no ConfigMap"))
	}
	for _, addon := range spec.Addons {
		if nodespec.ComponentOfAddon(addon.Name) == component {
			manifest, err := l.renderAddon(ctx, addon)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", addon.Name, err)
			}
			manifests = append(manifests, manifest)
		}
	}
	return manifests, nil
}

func (l Leader) kubeadmPhase(ctx context.Context, args ...string) (string, error) {
	input, _, err := l.Comparison.DeriveInput()
	if err != nil {
		return "", err
	}
	return l.run(ctx, input, append([]string{"phase"}, args...)...)
}

var sentObject = regexp.MustCompile(`(?m)^\[dryrun\] Would perform action (?:CREATE|UPDATE) .*\n\[dryrun\] Attached object:((?:\n(?:[^\[\n].*)?$)+)`)

// sentObjects returns the YAML of each object that a dry run of kubeadm would write. Before 1.32, it indents them with a tab.
func sentObjects(dryRun string) (objects []string) {
	for _, match := range sentObject.FindAllStringSubmatch(dryRun, -1) {
		objects = append(objects, strings.ReplaceAll(match[1], "\n\t", "\n")+"\n")
	}
	return objects
}

func (l Leader) renderAddon(ctx context.Context, addon nodespec.Download) (manifest string, err error) {
	files := l.Comparison.Spec.Files()
	manifest, has := l.Downloaded[addon.SHA256]
	if addon.SHA256 == nodespec.Inline {
		manifest = files[nodespec.AddonManifest(addon)].Content
	} else if !has {
		if manifest, err = l.run(ctx, downloadInput(addon.SHA256, addon.URL), "download"); err != nil {
			return "", fmt.Errorf("downloading: %w", err)
		}
	}
	kustomization := files[nodespec.EtcDir+"addons/"+addon.Name+"/kustomization.yaml"]
	if kustomization.Path == "" {
		return manifest, nil
	}
	return l.run(ctx, []nodefiles.File{
		{Path: "manifest.yaml", Mode: 0o600, Content: manifest}, {Path: "kustomization.yaml", Mode: 0o600, Content: kustomization.Content},
	}, "kustomize")
}

// FollowVersion has kubeadm bring CoreDNS, with its Corefile, and the stored configs to the control planes' Kubernetes version.
func (l Leader) FollowVersion(ctx context.Context) error {
	// renew.sh may be doing the same work.
	return parallel.RetryFor(ctx, 10*time.Second, func() error {
		_, err := l.run(ctx, nil, "version")
		return err
	})
}
