package cli

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
	"example.com/bootsmith/internal/topology"
)

func (a *app) outFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&a.folder.OutFlag, "out", "o", "", "the `DIR` for the configs (default: out, next to cluster.yaml)")
	_ = cmd.MarkFlagDirname("out") // the flag exists
}

func bundleFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "bundle", "", "the `DIR` that holds the bundle of downloads (default: bundle, next to cluster.yaml)")
}

// givesUp says what each override, other than --force, gives up.
var givesUp = map[refusal.Override]string{
	refusal.EvictBarePods: "also evict pods that have no controller; nothing will recreate them",
	refusal.QuorumLoss:    "go on even though etcd may lose its quorum; the cluster then stops until enough members are back",
	refusal.APIOutage:     "go on even though another API server is down, or would have no etcd member; the API may then be down",
	refusal.Prune:         "agree to the deletions that the plan lists as holding data",
	refusal.Revert:        "go on even though this checkout has not seen the last apply, and may revert it",
	refusal.EtcdDataLoss:  "go on even though the only etcd member may lose its data; only a backup then brings the cluster back",
}

// overrideFlags adds --force, with the given usage, and the other overrides that a command offers.
func overrideFlags(cmd *cobra.Command, options *rollout.Options, force string, others ...refusal.Override) {
	options.Overrides = refusal.Overrides{refusal.Force: cmd.Flags().Bool(string(refusal.Force), false, force)}
	moreOverrideFlags(cmd, options, others...)
}

func moreOverrideFlags(cmd *cobra.Command, options *rollout.Options, overrides ...refusal.Override) {
	for _, override := range overrides {
		options.Overrides[override] = cmd.Flags().Bool(string(override), false, givesUp[override])
	}
}

// drainFlags adds the flags of a command that takes a node down.
func drainFlags(cmd *cobra.Command, options *rollout.Options, force string, others ...refusal.Override) {
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 10*time.Minute, "how long to wait for the node to drain")
	overrideFlags(cmd, options, force, append(others, refusal.EvictBarePods, refusal.APIOutage)...)
}

func makeRoomFlag(cmd *cobra.Command, makeRoom *bool) {
	cmd.Flags().BoolVar(makeRoom, "make-room", false, "let the kubelet of a full node evict a pod, so that the helper pod can start")
}

func (a *app) serverFlag(cmd *cobra.Command) {
	cmd.Flags().Func("server", "reach the API at this `HOST[:PORT]` or https URL, such as a public address or a tunnel", func(value string) (err error) {
		a.folder.Server, err = serverURL(value)
		return err
	})
}

func serverURL(server string) (string, error) {
	if server == "" {
		return "", nil
	}
	if topology.IsIP(server) {
		return topology.URL(server, kube.APIPort), nil
	}
	if !strings.Contains(server, "://") {
		if _, _, err := net.SplitHostPort(server); err != nil {
			server += ":" + strconv.Itoa(kube.APIPort)
		}
		server = "https://" + server
	}
	if parsed, err := url.Parse(server); err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil {
		return "", errors.New("--server takes HOST, HOST:PORT or an https URL")
	}
	return strings.TrimRight(server, "/"), nil
}

func (a *app) completeNodes(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	c, err := cluster.Load(a.folder.File)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return project.NodeNames(c), cobra.ShellCompDirectiveNoFileComp
}

// A choice is a flag whose value must be one of a fixed list.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) register(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Var(c, name, usage+": "+strings.Join(c.allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return "NAME" }

func (c *choice) Set(word string) error {
	i := slices.IndexFunc(c.allowed, func(allowed string) bool { return strings.EqualFold(allowed, word) })
	if i < 0 {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = c.allowed[i]
	return nil
}

// A share is a flag that takes a count or a percentage.
type share struct{ *intstr.IntOrString }

func (share) Type() string { return "N" }

func (s share) Set(text string) error {
	digits, isPercentage := strings.CutSuffix(text, "%")
	count, err := strconv.ParseInt(digits, 10, 32)
	if err != nil || count < 1 || isPercentage && count > 100 {
		return errors.New("it must be 1 or more, or a percentage from 1% to 100%")
	}
	*s.IntOrString = intstr.Parse(text)
	return nil
}

var (
	// A Windows path has one letter before its colon.
	looksLikeURL = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`)
	takesPath    = regexp.MustCompile("`(FILE|DIR)`")
)

// checkPathFlags refuses what would become a local file named -, or a local folder named s3:.
func checkPathFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		switch value := flag.Value.String(); {
		case !takesPath.MatchString(flag.Usage):
		case value == "-":
			err = fmt.Errorf("--%s takes a path, and not - for a stream; write ./- for a file of that name", flag.Name)
		case looksLikeURL.MatchString(value):
			err = fmt.Errorf("--%s takes a path on this computer, and no URL", flag.Name)
		}
	})
	return err
}
