package bundle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"example.com/bootsmith/internal/artifact/download"
)

const chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// ChartDigest asks a registry, or its mirror, for the digest of a chart's archive.
func (d *Dir) ChartDigest(ctx context.Context, chart download.File) (string, error) {
	tag, err := name.NewTag(chart.OCIReference())
	if err != nil {
		return "", err
	}
	var failures []error
	for _, source := range pullSources(tag.Context(), d.Mirrors) {
		found, err := remote.Get(source.Tag(tag.TagStr()), d.remoteOptions(ctx)...)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		m, _ := parseManifest(found.Manifest) // anything else has no layers
		if i := slices.IndexFunc(m.Layers, func(layer oci.Descriptor) bool { return layer.MediaType == chartLayer }); i >= 0 {
			return m.Layers[i].Digest.String(), nil
		}
		return "", errors.New("it is not a Helm chart")
	}
	return "", errors.Join(failures...)
}

// fetchOCIChart keeps a chart among the images, where nodes look for it.
func (d *Dir) fetchOCIChart(ctx context.Context, chart download.File) (digest string, err error) {
	if chart.Digest == "" {
		if chart.Digest, err = d.ChartDigest(ctx, chart); err != nil {
			return "", err
		}
	}
	if _, err = d.FetchImage(ctx, chart.OCIReference(), nil); err == nil && !d.Has(chart) {
		err = fmt.Errorf("its archive does not have the pinned digest %s", chart.Digest)
	}
	return chart.Digest, err
}

type Helm struct {
	bundle *Dir
	dir    string
}

// UnpackHelm unpacks the archive, which the bundle must contain. The result must be closed.
func (d *Dir) UnpackHelm(archive download.File) (*Helm, error) {
	dir, err := d.workDir()
	if err != nil {
		return nil, err
	}
	helm := &Helm{d, dir}
	if err := errors.Join(d.addBinaries(dir, archive), os.Chmod(helm.path(), 0o700)); err != nil {
		helm.Close()
		return nil, fmt.Errorf("unpacking %s: %w", archive, err)
	}
	return helm, nil
}

func (h *Helm) path() string { return filepath.Join(h.dir, "usr", "bin", "helm") }

func (h *Helm) Close() { _ = os.RemoveAll(h.dir) }

// Template renders a chart in the bundle, hooks included, with a stand-in for each secret value.
func (h *Helm) Template(ctx context.Context, chart download.Chart, values, kubernetesVersion string) (string, error) {
	archive, err := os.ReadFile(h.bundle.File(chart.Archive))
	if err == nil {
		err = os.WriteFile(filepath.Join(h.dir, "chart.tgz"), archive, 0o600)
	}
	if err != nil {
		return "", err
	}
	args := []string{"template", chart.Name, "./chart.tgz", "--namespace", chart.Namespace, "--kube-version", kubernetesVersion, "--skip-tests", "--values", "-"}
	for key := range chart.SecretValues {
		args = append(args, "--set-string", key+"=stand-in-for-a-secret-value", "--skip-schema-validation")
	}
	command := exec.CommandContext(ctx, h.path(), args...)
	command.Dir, command.Env, command.Stdin = h.dir, []string{"HOME=" + h.dir}, strings.NewReader(values)
	return outputOf(command)
}
