package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/seal"
	"example.com/bootsmith/internal/snapshot"
)

type restoreOptions struct {
	out, url       string
	window         time.Duration
	offline, force bool
}

func (a *app) restoreCommand() *cobra.Command {
	var options restoreOptions
	cmd := &cobra.Command{
		Use:   "restore SNAPSHOT",
		Short: "Write configs that rebuild a dead control plane from a backup",
		Long: "Give every control plane and etcd member new keys, and a config that starts from the snapshot.\n" +
			"All that the cluster stored after it is lost. Workers need nothing.",
		Example: "  bootsmith restore backups/prod-20270301-120000.db.age --url https://files.example.com/private/",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return options.check() },
		RunE: work(func(cmd *cobra.Command, paths []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.restore(cmd.Context(), c, paths[0], options) })
		}),
	}
	a.serverFlag(cmd)
	outFlag(cmd, &options.out)
	cmd.Flags().StringVar(&options.url, "url", "", "the `URL` from which etcd members fetch the snapshot; after a last /, its name is added (default: under userData.pointer)")
	cmd.Flags().DurationVar(&options.window, "for", 72*time.Hour, "for how long the configs may restore it; after that they can only join")
	cmd.Flags().BoolVar(&options.offline, "offline", false, "do not ask whether the cluster still runs")
	cmd.Flags().BoolVar(&options.force, "force", false, "go on although it does")
	return cmd
}

func (o restoreOptions) check() error {
	if o.window < time.Minute {
		return errors.New("--for must be 1m or more")
	}
	parsed, err := url.Parse(o.url)
	odd := strings.ContainsFunc(o.url, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII })
	if o.url != "" && (err != nil || odd || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" || parsed.User != nil) {
		return errors.New("--url takes an http or https URL with no spaces and no login; a signature may follow a ?")
	}
	return nil
}

func (a *app) restore(ctx context.Context, c *cluster.Cluster, path string, options restoreOptions) error {
	state, client, err := a.connect(c, 0)
	if err != nil {
		return err
	} else if state.Adopted() {
		return errors.New("this cluster was adopted, so bootsmith cannot make its control planes\n  Use the tool that made it")
	}
	out, err := a.openOutput(options.out, state)
	if err != nil {
		return err
	}
	scratch := out.Begin()
	defer scratch.Discard()
	staged, summary, err := checkSnapshot(c, state, scratch, path, func(file io.Writer) error { return copyUnsealed(file, path) })
	if err != nil {
		return err
	}
	if err := checkRestorable(c, summary); err != nil {
		return err
	}
	name := "etcd-" + summary.SHA256[:16] + ".db"
	source, err := snapshotURL(c, options.url, name)
	if err != nil {
		return err
	}
	if !options.offline && !options.force {
		if err := checkDead(client.Survey(ctx)); err != nil {
			return err
		}
	}

	outdatedNodes(summary.Revoked).retire(state)
	from := keyring.Snapshot{URL: source, SHA256: summary.SHA256, RevisionBump: summary.RevisionBump(a.now)}
	if err := state.Restore(c, from, a.now, a.now.Add(options.window)); err != nil {
		return err
	}
	r, err := a.writeConfigs(c, state, c.Configured(), options.out)
	if err != nil {
		return err
	}
	dir := filepath.Join(r.outDir, output.RestoreDir)
	published := filepath.Join(dir, name)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700), os.Rename(staged, published)); err != nil {
		return fmt.Errorf("%w\n  Run this again", err)
	}
	r.Written = append(r.Written, filepath.Join(output.RestoreDir, name))
	a.reportRestore(r, summary, published, source)
	return nil
}

func copyUnsealed(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	plain, err := seal.Reader(file)
	if err == nil {
		_, err = io.Copy(to, plain)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return nil
}

func checkRestorable(c *cluster.Cluster, summary snapshot.Summary) error {
	target, taken := c.Kubernetes.Version, summary.Kubernetes
	refuse := func(problem, fix string) error {
		return cluster.Problems{c.ProblemAt(problem, fix, "kubernetes", "version")}
	}
	switch step := kube.Minor(target) - kube.Minor(taken); {
	case taken != "" && step != 0 && step != 1:
		return refuse(fmt.Sprintf("the snapshot is of Kubernetes %s, which %s cannot take over", taken, target), "Restore it with that minor release, or the next.")
	case summary.NeedsEtcd36 && kube.Minor(target) < kube.Etcd36Minor:
		return refuse("the snapshot is of etcd 3.6 or later, and Kubernetes "+target+" has 3.5", "Restore it with 1.34.2 or later.")
	case kube.Minor(target) == kube.Etcd36Minor && kube.Patch(target) < 2:
		return refuse("the etcd image of Kubernetes "+target+" has no program that restores", "Use 1.34.2 or later.")
	}
	return nil
}

func snapshotURL(c *cluster.Cluster, flag, name string) (string, error) {
	if flag == "" && strings.HasPrefix(c.UserData.Pointer, "https://") {
		flag = c.UserData.Pointer + "/"
	} else if flag == "" {
		return "", errors.New("etcd members need a URL to fetch the snapshot from\n  Give --url, of a web server or bucket that only they can read")
	}
	switch parsed, _ := url.Parse(flag); { // it has been checked
	case parsed.RawQuery != "":
		return flag, nil
	case parsed.Path == "", strings.HasSuffix(flag, "/"):
		return strings.TrimSuffix(flag, "/") + "/" + name, nil
	}
	return flag, nil
}

func checkDead(survey live.Survey) error {
	if survey.API.Ready || survey.Etcd.HasQuorum {
		return errors.New("the cluster is running, and a restore would lose all that it has stored since the snapshot\n" +
			"  For a dead node, use `bootsmith replace`. To go back all the same, or to upgrade a sole etcd member, add --force")
	}
	return nil
}

func (a *app) reportRestore(r report, summary snapshot.Summary, file, source string) {
	a.reportFiles(r)
	a.stdout.printf("The snapshot has %s, at revision %d.\n", plural(summary.Objects, "object"), summary.Revision)
	if strings.HasPrefix(source, "http:") {
		a.stderr.printf("warning: over http, whoever is on the path can read all that the snapshot holds, but for Secrets.\n")
	}
	var names []string
	for _, node := range r.Nodes {
		if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleEtcd) {
			names = append(names, node.Name)
		}
	}
	source, _, _ = strings.Cut(source, "?")
	a.printSteps(slices.Concat(
		[]string{"Publish " + file + " at " + source + ", where only your machines can read it.", "Power off every old control plane and etcd member, and wipe its disk."},
		r.bootSteps("each of "+strings.Join(names, ", "), ", before "+r.state.FoundingDeadline().Format("2006-01-02 15:04 UTC")+"."),
		[]string{a.command("wait"), "Delete the published snapshot, and back up the state."}))
}
