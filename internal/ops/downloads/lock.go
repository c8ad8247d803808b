package downloads

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/artifact/lockfile"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/project"
)

// reason returns the text of a download's error. That may quote a URL that an index or a redirect has signed.
func reason(err error) string { return strictyaml.HideTokens(err.Error()) }

func cannotPin(c *cluster.Cluster, file download.File, err error) error {
	fix := "Check that the version exists, and that this machine reaches that host or mirrors.files."
	if file.Query != "" {
		fix = "The repository gives this URL with a query, which may be a token, so nodes do not get it. " +
			"If the download needs it, serve the chart from mirrors.files; `bootsmith bundle` can fetch it."
	}
	return cluster.Problems{c.ProblemAt(fmt.Sprintf("cannot pin %s: %s", file, reason(err)), fix, file.VersionKey...)}
}

// Lock pins in cluster.lock the digest of every download that has none. With
// netboot, that includes the OS images that nodes network-boot.
func Lock(ctx context.Context, f *project.Folder, netboot bool) error {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return err
	}
	defer p.Close()
	c := p.Cluster
	client, files := downloadClient(c), download.All(c)
	streamed := len(files)
	if netboot {
		files = append(files, download.Netboot(c)...)
	}
	var pinned []string
	for i, file := range slices.Clone(files) {
		switch {
		case file.Pinned():
		case file.IsOCI():
			if files[i].Digest, err = OpenBundle(p, "").ChartDigest(ctx, file); err != nil {
				return cannotPin(c, file, err)
			}
			pinned = append(pinned, fmt.Sprintf("%s: %s, as its registry says", file, files[i].Digest))
		// These are large or must be built, so they are kept in the bundle.
		case file.Binaries != nil || i >= streamed:
			kept, err := gather(ctx, p, OpenBundle(p, ""), []download.File{file})
			if err != nil {
				return err
			}
			files[i] = kept[slices.IndexFunc(kept, func(f download.File) bool { return f.Artifact == file.Artifact })]
			files, pinned = append(files, kept...), append(pinned, fmt.Sprintf("%s: %s", file, files[i].Digest))
		default:
			var confirmed bool
			if files[i], confirmed, err = pin(ctx, p, client, file); err != nil {
				return cannotPin(c, files[i], err)
			}
			note := map[bool]string{true: "as its published checksum says", false: "with no published checksum to compare"}[confirmed]
			pinned = append(pinned, fmt.Sprintf("%s: %s, %s", file, files[i].Digest, note))
		}
	}
	changed, err := lockfile.Save(c.Lock, c.Lock, files)
	if err != nil {
		return err
	}
	for _, line := range pinned {
		p.Changed("Pinned %s", line)
	}
	if changed {
		p.Changed("Wrote %s.", c.Lock.Path)
	} else {
		p.Changed("Every download is pinned already.")
	}
	return nil
}

// pin downloads a file as a node would, and returns it with its digest. confirmed says whether a published checksum agrees.
func pin(ctx context.Context, p *project.Project, client *http.Client, file download.File) (_ download.File, confirmed bool, err error) {
	if file, err = lockfile.Locate(ctx, client, p.Cluster, file); err != nil {
		return file, false, err
	}
	p.Progress("Downloading %s", file.URL)
	digest, confirmed, err := lockfile.Digest(ctx, client, file, io.Discard)
	if err != nil && file.Fallback() != "" {
		p.Warn("the mirror lacks %s, so nodes will need to reach its own host: %s", file, reason(err))
		digest, confirmed, err = lockfile.Digest(ctx, client, file.Upstream(), io.Discard)
	}
	if err == nil && file.Digest != "" && digest != file.Digest {
		err = fmt.Errorf("its digest is %s, and not the one in cluster.yaml", digest)
	}
	file.Digest = digest
	return file, confirmed, err
}

// downloadClient returns an HTTP client that trusts the system's CAs and trustedCAs, as the nodes do.
func downloadClient(c *cluster.Cluster) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.ResponseHeaderTimeout = &tls.Config{RootCAs: project.TrustedRoots(c)}, time.Minute
	return &http.Client{Transport: transport, Timeout: 30 * time.Minute, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= 10 || via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("too many redirects, or a redirect away from https")
		}
		return nil
	}}
}
