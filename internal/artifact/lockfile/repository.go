package lockfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
)

// The largest public repositories have indexes of about 30 MiB.
const maxIndexBytes = 128 << 20

// Locate looks a chart up in its repository's index, unless its URL is known.
func Locate(ctx context.Context, client *http.Client, c *cluster.Cluster, chart download.File) (download.File, error) {
	if chart.URL != "" {
		return chart, nil
	}
	index := download.File{}.At(c, chart.Repository+"/index.yaml")
	body, err := get(ctx, client, index.URL)
	if err != nil && index.Fallback() != "" {
		body, err = get(ctx, client, index.Fallback())
	}
	if err != nil {
		return chart, err
	}
	defer func() { _ = body.Close() }()
	text, err := io.ReadAll(io.LimitReader(body, maxIndexBytes+1))
	if err != nil {
		return chart, err
	} else if len(text) > maxIndexBytes {
		return chart, fmt.Errorf("the repository's index.yaml is larger than %d MiB", maxIndexBytes>>20)
	}
	if chart.Location, chart.Published, err = findInIndex(text, chart); err != nil {
		return chart, err
	}
	chart.Location, chart.Query, _ = strings.Cut(chart.Location, "?")
	return chart.At(c, chart.Location), nil
}

func findInIndex(text []byte, chart download.File) (location, digest string, err error) {
	var index struct {
		Entries map[string][]struct {
			Version, Digest string
			URLs            []string
		}
	}
	if yaml.Unmarshal(text, &index) != nil || index.Entries == nil {
		return "", "", errors.New("the repository's index.yaml is not the index of a chart repository")
	}
	versions := index.Entries[chart.Chart]
	if len(versions) == 0 {
		return "", "", fmt.Errorf("the repository has no chart %s; if the release has another name than its chart, set chart", chart.Chart)
	}
	base, _ := url.Parse(chart.Repository + "/") // Load has checked it
	for _, entry := range versions {
		if strings.TrimPrefix(entry.Version, "v") != strings.TrimPrefix(chart.Version, "v") || len(entry.URLs) == 0 {
			continue
		}
		switch found, err := base.Parse(entry.URLs[0]); {
		case err != nil || found.User != nil || !nodefiles.IsPlainURL(found.String()):
			return "", "", errors.New("the repository's index gives no usable URL for it")
		case found.Scheme == "oci":
			name, _, _ := strings.Cut(found.Path, ":")
			return "", "", fmt.Errorf("the repository keeps it in a registry; set url to oci://%s%s", found.Host, name)
		case found.Scheme != "https" && (found.Scheme != "http" || base.Scheme != "http"):
			return "", "", errors.New("the repository's index leads away from https")
		default:
			return found.String(), strings.TrimPrefix(strings.ToLower(entry.Digest), "sha256:"), nil
		}
	}
	return "", "", fmt.Errorf("the repository has no such version; its newest is %s", strictyaml.Quote(versions[0].Version))
}
