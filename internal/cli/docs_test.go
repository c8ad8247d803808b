package cli_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
)

func pages(t *testing.T) []string {
	found, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	return append(found, "../../README.md")
}

func manual(t *testing.T) (text string) {
	for _, page := range pages(t) {
		text += Read(t, page)
	}
	return text
}

// No digests are built in for Helm, charts and the tools that upload backups.
var needsLock = regexp.MustCompile(`.*warning: no digest is pinned for (helm|age|rclone|cilium|metrics-server|https|oci)\b.*\n.*\n`)

func TestEveryYAMLBlockInTheDocsIsValid(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		text := block[1]
		if strings.HasPrefix(text, "  - name: ") { // another node, on metal
			text = Pair + text
		} else if !strings.Contains(text, "apiVersion: bootsmith") {
			text = strings.Replace(Pair, "metal", "openstack", 1) + text
		}
		result := run(Write(t, text), "validate")
		assert.Empty(t, needsLock.ReplaceAllString(result.stderr, ""), block[1])
	}
}

func TestHelpGroupsEveryCommandAndGivesItAnExample(t *testing.T) {
	var check func(command *cobra.Command)
	check = func(command *cobra.Command) {
		if !command.HasSubCommands() {
			assert.Contains(t, command.Example, command.CommandPath(), "%s needs an example", command.CommandPath())
		}
		for _, inner := range command.Commands() {
			check(inner)
		}
	}
	for _, command := range cli.Commands().Commands() {
		if name := command.Name(); name != "completion" && name != "help" && name != "version" { // every program has these
			assert.NotEmpty(t, command.GroupID, "%s needs a group", name)
			check(command)
		}
	}
}

var (
	code = regexp.MustCompile("(?s)```(?:sh|console)\n.*?```|`[^`\n]+`")
	// A command ends at a pipe, a redirection, a comment or the end of its line.
	commandLine = regexp.MustCompile("(?m)(?:^|[`(']|\\$ |[;&|] |\\w=\\S+ |sudo |^ +)bootsmith((?: +(?:'[^']*'|\"[^\"]*\"|[^\\s`|;&<>#)'\"]+))+)")
	argument    = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
)

func TestEveryCommandLineInTheDocsExists(t *testing.T) {
	count := 0
	for _, text := range code.FindAllString(strings.ReplaceAll(manual(t), "\\\n", ""), -1) {
		for _, match := range commandLine.FindAllStringSubmatch(text, -1) {
			count++
			command, args, err := cli.Commands().Find(argument.FindAllString(strings.NewReplacer("[", "", "]", "").Replace(match[1]), -1))
			if !assert.NoError(t, err, match[0]) {
				continue
			}
			command.InitDefaultHelpFlag()
			for _, arg := range args {
				if name, isFlag := strings.CutPrefix(strings.Split(arg, "=")[0], "--"); isFlag {
					assert.NotNil(t, command.Flag(name), "%s has no --%s", match[0], name)
				}
			}
			if command.HasSubCommands() && len(args) > 0 {
				assert.True(t, strings.HasPrefix(args[0], "-"), "%s has no such subcommand", match[0])
			}
		}
	}
	assert.Greater(t, count, 100)
}

func TestEveryLinkInTheDocsResolves(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(Read(t, page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page)))
			if _, err := os.Stat(target); !assert.NoError(t, err, page) || match[2] == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(Read(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.True(t, slices.Contains(anchors, match[2]), "%s links to %s#%s", page, match[1], match[2])
		}
	}
}
