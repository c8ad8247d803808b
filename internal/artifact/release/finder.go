package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/spec/profile"
)

const (
	// A page of GitHub's releases describes each of their files, and can take several MiB.
	maxAnswerBytes = 64 << 20
	answerTimeout  = 2 * time.Minute

	githubAPI = "https://api.github.com/"
	// GitHub allows no larger page, and lists no more than ten.
	githubPageSize, githubPages = 100, 10
)

// A Finder reads publishers' release data, from mirrors.files or else from their own hosts.
type Finder struct {
	Client  *http.Client
	Cluster *cluster.Cluster
	// GitHubToken lifts GitHub's limit of 60 requests an hour. No mirror gets it.
	GitHubToken string
	// Checksums receives the SHA-256 of each file that the release data describes, by its URL.
	Checksums map[string]string
}

// Newest returns the newest release that a component can move to, which may be the one that it has.
func (f *Finder) Newest(ctx context.Context, c Component) (newest string, err error) {
	source := profile.Releases()[c.Name]
	url := strings.ReplaceAll(source.URL, "{series}", series(c.Version))
	var versions []string
	switch source.Format {
	case "marker":
		err = f.read(ctx, url, func(text []byte) (err error) {
			newest, err = readMarker(text)
			return err
		})
		versions = []string{newest}
	case "image-tags":
		err = f.read(ctx, url, func(text []byte) (err error) {
			versions, err = readEtcdTags(text)
			return err
		})
	case "github":
		versions, err = f.fromGitHub(ctx, source, c)
	default:
		return f.newestOS(ctx, source, c)
	}
	if err != nil {
		return "", err
	}
	if versions = sameSeries(versions, c.Version); len(versions) == 0 {
		return "", fmt.Errorf("%s lists no release of %s", url, series(c.Version))
	}
	return slices.MaxFunc(append([]string{c.Version}, versions...), compare), nil
}

func sameSeries(versions []string, version string) []string {
	return slices.DeleteFunc(versions, func(other string) bool { return series(other) != series(version) })
}

// fromGitHub stops at the first page that has the component's minor version, as the latest releases come first.
func (f *Finder) fromGitHub(ctx context.Context, source profile.Release, c Component) (versions []string, err error) {
	count := githubPageSize
	for page := 1; page <= githubPages && count == githubPageSize && len(versions) == 0 && err == nil; page++ {
		url := fmt.Sprintf("%s?per_page=%d&page=%d", source.URL, githubPageSize, page)
		err = f.read(ctx, url, func(text []byte) (err error) {
			versions, count, err = readGitHub(text, cmp.Or(source.TagPrefix, "v"))
			return err
		})
		versions = sameSeries(versions, c.Version)
	}
	return versions, err
}

// newestOS returns the newest stable release that every architecture with this OS has.
func (f *Finder) newestOS(ctx context.Context, source profile.Release, c Component) (string, error) {
	byArch := map[string]string{}
	for _, node := range f.Cluster.Configured() {
		if node.OS != c.Name || byArch[node.Arch] != "" {
			continue
		}
		err := f.read(ctx, strings.ReplaceAll(source.URL, "{arch}", node.Arch), func(text []byte) (err error) {
			if source.Format == "coreos-stream" {
				byArch[node.Arch], err = readStream(text, node.Arch, f.Checksums)
			} else {
				byArch[node.Arch], err = readFlatcar(text)
			}
			return err
		})
		if err != nil {
			return "", err
		}
	}
	common := slices.MinFunc(slices.Collect(maps.Values(byArch)), compare)
	return slices.MaxFunc([]string{c.Version, common}, compare), nil
}

// read passes the file at a URL to parse. It tries the mirror first, which may hold only what nodes download.
func (f *Finder) read(ctx context.Context, url string, parse func([]byte) error) error {
	var failures []string
	for _, source := range download.Sources(f.Cluster, url) {
		text, err := f.get(ctx, source)
		if err == nil {
			err = parse(text)
		}
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", source, err))
	}
	return errors.New(strings.Join(failures, "; and "))
}

func (f *Finder) get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if f.GitHubToken != "" && strings.HasPrefix(url, githubAPI) {
		request.Header.Set("Authorization", "Bearer "+f.GitHubToken)
	}
	response, err := f.Client.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the URL, which the caller names
	}
	defer func() { _ = response.Body.Close() }()
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		return io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	case response.Header.Get("X-RateLimit-Remaining") == "0":
		return nil, fmt.Errorf("HTTP %d, as GitHub's hourly limit is used up; GITHUB_TOKEN raises it", status)
	case status == http.StatusUnauthorized && request.Header.Get("Authorization") != "":
		return nil, fmt.Errorf("HTTP %d, as GitHub does not accept GITHUB_TOKEN", status)
	default:
		return nil, fmt.Errorf("HTTP %d", status)
	}
}
