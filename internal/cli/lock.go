package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/lockfile"
)

func (a *app) lockCommand() *cobra.Command {
	var netboot bool
	cmd := &cobra.Command{
		Use:   "lock",
		Short: "Pin the digests of the downloads that bootsmith has none for",
		Long: "Download each file that has no digest yet, from upstream or mirrors.files, and record its SHA-256 in\n" +
			"cluster.lock. A digest that is built in or recorded is never changed. Honours HTTPS_PROXY and NO_PROXY.",
		Args: cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.lock(cmd.Context(), c, netboot) })
		}),
	}
	cmd.Flags().BoolVar(&netboot, "netboot", false, "also the systems that nodes with a mac network-boot, which are kept in the bundle")
	return cmd
}

func cannotPin(c *cluster.Cluster, file download.File, err error) error {
	return cluster.Problems{c.ProblemAt(fmt.Sprintf("cannot pin %s: %v", file, err),
		"Check that the version exists, and that this machine reaches that host or mirrors.files.", file.VersionKey...)}
}

func (a *app) lock(ctx context.Context, c *cluster.Cluster, netboot bool) error {
	client, files := downloadClient(c), download.All(c)
	streamed := len(files)
	if netboot {
		files = append(files, download.Netboot(c)...)
	}
	var pinned []string
	for i, file := range slices.Clone(files) {
		switch {
		case file.Digest != "":
		// These are large or must be built, so they are kept.
		case file.Programs != nil || i >= streamed:
			kept, err := a.gather(ctx, c, a.openBundle(c, ""), []download.File{file})
			if err != nil {
				return err
			}
			files[i] = kept[slices.IndexFunc(kept, func(f download.File) bool { return f.Artifact == file.Artifact })]
			files, pinned = append(files, kept...), append(pinned, fmt.Sprintf("%s: %s", file, files[i].Digest))
		default:
			a.stderr.printf("Downloading %s\n", file.URL)
			digest, confirmed, err := lockfile.Digest(ctx, client, file, io.Discard)
			if err != nil {
				return cannotPin(c, file, err)
			}
			files[i].Digest = digest
			note := map[bool]string{true: "as its published checksum says", false: "with no published checksum to compare"}[confirmed]
			pinned = append(pinned, fmt.Sprintf("%s: %s, %s", file, digest, note))
		}
	}
	changed, err := lockfile.Save(c.Lock, c.Lock.CA, files)
	if err != nil {
		return err
	}
	for _, line := range pinned {
		a.stdout.printf("Pinned %s\n", line)
	}
	if changed {
		a.stdout.printf("Wrote %s.\n", c.Lock.Path)
	} else {
		a.stdout.printf("Every download is pinned already.\n")
	}
	return nil
}

// downloadClient trusts what the nodes will.
func downloadClient(c *cluster.Cluster) *http.Client {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, ca := range c.TrustedCAs {
		roots.AppendCertsFromPEM([]byte(ca.Content))
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.ResponseHeaderTimeout = &tls.Config{RootCAs: roots}, time.Minute
	return &http.Client{Transport: transport, Timeout: 30 * time.Minute, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= 10 || via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("redirected too often, or away from https")
		}
		return nil
	}}
}
