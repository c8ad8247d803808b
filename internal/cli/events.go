package cli

import (
	"bufio"
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"example.com/bootsmith/internal/project"
)

func (a *app) printEvent(event project.Event) {
	a.reporting.Lock()
	defer a.reporting.Unlock()
	a.notePublishedFiles(event)
	lines := make([]string, len(event.Lines))
	for i, line := range event.Lines {
		lines[i] = a.withProjectFlags(line)
	}
	switch event.Kind {
	case project.Progress, project.FileWarning:
		a.stderr.list("", lines)
	case project.Warning:
		a.stderr.list("warning: ", lines)
	case project.Changed:
		a.stdout.list("", lines)
	case project.FilesWritten:
		a.stdout.list("Wrote ", lines)
	case project.FilesRemoved:
		a.stdout.list("Removed ", lines)
	}
}

// confirm asks a question. Any answer other than yes counts as no, and so does an interruption.
func (a *app) confirm(ctx context.Context, question string) bool {
	a.stderr.printf("%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // what came before an error still counts
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// cancelOnSignal cancels the context at the first signal, so that the command can clean up. A second signal kills the process.
func cancelOnSignal(run func(context.Context, []string) error) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		// Under nohup, SIGHUP must stay ignored.
		if !signal.Ignored(syscall.SIGHUP) {
			var stopHangup context.CancelFunc
			ctx, stopHangup = signal.NotifyContext(ctx, syscall.SIGHUP)
			defer stopHangup()
		}
		context.AfterFunc(ctx, stop)
		return run(ctx, args)
	}
}

// outlastSIGTERM keeps SIGTERM from counting as a second signal. After Ctrl-C, the command that --provision has started
// gets one signal from the terminal, and that one from its parent.
func outlastSIGTERM() (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	return func() { signal.Stop(signals) }
}
