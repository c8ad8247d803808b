package cli

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/refusal"
)

func (a *app) printFailure(err error) {
	refusals, refused := errors.AsType[refusal.Refusals](err)
	problems, inFile := errors.AsType[cluster.Problems](err)
	switch {
	case errors.Is(err, errExitOnly):
	case errors.Is(err, context.Canceled):
		a.stderr.printf("bootsmith: interrupted\n")
	case inFile:
		a.stderr.printf("%v\n", problems)
	case refused:
		for _, one := range refusals {
			a.stderr.printf("bootsmith: %s\n", a.describe(one))
		}
	default:
		a.stderr.printf("bootsmith: %v\n", err)
	}
}

// describe returns a refusal's problem and its advice, with the flag that would override it.
func (a *app) describe(r refusal.Refusal) string {
	hint := strings.NewReplacer("{node}", r.Node, "{file}", a.folder.File).Replace(string(r.Reason))
	if r.Override != "" {
		hint += ". To continue anyway, add --" + string(r.Override)
	}
	return r.Problem + "\n  " + a.withProjectFlags(hint)
}

var quotedCommand = regexp.MustCompile("`bootsmith ([^`]+)`")

// withProjectFlags adds this run's -f and --state to each command that a message quotes, so that it can be pasted.
func (a *app) withProjectFlags(text string) string {
	return quotedCommand.ReplaceAllStringFunc(text, func(quoted string) string {
		return "`" + a.command(quotedCommand.FindStringSubmatch(quoted)[1]) + "`"
	})
}

// command returns a bootsmith command line with this run's -f and --state.
func (a *app) command(name string) string {
	line := "bootsmith " + name
	if a.folder.File != "cluster.yaml" {
		line += " -f " + shellWord(a.folder.File)
	}
	if a.folder.StateFlag != "" {
		line += " --state " + shellWord(a.folder.StateFlag)
	}
	return line
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:=-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
