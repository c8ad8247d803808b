package downloads

import (
	"cmp"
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

type LockOptions struct {
	// Netboot also pins the OS images that nodes network-boot, and keeps them in the bundle.
	Netboot bool
	// Installer does the same for the files from which installer images are made, and from which `serve` takes shim.
	Installer bool
	// Update first moves the versions in cluster.yaml, except those of the components in Keep.
	Update      bool
	Keep        []string
	GitHubToken string
}

// Lock pins in cluster.lock the digest of every download that has none. It writes only once it has them all.
func Lock(ctx context.Context, f *project.Folder, options LockOptions) error {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return err
	}
	defer p.Close()
	u := update{saved: p.Cluster}
	if options.Update {
		if u, err = findUpdate(ctx, p, options); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	files, pinned, err := pinAll(ctx, p, options, u)
	if err != nil {
		return err
	}
	lock, changed := p.Cluster.Lock, false
	err = u.save(p, func() (err error) {
		changed, err = lockfile.Save(lock, lock, files)
		return err
	})
	if err != nil {
		return err
	}
	for _, line := range pinned {
		p.Changed("Pinned %s", line)
	}
	if changed {
		p.Changed("Wrote %s.", lock.Path)
	} else {
		p.Changed("Every download is pinned already.")
	}
	if options.Update {
		u.report(p)
	}
	p.WarnOfOldVersions(project.EveryVersion)
	return nil
}

// pinAll returns the cluster's downloads with their digests, and a line for each that had none.
func pinAll(ctx context.Context, p *project.Project, options LockOptions, u update) (files []download.File, pinned []string, err error) {
	c, client := p.Cluster, downloadClient(p)
	files = download.All(c)
	var images, keep []download.File
	for _, image := range download.Netboot(c) {
		if options.Netboot {
			keep = append(keep, image)
		} else if u.moved[fmt.Sprint(image.VersionKey[1])] != "" {
			images = append(images, image)
		}
	}
	if options.Installer {
		keep = slices.Concat(keep, download.Installers(c, c.Nodes), download.SecureBoot(c))
	}
	for _, image := range download.Distinct(images, keep) {
		image.Published = u.checksums[image.Upstream().URL]
		files = append(files, image)
	}
	for i, file := range slices.Clone(files) {
		isKept := slices.ContainsFunc(keep, func(f download.File) bool { return f.Pin == file.Pin })
		switch {
		// After this, an export needs no network.
		case file.Pinned() && isKept && options.Installer:
			if _, err := gather(ctx, p, OpenBundle(p, ""), []download.File{file}); err != nil {
				return nil, nil, err
			}
		case file.Pinned():
		case file.IsOCI():
			if files[i].Digest, err = OpenBundle(p, "").ChartDigest(ctx, file); err != nil {
				return nil, nil, cannotPin(u.saved, file, err)
			}
			pinned = append(pinned, fmt.Sprintf("%s: %s, as its registry says", file, files[i].Digest))
		// These are large or must be built, so they are kept in the bundle.
		case file.Binaries != nil || isKept:
			kept, err := gather(ctx, p, OpenBundle(p, ""), []download.File{file})
			if err != nil {
				return nil, nil, err
			}
			files[i] = kept[slices.IndexFunc(kept, func(f download.File) bool { return f.Artifact == file.Artifact })]
			files, pinned = append(files, kept...), append(pinned, fmt.Sprintf("%s: %s", file, files[i].Digest))
		default:
			var confirmed bool
			if files[i], confirmed, err = pin(ctx, p, client, file, options); err != nil {
				return nil, nil, cannotPin(u.saved, files[i], err)
			}
			note := "with no published checksum to compare"
			if confirmed {
				note = "as its published checksum says"
			}
			pinned = append(pinned, fmt.Sprintf("%s: %s, %s", file, files[i].Digest, note))
		}
	}
	return files, pinned, nil
}

// pin downloads a file as a node would, and returns it with its digest. confirmed says whether a published checksum agrees.
func pin(ctx context.Context, p *project.Project, client *http.Client, file download.File, options LockOptions) (_ download.File, confirmed bool, err error) {
	if file, err = lockfile.Locate(ctx, client, p.Cluster, file); err != nil {
		return file, false, err
	}
	p.Progress("Downloading %s", file.URL)
	digest, confirmed, err := lockfile.Digest(ctx, client, file, io.Discard)
	if err != nil && file.Fallback() != "" {
		p.Warn("the mirror lacks %s, so nodes will need to reach its own host: %s", file, reason(err))
		digest, confirmed, err = lockfile.Digest(ctx, client, file.Upstream(), io.Discard)
	} else if err != nil && options.Update && file.Upstream().URL != file.URL {
		// A mirror that is filled by hand, or is a bundle, cannot have a release that was found a moment ago.
		p.Warn("nodes need %s in the mirror before `bootsmith apply`: %s", file, reason(err))
		digest, confirmed, err = lockfile.Digest(ctx, client, file.Upstream(), io.Discard)
	}
	if err == nil && file.Digest != "" && digest != file.Digest {
		err = fmt.Errorf("its digest is %s, and not the one in cluster.yaml", digest)
	}
	file.Digest = digest
	return file, confirmed, err
}

// downloadClient returns an HTTP client that trusts the system's CAs and trustedCAs, as the nodes do.
func downloadClient(p *project.Project) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.ResponseHeaderTimeout = &tls.Config{RootCAs: project.TrustedRoots(p.Cluster)}, time.Minute
	if p.DialPublishers != nil {
		transport.Proxy, transport.DialContext = nil, p.DialPublishers
	}
	return &http.Client{Transport: transport, Timeout: 30 * time.Minute, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= 10 || via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("too many redirects, or a redirect away from https")
		}
		return nil
	}}
}
