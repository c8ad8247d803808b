package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/verify"
)

func (a *app) verifyCommand() *cobra.Command {
	var out string
	var at time.Time
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Rehearse the rendered configs offline, and exit 1 with what would fail",
		Long: "From the rendered files alone, run TLS between every two components that must talk, under the names that\n" +
			"they will dial, and check keys, dates, sizes and what the units refer to.",
		Args: cobra.NoArgs,
		RunE: work(func(*cobra.Command, []string) error { return a.verify(out, at) }),
	}
	outFlag(cmd, &out)
	cmd.Flags().Func("at", "as if the machines booted at the end of this `DATE`, in UTC (default: now)", func(value string) error {
		day, err := time.Parse(time.DateOnly, value)
		if at = day.Add(24*time.Hour - time.Second); err != nil {
			return errors.New("write it as YYYY-MM-DD")
		}
		return nil
	})
	return cmd
}

func (a *app) verify(out string, at time.Time) error {
	dir, manifest, err := a.manifest(out)
	if err != nil {
		return err
	}
	if at.IsZero() {
		at = a.now
	}
	result := verify.Dir(dir, manifest, at)
	a.stderr.list("", result.Notes)
	if len(result.Failures) == 0 {
		a.stdout.printf("On %s, nothing would fail: %s, %s.\n", date(at), plural(result.Configs, "config"), plural(result.Handshakes, "TLS handshake"))
		return nil
	}
	for _, failure := range result.Failures {
		a.stdout.printf("%s\n", failure)
	}
	return fmt.Errorf("on %s, %s would fail\n  `%s` undoes edits to the files, and `%s` extends their dates", date(at), plural(len(result.Failures), "check"), a.command("render"), a.command("certs renew"))
}
