package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/profile"
	"example.com/bootsmith/internal/safefile"
)

//go:embed starter.yaml.tmpl
var starter string

// An Ignition control plane, packed, needs about this much user data.
const ignitionControlPlaneBytes = 24 << 10

func (a *app) initCommand() *cobra.Command {
	system := &choice{"fcos", profile.Names(profile.OSes())}
	platform := &choice{"metal", profile.Names(profile.Platforms())}
	cmd := &cobra.Command{
		Use: "init", Short: "Write a cluster.yaml to start from", Args: cobra.NoArgs,
		RunE: work(func(*cobra.Command, []string) error { return a.writeStarter(system.value, platform.value) }),
	}
	system.register(cmd, "os", "the nodes' operating system")
	platform.register(cmd, "platform", "where the nodes run")
	return cmd
}

func (a *app) writeStarter(system, platform string) error {
	if _, err := os.Lstat(a.file); err == nil {
		return fmt.Errorf("%s already exists\n  Edit it, or name another file with -f", a.file)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	limit := profile.Platforms()[platform].UserDataLimit
	var text strings.Builder
	err := template.Must(template.New("").Parse(starter)).Execute(&text, struct {
		OS, Platform, Version string
		OSes, Platforms       string
		Floating, Pointer     bool
	}{
		system, platform, profile.NewestKubernetes(),
		strings.Join(profile.Names(profile.OSes()), " | "), strings.Join(profile.Names(profile.Platforms()), " | "),
		profile.Platforms()[platform].FloatingAddresses,
		profile.OSes()[system].Butane != nil && limit > 0 && limit < ignitionControlPlaneBytes,
	})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(a.file), 0o755)
	}
	if err == nil {
		err = safefile.Write(a.file, []byte(text.String()), 0o644)
	}
	if err == nil {
		a.stdout.printf("Wrote %s. Put your machines under nodes, then run `%s`.\n", a.file, a.command("render"))
	}
	return err
}

// choice is a flag that takes one of some words.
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
	if c.value = strings.ToLower(word); !slices.Contains(c.allowed, c.value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	return nil
}
