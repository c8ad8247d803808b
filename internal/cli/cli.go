// Package cli is the bootsmith command. It parses flags, prompts and prints; package ops does the work.
package cli

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitPaused  = 3
)

// An Environment is the streams and the network that one run of the command uses.
type Environment struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Interactive means that a person can answer a question on Stdin.
	Interactive bool
	// Network leads to the cluster's machines.
	Network live.Network
	// ParentRollout is set if the --provision of another command has started this one.
	ParentRollout string
	// Today and DialPublishers are as in project.Folder.
	Today          time.Time
	DialPublishers func(ctx context.Context, network, address string) (net.Conn, error)
}

func ProcessEnvironment() Environment {
	return Environment{
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Interactive: isTerminal(os.Stdin) && isTerminal(os.Stderr), ParentRollout: os.Getenv(rolloutVariable),
		Today: time.Now(),
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// app is one run of the command. Results go to stdout; progress and problems to stderr.
type app struct {
	stdin          io.Reader
	stdout, stderr *printer
	folder         *project.Folder
	// reporting keeps the events of several nodes apart.
	reporting sync.Mutex
	upload    uploadPolicy
	// hasChangedPublished means that the command has changed what pointers lead to.
	hasChangedPublished bool
}

func newApp(env Environment) *app {
	a := &app{stdin: env.Stdin, stdout: &printer{Writer: env.Stdout}, stderr: &printer{Writer: env.Stderr}}
	a.folder = &project.Folder{Network: env.Network, ParentRollout: env.ParentRollout, Report: a.printEvent}
	a.folder.Today, a.folder.DialPublishers = env.Today, env.DialPublishers
	if env.Interactive {
		a.folder.Confirm = a.confirm
	}
	if isTerminal(env.Stderr) {
		a.folder.TrackRender = a.showProgress
	}
	return a
}

// A failure is an error from a command that ran, and exits with 1. Any other error is a usage error, and exits with 2.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// errExitOnly makes the command exit with 1 and print no error, as `diff --exit-code` does.
var errExitOnly = errors.New("exit status 1")

// errPaused makes the command exit with exitPaused.
var errPaused = errors.New("paused")

// runE adapts a function to cobra's RunE, and marks its error as a failure.
func runE(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := run(cmd.Context(), args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// Run runs the command and returns its exit status.
func Run(ctx context.Context, env Environment, args []string) int {
	a := newApp(env)
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	err = a.uploadPointers(cmd, err)
	if (err == nil || errors.Is(err, errExitOnly)) && a.stdout.err != nil {
		err = failure{a.stdout.err}
	}
	if errors.Is(err, errPaused) {
		return exitPaused
	} else if _, failed := errors.AsType[failure](err); failed {
		a.printFailure(err)
		return exitFailure
	} else if err != nil {
		a.stderr.printf("bootsmith: %v\n  See `%s --help`.\n", err, cmd.CommandPath())
		return exitUsage
	}
	return 0
}

// Commands returns the command tree, for the man pages and the compatibility tests.
func Commands() *cobra.Command {
	return newApp(Environment{Stdout: io.Discard, Stderr: io.Discard}).rootCommand()
}

// JSONOutputs returns an empty value of each JSON output, so that a test can pin their fields.
func JSONOutputs() map[string]any {
	return map[string]any{
		"nodes": []nodeRow{}, "status": live.Survey{}, "certs": ops.CertsReport{}, "upgrade": plan.Upgrade{}, "diff": plan.Report{}, "apply": plan.Plan{},
		output.ManifestFile: output.Manifest{},
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "bootsmith",
		Short:   "Turn one cluster.yaml into a Kubernetes cluster that assembles itself at first boot",
		Example: "  bootsmith init --os flatcar --platform openstack\n  bootsmith render",
		Version: version(),

		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return checkPathFlags(cmd) },
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("bootsmith {{.Version}}\n")
	flags := root.PersistentFlags()
	flags.StringVarP(&a.folder.File, "file", "f", "cluster.yaml", "the `FILE` that describes the cluster")
	flags.StringVar(&a.folder.StateFlag, "state", "", "the `DIR` that holds the cluster's keys (default: state, next to cluster.yaml)")
	_ = root.MarkPersistentFlagFilename("file", "yaml", "yml") // these fail only on an unknown flag
	_ = root.MarkPersistentFlagDirname("state")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Describe a cluster", a.initCommand(), a.importCommand(), a.validateCommand(), a.nodesCommand(), a.schemaCommand())
	group("Render and check configs", a.renderCommand(), a.lockCommand(), a.diffCommand(), a.verifyCommand(), a.explainCommand())
	group("Deliver configs to machines", a.serveCommand(), a.armCommand(), a.disarmCommand(), a.exportCommand(), a.bundleCommand())
	group("Inspect a running cluster", a.waitCommand(), a.statusCommand(), a.logsCommand(), a.supportCommand(), a.kubeconfigCommand(), a.certsCommand())
	group("Change a running cluster", a.applyCommand(), a.rebootCommand(), a.replaceCommand(), a.removeCommand(), a.upgradeCommand(), a.rotateCommand(), a.revokeCommand(), a.etcdCommand())
	group("Back up and recover", a.backupCommand(), a.restoreCommand(), a.recoverCommand(), a.recoveryKeyCommand(), a.refoundCommand())
	group("Add workers to a kubeadm cluster", a.adoptCommand(), a.enrolCommand())
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print bootsmith's version", Example: "  bootsmith version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { a.stdout.printf("bootsmith %s\n", version()) },
	})

	// By default, cobra answers an unknown shell by printing help and exiting with 0.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = "  source <(bootsmith completion bash)"
	completion.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, fish, powershell or zsh") }
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
