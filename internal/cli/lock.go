package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/lockfile"
)

func (a *app) lockCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "lock",
		Short: "Pin the digests of the downloads that bootsmith has none for",
		Long: "Download each file that has no digest yet, from upstream or mirrors.files, and record its SHA-256 in\n" +
			"cluster.lock. A digest that is built in or recorded is never changed. Honours HTTPS_PROXY and NO_PROXY.",
		Args: cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.lock(cmd.Context(), c) })
		}),
	}
}

func (a *app) lock(ctx context.Context, c *cluster.Cluster) error {
	client, files := downloadClient(c), download.All(c)
	var pinned []string
	for i, file := range files {
		if file.Digest != "" {
			continue
		}
		a.stderr.printf("Downloading %s\n", file.URL)
		digest, confirmed, err := lockfile.Digest(ctx, client, file)
		if err != nil {
			return cluster.Problems{c.ProblemAt(fmt.Sprintf("cannot pin %s: %v", file, err),
				"Check that the version exists, and that this machine reaches that host or mirrors.files.", file.VersionKey...)}
		}
		files[i].Digest = digest
		note := map[bool]string{true: "as its published checksum says", false: "with no published checksum to compare"}[confirmed]
		pinned = append(pinned, fmt.Sprintf("%s: %s, %s", file, digest, note))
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
